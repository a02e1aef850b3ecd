//! The state folder of `tail` and `serve`, and the commit record in it.
//!
//! `state.json` is `{"format":1,"checksum":"<hex>","record":{...}}`. The checksum is the CRC-32 of
//! the record's text. The file is only ever replaced whole, and is written before any other file
//! but `lock`, so a folder that has others and lacks it has been damaged.

mod rejects;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::rejects::KeptRejects;
use crate::dataset::FileName;
use crate::pipeline::{PositionValue, Positions};
use crate::sys::disk::FileMode;
use crate::sys::random::random_id;
use crate::sys::stored_format::format_of;
use crate::sys::{disk, failpoint};

const FORMAT: u32 = 1;
const RECORD_FILE: &str = "state.json";

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    checksum: String,
    #[serde(borrow)]
    record: &'a RawValue,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct CommitRecord {
    /// `tail` or `serve`.
    command: String,
    /// Names this state's own staging folder in the dataset.
    writer: String,
    /// By stream. Everything before these is in committed files.
    positions: BTreeMap<String, PositionValue>,
    /// Committed files that may not have been published yet.
    files: Vec<FileName>,
}

pub struct State {
    folder: PathBuf,
    /// The record on disk, and when this process last saved it.
    saved: Mutex<(CommitRecord, Option<SystemTime>)>,
    _lock: File,
}

fn checksum(record: &RawValue) -> String {
    format!("{:08x}", crc32fast::hash(record.get().as_bytes()))
}

impl State {
    /// Opens or creates the folder, and locks it against a second process.
    pub fn open(folder: &Path, command: &str) -> Result<Self> {
        disk::create_folder(folder, FileMode::PRIVATE)?;
        let shown = folder.display();
        let Some(lock) = disk::try_lock(&folder.join("lock"))? else {
            bail!("{shown} is in use by another audit-proc; give each its own --state-dir");
        };
        let record = match read_record(folder)? {
            Some(record) => record,
            None => CommitRecord {
                command: command.to_owned(),
                writer: random_id()?,
                positions: BTreeMap::new(),
                files: Vec::new(),
            },
        };
        let owner = &record.command;
        ensure!(
            owner == command,
            "{shown} is the state of `{owner}`; give `{command}` its own --state-dir"
        );

        // The last process may have been killed before it synced what this one is about to rely on.
        disk::sync(disk::parent(folder))?;
        if Self::exists(folder) {
            disk::sync(folder)?;
        } else {
            write_record(folder, &record)?;
        }
        Ok(Self { folder: folder.to_owned(), saved: Mutex::new((record, None)), _lock: lock })
    }

    /// Whether a command has been started on this folder before.
    pub fn exists(folder: &Path) -> bool {
        folder.join(RECORD_FILE).exists()
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn saved(&self) -> MutexGuard<'_, (CommitRecord, Option<SystemTime>)> {
        self.saved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The committed position of a stream.
    pub fn position<T: DeserializeOwned>(&self, stream: &str) -> Result<Option<T>> {
        let position = self.saved().0.positions.get(stream).map(PositionValue::decode).transpose();
        position.map_err(|error| damaged(&self.folder, &error))
    }

    pub fn streams(&self) -> Vec<String> {
        self.saved().0.positions.keys().cloned().collect()
    }

    pub fn last_commit(&self) -> Option<SystemTime> {
        self.saved().1
    }

    pub fn writer(&self) -> String {
        self.saved().0.writer.clone()
    }

    pub fn files(&self) -> Vec<FileName> {
        self.saved().0.files.clone()
    }

    /// Saves the positions together with all files that are still to be published.
    pub fn commit(&self, files: Vec<FileName>, reached: &Positions) -> Result<()> {
        let mut record = CommitRecord { files, ..self.saved().0.clone() };
        for (stream, position) in reached {
            if let Some(input) = &position.unsynced {
                disk::sync_foreign(input).with_context(|| format!("cannot sync {stream}"))?;
            }
            record.positions.insert(stream.to_string(), position.value.clone());
        }
        failpoint::reach("before-record");
        write_record(&self.folder, &record)?;
        failpoint::reach("record-saved");
        *self.saved() = (record, Some(SystemTime::now()));
        Ok(())
    }

    /// Saves positions that no new file goes with.
    pub fn commit_positions(&self, reached: &Positions) -> Result<()> {
        self.commit(self.files(), reached)
    }

    /// A commit that failed may have reached the disk all the same. This finds out, and makes sure
    /// that the answer lasts.
    pub fn reload(&self) -> Result<()> {
        let record =
            read_record(&self.folder)?.ok_or_else(|| damaged(&self.folder, &"it is gone"))?;
        disk::sync(&self.folder)?;
        self.saved().0 = record;
        Ok(())
    }
}

fn write_record(folder: &Path, record: &CommitRecord) -> Result<()> {
    let record = serde_json::value::to_raw_value(record)?;
    let envelope = Envelope { format: FORMAT, checksum: checksum(&record), record: &record };
    disk::replace(
        &folder.join(RECORD_FILE),
        format!("{}\n", serde_json::to_string(&envelope)?).as_bytes(),
    )
}

fn read_record(folder: &Path) -> Result<Option<CommitRecord>> {
    let Some(text) = disk::read(&folder.join(RECORD_FILE))? else {
        let was_used =
            ["spool", "staging", rejects::FOLDER].iter().any(|name| folder.join(name).exists());
        return if was_used { Err(damaged(folder, &"it is missing")) } else { Ok(None) };
    };
    let unreadable = |error| damaged(folder, &error);
    let format = format_of(&text).map_err(unreadable)?;
    ensure!(
        format <= FORMAT,
        "{} has state format {format}, from a newer audit-proc; this one reads format {FORMAT}. \
         Run the newer version, or use another --state-dir",
        folder.display()
    );
    let envelope: Envelope = serde_json::from_slice(&text).map_err(unreadable)?;
    if envelope.format != FORMAT || envelope.checksum != checksum(envelope.record) {
        return Err(damaged(folder, &"its checksum is wrong"));
    }
    serde_json::from_str(envelope.record.get()).map(Some).map_err(unreadable)
}

fn damaged(folder: &Path, cause: &dyn std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "{} is damaged: {cause}. Restore it from a backup, or move {} away to start over; \
         events that were delivered before may then be delivered again",
        folder.join(RECORD_FILE).display(),
        folder.display()
    )
}
