//! `dataset prune`: records that a day's files have expired, and then removes them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use jiff::civil::Date;

use super::day_editor::{
    DayChanged, DayEditor, MAX_ROUNDS, all_days, fault_of, staged_key, warn_unless_exclusive,
};
use super::{Author, open, print, warn_of};
use crate::dataset::manifest::{
    Chain, DatasetSnapshot, FileFate, FileListing, Finding, FindingKind, Inventory,
    ManifestHistory, ManifestRecord, Sha256, SigningKey, WriterCommand, hash_at,
};
use crate::dataset::{FileName, UNDATED, day_of_key};
use crate::event::time;
use crate::storage::bucket;
use crate::sys::exit::Done;
use crate::sys::failpoint;
use crate::sys::plural::counted;

pub struct PruneConfig {
    pub key: Option<SigningKey>,
    /// The first day that is kept.
    pub before: Date,
    pub dry_run: bool,
}

/// The files of one day, by what is to be done with them.
#[derive(Default)]
struct DayPrunePlan<'a> {
    expired: Vec<FileName>,
    absent: Vec<FileName>,
    /// The files that an earlier record has removed, but which are still there.
    leftovers: Vec<&'a str>,
    /// The rows of those expired files that a record lists.
    rows: u64,
}

impl PruneConfig {
    pub fn run(&self, location: &Path) -> Result<Done> {
        let store = open(location)?;
        if !self.dry_run {
            warn_unless_exclusive(&store)?;
        }
        let (mut findings, mut pruned_days) = (Vec::new(), 0);
        let (mut finished, mut history) = (BTreeSet::new(), ManifestHistory::default());
        for _ in 0..MAX_ROUNDS {
            let snapshot = DatasetSnapshot::take(&store, &[], |day| day < self.before, history)?;
            let inventory = Inventory::new(&store, &snapshot);
            let author = (!self.dry_run).then(|| Author::admit(&inventory, self.key.as_ref()));
            let author = author.transpose()?;
            let current = inventory.current_by_day();
            let mut present = BTreeMap::<_, Vec<_>>::new();
            for key in snapshot.files.keys() {
                present.entry(day_of_key(key)).or_default().push(key.as_str());
            }

            let mut has_day_changed = false;
            for day in all_days(&inventory).into_iter().filter(|&day| day < self.before) {
                if finished.contains(&day) {
                    continue;
                }
                let listed = current.get(&day).map_or(&[][..], Vec::as_slice);
                let present = present.get(&Some(day)).map_or(&[][..], Vec::as_slice);
                let plan = self.plan(&inventory, day, listed, present)?;
                match self.carry_out(&inventory, author.as_ref(), day, plan, &mut findings) {
                    Ok(has_pruned) => {
                        pruned_days += usize::from(has_pruned);
                        finished.insert(day);
                    }
                    Err(error) if error.is::<DayChanged>() => has_day_changed = true,
                    Err(error) => return Err(error.context(format!("cannot prune {day}"))),
                }
            }
            if !has_day_changed {
                if pruned_days == 0 {
                    tracing::info!("there is nothing to remove before {}", self.before);
                }
                return Ok(warn_of(&findings, "`dataset verify` says more"));
            }
            history = snapshot.history;
        }
        bail!(DayChanged)
    }

    fn plan<'a>(
        &self,
        inventory: &Inventory,
        day: Date,
        listed: &[FileListing],
        present: &[&'a str],
    ) -> Result<DayPrunePlan<'a>> {
        let mut plan = DayPrunePlan::default();
        // The events in `UNDATED` may be of any age, so its files expire by when they were written.
        let is_too_young = |written: i64| day == UNDATED && time::date(written) >= self.before;
        for listing in listed {
            let (name, written) = (&listing.file.path, listing.stored.record.time);
            if inventory.may_be_in_flight(listing) || is_too_young(written.as_microsecond()) {
                continue;
            }
            if inventory.find(name.as_str())?.is_some() {
                plan.expired.push(name.clone());
                plan.rows = plan.rows.saturating_add(listing.file.rows);
            } else {
                plan.absent.push(name.clone());
            }
        }
        for &key in present {
            if inventory.fates.contains_key(key) {
                plan.leftovers.push(key);
            } else if !inventory.listed.contains_key(key) {
                let modified = inventory.store.modified(&inventory.snapshot.files[key]);
                let modified = modified.and_then(|time| jiff::Timestamp::try_from(time).ok());
                if !modified.is_some_and(|time| is_too_young(time.as_microsecond())) {
                    plan.expired.extend(FileName::try_from(key.to_owned()));
                }
            }
        }
        Ok(plan)
    }

    /// Returns whether files were removed, or would be. A dry run has no `author`.
    fn carry_out(
        &self,
        inventory: &Inventory,
        author: Option<&Author>,
        day: Date,
        mut plan: DayPrunePlan,
        findings: &mut Vec<Finding>,
    ) -> Result<bool> {
        let chain = inventory.day_chain(day);
        if let Some(fault) = chain.and_then(fault_of) {
            findings
                .push(Finding { message: format!("{}, so {day} stays", fault.message), ..fault });
            return Ok(false);
        }
        let last = chain.and_then(|chain| chain.records.last());
        let unfinished = last.map(|last| &last.record).filter(|last| !last.closes);
        let has_expired = !plan.expired.is_empty() || !plan.absent.is_empty();
        if !has_expired && plan.leftovers.is_empty() && unfinished.is_none() {
            return Ok(false);
        }
        // Some files of this day stay, and the compaction's record would go on hiding them.
        if day == UNDATED && unfinished.is_some_and(|record| !record.added.is_empty()) {
            tracing::info!("{day} waits for its compaction to be finished");
            return Ok(false);
        }
        let files = counted(plan.expired.len() + plan.leftovers.len(), "file");
        let summary = format!("{files} with {}", counted(plan.rows, "listed event"));
        let Some(author) = author else {
            return print(&format!("{day}: would remove {summary}\n")).map(|()| true);
        };

        let head = chain.map(Chain::head).unwrap_or_default();
        let like = plan.expired.first().map(FileName::as_str).or(last.map(|last| &*last.entry.key));
        let mut editor = DayEditor::new(author, day, head, like.unwrap_or_default())?;
        // A compaction that is under way may yet publish these.
        let added = unfinished.iter().flat_map(|record| &record.added).map(|file| &file.path);
        let is_unpublished =
            |name: &&FileName| inventory.fates.get(name.as_str()) == Some(&FileFate::NotInEffect);
        plan.expired.extend(added.clone().filter(is_unpublished).cloned());
        plan.expired.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        let keys: Vec<_> =
            plan.expired.iter().map(FileName::as_str).chain(plan.leftovers).collect();
        let (found, mut changed) = hash_expiring(inventory, &keys)?;
        if !keys.is_empty() || !plan.absent.is_empty() {
            let (expired, absent) = (plan.expired.clone(), plan.absent.clone());
            let empty = editor.next_record(WriterCommand::Prune);
            editor.append(ManifestRecord { opens: true, expired, absent, found, ..empty })?;
            failpoint::reach("prune-recorded");
        }
        let was_missing = |name: &FileName| {
            Finding::new(FindingKind::Missing, name.as_str(), "it was gone before it expired")
        };
        findings.extend(plan.absent.iter().map(was_missing));
        findings.append(&mut changed);

        for name in added {
            editor.writable.delete(&staged_key(name))?;
        }
        editor.remove_and_close(WriterCommand::Prune, &keys)?;
        print(&format!("{day}: removed {summary}\n")).map(|()| true)
    }
}

type ExpiredHashes = BTreeMap<String, Option<Sha256>>;

/// Reads the files that are about to go, as their removal must not hide that they were changed.
fn hash_expiring(inventory: &Inventory, keys: &[&str]) -> Result<(ExpiredHashes, Vec<Finding>)> {
    let store = inventory.store;
    let read = store.in_parallel(keys, |key| match hash_at(store, key) {
        Err(error) if bucket::is_outage(&error) => Err(error),
        hashed => Ok(hashed),
    })?;
    let (mut hashes, mut changed) = (ExpiredHashes::new(), Vec::new());
    for (&key, read) in keys.iter().zip(read) {
        let Some(read) = read.transpose() else { continue };
        hashes.insert(key.to_owned(), read.as_ref().ok().map(|(_, sha256)| *sha256));
        let finding = match (read, inventory.listed.get(key)) {
            (Ok(found), Some(listing)) => Finding::unless_same(listing.file, Some(found)),
            (Ok(_), None) => None,
            // An object in an archive class cannot be read, and must expire all the same.
            (Err(error), _) if bucket::is_archived(&error) => None,
            (Err(error), _) => Some(Finding::new(FindingKind::Pruned, key, format!("{error:#}"))),
        };
        changed.extend(finding.map(|finding| Finding {
            message: format!("{}; it has expired, and is removed", finding.message),
            ..finding
        }));
    }
    Ok((hashes, changed))
}
