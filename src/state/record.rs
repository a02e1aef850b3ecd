//! The commit record, as it is stored. `docs/delivery.md` describes the format.
//!
//! `state.json` is `{"format":3,"checksum":"<hex>","record":{...}}`. The checksum is the CRC-32 of
//! the record's text. Each format only adds fields, so their defaults are the migration.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::dataset::FileName;
use crate::dataset::manifest::{ChainHead, RecordKey};
use crate::pipeline::PositionValue;
use crate::sys::disk;
use crate::sys::random::random_id;
use crate::sys::stored_format::format_of;

const FORMAT: u32 = 3;
pub const FILE: &str = "state.json";

/// The staging folder of a state's first writer, and of every writer of format 1.
const FIRST_STAGING: &str = "staging";

#[derive(Serialize, Deserialize)]
struct ChecksummedRecord<'a> {
    format: u32,
    checksum: String,
    #[serde(borrow)]
    record: &'a RawValue,
}

/// How far one output has got.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct CommitRecord {
    /// `serve`, `tail`, or `tail` and the URL of the cloud that it follows.
    pub command: String,
    /// Names the chain in the dataset's manifest, and the staging folder in a local dataset.
    pub writer: String,
    /// The position of each stream. Everything before it has been delivered, or is in committed
    /// files.
    pub positions: BTreeMap<String, PositionValue>,
    /// Committed files that may not have been published yet, in the order of publishing.
    pub files: Vec<DatasetKey>,
    /// The folder, within the state folder, in which files wait for a bucket.
    #[serde(default = "first_staging")]
    pub staging: String,
    /// Where the output led when it last ran. Format 1 did not say.
    #[serde(default)]
    pub destination: Option<String>,
    /// The dataset that `writer` and `files` belong to. It stays while the output is no dataset.
    #[serde(default)]
    pub dataset: Option<String>,
    /// The end of the writer's chain, the records among `files` included.
    #[serde(default)]
    pub head: ChainHead,
    #[serde(default)]
    pub left_behind: Option<LeftBehind>,
    /// The output was added beside others, so it leaves out what was there before.
    #[serde(default)]
    pub starts_at_present: bool,
    /// Only in the state folder's own record: the outputs under `outputs/` that are in force. With
    /// `None` there is one output without a name, and this record is its own.
    #[serde(default)]
    pub outputs: Option<Vec<String>>,
    /// Only in the state folder's own record, while outputs change places: the records that are
    /// about to replace those under `outputs/`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reassigned: BTreeMap<String, CommitRecord>,
    /// A hash of the output's options when it last ran. It tells outputs with one destination
    /// apart.
    #[serde(default)]
    pub options: Option<String>,
    /// Whether the output last ran with redaction. Formats 1 and 2 did not say.
    #[serde(default)]
    pub redacts: Option<bool>,
    /// What the correlations of an output that detects remember of the events before `positions`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub windows: Option<Arc<RawValue>>,
}

/// Files that format 1 committed to some other local dataset. They have most likely been published,
/// but format 1 does not say where to look.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LeftBehind {
    pub writer: String,
    pub files: Vec<DatasetKey>,
}

fn first_staging() -> String {
    FIRST_STAGING.to_owned()
}

impl CommitRecord {
    /// The record of a new state folder.
    pub(super) fn first(command: &str) -> Result<Self> {
        Ok(Self { staging: first_staging(), ..Self::new(command)? })
    }

    pub fn new(command: &str) -> Result<Self> {
        let writer = random_id()?;
        let staging = format!("{FIRST_STAGING}-{writer}");
        Ok(Self { command: command.to_owned(), writer, staging, ..Self::default() })
    }

    /// The same position, for a writer that has no files and no chain yet.
    pub fn with_new_writer(&self) -> Result<Self> {
        Ok(self.with_writer_of(&Self::new(&self.command)?))
    }

    /// The same position, with the dataset, the chain and the waiting files of `other`.
    pub fn with_writer_of(&self, other: &Self) -> Self {
        let Self { writer, staging, files, dataset, head, .. } = other.clone();
        Self { writer, staging, files, dataset, head, ..self.clone() }
    }
}

/// The key of a file within its dataset.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum DatasetKey {
    Parquet(FileName),
    Manifest(RecordKey),
}

impl DatasetKey {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Parquet(name) => name.as_str(),
            Self::Manifest(key) => key.as_str(),
        }
    }

    /// The file's name while it is staged.
    pub fn staged(&self) -> String {
        match self {
            Self::Parquet(name) => name.staged(),
            Self::Manifest(key) => key.staged(),
        }
    }

    pub fn is_parquet(&self) -> bool {
        matches!(self, Self::Parquet(_))
    }
}

fn checksum(record: &RawValue) -> String {
    format!("{:08x}", crc32fast::hash(record.get().as_bytes()))
}

pub fn write(folder: &Path, record: &CommitRecord) -> Result<()> {
    let record = serde_json::value::to_raw_value(record)?;
    let envelope =
        ChecksummedRecord { format: FORMAT, checksum: checksum(&record), record: &record };
    disk::replace(&folder.join(FILE), format!("{}\n", serde_json::to_string(&envelope)?).as_bytes())
}

/// Reads and checks the record in `folder`. Returns `None` if there is none.
pub fn read(folder: &Path) -> Result<Option<CommitRecord>> {
    let Some(text) = disk::read(&folder.join(FILE))? else { return Ok(None) };
    let unreadable = |error| damaged(folder, &error);
    let format = format_of(&text).map_err(unreadable)?;
    ensure!(
        format <= FORMAT,
        "{} has state format {format}, from a newer audit-proc; this one reads up to format \
         {FORMAT}. Run the newer version, or use another --state-dir",
        folder.display()
    );
    let envelope: ChecksummedRecord = serde_json::from_slice(&text).map_err(unreadable)?;
    if format == 0 {
        return Err(damaged(folder, &"there is no format 0"));
    }
    if envelope.checksum != checksum(envelope.record) {
        return Err(damaged(folder, &"its checksum is wrong"));
    }
    serde_json::from_str(envelope.record.get()).map(Some).map_err(unreadable)
}

pub fn damaged(folder: &Path, cause: &dyn std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "{} is damaged: {cause}. Restore it from a backup, or move the state folder away to start \
         over; events that were delivered before may then be delivered again",
        folder.join(FILE).display(),
    )
}
