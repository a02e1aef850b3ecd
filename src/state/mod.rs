//! The state folder of `tail` and `serve`.
//!
//! It has a commit record of its own, under `outputs/NAME/` one for each named output, and under
//! `former/` one for each destination that has been left. A record is only ever replaced whole. The
//! folder's own is written before any other file but `lock`, so a folder that has others and lacks
//! it has been damaged.

mod record;
mod rejects;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

use self::record::damaged;
pub use self::record::{CommitRecord, DatasetKey, LeftBehind};
pub use self::rejects::{KeptRejects, RejectBytes};
use crate::pipeline::{PositionValue, Positions};
use crate::sys::disk::{self, FileMode, HeldFile};
use crate::sys::failpoint;
use crate::sys::guard::lock;
use crate::sys::hash::short_hash;

const OUTPUTS: &str = "outputs";
const FORMER: &str = "former";

/// One commit record, and the folder that it is in.
pub struct State {
    folder: PathBuf,
    /// The state folder, which is `folder` or holds it.
    root: PathBuf,
    lock: Arc<HeldFile>,
    saved: Mutex<Saved>,
    /// This lock is held from reading the record to saving its successor. Readers do not wait for
    /// it.
    updating: Mutex<()>,
}

struct Saved {
    /// The record as it is on disk.
    record: Arc<CommitRecord>,
    /// When this process last saved a position.
    committed_at: Option<SystemTime>,
}

impl State {
    /// Opens or creates the state folder, and locks it against a second process.
    pub fn open(folder: &Path, command: &str) -> Result<Self> {
        disk::create_folder(folder, FileMode::PRIVATE)?;
        let (shown, lock_path) = (folder.display(), folder.join("lock"));
        let Some(lock) = disk::try_lock(&lock_path)? else {
            bail!("{shown} is in use by another audit-proc; give each its own --state-dir");
        };
        let found = record::read(folder)?;
        // The last process may have been killed before it synced what this one is about to rely on.
        disk::sync(disk::parent(folder))?;
        let record = match found {
            Some(record) => {
                let owner = &record.command;
                ensure!(
                    owner == command,
                    "{shown} is the state of `{owner}`; give `{command}` its own --state-dir"
                );
                disk::sync(folder)?;
                record
            }
            None => {
                let parts = ["spool", "staging", rejects::FOLDER, OUTPUTS, FORMER];
                if parts.iter().any(|name| folder.join(name).exists()) {
                    return Err(damaged(folder, &"it is missing"));
                }
                let record = CommitRecord::first(command)?;
                record::write(folder, &record)?;
                record
            }
        };
        let lock = Arc::new(HeldFile::new(lock_path, lock)?);
        let state = Self::new(folder.to_owned(), folder.to_owned(), lock, record);
        state.finish_reassigning()?;
        Ok(state)
    }

    /// The inputs that a state folder has positions for. The folder may be in use.
    pub fn streams_in(folder: &Path) -> Result<Vec<String>> {
        Ok(record::read(folder)?.into_iter().flat_map(|it| it.positions.into_keys()).collect())
    }

    fn new(folder: PathBuf, root: PathBuf, lock: Arc<HeldFile>, record: CommitRecord) -> Self {
        let saved = Mutex::new(Saved { record: Arc::new(record), committed_at: None });
        Self { folder, root, lock, saved, updating: Mutex::default() }
    }

    /// Opens the record of a named output.
    pub fn open_output(&self, name: &str) -> Result<Self> {
        let folder = self.root.join(OUTPUTS).join(name);
        let record = record::read(&folder)?.ok_or_else(|| damaged(&folder, &"it is missing"))?;
        disk::sync(&folder)?;
        Ok(Self::new(folder, self.root.clone(), self.lock.clone(), record))
    }

    /// Puts the outputs `names` in force, and gives some of them new records. Outputs may swap
    /// records, so all are first saved in the folder's own, in one step.
    pub fn reassign(
        &self,
        names: Vec<String>,
        reassigned: BTreeMap<String, CommitRecord>,
    ) -> Result<()> {
        let emptied = CommitRecord::new(&self.record().command)?;
        self.update(|own| *own = CommitRecord { outputs: Some(names), reassigned, ..emptied })?;
        self.finish_reassigning()
    }

    fn finish_reassigning(&self) -> Result<()> {
        let own = self.record();
        if own.reassigned.is_empty() {
            return Ok(());
        }
        for (name, record) in &own.reassigned {
            self.write_in(&self.root.join(OUTPUTS).join(name), record)?;
        }
        self.update(|own| own.reassigned.clear())
    }

    /// Remembers how far `destination` has got, in case an output writes there again.
    pub fn save_former(&self, destination: &str, record: &CommitRecord) -> Result<()> {
        self.write_in(&self.former_folder(destination), record)
    }

    pub fn former(&self, destination: &str) -> Result<Option<CommitRecord>> {
        record::read(&self.former_folder(destination))
    }

    fn former_folder(&self, destination: &str) -> PathBuf {
        self.root.join(FORMER).join(short_hash(destination))
    }

    fn write_in(&self, folder: &Path, record: &CommitRecord) -> Result<()> {
        disk::create_folder(folder, FileMode::PRIVATE)?;
        // A process that was killed may have made these folders without syncing them.
        disk::sync(&self.root)?;
        disk::sync(disk::parent(folder))?;
        record::write(folder, record)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Fails if the state folder is no longer the one that was locked. What is written to its open
    /// files then reaches no later process, and what is at its path may be another's.
    pub fn check_in_place(&self) -> Result<()> {
        let shown = self.root.display();
        ensure!(self.lock.is_in_place(), "{shown} was removed or moved; put it back, or restart");
        Ok(())
    }

    /// Ignores a poisoned lock, since no panic can leave the value half changed.
    fn saved(&self) -> MutexGuard<'_, Saved> {
        lock(&self.saved)
    }

    pub fn record(&self) -> Arc<CommitRecord> {
        self.saved().record.clone()
    }

    /// The committed position of a stream.
    pub fn position<T: DeserializeOwned>(&self, stream: &str) -> Result<Option<T>> {
        let position = self.record().positions.get(stream).map(PositionValue::decode).transpose();
        position.map_err(|error| damaged(&self.folder, &error))
    }

    pub fn streams(&self) -> Vec<String> {
        self.record().positions.keys().cloned().collect()
    }

    pub fn last_commit(&self) -> Option<SystemTime> {
        self.saved().committed_at
    }

    /// Saves a changed copy of the record.
    pub fn update(&self, change: impl FnOnce(&mut CommitRecord)) -> Result<()> {
        let _updating = lock(&self.updating);
        let mut record = CommitRecord::clone(&self.record());
        change(&mut record);
        self.check_in_place()?;
        record::write(&self.folder, &record)?;
        self.saved().record = Arc::new(record);
        Ok(())
    }

    /// Saves the positions in one step with `change`, which adds the files that reach them.
    pub fn commit(
        &self,
        reached: &Positions,
        change: impl FnOnce(&mut CommitRecord),
    ) -> Result<()> {
        for (stream, position) in reached {
            if let Some(input) = &position.unsynced {
                disk::sync_foreign(input).with_context(|| format!("cannot sync {stream}"))?;
            }
        }
        failpoint::reach("before-record");
        self.update(|record| {
            for (stream, position) in reached {
                record.positions.insert(stream.to_string(), position.value.clone());
                record.starts_at_present = false;
            }
            change(record);
        })?;
        failpoint::reach("record-saved");
        if !reached.is_empty() {
            self.saved().committed_at = Some(SystemTime::now());
        }
        Ok(())
    }

    /// Saves positions that no new file goes with.
    pub fn commit_positions(&self, reached: &Positions) -> Result<()> {
        self.commit(reached, |_| {})
    }

    /// A commit that failed may have reached the disk all the same. This finds out, and makes sure
    /// that the answer lasts.
    pub fn reload(&self) -> Result<()> {
        let _updating = lock(&self.updating);
        self.check_in_place()?;
        let record = record::read(&self.folder)?;
        let record = record.ok_or_else(|| damaged(&self.folder, &"it is gone"))?;
        disk::sync(&self.folder)?;
        self.saved().record = Arc::new(record);
        Ok(())
    }
}
