//! The commit records of `convert`: `_converted/0000000001.json`, and so on without gaps.
//!
//! Each is written once and never changed. It names the files of one commit, and says for each
//! input how far the dataset then reaches.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::dataset::FileName;
use crate::dataset::store::Store;
use crate::sys::stored_format::format_of;
use crate::sys::untrusted::printable;

const FOLDER: &str = "_converted";
const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct ConvertRecord {
    format: u32,
    /// Lets a run know its own record when the reply to its upload was lost.
    run: String,
    files: Vec<FileName>,
    /// By a hash of the input's first record and the cluster's name.
    inputs: BTreeMap<String, InputPosition>,
}

impl ConvertRecord {
    pub fn new(run: String, files: Vec<FileName>, inputs: BTreeMap<String, InputPosition>) -> Self {
        Self { format: FORMAT, run, files, inputs }
    }
}

/// How much of one input is in the dataset.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputPosition {
    /// The input's name at the time, for people.
    pub name: String,
    /// A hash of the policy, selectors and redaction.
    pub settings: String,
    /// Counted after decompression and framing, so that they hold for a gzipped copy.
    pub records: u64,
    /// The length and hash of the last of these records.
    pub last_length: usize,
    pub last_hash: String,
    /// If the input was read to its end: a hash of its name, size and time of change.
    pub whole: Option<String>,
}

#[derive(Default)]
pub struct ConvertedLog {
    records: u64,
    /// Different files can start with the same record, so every position is kept.
    inputs: HashMap<String, Vec<InputPosition>>,
    /// By staged name.
    files: HashMap<String, FileName>,
    /// The inputs that other runs have committed since this one started.
    contested: Vec<String>,
}

fn key(number: u64) -> String {
    format!("{FOLDER}/{number:010}.json")
}

impl ConvertedLog {
    pub fn read(store: &dyn Store) -> Result<Self> {
        let number = |key: &str| key.rsplit('/').next()?.strip_suffix(".json")?.parse::<u64>().ok();
        let last = store.list(FOLDER)?.iter().filter_map(|(key, _)| number(key)).max();
        let mut log = Self::default();
        for key in (1..=last.unwrap_or(0)).map(key) {
            let Some(text) = store.read(&key)? else {
                bail!("{}", damaged(store, &key, "it is missing"));
            };
            log.add(parse(store, &key, &text)?);
        }
        Ok(log)
    }

    fn add(&mut self, record: ConvertRecord) {
        self.records += 1;
        self.files.extend(record.files.into_iter().map(|name| (name.staged(), name)));
        for (id, reached) in record.inputs {
            self.inputs.entry(id).or_default().push(reached);
        }
    }

    pub fn positions(&self, input: &str) -> Vec<InputPosition> {
        self.inputs.get(input).cloned().unwrap_or_default()
    }

    /// The name to publish a staged file under, if it has been committed.
    pub fn final_name(&self, staged: &str) -> Option<&FileName> {
        self.files.get(staged)
    }

    /// Saves `record` under the next free number.
    pub fn append(&mut self, store: &dyn Store, record: ConvertRecord) -> Result<()> {
        let text = serde_json::to_vec_pretty(&record)?;
        loop {
            if let Some(input) = self.contested.iter().find_map(|id| record.inputs.get(id)) {
                bail!(
                    "another `convert` has meanwhile written {} to this dataset; \
                     run again to add what is still missing",
                    printable(&input.name)
                );
            }
            let key = key(self.records + 1);
            let held = store.create(&key, &text)?;
            if held == text {
                self.add(record);
                return Ok(());
            }
            let other = parse(store, &key, &held)?;
            self.contested.extend(other.inputs.keys().cloned());
            self.add(other);
        }
    }
}

fn parse(store: &dyn Store, key: &str, text: &[u8]) -> Result<ConvertRecord> {
    let unreadable = || damaged(store, key, "it is no record of `convert`");
    let format = format_of(text).with_context(unreadable)?;
    ensure!(
        format == FORMAT,
        "{} has format {format}, and this audit-proc reads format {FORMAT}; use a newer one",
        store.describe(key)
    );
    serde_json::from_slice(text).with_context(unreadable)
}

fn damaged(store: &dyn Store, key: &str, cause: &str) -> String {
    format!(
        "cannot use {}: {cause}. Restore it, or remove {} to forget what was converted, \
         after which the same inputs would be added again",
        store.describe(key),
        store.describe(FOLDER)
    )
}
