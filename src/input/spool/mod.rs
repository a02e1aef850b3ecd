//! The spool: where `serve`, and `tail` of a cloud, keep events until every output has them.
//!
//! # Format 2
//!
//! The spool is one stream of [frames](frame), cut into segment files. A segment is named after
//! the offset in the stream at which it starts, as 20 digits and `.seg`, so a position is one
//! number and a missing or shortened file shows as a gap. Bytes of a segment that lie past the
//! start of the next one are left from a failed write, and do not count.
//!
//! A batch is stored whole or not at all. A small one is a single frame. A large one is written to
//! a file of its own, which becomes a segment by being renamed.
//!
//! A frame holds events as JSON lines, and then their [receipt](crate::pipeline::Receipt). Format 1
//! differs only in having no receipts, so its frames stay as they are.
//!
//! A frame may instead hold `!` and a [gap](Gap) as one line of JSON, which each reader passes on.
//!
//! # Consumers
//!
//! Each output reads the stream as a [`Consumer`] with a position of its own. A segment is freed
//! once all have committed it, or, when room runs out, once all that may not skip have.
//!
//! # Recovery
//!
//! An unfinished frame at the end of the last segment was never acknowledged, and is trimmed at
//! start. Anything else that is no frame is damage: the reader reports it, sets the bytes aside
//! and goes on at the next frame.

mod consumer;
mod frame;
mod journal;
mod overflow;
mod reader;
mod recent;
mod recover;
mod space;
mod writer;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, ensure};

pub use consumer::{Consumer, WhenBehind};
pub use frame::BatchId;
pub use journal::{CloudPosition, PositionJournal};
pub use overflow::{Overflow, Staging};
pub use reader::SpoolReader;
pub use recent::RecentBatches;
use space::Claim;
pub use space::Space;
pub use writer::SpoolWriter;

use crate::pipeline::Gap;
use crate::state::State;
use crate::sys::disk::{self, HeldFile};
use crate::sys::guard::lock;

/// The spool's name in the state folder.
const NAME: &str = "spool";

/// A frame that starts with this holds a gap. No event does.
const GAP_MARK: u8 = b'!';

/// What the writer and the readers share.
pub struct Spool {
    folder: PathBuf,
    held_folder: HeldFile,
    /// The state of the whole folder, as opposed to one output's.
    state: Arc<State>,
    space: Arc<Space>,
    synced: Mutex<Synced>,
    consumers: Vec<Consumer>,
    /// The lengths of the damaged stretches, by offset. The first reader to meet one reports it.
    damage: Mutex<BTreeMap<u64, u64>>,
}

/// The part of the stream that is on disk for certain. Readers see no more than this.
#[derive(Default)]
struct Synced {
    /// The segments by the offset at which they start. Each has claimed as many bytes as it holds.
    segments: BTreeMap<u64, Claim>,
    end: u64,
}

impl Spool {
    pub fn folder_in(state: &State) -> PathBuf {
        state.folder().join(NAME)
    }

    pub fn staging(&self) -> Staging {
        Staging { space: self.space.clone(), is_spool: true }
    }

    /// Bytes on disk, with those of large batches that are still arriving.
    pub fn bytes(&self) -> u64 {
        self.space.used()
    }

    /// The offset that the next frame will have.
    pub fn end(&self) -> u64 {
        self.synced().end
    }

    /// Whether the frame `id` is at `offset`, or was there until every output had it.
    fn has_stored(&self, offset: u64, id: BatchId) -> Result<bool> {
        let synced = self.synced();
        let segment = synced.segments.range(..=offset).next_back();
        let Some((&start, size)) = segment.filter(|(start, size)| offset < *start + size.bytes())
        else {
            return Ok(offset < synced.end);
        };
        let (path, mut rest) = (self.segment_path(start), offset - start..size.bytes());
        let read = File::open(&path).and_then(|it| frame::read(&it, &mut rest, &mut Vec::new()));
        let read = read.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(read == frame::FrameRead::Frame(Some(id)))
    }

    /// Whether the spool of `state` has any events, delivered or not.
    pub fn has_segments(state: &State) -> Result<bool> {
        Ok(disk::list(&Self::folder_in(state))?.iter().any(|path| segment_start(path).is_some()))
    }

    /// The consumer with this index among those given to [`Self::open`].
    pub fn consumer(&self, index: usize) -> &Consumer {
        &self.consumers[index]
    }

    /// Bytes that a consumer has yet to read.
    pub fn unread_bytes(&self, index: usize) -> u64 {
        let next = *self.consumers[index].next();
        self.synced().end.saturating_sub(next)
    }

    pub fn damaged_bytes(&self) -> u64 {
        self.damage().values().sum()
    }

    /// Fails if a batch that was stored now would not be found by the next process.
    pub fn check_in_place(&self) -> Result<()> {
        self.state.check_in_place()?;
        let (is_in_place, shown) = (self.held_folder.is_in_place(), self.folder.display());
        ensure!(is_in_place, "{shown} was removed or moved; put it back, or restart");
        Ok(())
    }

    fn damage(&self) -> MutexGuard<'_, BTreeMap<u64, u64>> {
        lock(&self.damage)
    }

    fn synced(&self) -> MutexGuard<'_, Synced> {
        lock(&self.synced)
    }

    fn segment_path(&self, start: u64) -> PathBuf {
        self.folder.join(format!("{start:020}.seg"))
    }

    /// The offset before which these consumers need nothing any more.
    fn committed_by(&self, is_among: impl Fn(&Consumer) -> bool) -> Result<u64> {
        let mut least = self.synced().end;
        for consumer in self.consumers.iter().filter(|consumer| is_among(consumer)) {
            least = least.min(consumer.committed()?);
        }
        Ok(least)
    }
}

/// The payload of a frame that tells the outputs of a gap.
pub fn gap_payload(gap: &Gap) -> Vec<u8> {
    let json = serde_json::to_vec(gap).expect("a gap is plain data");
    [&[GAP_MARK], &json[..], b"\n"].concat()
}

fn gap_in(payload: &[u8]) -> Option<Gap> {
    serde_json::from_slice(payload.strip_prefix(&[GAP_MARK])?).ok()
}

/// Where the segment at `path` starts, if it is one.
fn segment_start(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_suffix(".seg")?.parse().ok()
}
