//! One output's place in the spool.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::pipeline::{Gap, Gaps, Position, Positions};
use crate::state::State;
use crate::sys::guard::lock;
use crate::sys::plural::counted;

/// The spool's name among a state's positions.
const STREAM: &str = "spool";

/// A healthy output commits what it has read within this time.
const TIME_TO_DELIVER: Duration = Duration::from_secs(2);

/// What an output does that has fallen so far behind that the spool is full.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WhenBehind {
    /// The spool keeps its events, and senders are refused.
    Block,
    /// The output loses its oldest events, and the loss is counted.
    Skip,
}

pub struct Consumer {
    name: String,
    state: Arc<State>,
    pub(super) when_behind: WhenBehind,
    pub(super) gaps: Arc<Gaps>,
    /// The offset that the output reads next. The lock is held while a block is read, so that its
    /// segment is not removed meanwhile.
    next: Mutex<u64>,
    skips: Mutex<Skips>,
}

/// What was removed from the spool before this consumer had committed it.
#[derive(Default)]
struct Skips {
    removed_to: u64,
    /// Everything before this offset has been reported, or was delivered after all.
    reported_to: u64,
    reported_bytes: u64,
    /// The end of removed bytes that the output has in memory and may yet deliver, and their time.
    in_doubt: Option<(u64, Instant)>,
}

impl Consumer {
    pub fn new(name: &str, state: Arc<State>, when_behind: WhenBehind, gaps: Arc<Gaps>) -> Self {
        let (next, skips) = Default::default();
        Self { name: name.to_owned(), state, when_behind, gaps, next, skips }
    }

    pub fn skipped_bytes(&self) -> u64 {
        self.skips().reported_bytes
    }

    /// Locks the next offset. A poisoned lock is harmless, as a new reader starts at the committed
    /// position.
    pub(super) fn next(&self) -> MutexGuard<'_, u64> {
        lock(&self.next)
    }

    /// Everything before this offset has been delivered, or is in committed files.
    pub(super) fn committed(&self) -> Result<u64> {
        Ok(self.state.position(STREAM)?.unwrap_or(0))
    }

    pub(super) fn position_at(offset: u64) -> Position {
        Position::new(STREAM.into(), &offset)
    }

    /// Moves to the saved position. An output that has just been added first saves `end` as its
    /// position.
    pub(super) fn begin(&self, end: u64) -> Result<()> {
        if self.state.record().starts_at_present {
            self.state
                .commit_positions(&Positions::from([(STREAM.into(), Self::position_at(end))]))?;
        }
        *self.next() = self.committed()?;
        Ok(())
    }

    /// Records that `bytes` of the spool were skipped, missing or damaged, as `fate` says.
    pub(super) fn note_gap(&self, bytes: u64, fate: &str) {
        let were = if bytes == 1 { "was" } else { "were" };
        let cause = format!("{} of the spool {were} {fate}", counted(bytes, "byte"));
        self.gaps.note(Gap { cause, after: None, before: None });
    }

    fn skips(&self) -> MutexGuard<'_, Skips> {
        lock(&self.skips)
    }

    /// Gives up all bytes before `end`, which are about to be removed.
    pub(super) fn skip_to(&self, end: u64) -> Result<()> {
        let mut next = self.next();
        if *next < end {
            *next = end;
            return self.report_skip_to(end);
        }
        self.skips().removed_to = end;
        Ok(())
    }

    /// Reports the bytes that were removed after the output had read them, unless it delivers them
    /// soon.
    pub(super) fn report_overdue_skip(&self) -> Result<()> {
        let committed = self.committed()?;
        let mut skips = self.skips();
        let (removed_to, settled) = (skips.removed_to, skips.reported_to.max(committed));
        skips.in_doubt.take_if(|(end, _)| *end <= settled);
        if removed_to <= settled {
            return Ok(());
        }
        let (_, since) = *skips.in_doubt.get_or_insert((removed_to, Instant::now()));
        drop(skips);
        if since.elapsed() > TIME_TO_DELIVER { self.report_skip_to(removed_to) } else { Ok(()) }
    }

    pub(super) fn report_skip_to(&self, end: u64) -> Result<()> {
        let committed = self.committed()?;
        let mut skips = self.skips();
        let bytes = end.saturating_sub(skips.reported_to.max(committed));
        if bytes == 0 {
            return Ok(());
        }
        skips.reported_to = end;
        skips.reported_bytes += bytes;
        self.note_gap(bytes, "skipped");
        tracing::error!(
            "gap: the output {} is too far behind, so {bytes} bytes of the spool that it had not \
             delivered were skipped to make room; it may never get their events",
            self.name
        );
        Ok(())
    }
}
