//! Finds the files that writers' records list for some days, and that are gone.
//!
//! The [index by day](day_index) names the few records that must be read for that. Until it is
//! complete, records are chosen by when they were stored, and only a limited number is read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::SystemTime;

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;

use super::day_index::{self, DayEntry};
use super::manifest::{self, LONGEST_UPLOAD, StoredRecord};
use super::name::{FileName, span_of_day};
use crate::storage::{STAGING, Store, StoreEntry, bucket};
use crate::sys::hash::short_hash;

/// Without a complete index, a search of some days reads this many records, and a few more for each
/// file that it has found.
const UNINDEXED_RECORDS: usize = 256;
const UNINDEXED_RECORDS_FOR_A_FILE: usize = 4;

/// The index's entries for one day.
pub fn indexed_files(store: &Store, day: Date) -> Result<Vec<DayEntry>> {
    let keys = store.keys(&day_index::day_folder(day))?;
    Ok(keys.iter().filter_map(|key| DayEntry::parse(key.rsplit('/').next()?)).collect())
}

/// What a reader has learnt of the records that the writers of one dataset have published.
pub struct WriterRecords {
    store: Store,
    indexed_days: BTreeSet<Date>,
    /// Unless the index is complete: all records, each with the microsecond at which it was stored.
    unindexed: Vec<(StoreEntry, i64)>,
    /// The records that have been read, by key. `None` means that one is gone or damaged.
    read: HashMap<String, Option<StoredRecord>>,
}

/// A file that is gone.
pub struct MissingFile {
    pub name: FileName,
    /// The key of the record that lists it.
    pub record: String,
}

impl WriterRecords {
    pub fn open(store: &Store) -> Result<Self> {
        // A reader may have the right to the manifest alone.
        let (files, folders) =
            unless_refused(store.list_level(day_index::FOLDER))?.unwrap_or_default();
        let day_of = |folder: &String| folder.rsplit('/').next()?.parse().ok();
        let mut unindexed = Vec::new();
        if !files.iter().any(|file| file.key == day_index::COMPLETE) {
            let is_a_writers = |entry: &StoreEntry| entry.key.matches('/').count() == 2;
            for entry in store.list(manifest::FOLDER)?.into_iter().filter(is_a_writers) {
                let stored = store.modified(&entry).unwrap_or(SystemTime::UNIX_EPOCH);
                let stored = Timestamp::try_from(stored).unwrap_or_default();
                unindexed.push((entry, stored.as_microsecond()));
            }
        }
        let indexed_days = folders.iter().filter_map(day_of).collect();
        Ok(Self { store: store.clone(), indexed_days, unindexed, read: HashMap::new() })
    }

    /// Reads the records that the index does not cover. With `near`, those are only the ones that
    /// were stored closest to these days, or to the moments at which these files were begun.
    pub fn read_unindexed(&mut self, near: Option<(&[Date], &[String])>) -> Result<()> {
        let mut chosen: Vec<_> = self.unindexed.iter().collect();
        if let Some((days, files)) = near
            && let limit = UNINDEXED_RECORDS + UNINDEXED_RECORDS_FOR_A_FILE * files.len()
            && chosen.len() > limit
        {
            let edges = days.iter().flat_map(|&day| <[i64; 2]>::from(span_of_day(day)));
            let begun =
                files.iter().filter_map(|file| FileName::try_from(file.clone()).ok()?.begun());
            let moments: BTreeSet<i64> = edges.chain(begun).collect();
            chosen.sort_by_cached_key(|(_, stored)| {
                let (before, after) =
                    (moments.range(..stored).next_back(), moments.range(stored..).next());
                before.into_iter().chain(after).map(|moment| moment.abs_diff(*stored)).min()
            });
            chosen.truncate(limit);
            tracing::info!(
                "only {limit} records of {} were searched for files that are gone; the next \
                 `convert`, `dataset compact` or `dataset prune` that changes it indexes them all",
                self.store.describe(manifest::FOLDER)
            );
        }
        chosen.retain(|(entry, _)| !self.read.contains_key(&entry.key));
        let read = self.store.in_parallel(&chosen, |(entry, _)| read_record(&self.store, entry))?;
        self.read.extend(chosen.iter().map(|(entry, _)| entry.key.clone()).zip(read));
        Ok(())
    }

    /// The days for which a writer is known to have added a file.
    pub fn days(&self) -> BTreeSet<Date> {
        let added = self.read.values().flatten().flat_map(|stored| &stored.record.added);
        added.filter_map(|file| file.path.day()).chain(self.indexed_days.iter().copied()).collect()
    }

    /// The keys of the records that list a file of `day` which is not `accounted_for`.
    pub fn records_to_check(
        &self,
        day: Date,
        accounted_for: &HashSet<String>,
    ) -> Result<Vec<String>> {
        if !self.indexed_days.contains(&day) {
            return Ok(Vec::new());
        }
        let known: HashSet<_> = accounted_for.iter().map(short_hash).collect();
        let entries = indexed_files(&self.store, day)?.into_iter();
        Ok(entries.filter(|entry| !known.contains(&entry.file)).map(|entry| entry.record).collect())
    }

    /// Reads `records` too, and returns the files that `is_unaccounted_for` picks among those of
    /// all records read, unless they have been published since, or are about to be.
    pub fn missing(
        &mut self,
        mut records: Vec<String>,
        is_unaccounted_for: impl Fn(&FileName) -> bool,
    ) -> Result<Vec<MissingFile>> {
        let store = &self.store;
        records.sort();
        records.dedup();
        records.retain(|key| !matches!(self.read.get(key), Some(Some(_))));
        // An entry comes before its record, which may not be there yet.
        let read = store.in_parallel(&records, |key| {
            store.find(key)?.map_or(Ok(None), |entry| read_record(store, &entry))
        })?;
        self.read.extend(records.into_iter().zip(read));

        let mut suspects = Vec::new();
        for stored in self.read.values().flatten() {
            let names = stored.record.added.iter().map(|file| &file.path);
            suspects.extend(names.filter(|name| is_unaccounted_for(name)).map(|it| (it, stored)));
        }
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        suspects.sort_by_key(|(name, _)| name.as_str());
        suspects.dedup_by_key(|(name, _)| name.as_str());
        // A file is looked for in the order in which it moves, so it cannot slip through.
        let staged = staged_names(store)?;
        let missing = store.in_parallel(&suspects, |&(name, stored)| {
            let is_missing =
                !is_in_flight(store, name, stored, staged.as_ref())? && !has_content(store, name)?;
            Ok(is_missing
                .then(|| MissingFile { name: name.clone(), record: stored.entry.key.clone() }))
        })?;
        Ok(missing.into_iter().flatten().collect())
    }
}

/// `None` if the record is gone or damaged. Damage is for `dataset verify` to report.
fn read_record(store: &Store, entry: &StoreEntry) -> Result<Option<StoredRecord>> {
    Ok(StoredRecord::read(store, entry, &[])?.and_then(Result::ok))
}

/// Turns any failure but an outage into `None`, since a reader may lack the right to list a folder.
fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if bucket::is_outage(&error) => Err(error),
        result => Ok(result.ok()),
    }
}

/// The last parts of the keys that wait to be published. `None` without the right to see them.
fn staged_names(store: &Store) -> Result<Option<HashSet<String>>> {
    let keys = store.keys(STAGING);
    let last_part = |key: String| key.rsplit('/').next().map(str::to_owned);
    Ok(unless_refused(keys)?.map(|keys| keys.into_iter().filter_map(last_part).collect()))
}

/// Whether the writer of a record has yet to publish this file of it.
fn is_in_flight(
    store: &Store,
    name: &FileName,
    stored: &StoredRecord,
    staged: Option<&HashSet<String>>,
) -> Result<bool> {
    let record = &stored.record;
    if staged.is_some_and(|staged| staged.contains(&name.staged())) {
        return Ok(true);
    }
    // For a bucket, `tail` and `serve` stage their files in their state folders.
    let is_unseen = staged.is_none() || store.local_path().is_none() && record.command.is_live();
    if !is_unseen || record.closes || !stored.was_stored_within(store, LONGEST_UPLOAD) {
        return Ok(false);
    }
    // A writer publishes a record's files before its next record.
    let chain = format!("{}/{}", manifest::FOLDER, record.writer);
    Ok(!store.has_name_starting(&chain, &format!("{:010}", record.sequence.saturating_add(1)))?)
}

/// Whether the file is there. Readers skip an empty object in a bucket, so that counts as gone.
fn has_content(store: &Store, name: &FileName) -> Result<bool> {
    Ok(match store.local_path() {
        Some(path) => path.join(name.as_str()).is_file(),
        None => store.find(name.as_str())?.is_some_and(|entry| !entry.is_empty_object()),
    })
}
