//! Rejected records, kept in the state folder.
//!
//! `rejects/notes.jsonl` has a [`Note`] for each, and `rejects/records.log` its bytes. Once the two
//! together would pass half of [`LIMIT`], they replace `notes.jsonl.1` and `records.log.1`. Both
//! are synced before a position past a reject can be committed, so a crash may repeat one but
//! loses none.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use serde::Serialize;

use super::State;
use crate::pipeline::{Reject, RejectKeeper};
use crate::redact::{Redactor, safe_start};
use crate::sys::disk::{self, FileMode};
use crate::sys::guard::lock;

pub const FOLDER: &str = "rejects";
const NOTES: &str = "notes.jsonl";
const RECORDS: &str = "records.log";

/// The size limit of all four files together.
const LIMIT: usize = 64 << 20;

#[derive(Serialize)]
struct Note {
    time: jiff::Timestamp,
    origin: String,
    line: u64,
    /// The length of the whole record without its newline, even if less of it was kept. The hash
    /// covers the same bytes.
    length: u64,
    blake3: String,
    /// How many bytes at the record's end were not kept.
    cut: u64,
    cause: String,
}

/// A reject whose last piece has not come yet.
struct Unfinished {
    note: Note,
    hasher: blake3::Hasher,
    start: Vec<u8>,
}

/// How much of a reject is kept beside its note.
pub enum RejectBytes {
    Whole,
    /// What cannot be read cannot be redacted, so only the part that holds no credential is kept.
    SafeStart(Redactor),
}

/// The reject files of one state. Its keepers share them under one lock.
#[derive(Clone)]
pub struct KeptRejects(Arc<Mutex<RejectFiles>>);

struct Keeper {
    files: Arc<Mutex<RejectFiles>>,
    bytes: RejectBytes,
    /// The most that is kept of one record, so that it cannot push all others out.
    record_limit: usize,
    unfinished: Option<Unfinished>,
    notes: Vec<u8>,
    records: Vec<u8>,
}

struct RejectFiles {
    folder: PathBuf,
    limit: usize,
}

impl KeptRejects {
    pub fn open(state: &State) -> Result<Self> {
        let folder = state.folder().join(FOLDER);
        disk::create_folder(&folder, FileMode::PRIVATE)?;
        disk::sync(state.folder())?;
        Ok(Self(Arc::new(Mutex::new(RejectFiles { folder, limit: LIMIT }))))
    }

    pub fn keeper(&self, bytes: RejectBytes) -> Box<dyn RejectKeeper> {
        Box::new(self.keeper_with_limit(bytes, LIMIT / 8))
    }

    fn keeper_with_limit(&self, bytes: RejectBytes, record_limit: usize) -> Keeper {
        let (notes, records) = (Vec::new(), Vec::new());
        Keeper { files: self.0.clone(), bytes, record_limit, unfinished: None, notes, records }
    }
}

impl Keeper {
    /// Ignores a poisoned lock, since the next append ends any half line that a panic has left.
    fn files(&self) -> MutexGuard<'_, RejectFiles> {
        lock(&self.files)
    }

    fn add(&mut self, origin: &str, reject: &Reject) -> Result<()> {
        if let Some(cause) = reject.cause.clone() {
            self.finish_reject()?;
            let (time, origin, line) = (jiff::Timestamp::now(), origin.to_owned(), reject.line);
            let note = Note { time, origin, line, length: 0, blake3: String::new(), cut: 0, cause };
            self.unfinished =
                Some(Unfinished { note, hasher: blake3::Hasher::new(), start: Vec::new() });
        }
        let Some(Unfinished { hasher, start, .. }) = &mut self.unfinished else { return Ok(()) };
        let last_piece = reject.bytes.strip_suffix(b"\n");
        let piece = last_piece.unwrap_or(&reject.bytes);
        hasher.update(piece);
        start.extend_from_slice(&piece[..piece.len().min(self.record_limit - start.len())]);
        if last_piece.is_some() || piece.is_empty() { self.finish_reject() } else { Ok(()) }
    }

    fn finish_reject(&mut self) -> Result<()> {
        let Some(Unfinished { note, hasher, start }) = self.unfinished.take() else {
            return Ok(());
        };
        let (kept, kept_length) = match &self.bytes {
            RejectBytes::Whole => (start.as_slice().into(), start.len()),
            RejectBytes::SafeStart(redactor) => {
                let safe = safe_start(&start);
                (redactor.redact_text(safe), safe.len())
            }
        };
        let (length, blake3) = (hasher.count(), hasher.finalize().to_string());
        let note = Note { length, blake3, cut: length - kept_length as u64, ..note };
        serde_json::to_writer(&mut self.notes, &note)?;
        self.notes.push(b'\n');
        if !kept.is_empty() {
            self.records.extend_from_slice(&kept);
            self.records.push(b'\n');
        }
        let most_waiting = self.files().limit / 8;
        if self.notes.len() + self.records.len() > most_waiting { self.save() } else { Ok(()) }
    }

    fn save(&mut self) -> Result<()> {
        let (notes, records) = (std::mem::take(&mut self.notes), std::mem::take(&mut self.records));
        if notes.is_empty() {
            return Ok(());
        }
        self.files().append(&notes, &records)
    }
}

impl RejectFiles {
    fn append(&self, notes: &[u8], records: &[u8]) -> Result<()> {
        self.make_room(notes.len() + records.len())
            .and_then(|()| append(&self.folder.join(RECORDS), records))
            .and_then(|()| append(&self.folder.join(NOTES), notes))
            .with_context(|| format!("cannot keep rejects in {}", self.folder.display()))?;
        disk::sync(&self.folder)
    }

    fn make_room(&self, wanted: usize) -> io::Result<()> {
        let paths = [NOTES, RECORDS].map(|name| self.folder.join(name));
        let used: u64 = paths.iter().flat_map(fs::metadata).map(|file| file.len()).sum();
        if used as usize + wanted <= self.limit / 2 {
            return Ok(());
        }
        for path in paths {
            let older = path.with_added_extension("1");
            if disk::if_found(fs::remove_file(&older))?.is_some() {
                tracing::warn!("removed the oldest rejects, in {}, to make room", older.display());
            }
            disk::if_found(fs::rename(&path, &older))?;
        }
        Ok(())
    }
}

fn append(path: &Path, lines: &[u8]) -> io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let mut file =
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    let (length, mut last) = (file.metadata()?.len(), *b"\n");
    file.read_at(&mut last, length.saturating_sub(1))?;
    // A crash may have left half a line.
    let separator: &[u8] = if last == *b"\n" { b"" } else { b"\n" };
    file.write_all(separator)
        .and_then(|()| file.write_all(lines))
        .and_then(|()| file.sync_data())
        .inspect_err(|_| drop(file.set_len(length)))
}

impl RejectKeeper for Keeper {
    fn keep(&mut self, origin: &str, rejects: &[Reject]) -> Result<()> {
        rejects.iter().try_for_each(|reject| self.add(origin, reject))?;
        self.save()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keeper(folder: &Path, record_limit: usize, limit: usize) -> Keeper {
        let kept = KeptRejects::open(&State::open(folder, "tail").unwrap()).unwrap();
        kept.0.lock().unwrap().limit = limit;
        kept.keeper_with_limit(RejectBytes::Whole, record_limit)
    }

    #[test]
    fn a_record_in_pieces_has_one_note_and_keeps_its_start() {
        let folder = tempfile::tempdir().unwrap();
        let mut kept = keeper(folder.path(), 6, LIMIT);
        for (cause, piece) in [(Some("long"), "abcd"), (None, "efgh"), (None, "ij\n")] {
            let reject = Reject { line: 7, cause: cause.map(Into::into), bytes: piece.into() };
            kept.keep("a.log", &[reject]).unwrap();
        }
        let note: serde_json::Value =
            serde_json::from_slice(&fs::read(kept.files().folder.join(NOTES)).unwrap()).unwrap();
        assert_eq!((&note["line"], &note["length"]), (&7.into(), &10.into()));
        assert_eq!(note["cut"], 4);
        assert_eq!(note["blake3"], blake3::hash(b"abcdefghij").to_string());
        assert_eq!(fs::read(kept.files().folder.join(RECORDS)).unwrap(), b"abcdef\n");
    }

    #[test]
    fn the_newest_are_kept_within_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let mut kept = keeper(folder.path(), 1000, 8000);
        let reject = |line| Reject::new(line, "broken".into(), format!("record {line}").as_bytes());
        kept.keep("a.log", &(1..=200).map(reject).collect::<Vec<_>>()).unwrap();
        let files = disk::list(&kept.files().folder).unwrap();
        let size: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!(files.len() == 4 && size <= 8000, "{files:?} take {size}");
        assert!(fs::read(kept.files().folder.join(RECORDS)).unwrap().ends_with(b"record 200\n"));
    }
}
