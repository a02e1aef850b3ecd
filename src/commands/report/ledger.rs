//! Tells which events belong to a request that has been counted already.
//!
//! A policy may omit any stage, a stream may still be open, and a webhook reorders, so no one stage
//! can stand for the request. A request is remembered until all its stages have been seen.

use foldhash::HashMap;

use crate::pipeline::Phase;
use crate::query::sighting::Sighting;

/// The ledger remembers at least this many open requests, and as many that ended without all of
/// their earlier stages. It is what a table of 2^17 slots holds.
const GENERATION: usize = if cfg!(test) { 100 } else { 100_000 };

/// What an event is the first of, for its request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Firsts {
    pub event: bool,
    pub answer: bool,
}

#[derive(Debug, Default, Clone, Copy)]
struct Seen {
    /// Events by phase. These are counts, so that a repeated stage is another request.
    phases: [u16; 3],
    /// Its other stages may be among those that were forgotten.
    is_doubtful: bool,
}

#[derive(Default)]
pub struct Ledger {
    open: Generations,
    /// Kept apart, as a log without RequestReceived has so many that they would push out the open.
    ended: Generations,
    doubtful: u64,
}

impl Ledger {
    pub fn record(&mut self, sighting: &Sighting) -> Firsts {
        let known = self.open.take(sighting.request).or_else(|| self.ended.take(sighting.request));
        let mut seen = known.unwrap_or_default();
        self.doubtful -= u64::from(seen.is_doubtful);
        seen.is_doubtful = known.is_none() && self.may_have_forgotten(sighting);
        self.doubtful += u64::from(seen.is_doubtful);

        let [received, started, ended] = seen.phases;
        let own = &mut seen.phases[sighting.phase as usize];
        let answer = sighting.phase != Phase::Received && *own >= started.max(ended);
        let firsts = Firsts { event: *own >= received.max(started).max(ended), answer };
        *own = own.saturating_add(1);

        let [received, started, ended] = seen.phases;
        if received.max(started) > ended {
            self.open.put(sighting, seen);
        } else if received < ended || sighting.is_long_running && started < ended {
            self.ended.put(sighting, seen);
        }
        firsts
    }

    fn may_have_forgotten(&self, sighting: &Sighting) -> bool {
        sighting.phase != Phase::Received && self.open.may_have_forgotten(sighting)
            || sighting.phase != Phase::Ended && self.ended.may_have_forgotten(sighting)
    }

    /// How many requests may have been counted twice, because their stages lay too far apart.
    pub fn doubtful(&self) -> u64 {
        self.doubtful
    }
}

/// A map that forgets its older half when the newer one is full.
#[derive(Default)]
struct Generations {
    newer: Generation,
    older: Generation,
    /// The latest receive time of a request that was forgotten.
    forgotten_until: Option<i64>,
}

#[derive(Default)]
struct Generation {
    requests: HashMap<u64, Seen>,
    latest: Option<i64>,
}

impl Generations {
    #[inline]
    fn take(&mut self, request: u64) -> Option<Seen> {
        let generations = [&mut self.newer.requests, &mut self.older.requests];
        generations.into_iter().filter(|map| !map.is_empty()).find_map(|map| map.remove(&request))
    }

    #[inline]
    fn put(&mut self, sighting: &Sighting, seen: Seen) {
        if self.newer.requests.len() >= GENERATION {
            if !self.older.requests.is_empty() {
                self.forgotten_until = self.forgotten_until.max(self.older.latest);
            }
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.requests.clear();
        }
        self.newer.requests.insert(sighting.request, seen);
        self.newer.latest = self.newer.latest.max(Some(sighting.received));
    }

    fn may_have_forgotten(&self, sighting: &Sighting) -> bool {
        Some(sighting.received) <= self.forgotten_until
    }
}

#[cfg(test)]
mod tests {
    use super::Phase::{Ended, Received, Started};
    use super::*;

    /// The number of first events and of first answers.
    fn record(ledger: &mut Ledger, events: impl IntoIterator<Item = (u64, Phase)>) -> (u64, u64) {
        events.into_iter().fold((0, 0), |(events, answers), (request, phase)| {
            let sighting =
                Sighting { request, received: request as i64, phase, is_long_running: true };
            let firsts = ledger.record(&sighting);
            (events + u64::from(firsts.event), answers + u64::from(firsts.answer))
        })
    }

    #[test]
    fn any_stages_in_any_order_are_one_request() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut phases = [Received, Started, Ended];
            random.shuffle(&mut phases);
            let phases = &phases[..random.usize(1..=3)];
            let counted = record(&mut Ledger::default(), phases.iter().map(|&phase| (1, phase)));
            assert_eq!(counted, (1, u64::from(phases != [Received])), "{phases:?}");
        }
    }

    #[test]
    fn a_repeated_stage_is_another_request() {
        let phases = [Received, Received, Ended, Started, Ended, Ended];
        assert_eq!(record(&mut Ledger::default(), phases.map(|phase| (1, phase))), (3, 3));
    }

    #[test]
    fn an_open_request_outlasts_any_number_that_end() {
        let others = (2..1002).map(|request| (request, Ended));
        let events = [(1, Started)].into_iter().chain(others).chain([(1, Ended)]);
        let mut ledger = Ledger::default();
        assert_eq!(record(&mut ledger, events), (1001, 1001));
        assert_eq!(ledger.doubtful(), 0);
    }

    #[test]
    fn requests_that_may_be_counted_twice_are_owned_up_to() {
        for phases in [[Received, Ended], [Ended, Received]] {
            let events = phases.into_iter().flat_map(|phase| (0..1000).map(move |n| (n, phase)));
            let mut ledger = Ledger::default();
            let (requests, _) = record(&mut ledger, events);
            assert!(requests > 1000);
            assert_eq!(ledger.doubtful(), requests - 1000);
        }
    }
}
