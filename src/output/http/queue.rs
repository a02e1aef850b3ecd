//! Gathers records into batches, which wait here for the sender.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::config::HttpConfig;
use super::protocol::MAX_ENVELOPE_BYTES;
use super::receiver::Receiver;
use super::records::{OutgoingRecord, OutgoingRecords};
use crate::pipeline::{Position, Positions};
use crate::sys::guard::lock;

/// The pipeline blocks once this many full batches are waiting. Workers compress them meanwhile.
const MAX_WAITING_BATCHES: usize = 3;

/// This bounds a bulk API's answer, which has an item for each event.
const MAX_BATCH_EVENTS: usize = 10_000;

/// A 413 lowers the batch size, but not below this, or a proxy that was wrongly set up for a while
/// would leave batches of one event.
const MIN_LOWERED_BATCH_BYTES: usize = 32 << 10;

/// A batch of shortened events is small, but holds their originals. It is full at this many bytes
/// of those, or at its own size if that is larger.
const MAX_ORIGINAL_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct QueuedBatch {
    pub records: OutgoingRecords,
    /// Every event before these positions is in this batch or an earlier one.
    pub positions: Positions,
    body: OnceLock<Bytes>,
}

impl QueuedBatch {
    /// The request's body. It is made once, by a worker or by the sender, whichever asks first.
    pub fn body(&self, receiver: &Receiver) -> &Bytes {
        self.body.get_or_init(|| receiver.body(&self.records))
    }
}

pub struct Queue {
    batch_time: Duration,
    state: Mutex<QueueState>,
    changed: Condvar,
}

#[derive(Default)]
struct QueueState {
    batch_bytes: usize,
    full: VecDeque<Arc<QueuedBatch>>,
    filling: QueuedBatch,
    /// When `filling` must leave, if anything is in it.
    due: Option<Instant>,
    events_queued: u64,
    is_closed: bool,
    is_abandoned: bool,
}

impl QueueState {
    fn has_room_for(&self, record: &OutgoingRecord) -> bool {
        let records = &self.filling.records;
        let envelopes = MAX_ENVELOPE_BYTES * records.envelopes_with(record.stream);
        let fits = envelopes + records.bytes().len() + record.bytes.len() <= self.batch_bytes
            && records.len() < MAX_BATCH_EVENTS
            && records.original_bytes() < MAX_ORIGINAL_BYTES.max(self.batch_bytes);
        fits || records.is_empty()
    }

    fn take_filling(&mut self) -> Arc<QueuedBatch> {
        self.due = None;
        Arc::new(std::mem::take(&mut self.filling))
    }
}

impl Queue {
    pub fn new(config: &HttpConfig) -> Self {
        let state = QueueState { batch_bytes: config.batch_bytes, ..QueueState::default() };
        Self { batch_time: config.batch_time, state: state.into(), changed: Condvar::new() }
    }

    /// Adds a block's records and the position after them, waiting for room. Returns the batch that
    /// they filled last, if any.
    pub fn push(
        &self,
        records: &OutgoingRecords,
        position: Option<Position>,
    ) -> Result<Option<Arc<QueuedBatch>>> {
        let mut state = lock(&self.state);
        let mut filled = None;
        for record in records.iter() {
            while !state.has_room_for(&record) && !state.is_abandoned {
                if state.full.len() < MAX_WAITING_BATCHES {
                    let batch = state.take_filling();
                    state.full.push_back(batch.clone());
                    filled = Some(batch);
                    self.changed.notify_all();
                } else {
                    state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                }
            }
            state.events_queued += 1;
            let number = state.events_queued;
            state.filling.records.push(OutgoingRecord { number, ..record });
            self.start_clock(&mut state);
        }
        if let Some(position) = position {
            self.start_clock(&mut state);
            if position.commit_now {
                state.due = Some(Instant::now());
                self.changed.notify_all();
            }
            state.filling.positions.insert(position.stream.clone(), position);
        }
        ensure!(!state.is_abandoned, "the output's sender has stopped");
        Ok(filled)
    }

    fn start_clock(&self, state: &mut QueueState) {
        if state.due.is_none() {
            state.due = Some(Instant::now() + self.batch_time);
            self.changed.notify_all();
        }
    }

    /// Waits for a batch that is full or due. `None` means that the queue is closed and empty.
    pub fn next(&self) -> Option<Arc<QueuedBatch>> {
        let mut state = lock(&self.state);
        loop {
            if let Some(batch) = state.full.pop_front() {
                self.changed.notify_all();
                return Some(batch);
            }
            let time_left = state.due.map(|due| due.saturating_duration_since(Instant::now()));
            state = match time_left {
                None if state.is_closed => return None,
                None => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
                Some(left) if left.is_zero() || state.is_closed => {
                    return Some(state.take_filling());
                }
                Some(left) => {
                    self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
    }

    /// Keeps later batches below a size that the receiver has found too large.
    pub fn note_too_large(&self, bytes: usize) {
        let mut state = lock(&self.state);
        state.batch_bytes = state.batch_bytes.min((bytes / 2).max(MIN_LOWERED_BATCH_BYTES));
    }

    /// Tells the sender that nothing more will be pushed.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_all();
    }

    /// Makes `push` fail from here on, because the sender has ended.
    pub fn abandon(&self) {
        lock(&self.state).is_abandoned = true;
        self.changed.notify_all();
    }
}
