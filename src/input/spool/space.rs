//! Keeps the spool within its limit, and from filling the disk that it needs in order to drain.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};

use crate::sys::disk;
use crate::sys::plural::counted;

/// Segments are only freed once Parquet files have been written, so room is left for those.
const HEADROOM: u64 = 64 << 20;

/// Room for the commit record and for a file's footer, however small the spool is.
const LEAST_HEADROOM: u64 = 256 << 10;

/// The value in [`Space::commit_within`] while no early commit is requested.
const NO_EARLY_COMMIT: u64 = u64::MAX;

/// Accounts for the bytes that the spool has on disk.
pub struct Space {
    pub(super) folder: PathBuf,
    limit: u64,
    used: AtomicU64,
    /// The part of `used` that only outputs which may skip still need.
    reclaimable: AtomicU64,
    /// For each reader, set by a refusal: the bytes that it may pass on before it has to ask for
    /// a commit.
    commit_within: Vec<AtomicU64>,
}

/// Bytes of a [`Space`], which are given back when it is dropped.
pub struct Claim {
    space: Arc<Space>,
    bytes: u64,
}

impl Space {
    pub fn new(folder: &Path, limit: u64, readers: usize) -> Arc<Self> {
        let commit_within = (0..readers).map(|_| AtomicU64::new(NO_EARLY_COMMIT)).collect();
        let (used, reclaimable) = Default::default();
        Arc::new(Self { folder: folder.to_owned(), limit, used, reclaimable, commit_within })
    }

    pub(super) fn set_reclaimable(&self, bytes: u64) {
        self.reclaimable.store(bytes, Relaxed);
    }

    pub(super) fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// Space is freed a segment at a time, so a small spool has small segments.
    pub(super) fn segment_bytes(&self) -> u64 {
        (self.limit / 8).min(16 << 20)
    }

    /// Claims bytes that are on disk already, whatever the limit says.
    pub(super) fn claim(self: &Arc<Self>, bytes: u64) -> Claim {
        self.used.fetch_add(bytes, Relaxed);
        Claim { space: self.clone(), bytes }
    }

    /// After a fault, small commits are the ones most likely to fit on the disk.
    pub(super) fn request_early_commit(&self) {
        self.request_commit_within(self.segment_bytes());
    }

    fn request_commit_within(&self, bytes: u64) {
        for within in &self.commit_within {
            within.fetch_min(bytes, Relaxed);
        }
    }

    /// Whether a reader that has passed on `uncommitted` bytes should now ask for a commit.
    pub(super) fn should_commit_now(
        &self,
        reader: usize,
        uncommitted: u64,
        is_caught_up: bool,
    ) -> bool {
        let within = self.commit_within[reader].load(Relaxed);
        let is_due = uncommitted >= within.min(self.limit / 4)
            || (is_caught_up && within != NO_EARLY_COMMIT);
        if is_due {
            self.commit_within[reader].store(NO_EARLY_COMMIT, Relaxed);
        }
        is_due
    }

    /// Whether one more segment may not fit, so that outputs which may skip have to.
    pub(super) fn is_nearly_full(&self) -> bool {
        self.used() > self.limit - self.segment_bytes()
            || !self.has_disk_for(4 * self.segment_bytes())
    }

    /// Whether the spool is past half of its limit, or its disk is close to refusing a batch.
    pub(super) fn is_short(&self) -> bool {
        self.used() > self.limit / 2 || !self.has_disk_for(4 * self.segment_bytes())
    }

    fn has_disk_for(&self, bytes: u64) -> bool {
        let needed = bytes + self.used().clamp(LEAST_HEADROOM, HEADROOM);
        // Where the file system gives no figures, a write will tell.
        disk::free_bytes(&self.folder).is_none_or(|free| free >= needed)
    }
}

impl Claim {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Claims more for one batch. That may pass the limit while all else takes no more than half
    /// of it, because a batch larger than the spool would otherwise be refused until it is lost.
    pub fn grow(&mut self, bytes: u64) -> Result<()> {
        let space = &self.space;
        if !space.has_disk_for(bytes) {
            space.request_early_commit();
            bail!("the disk of {} is full", space.folder.display());
        }
        let fits = |used: u64| {
            let needed = used.saturating_sub(space.reclaimable.load(Relaxed));
            needed + bytes <= space.limit || needed.saturating_sub(self.bytes) <= space.limit / 2
        };
        if space.used.try_update(Relaxed, Relaxed, |used| fits(used).then(|| used + bytes)).is_err()
        {
            space.request_commit_within(space.limit);
            bail!("the spool is full (--max-spool is {})", counted(space.limit, "byte"));
        }
        self.bytes += bytes;
        Ok(())
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.bytes += std::mem::take(&mut other.bytes);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.space.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_disk_cannot_hold_is_refused_and_brings_on_a_commit() {
        let space = Space::new(&std::env::temp_dir(), 1 << 62, 1);
        let mut claim = space.claim(0);
        claim.grow(100).unwrap();
        assert!(!space.should_commit_now(0, 100, true));

        assert!(claim.grow(1 << 61).unwrap_err().to_string().starts_with("the disk of"));
        assert_eq!(space.used(), 100);
        assert!(space.should_commit_now(0, 100, true));
    }

    #[test]
    fn room_is_short_past_half_of_the_limit() {
        let space = Space::new(&std::env::temp_dir(), 1000, 1);
        let _half = space.claim(500);
        assert!(!space.is_short());
        let _more = space.claim(1);
        assert!(space.is_short());
    }
}
