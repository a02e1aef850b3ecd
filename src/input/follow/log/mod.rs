//! Follows one log: works through a queue of its files, and plans anew when they have moved.

mod backlog;
mod scan;

use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::backlog::BacklogFile;
use super::health::Health;
use super::lister::Lister;
use super::listing::cannot_read;
use super::position::{FilePosition, KnownBackups, LogPosition};
use super::reader::{FileReader, ReadStep};
use crate::input::local_file::FileStamp;
use crate::pipeline::{Block, Position};
use crate::sys::backoff::Backoff;
use crate::sys::disk;

/// The folder is listed this often even if nothing seems to have moved.
const SCAN_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct FollowedLog {
    lister: Lister,
    position: LogPosition,
    /// The key of its position in the state, if there is a state.
    stream: Option<Arc<str>>,
    health: Health,
    /// The files that have, or may get, unread text. The first is being read.
    queue: VecDeque<FileReader>,
    /// How many unread files `queue` may have.
    queued_files: usize,
    /// The unread files that come after those of `queue`.
    backlog: VecDeque<BacklogFile>,
    /// The size of the backups in `backlog`.
    backlog_bytes: u64,
    known_backups: KnownBackups,
    /// What the last scan saw. `None` if the queue is out of date.
    scanned: Option<LastScan>,
    /// The files that were finished last, so that an archive among them is not decompressed again.
    spent: VecDeque<FileStamp>,
    /// The file that the latest records came from.
    unsynced: Option<Arc<File>>,
    has_moved: bool,
    is_missing: bool,
    state: ReadState,
    backoff: Backoff,
}

/// What the last scan saw. A change in any of it calls for another.
struct LastScan {
    at: Instant,
    live: Option<FileStamp>,
    finished: Vec<(PathBuf, FileStamp)>,
}

#[derive(Default, PartialEq, Eq)]
enum ReadState {
    Reading,
    /// The log has nothing to read until the next poll.
    Resting,
    #[default]
    Woken,
    /// Reading has failed, and is not tried again before this time.
    Failed(Instant),
}

impl FollowedLog {
    pub fn new(
        lister: Lister,
        position: LogPosition,
        stream: Option<Arc<str>>,
        health: Health,
        queued_files: usize,
    ) -> Self {
        Self { lister, position, stream, health, queued_files, ..Self::default() }
    }

    pub fn wake(&mut self) {
        match self.state {
            ReadState::Resting => self.state = ReadState::Woken,
            ReadState::Failed(until) if until <= Instant::now() => self.state = ReadState::Woken,
            _ => {}
        }
    }

    /// Returns whether it has put records or a position into the empty `block`. A fault of this log
    /// is reported and tried again later, while the others go on.
    pub fn read(&mut self, block: &mut Block) -> bool {
        if !matches!(self.state, ReadState::Reading | ReadState::Woken) {
            return false;
        }
        match self.fill(block) {
            Ok(()) => self.backoff = Backoff::default(),
            Err(error) => {
                let pause = self.backoff.next_pause();
                tracing::error!("{error:#}; trying again in {pause:.1?}");
                (self.scanned, self.state) = (None, ReadState::Failed(Instant::now() + pause));
            }
        }
        let has_moved = std::mem::take(&mut self.has_moved);
        if let Some(stream) = self.stream.clone().filter(|_| has_moved) {
            let unsynced = self.unsynced.clone();
            block.position = Some(Position { unsynced, ..Position::new(stream, &self.position) });
        }
        has_moved
    }

    fn fill(&mut self, block: &mut Block) -> Result<()> {
        if self.state == ReadState::Woken && self.is_out_of_date() {
            self.scan()?;
        }
        self.state = ReadState::Resting;
        while self.scanned.is_some()
            && let Some(index) = self.begin_first_file()?
        {
            let (reader, cursor) = (&mut self.queue[0], &mut self.position.cursors[index]);
            let step = reader.read(cursor, block);
            match step.with_context(|| cannot_read(&reader.found.path))? {
                ReadStep::Records => {
                    block.origin = cursor.path.as_str().into();
                    self.has_moved = true;
                    if reader.is_superseded || reader.exhausted.is_none() {
                        self.state = ReadState::Reading;
                    }
                    break;
                }
                ReadStep::End if !reader.is_superseded => break,
                ReadStep::End => self.finish_first_file(index),
                // The file was whole when it was read, so a fault in its archive loses nothing.
                ReadStep::Differs | ReadStep::Damaged(_) if cursor.finished => {
                    self.finish_first_file(index)
                }
                ReadStep::Differs => self.rewind(index)?,
                ReadStep::Damaged(error) => {
                    let next_time = self.queue.get(1).and_then(|next| next.found.head.time);
                    self.report_gap(index, &format!("is a damaged archive ({error})"), next_time);
                    self.finish_first_file(index);
                }
                ReadStep::Replaced => self.scanned = None,
            }
        }
        Ok(())
    }

    fn is_out_of_date(&self) -> bool {
        let Some(LastScan { at, live, finished }) = &self.scanned else { return true };
        let now = FileStamp::at(&self.lister.live);
        let is_being_read = |now: FileStamp| {
            let reader = self.queue.front().map(|reader| &reader.found);
            reader.is_some_and(|found| found.is_live && found.stamp.is_same_file(&now))
        };
        (now != *live && !now.is_some_and(is_being_read))
            || finished.iter().any(|(path, stamp)| FileStamp::at(path) != Some(*stamp))
            || at.elapsed() > SCAN_EVERY
    }

    /// Returns the index of the cursor of the first queued file, and makes one if need be. A new
    /// cursor is saved together with the end of the file before, so that there always is an
    /// unfinished cursor whose loss shows a gap.
    fn begin_first_file(&mut self) -> Result<Option<usize>> {
        let Some(reader) = self.queue.front_mut() else { return Ok(None) };
        if reader.cursor.is_none() {
            reader.cursor = Some(self.position.cursors.len());
            self.position.cursors.push(FilePosition::at_start_of(&reader.found));
            self.has_moved = true;
            if self.stream.is_some() {
                // At worst, a power loss takes the file's name and a gap is reported.
                disk::sync(disk::parent(&reader.found.path)).ok();
            }
        }
        // A position can name only one file to be synced with it.
        if let Some(before) = self.unsynced.replace(reader.file.clone())
            && self.stream.is_some()
            && !is_same_file(&before, &reader.file)
        {
            let cannot = || format!("cannot sync a file of {}", self.position.log);
            disk::sync_foreign(&before).with_context(cannot)?;
        }
        Ok(reader.cursor)
    }

    fn finish_first_file(&mut self, index: usize) {
        let cursor = &mut self.position.cursors[index];
        self.has_moved |= !cursor.finished;
        cursor.finish();
        let Some(reader) = self.queue.pop_front() else { return };
        self.spent.push_front(reader.found.stamp);
        self.spent.truncate(16);
        // A file that was held open may have no name any more.
        if let Some(scanned) = &mut self.scanned
            && FileStamp::at(&reader.found.path)
                .is_some_and(|it| it.is_same_file(&reader.found.stamp))
            && !scanned.finished.iter().any(|(path, _)| *path == reader.found.path)
        {
            scanned.finished.push((reader.found.path, reader.found.stamp));
        }
        self.refill_queue();
    }

    fn rewind(&mut self, index: usize) -> Result<()> {
        let reader = &self.queue[0];
        let rewound = reader.rewound(&self.position.cursors[index]);
        let Some((cursor, next_time)) = rewound.with_context(|| cannot_read(&reader.found.path))?
        else {
            self.scanned = None;
            return Ok(());
        };
        let cause = format!("was cut short or rewritten, and is read on from line {}", cursor.line);
        self.report_gap(index, &cause, next_time);
        self.position.cursors[index] = cursor;
        self.has_moved = true;
        Ok(())
    }

    fn report_gap(&self, index: usize, cause: &str, next_time: Option<i64>) {
        let cursors = &self.position.cursors[..=index];
        let last_time = cursors.iter().rev().find_map(|cursor| cursor.time);
        self.health.report(Path::new(&cursors[index].path), cause, last_time, next_time);
    }
}

fn is_same_file(one: &Arc<File>, other: &Arc<File>) -> bool {
    let stamp = |file: &File| file.metadata().ok().as_ref().map(FileStamp::of);
    Arc::ptr_eq(one, other) || stamp(one).zip(stamp(other)).is_some_and(|(a, b)| a.is_same_file(&b))
}
