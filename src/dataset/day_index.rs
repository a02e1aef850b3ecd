//! Says which records of the manifest list the files of a day, so that no reader has to read them
//! all.
//!
//! ```text
//! _by_day/2026-03-01/<hash of the file's name>_<first time>_<last time>_<record>_<writer>
//! _by_day/complete
//! ```
//!
//! Each entry is an empty object, so one listing gives all of a day. Every writer publishes its
//! records through this module, which creates their entries first. An entry only points at a record
//! and proves nothing. `complete` says that the records from before there was an index have their
//! entries too.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::civil::Date;

use super::manifest::{FOLDER as MANIFEST, ManifestRecord, RecordedFile, WriterCommand};
use super::name::FileName;
use crate::storage::Store;
use crate::sys::hash::short_hash;

pub const FOLDER: &str = "_by_day";
pub const COMPLETE: &str = "_by_day/complete";

/// `tail` and `serve` leave a longer history to the other commands, as their files would have to
/// wait.
const MAX_RECORDS_FOR_LIVE_WRITER: usize = 5000;

const RECORDS_AT_ONCE: usize = 4096;

/// What the name of an entry says.
pub struct DayEntry {
    /// The [`short_hash`] of the file's name. The name of a sealed file could be too long for a
    /// key.
    pub file: String,
    /// The file's earliest and latest event time, in microseconds.
    pub times: Option<(i64, i64)>,
    /// The key of the record that lists it.
    pub record: String,
}

pub fn day_folder(day: Date) -> String {
    format!("{FOLDER}/{day}")
}

impl DayEntry {
    /// Parses the last part of an entry's key.
    pub fn parse(name: &str) -> Option<Self> {
        let parts: Vec<_> = name.splitn(5, '_').collect();
        let [file, first, last, record, writer] = parts[..] else { return None };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        name.bytes().all(is_plain).then(|| Self {
            file: file.to_owned(),
            times: first.parse().ok().zip(last.parse().ok()),
            record: format!("{MANIFEST}/{writer}/{record}.jsonl"),
        })
    }
}

/// Each file that the record at `key` adds, with the key of its entry. The records of a day's own
/// chain get no entries, because readers follow that chain anyway.
fn entries_of(record: &ManifestRecord, key: &str) -> Vec<(FileName, String)> {
    let parts: Vec<_> = key.trim_end_matches(".jsonl").split('/').collect();
    let [_, writer, stem] = parts[..] else { return Vec::new() };
    let entry = |RecordedFile { path, times, .. }: &RecordedFile| {
        let times = times.map_or("_".to_owned(), |(first, last)| format!("{first}_{last}"));
        let (folder, file) = (day_folder(path.day()?), short_hash(path.as_str()));
        Some((path.clone(), format!("{folder}/{file}_{times}_{stem}_{writer}")))
    };
    record.added.iter().filter_map(entry).collect()
}

fn is_record(key: &str) -> bool {
    key.starts_with(MANIFEST) && key.ends_with(".jsonl")
}

/// Like [`crate::storage::Storage::create`], for a record of the manifest.
pub fn create_record(store: &Store, key: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    add_entries(store, key, bytes)?;
    store.create(key, bytes)
}

fn add_entries(store: &Store, key: &str, bytes: &[u8]) -> Result<()> {
    // A damaged record is for `dataset verify` to report.
    let Ok(record) = ManifestRecord::parse(bytes) else { return Ok(()) };
    // A writer need not have the right to list. Readers then search the records themselves.
    if record.opens
        && let Err(error) = add_earlier_records(store, record.command)
    {
        tracing::info!("{} stays incomplete: {error:#}", store.describe(FOLDER));
    }
    store
        .create_empty(&Vec::from_iter(entries_of(&record, key).into_iter().map(|(_, entry)| entry)))
}

/// Like [`crate::storage::Storage::move_in`], for a file that may be a record of the manifest.
pub fn move_in(store: &Store, file: &Path, key: &str) -> Result<()> {
    if is_record(key) {
        // Without the file, an earlier try has got further than this.
        add_entries(store, key, &crate::sys::disk::read(file)?.unwrap_or_default())?;
    }
    store.move_in(file, key)
}

/// Completes the index of a dataset that was begun without one.
fn add_earlier_records(store: &Store, command: WriterCommand) -> Result<()> {
    if store.exists(COMPLETE)? {
        return Ok(());
    }
    let mut keys = store.keys(MANIFEST)?;
    keys.retain(|key| is_record(key));
    if command.is_live() && keys.len() > MAX_RECORDS_FOR_LIVE_WRITER {
        return Ok(());
    }
    let (mut entries, mut removed) = (Vec::new(), HashSet::new());
    for keys in keys.chunks(RECORDS_AT_ONCE) {
        for (key, bytes) in keys.iter().zip(store.read_many(keys)?) {
            let Some(Ok(record)) = bytes.as_deref().map(ManifestRecord::parse) else { continue };
            entries.extend(entries_of(&record, key));
            // Should the compaction be cancelled, the day's chain still names these files.
            removed.extend(record.replaced.into_iter().map(|file| file.path));
            removed.extend(record.expired);
        }
    }
    entries.retain(|(file, _)| !removed.contains(file));
    store.create_empty(&Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)))?;
    store.create(COMPLETE, b"{\"format\":1}\n").map(drop).context("cannot mark it as complete")
}
