//! `dataset seal`: one record that vouches for what no writer has vouched for.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};

use super::file_copy::FileCopy;
use super::{Author, open, print, warn_of};
use crate::dataset::manifest::{
    Chain, ChainHead, DatasetSnapshot, Finding, FindingKind, Inventory, ManifestHistory,
    ManifestRecord, RecordedFile, Sha256, SigningKey, Trust, WriterCommand,
};
use crate::dataset::{FileName, UNDATED, day_index, span_of_day};
use crate::event::Event;
use crate::parquet::{RandomAccess, StorageError, span_of_both};
use crate::storage::{Store, StoreEntry};
use crate::sys::exit::Done;
use crate::sys::failpoint;
use crate::sys::plural::counted;
use crate::sys::random::random_id;
use crate::untrusted::printable;

pub fn seal(location: &Path, key: Option<&SigningKey>) -> Result<Done> {
    let store = open(location)?;
    let own: Vec<_> = key.map(SigningKey::public_key).into_iter().collect();
    let snapshot = DatasetSnapshot::take(&store, &own, |_| true, ManifestHistory::default())?;
    let inventory = Inventory::new(&store, &snapshot);
    let author = Author::admit(&inventory, key)?;
    let (dataset, name) = (Some(&author.origin.dataset), format!("seal-{}", random_id()?));
    let mut record =
        ManifestRecord::after(&ChainHead::default(), dataset, &name, WriterCommand::Seal);
    (record.opens, record.closes) = (true, true);

    let mut findings = Vec::new();
    let known: HashMap<_, _> =
        inventory.listed.iter().map(|(key, listing)| (listing.file.sha256, *key)).collect();
    let unlisted = inventory.unlisted();
    let described = store.in_parallel(&unlisted, |entry| describe(&store, entry, &known))?;
    for (StoreEntry { key, .. }, described) in unlisted.iter().zip(described) {
        match described {
            Some(Ok(file)) => record.added.push(file),
            Some(Err(cause)) => {
                findings.push(Finding::new(FindingKind::Unlisted, key, format!("{cause:#}")))
            }
            None => {}
        }
    }

    let mut summary = String::new();
    for chain in snapshot.history.chains.values() {
        let reasons = reasons_to_accept(&inventory, chain);
        if !reasons.is_empty() {
            summary += &format!("accepted {}: {}\n", printable(&chain.name), reasons.join(", "));
            record.accepted.push(chain.head());
        }
    }
    if record.added.is_empty() && record.accepted.is_empty() {
        tracing::info!("there is nothing to seal");
        return Ok(warn_of(&findings, "not sealed"));
    }

    let like = record.added.first().map(|file| file.path.as_str());
    let like = like.or(snapshot.history.records().next().map(|stored| &*stored.entry.key));
    let writable = store.writable(like.unwrap_or_default())?;
    let events = counted(record.added.iter().map(|file| file.rows).sum::<u64>(), "event");
    let files = counted(record.added.len(), "file");
    let signed = author.sign(&writable, record)?;
    failpoint::reach("seal-files-read");
    day_index::create_record(&writable, signed.key.as_str(), &signed.bytes)?;
    failpoint::reach("seal-recorded");
    author.log(&signed.head);
    print(&format!("{summary}sealed {files} with {events}\n"))?;
    Ok(warn_of(&findings, "not sealed"))
}

/// Reads an unlisted file for its entry in the record. Returns `None` if the file is gone. The
/// inner error says why it cannot be part of the dataset.
fn describe(
    store: &Store,
    entry: &StoreEntry,
    known: &HashMap<Sha256, &str>,
) -> Result<Option<Result<RecordedFile>>> {
    let path = FileName::try_from(entry.key.clone()).ok().filter(|path| path.day().is_some());
    let Some(path) = path else {
        return Ok(Some(Err(anyhow::anyhow!("it is no .parquet file in a date= folder"))));
    };
    let Some((copy, sha256)) = FileCopy::fetch(store, entry)? else { return Ok(None) };
    let file = RecordedFile { path, size: copy.size(), sha256, rows: 0, times: None };
    match count_events(copy, file, known) {
        Err(error) if error.is::<StorageError>() => Err(error),
        counted => Ok(Some(counted)),
    }
}

fn count_events(
    copy: FileCopy,
    mut file: RecordedFile,
    known: &HashMap<Sha256, &str>,
) -> Result<RecordedFile> {
    let day = file.path.day().unwrap_or(UNDATED);
    let (start, end) = span_of_day(day);
    copy.for_each_event(|_, json| {
        let time = Event::parse(json)?.time();
        let fits = match time {
            Some(time) if (start..=end).contains(&time) => true,
            // Days before the year 1 have no folder.
            Some(time) => day == UNDATED && crate::event::time::date(time).year() < 1,
            None => day == UNDATED,
        };
        ensure!(fits, "it holds events of another day");
        file.rows += 1;
        file.times =
            file.times.into_iter().chain(time.map(|time| (time, time))).reduce(span_of_both);
        Ok(())
    })?;
    match known.get(&file.sha256) {
        Some(original) => Err(anyhow::anyhow!("it is a copy of {original}, which a record lists")),
        None => Ok(file),
    }
}

/// Describes what `verify` reports of a chain and a seal can accept, since an operator may know its
/// cause.
fn reasons_to_accept(inventory: &Inventory, chain: &Chain) -> Vec<String> {
    let unaccepted =
        || chain.records.iter().filter(|stored| stored.record.sequence > chain.accepted);
    let mut reasons = Vec::new();
    let gaps: usize = unaccepted().map(|stored| stored.record.gaps.len()).sum();
    if gaps > 0 {
        reasons.push(counted(gaps, "gap"));
    }
    if chain.is_silent() && unaccepted().next().is_some() {
        reasons.push("it stopped without closing".to_owned());
    }
    if chain.forks().any(|fork| fork[0].record.sequence > chain.accepted) {
        reasons.push("a fork".to_owned());
    }
    if unaccepted().any(|stored| chain.follows_changed_state(stored)) {
        reasons.push("a changed state".to_owned());
    }
    let acceptable = chain.acceptable(&chain.head(), inventory.snapshot.history.identity.as_ref());
    let acceptable = || acceptable.iter().map(|&place| &chain.records[place]);
    let unsigned: Vec<_> = acceptable().filter(|it| it.signature == Trust::Unsigned).collect();
    let nameless = acceptable().filter(|stored| stored.trust == Trust::Foreign).count();
    // `compact` and `prune` never remove a signed record's file unsigned, so that is a forgery.
    let mut removed = unsigned.iter().flat_map(|stored| stored.record.removed());
    let is_signed = |name: &FileName| {
        let listing = inventory.listed.get(name.as_str());
        listing.is_some_and(|listing| listing.stored.record.key.is_some())
    };
    if removed.any(is_signed) {
        return Vec::new();
    }
    if !unsigned.is_empty() {
        reasons.push(counted(unsigned.len(), "unsigned record"));
    }
    if nameless > 0 {
        reasons.push(format!("{} without a dataset's ID", counted(nameless, "record")));
    }
    reasons
}
