//! Says which records of the manifest list the files of a day, so that no reader has to read them all.
//!
//! ```text
//! _by_day/2026-03-01/<hash of the file's name>_<first time>_<last time>_<record>_<writer>
//! _by_day/complete
//! ```
//!
//! Each entry is an empty object, so one listing gives all of a day. Every writer publishes its records
//! through this module, which creates their entries first. An entry only points at a record
//! and proves nothing. `complete` says that the records from before there was an index have their
//! entries too.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::civil::Date;
use serde::Deserialize;

use crate::dataset::name::FileName;
use crate::storage::Store;

pub const FOLDER: &str = "_by_day";
pub const COMPLETE: &str = "_by_day/complete";

const MANIFEST: &str = "_manifest";

/// `tail` and `serve` leave a longer history to the other commands, as their files would have to wait.
const MAX_RECORDS_FOR_LIVE_WRITER: usize = 5000;

const RECORDS_AT_ONCE: usize = 4096;

/// What the name of an entry says.
pub struct DayEntry {
    /// The [`name_hash`] of the file.
    pub file: String,
    /// The file's earliest and latest event time, in microseconds.
    pub times: Option<(i64, i64)>,
    /// The key of the record that lists it.
    pub record: String,
}

/// The keys of a record that the index needs.
#[derive(Deserialize)]
struct RecordSummary {
    command: String,
    #[serde(default)]
    opens: bool,
    #[serde(default)]
    added: Vec<NamedFile>,
    #[serde(default)]
    replaced: Vec<NamedFile>,
    #[serde(default)]
    expired: Vec<FileName>,
}

#[derive(Deserialize)]
struct NamedFile {
    path: FileName,
    times: Option<(i64, i64)>,
}

pub fn day_folder(day: Date) -> String {
    format!("{FOLDER}/{day}")
}

/// A sealed file's own name could be too long to be part of another.
pub fn name_hash(file: &str) -> String {
    blake3::hash(file.as_bytes()).to_hex()[..16].to_owned()
}

impl DayEntry {
    /// Takes the last part of an entry's key.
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

impl RecordSummary {
    /// A damaged record is for `dataset verify` to report.
    fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes.split(|&byte| byte == b'\n').next()?).ok()
    }

    /// Each added file with the key of its entry. A day's own chain needs none, as readers follow it.
    fn entries(&self, key: &str) -> Vec<(FileName, String)> {
        let parts: Vec<_> = key.trim_end_matches(".jsonl").split('/').collect();
        let [_, writer, record] = parts[..] else { return Vec::new() };
        let entry = |NamedFile { path, times }: &NamedFile| {
            let times = times.map_or("_".to_owned(), |(first, last)| format!("{first}_{last}"));
            let (folder, file) = (day_folder(path.day()?), name_hash(path.as_str()));
            Some((path.clone(), format!("{folder}/{file}_{times}_{record}_{writer}")))
        };
        self.added.iter().filter_map(entry).collect()
    }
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
    let Some(record) = is_record(key).then(|| RecordSummary::parse(bytes)).flatten() else {
        return Ok(());
    };
    // A writer need not have the right to list. Readers then search the records themselves.
    if record.opens
        && let Err(error) = add_earlier_records(store, &record.command)
    {
        tracing::info!("{} stays incomplete: {error:#}", store.describe(FOLDER));
    }
    store.create_empty(&Vec::from_iter(record.entries(key).into_iter().map(|(_, entry)| entry)))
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
fn add_earlier_records(store: &Store, command: &str) -> Result<()> {
    if store.exists(COMPLETE)? {
        return Ok(());
    }
    let mut keys = store.keys(MANIFEST)?;
    keys.retain(|key| is_record(key));
    if ["tail", "serve"].contains(&command) && keys.len() > MAX_RECORDS_FOR_LIVE_WRITER {
        return Ok(());
    }
    let (mut entries, mut removed) = (Vec::new(), HashSet::new());
    for keys in keys.chunks(RECORDS_AT_ONCE) {
        for (key, bytes) in keys.iter().zip(store.read_many(keys)?) {
            let Some(record) = bytes.and_then(|bytes| RecordSummary::parse(&bytes)) else {
                continue;
            };
            entries.extend(record.entries(key));
            // Should the compaction be cancelled, the day's chain still names these files.
            removed.extend(record.replaced.into_iter().map(|file| file.path));
            removed.extend(record.expired);
        }
    }
    entries.retain(|(file, _)| !removed.contains(file));
    store.create_empty(&Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)))?;
    store.create(COMPLETE, b"{\"format\":1}\n").map(drop).context("cannot mark it as complete")
}
