//! The sinks that fill a [`TimeOrder`].

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::time_order::TimeOrder;
use crate::detect::MatchedEvents;
use crate::event::time::MICROS_PER_HOUR;
use crate::output::alerts::{Detection, MatchingEncoder};
use crate::pipeline::{BodyUse, DeferredWork, Needs, Position, Sink};
use crate::sys::guard::lock;

/// A pipe may never end. So what is held is released once the pipe has been silent for this long, or
/// this often if its events have only just happened.
const PAUSE: Duration = Duration::from_secs(1);
const JUST_HAPPENED_MICROS: u64 = 600_000_000;

/// Takes events that only teach the baseline.
pub struct Learning<'a> {
    pub detection: &'a Arc<Detection>,
    pub order: &'a mut TimeOrder,
}

impl Sink for Learning<'_> {
    type Encoder = MatchingEncoder;

    const JUDGES_EVENTS: bool = true;
    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn needs(&self) -> Needs {
        self.detection.needs()
    }

    fn encoder(&self) -> MatchingEncoder {
        MatchingEncoder::new(self.detection, Some(i64::MAX))
    }

    fn write(
        &mut self,
        mut block: MatchedEvents,
        _: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        block.blind.clear();
        self.order.add(block).map(|()| None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Wraps a sink of matched events, and gives it those in the order of time.
pub struct InTimeOrder<'a, S> {
    detection: &'a Arc<Detection>,
    /// Events before this time only teach the baseline.
    alerts_from: Option<i64>,
    held: Mutex<HeldEvents<'a, S>>,
}

struct HeldEvents<'a, S> {
    order: TimeOrder,
    inner: &'a mut S,
    /// When a block last came, unless all have been released since.
    last_block: Option<Instant>,
    /// What went wrong in a release between two blocks.
    failure: Result<()>,
}

impl<S: Sink<Encoder = MatchingEncoder>> HeldEvents<'_, S> {
    fn release(&mut self) -> Result<()> {
        self.last_block = None;
        std::mem::replace(&mut self.failure, Ok(()))?;
        self.order.release(|block| {
            self.inner.write(block, None)?.into_iter().for_each(|work| work());
            Ok(())
        })
    }
}

impl<'a, S: Sink<Encoder = MatchingEncoder>> InTimeOrder<'a, S> {
    pub fn new(
        detection: &'a Arc<Detection>,
        order: TimeOrder,
        alerts_from: Option<i64>,
        inner: &'a mut S,
    ) -> Self {
        let held = HeldEvents { order, inner, last_block: None, failure: Ok(()) }.into();
        Self { detection, alerts_from, held }
    }

    /// Calls `read`, which runs a pipeline into the sink that it is given. If that fails, what was
    /// read until then is still judged.
    pub fn run<T>(&self, is_pipe: bool, read: impl FnOnce(&mut &Self) -> Result<T>) -> Result<T> {
        let (running, ended) = mpsc::channel::<()>();
        let result = std::thread::scope(|scope| {
            if is_pipe {
                scope.spawn(move || {
                    while ended.recv_timeout(PAUSE / 2) == Err(RecvTimeoutError::Timeout) {
                        self.release_if_live();
                    }
                });
            }
            let _running = running;
            read(&mut &*self)
        });
        // The first error is the one to report.
        result.inspect_err(|_| _ = lock(&self.held).release())
    }

    fn release_if_live(&self) {
        let held = &mut *lock(&self.held);
        let now = jiff::Timestamp::now().as_microsecond();
        let is_current =
            held.order.latest.is_some_and(|it| it.abs_diff(now) < JUST_HAPPENED_MICROS);
        if held.last_block.is_some_and(|at| is_current || at.elapsed() >= PAUSE) {
            held.failure = held.release();
        }
    }
}

impl<S: Sink<Encoder = MatchingEncoder>> Sink for &InTimeOrder<'_, S> {
    type Encoder = MatchingEncoder;

    const STREAMS_TO_STDOUT: bool = S::STREAMS_TO_STDOUT;
    const JUDGES_EVENTS: bool = true;
    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn needs(&self) -> Needs {
        self.detection.needs()
    }

    fn encoder(&self) -> MatchingEncoder {
        MatchingEncoder::new(self.detection, self.alerts_from)
    }

    fn write(&mut self, block: MatchedEvents, _: Option<Position>) -> Result<Option<DeferredWork>> {
        let held = &mut *lock(&self.held);
        std::mem::replace(&mut held.failure, Ok(()))?;
        held.last_block = Some(Instant::now());
        held.order.add(block).map(|()| None)
    }

    fn finish(&mut self) -> Result<()> {
        let held = &mut *lock(&self.held);
        // The baseline is shown a request of each hour that has any.
        let latest = held.order.latest.map(|time| time.saturating_add(MICROS_PER_HOUR));
        if latest.is_some() && latest < self.alerts_from {
            tracing::warn!(
                "no event matched: all are earlier than --since, and only taught the baseline"
            );
        }
        held.release()?;
        held.inner.finish()
    }
}
