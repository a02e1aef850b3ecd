//! A period of a cluster's log, as the input of a command that ends.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use super::DEFAULT_LATENESS;
use super::client::{CallLimits, LogGroup};
use super::slices::{SliceStep, Slices};
use crate::cloud::api::ApiFailure;
use crate::event::time::exact_time;
use crate::input::cloud::millis;
use crate::pipeline::{Block, LineNumbers, Source};
use crate::storage::bucket::PATIENCE;
use crate::sys::signals::Stop;

/// CloudWatch's time for an event may be this much before the event's own, by the two clocks.
const CLOCK_MARGIN_MILLIS: i64 = 60_000;

#[derive(Debug)]
pub struct LogPeriod {
    group: Arc<LogGroup>,
    /// In milliseconds. Its end is fixed, so that a second reading does not go further.
    times: Range<i64>,
    /// The time of the first event that was read, and the time that reading has reached.
    first_event: AtomicI64,
    reached: AtomicI64,
}

/// The time to ask CloudWatch for, to get all events from `since` on. That is in microseconds.
pub(super) fn start_for(since: i64) -> i64 {
    (since / 1000 - CLOCK_MARGIN_MILLIS).max(0)
}

impl LogPeriod {
    /// `wanted` has the times of `--since` and `--until`, in microseconds. The selectors go by the
    /// events' own times, so a little more is fetched.
    pub fn find(url: &str, wanted: Option<&Range<i64>>) -> Result<Arc<Self>> {
        let group = LogGroup::open(url)?;
        let facts =
            match group.facts(&CallLimits { patience: PATIENCE, cancelled: Stop::default() }) {
                // The events can be read without it.
                Err(error) if ApiFailure::of(&error).is_some_and(ApiFailure::is_denial) => None,
                facts => Some(facts?),
            };
        let Range { start: since, end: until } = wanted.cloned().unwrap_or(i64::MIN..i64::MAX);
        let now = group.now();
        if since <= 0 {
            tracing::info!(
                "reading all that {} has, a few MB a second; --since reads less",
                group.url
            );
        } else if let Some(expired) = facts.and_then(|facts| facts.expired_before(now))
            && since / 1000 < expired - CLOCK_MARGIN_MILLIS
        {
            let expired = exact_time(expired * 1000);
            tracing::warn!("the events of {} before {expired} have expired", group.url);
        }
        let start = start_for(since).max(facts.map_or(0, |facts| facts.earliest_event()));
        let end = (until / 1000 + millis(DEFAULT_LATENESS)).min(now + CLOCK_MARGIN_MILLIS);
        let (first_event, reached) = (end.into(), start.into());
        Ok(Arc::new(Self { group, times: start..end, first_event, reached }))
    }

    pub fn name(&self) -> Arc<str> {
        self.group.url.clone()
    }

    /// The share of its time that has been read, from 0 to 1.
    pub fn share_read(&self) -> f64 {
        let (first, reached) = (self.first_event.load(Relaxed), self.reached.load(Relaxed));
        ((reached - first) as f64 / (self.times.end - first).max(1) as f64).clamp(0.0, 1.0)
    }

    pub fn source(self: &Arc<Self>) -> Box<dyn Source> {
        let slices = Slices::new(self.group.clone(), self.times.clone(), PATIENCE);
        Box::new(PeriodSource { period: self.clone(), slices, line: 1 })
    }
}

struct PeriodSource {
    period: Arc<LogPeriod>,
    slices: Slices,
    line: u64,
}

impl Source for PeriodSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        block.origin = self.period.name();
        match self.slices.next_step()? {
            None => return Ok(false),
            Some(SliceStep::Reached(time)) => self.period.reached.store(time, Relaxed),
            Some(SliceStep::Events(events)) => {
                events.iter().for_each(|event| event.write_line(block));
                block.lines = LineNumbers::From(self.line);
                block.stored_bytes = block.bytes().len() as u64;
                self.line += events.len() as u64;
                if let Some(first) = events.first() {
                    self.period.first_event.fetch_min(first.time, Relaxed);
                }
            }
        }
        Ok(true)
    }
}
