//! Holds a request back until its last stage is known, since only that has its code and all else.
//!
//! A policy may omit any stage, a stream may still be open, and a webhook reorders. So a request is
//! remembered until all its stages have been seen, or until newer ones need the room.

use foldhash::HashMap;

use crate::analysis::aggregator::{Aggregator, RowWeight};
use crate::analysis::sighting::Sighting;
use crate::pipeline::Phase;

/// The limits of one generation. So many requests fit in a table of 2^17 slots.
const MAX_REQUESTS: usize = if cfg!(test) { 100 } else { 100_000 };
const MAX_KEY_BYTES: usize = 12 << 20;

type Rows = Aggregator<RowWeight>;

#[derive(Default)]
struct Request {
    /// Events by phase. These are counts, so that a repeated stage is another request.
    events: [u32; 3],
    /// Of its events that no row has yet.
    bytes: u64,
    /// The row of its furthest phase.
    key: Box<[u8]>,
    /// Its other stages may be among those that were forgotten.
    is_doubtful: bool,
}

impl Request {
    /// Adds all of it that no event of the last phase has added.
    fn settle(&self, key: &[u8], rows: &mut Rows) {
        let [received, started, ended] = self.events;
        let requests = received.max(started).saturating_sub(ended).into();
        if requests > 0 || self.bytes > 0 {
            rows.add_exact(key, RowWeight { requests, bytes: self.bytes });
        }
    }
}

#[derive(Default)]
pub struct PendingRequests {
    open: Generations,
    /// Kept apart, as a log without RequestReceived has so many that they would push out the open.
    ended: Generations,
    doubtful: u64,
}

impl PendingRequests {
    pub fn record(&mut self, sighting: Sighting, bytes: u64, key: &[u8], rows: &mut Rows) {
        let known = self.open.take(sighting.request).or_else(|| self.ended.take(sighting.request));
        let is_doubtful = known.is_none()
            && (self.open.may_have_forgotten(&sighting)
                || self.ended.may_have_forgotten(&sighting));
        let mut request = known.unwrap_or_default();
        self.doubtful = self.doubtful + u64::from(is_doubtful) - u64::from(request.is_doubtful);
        request.is_doubtful = is_doubtful;

        let phase = sighting.phase as usize;
        request.events[phase] = request.events[phase].saturating_add(1);
        request.bytes += bytes;
        if sighting.phase == Phase::Ended {
            let bytes = std::mem::take(&mut request.bytes);
            rows.add_exact(key, RowWeight { requests: 1, bytes });
        }

        let is_furthest = request.events[phase + 1..].iter().all(|&events| events == 0);
        let [received, started, ended] = request.events;
        let most = received.max(started).max(ended);
        let may_start = sighting.is_long_running || ended == 0;
        let lacks = [received < most, started < most && may_start, ended < most];
        if lacks == [false; 3] {
            return request.settle(if is_furthest { key } else { &request.key }, rows);
        }
        if is_furthest {
            request.key = key.into();
        }
        let generations = if ended < most { &mut self.open } else { &mut self.ended };
        generations.put(&sighting, request, lacks, rows);
    }

    /// At the end of the input, no further stage will come.
    pub fn settle_all(&mut self, rows: &mut Rows) {
        for Generations { newer, older, .. } in [&mut self.open, &mut self.ended] {
            older.settle_all(rows);
            newer.settle_all(rows);
        }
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
    /// By phase, the latest receive time of a request that was forgotten and may have lacked it.
    forgotten_until: [Option<i64>; 3],
}

#[derive(Default)]
struct Generation {
    requests: HashMap<u64, Request>,
    key_bytes: usize,
    /// By phase, the latest receive time of a request that lacked it when it was put here.
    lacking_until: [Option<i64>; 3],
}

impl Generation {
    fn settle_all(&mut self, rows: &mut Rows) {
        for (_, request) in self.requests.drain() {
            request.settle(&request.key, rows);
        }
        self.key_bytes = 0;
        self.lacking_until = [None; 3];
    }
}

impl Generations {
    #[inline]
    fn take(&mut self, hash: u64) -> Option<Request> {
        [&mut self.newer, &mut self.older].into_iter().find_map(|generation| {
            let request = generation.requests.remove(&hash)?;
            generation.key_bytes -= request.key.len();
            Some(request)
        })
    }

    #[inline]
    fn put(&mut self, sighting: &Sighting, request: Request, lacks: [bool; 3], rows: &mut Rows) {
        if self.newer.requests.len() >= MAX_REQUESTS || self.newer.key_bytes >= MAX_KEY_BYTES {
            if !self.older.requests.is_empty() {
                for (until, older) in self.forgotten_until.iter_mut().zip(self.older.lacking_until)
                {
                    *until = older.max(*until);
                }
            }
            self.older.settle_all(rows);
            std::mem::swap(&mut self.newer, &mut self.older);
        }
        for (until, is_lacking) in self.newer.lacking_until.iter_mut().zip(lacks) {
            *until = is_lacking.then_some(sighting.received).max(*until);
        }
        self.newer.key_bytes += request.key.len();
        self.newer.requests.insert(sighting.request, request);
    }

    #[inline]
    fn may_have_forgotten(&self, sighting: &Sighting) -> bool {
        Some(sighting.received) <= self.forgotten_until[sighting.phase as usize]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::Phase::{Ended, Received, Started};
    use super::*;
    use crate::analysis::aggregator::write_key;

    /// Each event has one byte and its phase as its row. Also returns the doubtful requests.
    fn count(events: impl IntoIterator<Item = (u64, Phase)>) -> (BTreeMap<String, [u64; 2]>, u64) {
        let (mut pending, mut rows) = (PendingRequests::default(), Rows::default());
        for (request, phase) in events {
            let mut key = Vec::new();
            write_key(&mut key, &[format!("{phase:?}").as_bytes()]);
            let received = request as i64;
            let sighting = Sighting { request, received, phase, is_long_running: true };
            pending.record(sighting, 1, &key, &mut rows);
        }
        pending.settle_all(&mut rows);
        let rows = rows.rows().map(|(key, sum)| (key.concat(), [sum.requests, sum.bytes]));
        (rows.collect(), pending.doubtful())
    }

    #[test]
    fn any_stages_in_any_order_count_at_the_last_and_once_for_each_copy() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut phases = [Received, Started, Ended];
            random.shuffle(&mut phases);
            let copies = random.usize(1..=3);
            let mut phases = phases[..random.usize(1..=3)].repeat(copies);
            random.shuffle(&mut phases);
            let last = format!("{:?}", phases.iter().max().unwrap());
            let expected = [(last, [copies as u64, phases.len() as u64])].into();
            assert_eq!(count(phases.iter().map(|&phase| (1, phase))), (expected, 0), "{phases:?}");
        }
    }

    #[test]
    fn an_open_request_outlasts_any_number_that_end() {
        let others = (2..1002).map(|request| (request, Ended));
        let events = [(1, Started)].into_iter().chain(others).chain([(1, Ended)]);
        assert_eq!(count(events), ([("Ended".to_owned(), [1001, 1002])].into(), 0));
    }

    #[test]
    fn every_request_that_is_counted_twice_is_reported() {
        for phases in [[Received, Ended], [Ended, Received], [Started, Received]] {
            let events = phases.into_iter().flat_map(|phase| (0..1000).map(move |n| (n, phase)));
            let (rows, doubtful) = count(events);
            let total = |index: usize| rows.values().map(|sum| sum[index]).sum::<u64>();
            assert!(doubtful > 0);
            assert_eq!([total(0), total(1)], [1000 + doubtful, 2000]);
        }
    }
}
