//! Checks the files against their records.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::VerifyRound;
use crate::dataset::day_of_key;
use crate::dataset::manifest::{
    FileFate, FileListing, Finding, FindingKind, Inventory, Sha256, Trust, WriterCommand, hash_file,
};
use crate::dataset::upkeep::TimeBounds;
use crate::parquet::span_of_both;

/// How long after its record a file may be unpublished.
const PUBLISHING_TIME: Duration = Duration::from_secs(600);
/// How long after its record a replaced or expired file may still be there.
const REMOVING_TIME: Duration = Duration::from_secs(3600);

/// The size and hash of each file that has been read, by key.
pub type FileHashes = HashMap<String, (u64, Sha256)>;

/// Sums over the files that are part of the dataset and match their records.
#[derive(Default, Serialize)]
pub struct FileTotals {
    pub files: u64,
    pub bytes: u64,
    pub events: u64,
    pub sealed_files: u64,
    #[serde(skip)]
    pub times: Option<(i64, i64)>,
}

impl FileTotals {
    fn add(&mut self, FileListing { file, stored, .. }: &FileListing) {
        self.files += 1;
        self.bytes += file.size;
        self.events = self.events.saturating_add(file.rows);
        self.sealed_files += u64::from(stored.record.command == WriterCommand::Seal);
        self.times = self.times.into_iter().chain(file.times).reduce(span_of_both);
    }
}

pub fn check(
    inventory: &Inventory,
    period: &TimeBounds,
    hashes: &mut FileHashes,
    round: &mut VerifyRound,
) -> Result<FileTotals> {
    let (store, present) = (inventory.store, &inventory.snapshot.files);
    let mut unread: Vec<_> =
        present.values().filter(|file| !hashes.contains_key(&file.key)).collect();
    unread
        .retain(|file| inventory.listed.contains_key(&*file.key) || file.key.ends_with(".parquet"));
    let read =
        store.in_parallel(&unread, |file| match hash_file(store, file, &mut io::sink()) {
            // An unlisted file is a finding whatever it holds.
            Err(_) if !inventory.listed.contains_key(&*file.key) => Ok(None),
            hashed => hashed,
        })?;
    hashes.reserve(unread.len());
    for (file, found) in unread.iter().zip(read) {
        hashes.extend(found.map(|found| (file.key.clone(), found)));
    }

    let mut totals = FileTotals::default();
    let mut missing = Vec::new();
    for (&key, listing) in &inventory.listed {
        let found = hashes.get(key).copied().filter(|_| present.contains_key(key));
        let is_current = !inventory.fates.contains_key(key);
        match Finding::unless_same(listing.file, found) {
            None if listing.stored.trust == Trust::Foreign => {
                let message =
                    format!("only {}, of another dataset, lists it", listing.stored.entry.key);
                round.findings.push(Finding::new(FindingKind::Foreign, key, message));
            }
            None if is_current => totals.add(listing),
            Some(finding) if finding.is_change() => round.findings.push(finding),
            Some(finding)
                if is_current && day_of_key(key).is_none_or(|day| period.has_day(day)) =>
            {
                missing.push((listing, finding));
            }
            _ => {}
        }
    }
    let missing_files = missing.iter().map(|(listing, _)| listing.file);
    let moved: HashMap<_, _> =
        missing_files.map(|file| (file.sha256, file.path.as_str())).collect();
    report_missing(inventory, missing, round);
    for file in inventory.unlisted() {
        let mut finding = Finding::unlisted(&file.key);
        if let Some(original) = hashes.get(&file.key).and_then(|(_, sha256)| moved.get(sha256)) {
            finding.message += &format!("; it has the content of the missing {original}");
        }
        round.findings.push(finding);
    }
    for (key, FileListing { stored, .. }) in &inventory.contradictions {
        let first = &inventory.listed[key].stored.entry.key;
        let message = format!("it lists {key} otherwise than {first} does");
        round.findings.push(Finding::new(FindingKind::BadRecord, &*stored.entry.key, message));
    }
    report_leftovers(inventory, round);
    Ok(totals)
}

fn report_missing(
    inventory: &Inventory,
    missing: Vec<(&FileListing, Finding)>,
    round: &mut VerifyRound,
) {
    let untrusted =
        inventory.snapshot.history.records().filter(|stored| !stored.trust.is_trusted());
    let claims: HashMap<_, _> = untrusted
        .flat_map(|stored| stored.record.removed().map(|name| (name.as_str(), &stored.entry.key)))
        .collect();
    for (listing, mut finding) in missing {
        let stored = listing.stored;
        if inventory.may_be_in_flight(listing) {
            let is_note = !stored.is_older_than(PUBLISHING_TIME);
            round.is_worth_waiting |=
                !is_note && stored.was_stored_within(inventory.store, PUBLISHING_TIME);
            let (writer, command) = (&listing.chain.name, stored.record.command.name());
            let message = format!(
                "the last record of {writer} lists it, but it is not in place; \
                 if that `{command}` was stopped, start it again"
            );
            round.add(is_note, Finding::new(FindingKind::Unpublished, finding.path, message));
            continue;
        }
        finding.message += &format!(", and {} lists it", stored.entry.key);
        if let Some(claim) = claims.get(&*finding.path) {
            finding.message += &format!("; {claim} removes it, but is not trusted");
        }
        round.findings.push(finding);
    }
}

/// Reports removed files that are still there. Other engines read them, and so see events twice, or
/// events that should be gone.
fn report_leftovers(inventory: &Inventory, round: &mut VerifyRound) {
    let is_present = |key: &str| inventory.snapshot.files.contains_key(key);
    for (&key, fate) in inventory.fates.iter().filter(|(key, _)| is_present(key)) {
        let chain = day_of_key(key).and_then(|day| inventory.day_chain(day));
        let last = chain.and_then(|chain| chain.trusted().next_back());
        let is_note =
            last.is_some_and(|last| !last.record.closes && !last.is_older_than(REMOVING_TIME));
        let message = match fate {
            FileFate::Replaced => {
                "it was replaced, but is still there; `dataset compact` removes it"
            }
            FileFate::Expired => "it has expired, but is still there; `dataset prune` removes it",
            FileFate::NotInEffect => {
                "its compaction is not in effect; `dataset compact` settles it"
            }
        };
        round.add(is_note, Finding::new(FindingKind::Leftover, key, message));
    }
}
