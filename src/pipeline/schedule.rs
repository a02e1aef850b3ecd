//! Decides what an idle worker does next, keeps batches in input order, and bounds their memory.
//!
//! A source or the sink is lent to one worker at a time by moving it out of the shared state, so
//! the one lock is never held during I/O.

use std::collections::VecDeque;
use std::sync::{Condvar, LockResult, Mutex, MutexGuard};

use anyhow::{Error, Result, anyhow};

use super::{Batch, Block, BlockOutcome, DeferredWork, Position, Sink, Source};

/// A source is not read while this much waits to be written ahead of its next block.
const WAITING_BYTES: usize = 12 << 20;

/// What even an empty batch counts as, so that their number is bounded too.
const BATCH_OVERHEAD: usize = 4096;

#[expect(
    clippy::large_enum_variant,
    reason = "a task is only returned, and a box would cost an allocation"
)]
pub enum WorkerTask<'s, S: Sink> {
    Read(Turn),
    Write(&'s mut S, Finished<S>),
}

/// The right to read one block.
pub struct Turn {
    source: Box<dyn Source>,
    lane: usize,
}

/// A block's place in the output.
pub struct BlockPlace {
    lane: usize,
    block: usize,
}

pub struct Finished<S: Sink> {
    pub batch: Batch<S>,
    pub outcome: BlockOutcome,
    pub position: Option<Position>,
}

/// One source, and its blocks that are not written yet.
struct Lane<S: Sink> {
    /// `None` while a worker reads it, and after its end.
    source: Option<Box<dyn Source>>,
    is_slow: bool,
    /// An error waits here until all that came before it has been written.
    end: Option<Result<()>>,
    /// The blocks in order, each with its size. `None` is a block that a worker is still busy with.
    waiting: VecDeque<Option<(Finished<S>, usize)>>,
    waiting_bytes: usize,
    blocks_written: usize,
}

struct ScheduleState<'s, S: Sink> {
    lanes: VecDeque<Lane<S>>,
    lanes_done: usize,
    sink: Option<&'s mut S>,
    failure: Option<Error>,
    sleepers: usize,
}

pub struct Schedule<'s, S: Sink> {
    state: Mutex<ScheduleState<'s, S>>,
    changed: Condvar,
}

impl<'s, S: Sink> ScheduleState<'s, S> {
    fn lane(&mut self, number: usize) -> &mut Lane<S> {
        &mut self.lanes[number - self.lanes_done]
    }

    fn retire_lanes(&mut self) {
        let is_done = |lane: &mut Lane<S>| lane.end.is_some() && lane.waiting.is_empty();
        while self.failure.is_none()
            && let Some(lane) = self.lanes.pop_front_if(is_done)
        {
            self.lanes_done += 1;
            self.failure = lane.end.and_then(Result::err);
        }
    }

    fn write_task(&mut self) -> Option<WorkerTask<'s, S>> {
        self.sink.as_ref()?;
        let lane = self.lanes.front_mut()?;
        let (finished, bytes) = lane.waiting.pop_front_if(|block| block.is_some())??;
        lane.waiting_bytes -= bytes;
        lane.blocks_written += 1;
        Some(WorkerTask::Write(self.sink.take()?, finished))
    }

    fn read_task(&mut self) -> Option<WorkerTask<'s, S>> {
        let mut ahead = 0;
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            ahead += lane.waiting_bytes;
            if ahead >= WAITING_BYTES || matches!(lane.end, Some(Err(_))) {
                break;
            }
            if let Some(source) = lane.source.take() {
                return Some(WorkerTask::Read(Turn { source, lane: self.lanes_done + index }));
            }
            if lane.end.is_none() && !lane.is_slow {
                break;
            }
        }
        None
    }
}

/// A panic under the lock may have lost a block. No worker may write the one after it, even in the
/// moment before the panicking worker's guard runs.
fn failed_if_poisoned<'g, 's, S: Sink>(
    locked: LockResult<MutexGuard<'g, ScheduleState<'s, S>>>,
) -> MutexGuard<'g, ScheduleState<'s, S>> {
    locked.unwrap_or_else(|poisoned| {
        let mut state = poisoned.into_inner();
        state.failure.get_or_insert_with(|| anyhow!("a worker has failed"));
        state
    })
}

impl<'s, S: Sink> Schedule<'s, S> {
    pub fn new(sources: Vec<Box<dyn Source>>, sink: &'s mut S) -> Self {
        let lane = |source| Lane {
            source: Some(source),
            is_slow: false,
            end: None,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            blocks_written: 0,
        };
        let lanes = sources.into_iter().map(lane).collect();
        let state =
            ScheduleState { lanes, lanes_done: 0, sink: Some(sink), failure: None, sleepers: 0 };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, ScheduleState<'s, S>> {
        failed_if_poisoned(self.state.lock())
    }

    fn change<T>(&self, change: impl FnOnce(&mut ScheduleState<'s, S>) -> T) -> T {
        let mut state = self.lock();
        let result = change(&mut state);
        let wake = state.sleepers > 0;
        drop(state);
        if wake {
            self.changed.notify_all();
        }
        result
    }

    /// Waits for something to do. Writing comes first, as it frees memory.
    pub fn next_task(&self) -> Option<WorkerTask<'s, S>> {
        let mut state = self.lock();
        loop {
            state.retire_lanes();
            if state.failure.is_some() || state.lanes.is_empty() {
                return None;
            }
            if let Some(task) = state.write_task().or_else(|| state.read_task()) {
                return Some(task);
            }
            state.sleepers += 1;
            state = failed_if_poisoned(self.changed.wait(state));
            state.sleepers -= 1;
        }
    }

    /// Reads into `block` and gives the source back. `None` means that the source has ended.
    pub fn read(&self, Turn { mut source, lane }: Turn, block: &mut Block) -> Option<BlockPlace> {
        match source.read(block) {
            Ok(true) => self.change(|state| {
                let own = state.lane(lane);
                own.is_slow = source.is_slow();
                own.source = Some(source);
                own.waiting.push_back(None);
                Some(BlockPlace { lane, block: own.blocks_written + own.waiting.len() - 1 })
            }),
            ended => {
                block.clear();
                self.change(|state| state.lane(lane).end = Some(ended.map(drop)));
                None
            }
        }
    }

    pub fn hand_in(&self, place: BlockPlace, finished: Finished<S>, batch_bytes: usize) {
        let rejected: usize = finished.outcome.rejects.iter().map(super::Reject::memory).sum();
        let bytes = BATCH_OVERHEAD + batch_bytes + rejected;
        self.change(|state| {
            let lane = state.lane(place.lane);
            lane.waiting[place.block - lane.blocks_written] = Some((finished, bytes));
            lane.waiting_bytes += bytes;
        });
    }

    pub fn return_sink(
        &self,
        sink: &'s mut S,
        written: Result<Option<DeferredWork>>,
    ) -> Option<DeferredWork> {
        self.change(|state| {
            state.sink = Some(sink);
            written.unwrap_or_else(|error| {
                state.failure = Some(error);
                None
            })
        })
    }

    /// Fails the run when a worker panics. The others would otherwise wait for ever for its block.
    pub fn panic_guard(&self) -> impl Drop {
        struct Guard<F: FnMut()>(F);
        impl<F: FnMut()> Drop for Guard<F> {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    self.0();
                }
            }
        }
        Guard(|| self.change(|state| state.failure = Some(anyhow!("a worker has failed"))))
    }

    pub fn into_result(self) -> Result<()> {
        self.lock().failure.take().map_or(Ok(()), Err)
    }
}
