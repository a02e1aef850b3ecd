//! The spool: where `serve` keeps acknowledged events until they are in committed Parquet files.
//!
//! # Format 1
//!
//! The spool is one stream of [frames](frame), cut into segment files. A segment is named after
//! the offset in the stream at which it starts, as 20 digits and `.seg`, so a position is one
//! number and a missing or shortened file shows as a gap. Bytes of a segment that lie past the
//! start of the next one are left from a failed write, and do not count.
//!
//! A batch is stored whole or not at all. A small one is a single frame. A large one is written to
//! a file of its own, which becomes a segment by being renamed.
//!
//! # Recovery
//!
//! An unfinished frame at the end of the last segment was never acknowledged, and is trimmed at
//! start. Anything else that is no frame is damage: the reader reports it, sets the bytes aside
//! and goes on at the next frame.

mod frame;
mod overflow;
mod reader;
mod recent;
mod recover;
mod space;
mod writer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

pub use frame::BatchId;
pub use overflow::{Overflow, Staging};
pub use reader::Reader;
pub use recent::RecentBatches;
use space::Claim;
pub use space::Space;
pub use writer::Writer;

use crate::state::State;

/// The spool's name in the state folder, and among the state's positions.
const NAME: &str = "spool";

/// What the writer and the reader share.
pub struct Spool {
    folder: PathBuf,
    state: Arc<State>,
    space: Arc<Space>,
    synced: Mutex<Synced>,
    /// How far the reader has got.
    read: AtomicU64,
    pub damaged_bytes: AtomicU64,
}

/// The part of the stream that is on disk for certain. The reader sees no more than this.
#[derive(Default)]
struct Synced {
    /// By the offset at which they start. Each has claimed as many bytes as it holds.
    segments: BTreeMap<u64, Claim>,
    end: u64,
}

impl Spool {
    pub fn folder_in(state: &State) -> PathBuf {
        state.folder().join(NAME)
    }

    pub fn staging(&self) -> Staging {
        Staging::for_spool(self.space.clone())
    }

    /// Bytes on disk, with those of large batches that are still arriving.
    pub fn bytes(&self) -> u64 {
        self.space.used()
    }

    /// Bytes that the reader has yet to pass on.
    pub fn unread_bytes(&self) -> u64 {
        self.synced().end.saturating_sub(self.read.load(std::sync::atomic::Ordering::Relaxed))
    }

    fn synced(&self) -> MutexGuard<'_, Synced> {
        self.synced.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn segment_path(&self, start: u64) -> PathBuf {
        self.folder.join(format!("{start:020}.seg"))
    }

    /// Everything before this offset is in committed files.
    fn committed(&self) -> Result<u64> {
        Ok(self.state.position(NAME)?.unwrap_or(0))
    }
}

/// Where the segment at `path` starts, if it is one.
pub fn segment_start(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_suffix(".seg")?.parse().ok()
}
