//! Changes to one day, each of which is first recorded in the day's chain.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use jiff::civil::Date;

use super::Author;
use crate::dataset::manifest::{
    Chain, ChainHead, FOLDER, Finding, Inventory, ManifestRecord, WriterCommand, day_chain,
    read_day_chain,
};
use crate::dataset::{FileName, day_folder, day_index, day_of_key};
use crate::storage::{STAGING, Store};
use crate::sys::{disk, failpoint};

/// How often a day is looked at anew because another process has changed it.
pub const MAX_ROUNDS: usize = 20;

/// Another process has added to the day's chain, so what was planned for the day is out of date.
#[derive(Debug, thiserror::Error)]
#[error("another compaction or prune keeps changing this day")]
pub struct DayChanged;

pub const STAGED_PREFIX: &str = "compact-";

/// Where a compaction's file waits for its record.
pub fn staged_key(name: &FileName) -> String {
    format!("{STAGING}/{STAGED_PREFIX}{}", name.staged())
}

/// The days that have files or records.
pub fn all_days(inventory: &Inventory) -> BTreeSet<Date> {
    let present = inventory.snapshot.files.keys().map(String::as_str);
    present.chain(inventory.listed.keys().copied()).filter_map(day_of_key).collect()
}

/// Why nothing can be added to a day's chain, if anything is wrong with it.
pub fn fault_of(chain: &Chain) -> Option<Finding> {
    let trust_finding = || chain.records.iter().find_map(|stored| stored.trust_finding());
    chain.faults.first().cloned().or_else(trust_finding)
}

/// Appends to one day's chain, and changes the day's files as the records say.
pub struct DayEditor<'a> {
    /// The dataset for reading. Unlike `writable`, it does not sync what it reads.
    pub store: &'a Store,
    pub writable: Store,
    author: &'a Author<'a>,
    pub day: Date,
    head: ChainHead,
}

impl<'a> DayEditor<'a> {
    /// New files get the permissions of the file `like`.
    pub(super) fn new(author: &'a Author, day: Date, head: ChainHead, like: &str) -> Result<Self> {
        Ok(Self { store: &author.store, writable: author.store.writable(like)?, author, day, head })
    }

    pub fn next_record(&self, command: WriterCommand) -> ManifestRecord {
        let dataset = Some(&self.author.origin.dataset);
        ManifestRecord::after(&self.head, dataset, &day_chain(self.day), command)
    }

    /// Fails with [`DayChanged`] if another record has taken the number.
    pub fn append(&mut self, record: ManifestRecord) -> Result<()> {
        let signed = self.author.sign(&self.writable, record)?;
        let stored = day_index::create_record(&self.writable, signed.key.as_str(), &signed.bytes)?;
        ensure!(stored == signed.bytes, DayChanged);
        self.head = signed.head;
        Ok(())
    }

    /// Removes files that a record has removed, and then records that they are gone.
    pub fn remove_and_close(&mut self, command: WriterCommand, keys: &[&str]) -> Result<()> {
        let step = format!("{}-file-removed", command.name());
        self.store.in_parallel(keys, |key| {
            self.writable.delete(key)?;
            failpoint::reach(&step);
            Ok(())
        })?;
        if let Some(dataset) = self.store.local_path() {
            let folder = dataset.join(day_folder(self.day));
            // After a power loss, the closing record must not be there with the files.
            match disk::sync(&folder) {
                Err(_) if !folder.exists() => {}
                synced => synced?,
            }
            if command == WriterCommand::Prune {
                // This fails, and the folder stays, if anything is left in it.
                std::fs::remove_dir(&folder).ok();
            }
        }
        self.append(ManifestRecord { closes: true, ..self.next_record(command) })?;
        self.author.log(&self.head);
        Ok(())
    }

    /// Whether the chain is known to have no record after the last one that was added or seen.
    pub fn is_still_at_head(&self) -> bool {
        has_moved_on(self.store, self.day, &self.head).is_ok_and(|has_moved| !has_moved)
    }

    /// Turns a failure into [`DayChanged`] if another process is the likely cause.
    pub fn detect_race<T>(&self, result: Result<T>) -> Result<T> {
        match result {
            Err(_) if has_moved_on(self.store, self.day, &self.head)? => bail!(DayChanged),
            result => result,
        }
    }
}

/// Whether the day's chain has a record after `head`.
pub fn has_moved_on(store: &Store, day: Date, head: &ChainHead) -> Result<bool> {
    let records = read_day_chain(store, day)?;
    Ok(records.last().is_some_and(|last| last.record.sequence > head.sequence))
}

/// Warns if the store may overwrite a record, since a day's chain serves as the day's lock.
pub fn warn_unless_exclusive(store: &Store) -> Result<()> {
    if store.local_path().is_none() && !store.writable(FOLDER)?.check_create_is_exclusive()? {
        tracing::warn!(
            "this server ignores If-None-Match, so run only one compact or prune at a time"
        );
    }
    Ok(())
}
