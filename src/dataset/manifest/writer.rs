//! The records of `tail`, `serve` and `convert`. Nothing here touches the store, because a live
//! writer commits while the store cannot be reached.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::head::ChainHead;
use super::identity::DatasetId;
use super::keys::SigningKey;
use super::record::{DAYS, ManifestRecord, RecordedFile, WriterCommand};
use super::unrecorded::Omissions;

/// `tail` and `serve` add a record at least this often, so that silence can be told from loss.
pub const IDLE_INTERVAL: Duration = Duration::from_secs(3600);

/// Makes the records of one writer's chain.
#[derive(Debug, Clone)]
pub struct ChainWriter {
    id: String,
    command: WriterCommand,
    pub key: Option<SigningKey>,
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

    /// The unsigned record that follows `head`. The head of another writer starts a new chain.
    ///
    /// `dataset` is `None` until a live writer has reached its store. The writer's later records,
    /// which name the dataset, then vouch for this one.
    pub fn next_record(
        &self,
        head: &ChainHead,
        dataset: Option<&DatasetId>,
        files: &[RecordedFile],
        omissions: &Omissions,
    ) -> ManifestRecord {
        let head = if head.writer == self.id { head } else { &ChainHead::default() };
        ManifestRecord {
            opens: head.sequence == 0,
            added: files.to_vec(),
            rejects: omissions.rejects,
            settings: Some(Box::new(omissions.settings.clone())),
            dropped: omissions.dropped,
            ..ManifestRecord::after(head, dataset, &self.id, self.command)
        }
    }
}
