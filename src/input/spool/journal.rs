//! How far a cloud has been fetched into the spool, as a list of changes to that position.
//!
//! `<state>/journal` is a stream of [frames](frame), each with one line of JSON:
//! `{"offset":N,"change":{...}}`. The source defines the change. `offset` says where in the spool
//! the events lie that came with it, and both frames have the same ID.
//!
//! An entry is synced first, and its events after it. So only the last entry can be in doubt after
//! a crash, and it counts if the spool has its frame. That makes the two writes one step.

use std::fs::{File, OpenOptions};
use std::io::{BufWriter, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Spool;
use super::frame::{self, BatchId, FrameRead};
use crate::sys::disk::{self, FileMode};
use crate::sys::failpoint;

const NAME: &str = "journal";

/// The file is rewritten when it is this much longer than twice its last rewrite.
const SLACK_BYTES: u64 = if cfg!(debug_assertions) { 8 << 10 } else { 4 << 20 };

/// The position in a cloud, which is too large to be saved whole with every batch.
pub trait CloudPosition: Default {
    type Change: Serialize + DeserializeOwned;

    fn apply(&mut self, change: Self::Change);

    /// Changes that lead from the default position to this one.
    fn snapshot(&self) -> impl Iterator<Item = Self::Change>;
}

#[derive(Serialize, Deserialize)]
struct JournalEntry<C> {
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    change: C,
}

pub struct PositionJournal {
    path: PathBuf,
    file: File,
    /// The end of the entries that count. The next one is written here.
    length: u64,
    rewritten_length: u64,
}

/// An entry that is on disk, and whose events are not yet.
pub struct UnconfirmedEntry {
    bytes: u64,
}

impl PositionJournal {
    pub fn open<P: CloudPosition>(spool: &Spool) -> Result<(Self, P)> {
        let path = spool.state.folder().join(NAME);
        let damaged = || {
            format!(
                "{} is damaged. Restore the state folder from a backup, or move it away to start \
                 over; events that were delivered before may then be delivered again",
                path.display()
            )
        };
        if !path.exists() {
            ensure!(spool.end() == 0, "{}: it is missing", damaged());
            disk::write_new(&path, b"", FileMode::PRIVATE)?;
        }
        let cannot_read = || format!("cannot read {}", path.display());
        let file = OpenOptions::new().read(true).write(true).open(&path);
        let file = file.with_context(cannot_read)?;
        let mut rest = 0..file.metadata().with_context(cannot_read)?.len();
        let (mut position, mut length, mut line) = (P::default(), 0, Vec::new());
        while !rest.is_empty() {
            line.clear();
            let piece = frame::read(&file, &mut rest, &mut line).with_context(cannot_read)?;
            let FrameRead::Frame(id) = piece else {
                // A power loss can leave anything of an entry that was not synced.
                ensure!(rest.is_empty(), damaged());
                if piece == FrameRead::Damaged {
                    tracing::warn!(
                        "the last entry of {} is damaged; it is left out",
                        path.display()
                    );
                }
                break;
            };
            let entry: JournalEntry<P::Change> =
                serde_json::from_slice(&line).with_context(damaged)?;
            if let Some((offset, id)) = entry.offset.zip(id).filter(|_| rest.is_empty())
                && !spool.has_stored(offset, id)?
            {
                break;
            }
            position.apply(entry.change);
            length = rest.start;
        }
        file.set_len(length).and_then(|()| file.sync_all()).with_context(cannot_read)?;
        disk::sync(spool.state.folder())?;
        Ok((Self { path, file, length, rewritten_length: 0 }, position))
    }

    /// Syncs a change to `position`. `events` are the offset and the ID that its frame will have.
    /// Until [`Self::confirm`], only the same entry may be written again.
    pub fn write<P: CloudPosition>(
        &mut self,
        position: &P,
        change: &P::Change,
        events: Option<(u64, BatchId)>,
    ) -> Result<UnconfirmedEntry> {
        let path = self.path.clone();
        let cannot_write = || format!("cannot write {}", path.display());
        if self.length > 2 * self.rewritten_length + SLACK_BYTES {
            self.rewrite(position).with_context(cannot_write)?;
        }
        let mut write = || {
            self.file.seek(SeekFrom::Start(self.length))?;
            let bytes = write_entry(&self.file, change, events)?;
            self.file.sync_data().map(|()| bytes)
        };
        let bytes = write().with_context(cannot_write)?;
        failpoint::reach("journal-synced");
        Ok(UnconfirmedEntry { bytes })
    }

    pub fn confirm(&mut self, entry: UnconfirmedEntry) {
        self.length += entry.bytes;
    }

    fn rewrite<P: CloudPosition>(&mut self, position: &P) -> Result<()> {
        let new = self.path.with_extension("new");
        disk::remove(&new)?;
        let file = disk::create_file(&new, FileMode::PRIVATE)?;
        let (mut out, mut length) = (BufWriter::new(&file), 0);
        for change in position.snapshot() {
            length += write_entry(&mut out, &change, None)?;
        }
        out.flush()?;
        drop(out);
        file.sync_all()?;
        failpoint::reach("journal-rewritten");
        std::fs::rename(&new, &self.path)?;
        disk::sync(disk::parent(&self.path))?;
        (self.file, self.length, self.rewritten_length) = (file, length, length);
        Ok(())
    }
}

/// Returns the bytes that were written.
fn write_entry(
    out: impl Write,
    change: &impl Serialize,
    events: Option<(u64, BatchId)>,
) -> std::io::Result<u64> {
    let (offset, id) = events.unzip();
    let mut line = serde_json::to_vec(&JournalEntry { offset, change })?;
    line.push(b'\n');
    frame::write(out, id, &line).map(|()| frame::size(&line))
}
