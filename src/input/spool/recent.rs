//! The batches stored in the last ten minutes, by which a resend is known.
//!
//! They are kept and forgotten by generation. Each generation has a file in `<state>/seen`, of
//! frames whose payload is IDs. A spool's frames have the IDs too, so these files only need to be
//! synced before a segment is removed.

use std::collections::{HashSet, VecDeque};
use std::fs::{File, Metadata};
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::frame::{self, BatchId, FrameRead};
use crate::state::State;
use crate::sys::disk::FileMode;
use crate::sys::random::random_id;
use crate::sys::{disk, failpoint};

/// The API server gives up on a batch after about four minutes.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

const GENERATION_TIME: Duration = Duration::from_secs(60);
const GENERATION_IDS: usize = 200_000;

/// The most IDs that are kept. They take 64 MB, and last the whole time at 6,000 requests a second.
const MAX_IDS: usize = 4_000_000;

#[derive(Default)]
pub struct RecentBatches {
    /// The generations that take no more IDs, oldest first.
    closed: VecDeque<BatchGeneration>,
    open: HashSet<BatchId>,
    open_since: Option<Instant>,
    journal: Option<Journal>,
}

struct BatchGeneration {
    sorted: Vec<BatchId>,
    expires: Instant,
    path: Option<PathBuf>,
}

/// Writes the open generation's file.
#[derive(Default)]
struct Journal {
    folder: PathBuf,
    file: Option<(PathBuf, File)>,
    /// How much of `file` is whole frames.
    length: u64,
    unsaved: Vec<u8>,
    needs_sync: bool,
    is_failing: bool,
}

/// How much longer the batches in a file have to be remembered.
pub(super) fn time_left(file: &Metadata) -> Option<Duration> {
    let age = file.modified().ok().and_then(|modified| modified.elapsed().ok());
    REMEMBERED_FOR.checked_sub(age.unwrap_or_default())
}

impl RecentBatches {
    pub fn open(state: &State) -> Result<Self> {
        let folder = state.folder().join("seen");
        disk::create_folder(&folder, FileMode::PRIVATE)?;
        let mut closed = Vec::new();
        for path in disk::list(&folder)? {
            match load(&path).with_context(|| format!("cannot read {}", path.display()))? {
                Some(generation) => closed.push(generation),
                None => disk::remove(&path)?,
            }
        }
        disk::sync(&folder)?;
        closed.sort_by_key(|generation| generation.expires);
        let journal = Journal { folder, ..Journal::default() };
        Ok(Self { closed: closed.into(), journal: Some(journal), ..Self::default() })
    }

    pub fn contains(&self, id: BatchId) -> bool {
        self.open.contains(&id)
            || self.closed.iter().any(|generation| generation.sorted.binary_search(&id).is_ok())
    }

    /// Remembers a batch, which must be safely stored already.
    pub fn insert(&mut self, id: BatchId) {
        self.open_since.get_or_insert_with(Instant::now);
        if self.open.insert(id)
            && let Some(journal) = &mut self.journal
        {
            journal.unsaved.extend_from_slice(&id.0);
        }
    }

    /// Makes what is remembered outlast the process.
    pub fn save(&mut self) {
        self.with_journal(Journal::write);
    }

    /// Makes what is remembered outlast a power loss, and says whether that worked.
    pub fn save_durably(&mut self) -> bool {
        self.with_journal(|journal| journal.write().and_then(|()| journal.sync()));
        self.journal.as_ref().is_some_and(|journal| !journal.is_failing)
    }

    /// Runs a step on the journal, and only logs its failure: on a full disk, removing segments is
    /// the only way on.
    fn with_journal(&mut self, step: impl FnOnce(&mut Journal) -> Result<()>) {
        let Some(journal) = &mut self.journal else { return };
        let result = step(journal);
        if let (Err(error), false) = (&result, journal.is_failing) {
            let folder = journal.folder.display();
            tracing::error!("{folder}: {error:#}; after a restart, a resend may be stored twice");
        }
        journal.is_failing = result.is_err();
    }

    /// Forgets the batches that are old enough. It has to be called often.
    pub fn age(&mut self, now: Instant) {
        if self.open.len() >= GENERATION_IDS
            || self.open_since.is_some_and(|since| now >= since + GENERATION_TIME)
        {
            self.close_generation(now);
        }
        let mut count: usize = self.closed.iter().map(|generation| generation.sorted.len()).sum();
        while let Some(oldest) =
            self.closed.pop_front_if(|oldest| oldest.expires <= now || count > MAX_IDS)
        {
            if oldest.expires > now {
                let early = oldest.expires - now;
                tracing::warn!("too many batches to remember; forgetting some {early:.0?} early");
            }
            count -= oldest.sorted.len();
            // The next start removes a file that is left.
            oldest.path.map(|path| disk::remove(&path));
        }
    }

    fn close_generation(&mut self, now: Instant) {
        self.save_durably();
        let mut sorted: Vec<_> = std::mem::take(&mut self.open).into_iter().collect();
        sorted.sort_unstable();
        let path = self.journal.as_mut().and_then(Journal::close);
        self.closed.push_back(BatchGeneration { sorted, expires: now + REMEMBERED_FOR, path });
        self.open_since = None;
    }
}

impl Journal {
    fn write(&mut self) -> Result<()> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let (_, file) = match &mut self.file {
            Some(open) => open,
            none => {
                let path = self.folder.join(random_id()?);
                let file = disk::create_file(&path, FileMode::PRIVATE)?;
                none.insert((path, file))
            }
        };
        file.seek(SeekFrom::Start(self.length))?;
        frame::write(file, None, &self.unsaved)?;
        failpoint::reach("seen-written");
        self.length += frame::size(&std::mem::take(&mut self.unsaved));
        self.needs_sync = true;
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        if let (Some((_, file)), true) = (&self.file, self.needs_sync) {
            file.sync_data()?;
            disk::sync(&self.folder)?;
            self.needs_sync = false;
        }
        Ok(())
    }

    fn close(&mut self) -> Option<PathBuf> {
        (self.length, self.unsaved) = (0, Vec::new());
        self.file.take().map(|(path, _)| path)
    }
}

/// Reads a generation's file. `None` if it has expired.
fn load(path: &Path) -> std::io::Result<Option<BatchGeneration>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let Some(time_left) = time_left(&metadata) else { return Ok(None) };
    // The last process may have been killed before it synced.
    file.sync_data()?;
    let (mut rest, mut ids) = (0..metadata.len(), Vec::new());
    while !rest.is_empty() {
        if frame::read(&file, &mut rest, &mut ids)? == FrameRead::Damaged {
            tracing::warn!("{} is damaged; a resend may be stored twice", path.display());
        }
    }
    let mut sorted: Vec<_> = ids.as_chunks().0.iter().copied().map(BatchId).collect();
    sorted.sort_unstable();
    let expires = Instant::now() + time_left;
    Ok(Some(BatchGeneration { sorted, expires, path: Some(path.to_owned()) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_remembered_for_ten_minutes_and_then_its_file_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::open(folder.path(), "serve").unwrap();
        let (mut recent, id) = (RecentBatches::open(&state).unwrap(), BatchId([7; 16]));
        recent.insert(id);
        let closed = Instant::now() + GENERATION_TIME;
        recent.age(closed);
        recent.age(closed + Duration::from_secs(599));
        assert!(recent.contains(id) && !recent.contains(BatchId([8; 16])));
        assert!(RecentBatches::open(&state).unwrap().contains(id));

        recent.age(closed + Duration::from_secs(600));
        assert!(!recent.contains(id));
        assert!(disk::list(&folder.path().join("seen")).unwrap().is_empty());
    }

    #[test]
    fn past_the_limit_the_oldest_are_forgotten_first() {
        let mut recent = RecentBatches::default();
        let expires = Instant::now() + REMEMBERED_FOR;
        for byte in 1..=3 {
            let sorted = vec![BatchId([byte; 16]); MAX_IDS / 2];
            recent.closed.push_back(BatchGeneration { sorted, expires, path: None });
        }
        recent.age(Instant::now());
        assert_eq!([1, 2, 3].map(|byte| recent.contains(BatchId([byte; 16]))), [false, true, true]);
    }
}
