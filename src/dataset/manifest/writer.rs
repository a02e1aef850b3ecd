//! The records of `tail`, `serve` and `convert`. Nothing here touches the store, because a live
//! writer commits while the store cannot be reached.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::hash::Sha256;
use super::head::ChainHead;
use super::identity::DatasetId;
use super::keys::SigningKey;
use super::record::{DAYS, ManifestRecord, RecordedFile, SignedRecord, WriterCommand};
use super::unrecorded::Omissions;
use crate::dataset::WrittenFile;
use crate::pipeline::Gap;

/// `tail` and `serve` add a record at least this often, so that silence can be told from loss.
pub const IDLE_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone)]
pub struct ChainWriter {
    id: String,
    command: WriterCommand,
    key: Option<SigningKey>,
}

/// What has happened since the last record.
#[derive(Debug, Clone, Copy)]
pub struct Commit<'a> {
    /// `None` until a live writer has reached its store. Its later records then claim this one.
    pub dataset: Option<&'a DatasetId>,
    pub files: &'a [WrittenFile],
    pub gaps: &'a [Gap],
    pub omissions: &'a Omissions,
    /// It is the first record of this process.
    pub opens: bool,
    /// The key that had signed the state which this process went on from.
    pub state_key: Option<Sha256>,
    /// It is the last one.
    pub closes: bool,
}

impl<'a> Commit<'a> {
    /// A record that adds no file.
    pub fn new(dataset: Option<&'a DatasetId>, omissions: &'a Omissions) -> Self {
        Self {
            dataset,
            files: &[],
            gaps: &[],
            omissions,
            opens: false,
            state_key: None,
            closes: false,
        }
    }
}

impl ChainWriter {
    pub fn new(id: &str, command: WriterCommand, key: Option<SigningKey>) -> Result<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        ensure!(
            !id.is_empty() && id != DAYS && id.bytes().all(is_plain),
            "{id:?} cannot be the name of a writer"
        );
        Ok(Self { id: id.to_owned(), command, key })
    }

    pub fn signs(&self) -> bool {
        self.key.is_some()
    }

    /// The record that follows `head`. The head of another writer starts a new chain.
    pub fn record(&self, head: &ChainHead, commit: Commit) -> Result<SignedRecord> {
        let head = if head.writer == self.id { head } else { &ChainHead::default() };
        let mut record = ManifestRecord {
            opens: commit.opens || head.sequence == 0,
            state_key: commit.state_key.filter(|_| commit.opens),
            closes: commit.closes,
            added: commit.files.iter().map(RecordedFile::from).collect(),
            gaps: commit.gaps.to_vec(),
            rejects: commit.omissions.rejects,
            settings: Some(Box::new(commit.omissions.settings.clone())),
            dropped: commit.omissions.dropped,
            ..ManifestRecord::after(head, commit.dataset, &self.id, self.command)
        };
        record.sign(self.key.as_ref())
    }
}
