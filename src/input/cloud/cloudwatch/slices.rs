//! Reads a period as slices of time, several side by side, and gives their pages in order.
//!
//! Nobody knows beforehand how many events a period has. So a slice is first read as a whole. If
//! its first pages show it to be large, they are dropped, and smaller slices take its place. The
//! order of events within a slice only guides that choice: no event is lost if it is not as
//! promised.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::client::{CallLimits, LogEvent, LogGroup};
use crate::cloud::api::ApiFailure;
use crate::pipeline::Cancelled;
use crate::sys::signals::Stop;

/// This many slices use up the smallest quota even if each call takes a second.
const SLICES_AT_ONCE: usize = 6;

/// A page has up to 1 MB. A slice's last one is only partly filled, so short slices waste calls.
const PAGES_IN_SLICE: i64 = 6;
const WAITING_PAGES: usize = 4;

/// The pages by which a slice's size is judged, and the most slices that are cut from its start.
const SAMPLE_PAGES: i64 = 2;
const PARTS_OF_SPLIT: usize = 12;

/// A slice is begun anew this often when CloudWatch refuses its token.
const MAX_RESTARTS: u32 = 20;

/// How often a wait for the first slice looks whether another has been split.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub enum SliceStep {
    /// Each event of the period comes once.
    Events(Vec<LogEvent>),
    /// All events before this time have come.
    Reached(i64),
}

pub struct Slices {
    group: Arc<LogGroup>,
    limits: CallLimits,
    queue: VecDeque<Slice>,
}

struct Slice {
    times: Range<i64>,
    /// `None` until its thread has been started.
    steps: Option<Receiver<Result<SliceStep>>>,
    /// Its thread sets this, in the place of sending anything, if the slice is too large.
    parts: Arc<OnceLock<Vec<Range<i64>>>>,
}

impl Slice {
    fn new(times: Range<i64>) -> Self {
        Self { times, steps: None, parts: Arc::default() }
    }
}

impl Slices {
    /// `patience` is how long an outage is waited for.
    pub fn new(group: Arc<LogGroup>, times: Range<i64>, patience: Duration) -> Self {
        let queue = (!times.is_empty()).then(|| Slice::new(times)).into_iter().collect();
        Self { group, limits: CallLimits { patience, cancelled: Stop::default() }, queue }
    }

    /// Waits for the next step. `None` at the end of the period.
    pub fn next_step(&mut self) -> Result<Option<SliceStep>> {
        loop {
            self.start_slices()?;
            let Some(Slice { steps: Some(steps), parts, .. }) = self.queue.front() else {
                return Ok(None);
            };
            match steps.recv_timeout(LOOK_EVERY) {
                Ok(step) => {
                    if matches!(step, Ok(SliceStep::Reached(_))) {
                        self.queue.pop_front();
                    }
                    return step.map(Some);
                }
                Err(RecvTimeoutError::Disconnected) if parts.get().is_none() => {
                    bail!("a thread has failed")
                }
                Err(_) => {}
            }
        }
    }

    fn start_slices(&mut self) -> Result<()> {
        let whole_or_parts = |slice: Slice| match slice.parts.get() {
            Some(parts) => parts.iter().cloned().map(Slice::new).collect(),
            None => vec![slice],
        };
        self.queue = self.queue.drain(..).flat_map(whole_or_parts).collect();
        // A split near the front pushes slices back that hold pages already.
        let mut started = self.queue.iter().filter(|slice| slice.steps.is_some()).count();
        for (place, slice) in self.queue.iter_mut().take(SLICES_AT_ONCE).enumerate() {
            if slice.steps.is_some() || place > 0 && started >= 2 * SLICES_AT_ONCE {
                continue;
            }
            let (sender, steps) = mpsc::sync_channel(WAITING_PAGES);
            let (group, limits) = (self.group.clone(), self.limits.clone());
            let (times, parts) = (slice.times.clone(), slice.parts.clone());
            let read = move || match read_slice(&group, &times, &limits, &sender) {
                Ok(Some(smaller)) => drop(parts.set(smaller)),
                result => drop(sender.send(result.map(|_| SliceStep::Reached(times.end)))),
            };
            std::thread::Builder::new().spawn(read).context("cannot start a thread")?;
            (slice.steps, started) = (Some(steps), started + 1);
        }
        Ok(())
    }
}

impl Drop for Slices {
    fn drop(&mut self) {
        self.limits.cancelled.set();
    }
}

/// Sends all events of a slice, or else none, and returns the slices to read in its place.
fn read_slice(
    group: &LogGroup,
    times: &Range<i64>,
    limits: &CallLimits,
    sender: &SyncSender<Result<SliceStep>>,
) -> Result<Option<Vec<Range<i64>>>> {
    let (mut token, mut restarts) = (None::<String>, 0);
    let (mut seen, mut unsent, mut pages) = (HashSet::new(), Vec::new(), 0);
    loop {
        let page = match group.page(times, token.as_deref(), limits) {
            Err(error) if token.is_some() && refuses_token(&error) && restarts < MAX_RESTARTS => {
                (token, restarts) = (None, restarts + 1);
                continue;
            }
            page => page?,
        };
        let before = unsent.len();
        unsent.extend(page.events.into_iter().filter(|event| seen.insert((event.time, event.id))));
        if unsent.len() > before {
            (pages, restarts) = (pages + 1, 0);
        }
        // Only a missing token ends the slice. An empty page does not.
        token = page.next_token;
        if token.is_some() && pages == SAMPLE_PAGES && !unsent.is_empty() {
            let event_times = || unsent.iter().map(|event| event.time);
            let sample = event_times().min().zip(event_times().max());
            if let Some(parts) = sample.and_then(|(first, last)| split(times, first, last)) {
                return Ok(Some(parts));
            }
        }
        if !unsent.is_empty() && (token.is_none() || pages >= SAMPLE_PAGES) {
            let step = SliceStep::Events(std::mem::take(&mut unsent));
            sender.send(Ok(step)).or(Err(Cancelled))?;
        }
        if token.is_none() {
            return Ok(None);
        }
    }
}

/// A token lasts for 24 hours, which a blocked output can outlast.
fn refuses_token(error: &anyhow::Error) -> bool {
    ApiFailure::of(error).is_some_and(|failure| failure.code == "InvalidParameterException")
}

/// Cuts `times` into parts, if the sample pages cover only the little of it from `first` to `last`.
/// The last part is all the rest, as the cluster may be busier or quieter there.
fn split(times: &Range<i64>, first: i64, last: i64) -> Option<Vec<Range<i64>>> {
    let length = (last - first + 1) * PAGES_IN_SLICE / SAMPLE_PAGES;
    if times.end - first <= 3 * length {
        return None;
    }
    let cuts = (1..).map(|part| first + part * length).take(PARTS_OF_SPLIT);
    let cuts = cuts.take_while(|cut| *cut < times.end);
    let edges = Vec::from_iter([times.start].into_iter().chain(cuts).chain([times.end]));
    Some(edges.windows(2).map(|edge| edge[0]..edge[1]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_slice_are_smaller_and_cover_it_exactly() {
        let (mut random, mut splits) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..2000 {
            let times = 1000..random.i64(1001..1 << random.clone().u32(10..40));
            let first = random.i64(times.clone());
            let last = (first + random.i64(0..1000)).min(times.end - 1);
            let Some(parts) = split(&times, first, last) else { continue };
            splits += 1;
            assert!(parts.len() > 1 && parts.iter().all(|part| !part.is_empty()));
            assert!(parts.windows(2).all(|pair| pair[0].end == pair[1].start));
            assert_eq!(parts[0].start..parts[parts.len() - 1].end, times);
        }
        assert!(splits > 1000);
        assert_eq!(split(&(5..6), 5, 5), None);
    }
}
