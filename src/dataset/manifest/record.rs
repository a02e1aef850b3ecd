//! One record: a line of JSON and, if it is signed, a second line with the signature of the first.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::hash::Sha256;
use super::head::ChainHead;
use super::identity::DatasetId;
use super::keys::{PublicKey, SigningKey};
use crate::dataset::FileName;
use crate::pipeline::{Gap, PipelineSettings};

/// The manifest's folder. Query engines skip names that start with `_`.
pub const FOLDER: &str = "_manifest";
/// The folder in [`FOLDER`] that holds the days' chains. No writer may have this name.
pub const DAYS: &str = "days";
/// Format 2 only adds keys to format 1, so their defaults are the migration.
pub const FORMAT: u32 = 2;

/// The name of the chain in which `compact` and `prune` record what they do to one day.
pub fn day_chain(day: Date) -> String {
    format!("{DAYS}/{day}")
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriterCommand {
    #[default]
    Tail,
    Serve,
    Convert,
    Seal,
    Compact,
    Prune,
}

impl WriterCommand {
    /// Whether the command keeps running, and so adds a record even when it is idle.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Tail | Self::Serve)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tail => "tail",
            Self::Serve => "serve",
            Self::Convert => "convert",
            Self::Seal => "seal",
            Self::Compact => "compact",
            Self::Prune => "prune",
        }
    }
}

/// One record of a chain. Start a new one with [`Self::after`]: the default is not valid by itself.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct ManifestRecord {
    pub format: u32,
    /// `None` in format 1, and while a live writer has never reached its store.
    #[serde(default)]
    pub dataset: Option<DatasetId>,
    /// The chain's folder below [`FOLDER`].
    pub writer: String,
    pub sequence: u64,
    /// The hash of the record before this one.
    pub previous: Option<Sha256>,
    pub time: Timestamp,
    pub command: WriterCommand,
    /// The fingerprint of the key that signs it.
    pub key: Option<Sha256>,
    /// It is the first record of a process.
    #[serde(default, skip_serializing_if = "is_default")]
    pub opens: bool,
    /// `tail` and `serve`, with `opens`: the key that had signed the state which it went on from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state_key: Option<Sha256>,
    /// It is the last record of a process that ended in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub closes: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<RecordedFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rejects: u64,
    /// `tail`, `serve` and `convert`: what was done to the events since the record before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Option<Box<PipelineSettings>>,
    /// The events that the selectors and policies of `settings` have left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: u64,
    /// `compact`: the files whose rows are now in `added`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<ReplacedFile>,
    /// `compact`: how many rows were dropped as repeats. Format 1 has it only with `--dedupe`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duplicates: Option<u64>,
    /// `compact --dedupe`: repeats without an audit ID were dropped too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dedupe: bool,
    /// `compact`: the record before this one is void, because one of its files was lost or damaged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancels: bool,
    /// `prune`: the files that it removes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expired: Vec<FileName>,
    /// `prune`: the files that it would have removed, had they not been missing already.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<FileName>,
    /// `prune`: the hash of each file as it was just before its removal, or `None` if the file
    /// could not be read. The hashes are compared by `verify`, which knows the records to trust.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub found: BTreeMap<String, Option<Sha256>>,
    /// `seal`: other chains, whose gaps, silence, forks and lack of signatures are accepted up to
    /// here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<ChainHead>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A complete Parquet file, as a commit hands it over and a record lists it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedFile {
    pub path: FileName,
    pub size: u64,
    pub sha256: Sha256,
    pub rows: u64,
    /// The earliest and the latest event time, in microseconds. `None` if no row has a time.
    pub times: Option<(i64, i64)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplacedFile {
    pub path: FileName,
    pub sha256: Sha256,
    pub rows: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SignatureLine {
    signature: String,
}

/// A record as it is to be stored.
#[derive(Debug, Clone)]
pub struct SignedRecord {
    pub key: RecordKey,
    pub bytes: Vec<u8>,
    /// The chain's head once this record is committed.
    pub head: ChainHead,
}

impl ManifestRecord {
    /// An empty record that follows `head` in the chain `writer`.
    pub fn after(
        head: &ChainHead,
        dataset: Option<&DatasetId>,
        writer: &str,
        command: WriterCommand,
    ) -> Self {
        Self {
            format: FORMAT,
            dataset: dataset.cloned(),
            writer: writer.to_owned(),
            sequence: head.sequence + 1,
            previous: (head.sequence > 0).then_some(head.sha256),
            time: Timestamp::now(),
            command,
            ..Self::default()
        }
    }

    pub fn sign(&mut self, key: Option<&SigningKey>) -> Result<SignedRecord> {
        self.key = key.map(|key| key.public_key().fingerprint);
        let mut bytes = serde_json::to_vec(self)?;
        bytes.push(b'\n');
        if let Some(key) = key {
            let signature = BASE64_STANDARD.encode(key.sign(&bytes));
            serde_json::to_writer(&mut bytes, &SignatureLine { signature })?;
            bytes.push(b'\n');
        }
        let head = self.head(Sha256::of(&bytes));
        Ok(SignedRecord { key: RecordKey::of(&head), bytes, head })
    }

    /// The chain's head at this record, whose file has the hash `sha256`.
    pub(super) fn head(&self, sha256: Sha256) -> ChainHead {
        let (writer, dataset) = (self.writer.clone(), self.dataset.clone());
        ChainHead { writer, sequence: self.sequence, sha256, dataset, state_signature: None }
    }

    /// Whether it is a compaction that dropped every repeat.
    pub fn has_deduped(&self) -> bool {
        self.dedupe || self.format == 1 && self.duplicates.is_some()
    }

    /// Reads a record's file. The signature is not checked.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (line, _) = split_signature(bytes);
        let parsed = serde_json::from_slice::<Self>(line);
        let format = match &parsed {
            Ok(record) => record.format,
            Err(_) => crate::sys::stored_format::format_of(line).unwrap_or(FORMAT),
        };
        ensure!(
            (1..=FORMAT).contains(&format),
            "it has format {format}, and this audit-proc reads formats 1 to {FORMAT}; use a newer one"
        );
        let mut record = parsed.context("it is no manifest record")?;
        record.check_shape()?;
        // A year's records may be in memory at once, so spare capacity adds up.
        record.added.shrink_to_fit();
        Ok(record)
    }

    /// Only a day's own chain may remove its files, and a compaction must account for every row.
    fn check_shape(&self) -> Result<()> {
        ensure!((self.sequence > 1) == self.previous.is_some(), "it names no record before it");
        ensure!(self.sequence > 0, "its number is 0");
        let edits_a_day = matches!(self.command, WriterCommand::Compact | WriterCommand::Prune);
        ensure!(edits_a_day == self.writer.contains('/'), "its command does not fit its chain");
        let is_compaction = self.command == WriterCommand::Compact;
        ensure!(
            (is_compaction || self.replaced.is_empty() && !self.cancels)
                && (self.command == WriterCommand::Prune
                    || self.expired.is_empty() && self.absent.is_empty() && self.found.is_empty())
                && (self.command != WriterCommand::Prune || self.added.is_empty())
                && (self.command == WriterCommand::Seal || self.accepted.is_empty()),
            "it says what its command cannot do"
        );
        if edits_a_day {
            let added = self.added.iter().map(|file| &file.path);
            let is_own =
                |file: &FileName| file.day().is_some_and(|day| day_chain(day) == self.writer);
            ensure!(added.chain(self.removed()).all(is_own), "it names a file of another day");
            ensure!(self.gaps.is_empty(), "it says what its command cannot do");
        }
        if is_compaction {
            let before: u128 = self.replaced.iter().map(|file| u128::from(file.rows)).sum();
            let after: u128 = self.added.iter().map(|file| u128::from(file.rows)).sum();
            let dropped = u128::from(self.duplicates.unwrap_or(0));
            ensure!(before == after + dropped, "its counts of rows do not add up");
            ensure!(self.added.is_empty() == self.replaced.is_empty(), "it merges nothing");
        }
        Ok(())
    }

    pub fn added_keys(&self) -> impl Iterator<Item = &str> {
        self.added.iter().map(|file| file.path.as_str())
    }

    pub fn replaced_keys(&self) -> impl Iterator<Item = &str> {
        self.replaced.iter().map(|file| file.path.as_str())
    }

    /// The files that it says are no longer part of the dataset.
    pub fn removed(&self) -> impl Iterator<Item = &FileName> {
        self.replaced.iter().map(|file| &file.path).chain(&self.expired).chain(&self.absent)
    }

    pub fn is_signed_by(bytes: &[u8], key: &PublicKey) -> bool {
        let (line, rest) = split_signature(bytes);
        let Ok(SignatureLine { signature }) = serde_json::from_slice(rest) else { return false };
        BASE64_STANDARD.decode(signature).is_ok_and(|signature| key.has_signed(line, &signature))
    }
}

fn split_signature(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |newline| newline + 1))
}

/// A record's path within its dataset.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RecordKey(String);

impl RecordKey {
    /// A day's records compete for their number, so their names hold nothing else. A writer's hold
    /// their hash, so that two copies of one state folder leave a visible fork and lose no record.
    pub fn of(ChainHead { writer, sequence, sha256, .. }: &ChainHead) -> Self {
        if writer.contains('/') {
            Self(format!("{FOLDER}/{writer}/{sequence:010}.jsonl"))
        } else {
            Self(format!("{FOLDER}/{writer}/{sequence:010}-{}.jsonl", sha256.short()))
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The record's file name while it is staged.
    pub fn staged(&self) -> String {
        self.0.replace('/', "_").replace(".jsonl", ".part")
    }
}

/// Keys are read back from other records, which must not be able to point outside the manifest.
impl TryFrom<String> for RecordKey {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        let fits = key.starts_with("_manifest/") && key.ends_with(".jsonl") && !key.contains("..");
        if fits { Ok(Self(key)) } else { Err(format!("{key:?} is no record of a manifest")) }
    }
}
