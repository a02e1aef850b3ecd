//! What `compact` and `prune` have done to one day, and so which of its files are to be read.
//!
//! A compaction takes these steps, and anyone can finish one that was cut short:
//!
//! 1. Stage the new files.
//! 2. Create the day's next record. Of two that want one number, the loser gives up.
//! 3. Publish the new files. It takes effect with the last of them.
//! 4. Remove the old files.
//! 5. Create a closing record. No other compaction of the day starts before that.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use jiff::civil::Date;

use super::chain::StoredRecord;
use super::record::{DAYS, FOLDER, ManifestRecord, day_chain};
use crate::dataset::FileName;
use crate::storage::Store;

/// Why a file that a record has named is not part of the dataset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileFate {
    Replaced,
    Expired,
    /// The compaction that adds it has not taken effect, or was cancelled.
    NotInEffect,
}

/// Works out which files are not part of the dataset. `records` are one day's, in order, and
/// `is_present` says whether a file was there when the day was listed.
pub fn fates<'a>(
    records: &[&'a ManifestRecord],
    is_present: impl Fn(&str) -> bool,
) -> HashMap<&'a str, FileFate> {
    let mut fates = HashMap::new();
    for (index, record) in records.iter().enumerate() {
        let is_in_effect = match records.get(index + 1) {
            Some(next) => !next.cancels,
            None => record.added_keys().all(&is_present),
        };
        if is_in_effect {
            fates.extend(record.replaced_keys().map(|file| (file, FileFate::Replaced)));
        } else {
            fates.extend(record.added_keys().map(|file| (file, FileFate::NotInEffect)));
        }
        for file in record.expired.iter().chain(&record.absent) {
            // The rows of a file that is replaced or not in effect may be in another file too.
            fates.entry(file.as_str()).or_insert(FileFate::Expired);
        }
    }
    fates
}

/// One day's records in order. Their signatures and links are not checked.
pub fn read_day_chain(store: &Store, day: Date) -> Result<Vec<StoredRecord>> {
    let mut entries = store.list(&format!("{FOLDER}/{}", day_chain(day)))?;
    entries.retain(|entry| entry.key.ends_with(".jsonl") && !entry.key.contains("/."));
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    let mut records = Vec::new();
    for entry in &entries {
        let cannot = || format!("cannot use {}", store.describe(&entry.key));
        records.extend(StoredRecord::read(store, entry, &[])?.transpose().with_context(cannot)?);
    }
    Ok(records)
}

/// The days that `compact` or `prune` has worked on.
pub fn edited_days(store: &Store) -> Result<HashSet<Date>> {
    let (_, chains) = store.list_level(&format!("{FOLDER}/{DAYS}"))?;
    Ok(chains.iter().filter_map(|chain| chain.rsplit('/').next()?.parse().ok()).collect())
}

/// Whether `compact` or `prune` has recorded that it removes the file.
pub fn was_removed(store: &Store, name: &FileName) -> Result<bool> {
    let Some(day) = name.day() else { return Ok(false) };
    let keys = store.keys(&format!("{FOLDER}/{}", day_chain(day)))?;
    // A damaged record is for `dataset verify` to report.
    let mut records =
        store.read_many(&keys)?.into_iter().flatten().flat_map(|it| ManifestRecord::parse(&it));
    Ok(records.any(|record| record.removed().any(|removed| removed == name)))
}

/// Of the keys in a day's folder, those that hold each of its events once. The records must have
/// been read after the keys were listed. The error is a file that the listing should have had,
/// which a second listing will have if a compaction was under way.
///
/// A reader has no key, so a record may hide a file only if others stand in for it. Expired files
/// are read for as long as they are there.
pub fn files_to_read<'a>(
    listed: &HashSet<&'a str>,
    records: &[StoredRecord],
) -> Result<HashSet<&'a str>, String> {
    let records: Vec<_> = records.iter().map(|stored| &stored.record).collect();
    let fates = fates(&records, |key| listed.contains(key));
    let added = records.iter().flat_map(|record| record.added_keys());
    let replaced = records.iter().flat_map(|record| record.replaced_keys());
    let mut needed = added.chain(replaced).filter(|key| !fates.contains_key(key));
    if let Some(key) = needed.find(|key| !listed.contains(key)) {
        return Err(key.to_owned());
    }
    let is_read = |key: &&str| matches!(fates.get(key), None | Some(FileFate::Expired));
    Ok(listed.iter().copied().filter(is_read).collect())
}
