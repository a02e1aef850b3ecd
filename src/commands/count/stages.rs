//! Brings the stages of each request together, since only the last has its code and all else.
//!
//! A policy may omit any stage, a stream may still be open, and logs come in any order. An event
//! that ends a request counts at once, and takes along the earlier stages that wait in memory. If
//! one is missing it leaves a *vacancy*. Stages that no end has taken fill those after the last event.

use anyhow::Result;
use foldhash::HashMap;

use super::sums::{Sums, split_last_figure};
use crate::pipeline::Phase;
use crate::query::aggregator::RowWeight;
use crate::query::sighting::Sighting;
use crate::query::sort::Sorter;
use crate::query::spill::{RowHead, SpillWriter};

/// The limits on the stages that wait in memory. So many fit in a table of 2^17 slots.
const MAX_WAITING: usize = if cfg!(test) { 20 } else { 100_000 };
const MAX_WAITING_KEY_BYTES: usize = 12 << 20;

const SORT_MEMORY: usize = if cfg!(test) { 2000 } else { 8 << 20 };
const VACANCY_MEMORY: usize = if cfg!(test) { 100 } else { 4 << 20 };
const FILTER_WORDS: usize = if cfg!(test) { 4 } else { 1 << 17 };

/// Arrays and bits that stand for these are indexed by the phase's number.
const EARLY_PHASES: [Phase; 2] = [Phase::Received, Phase::Started];

struct EarlyStage {
    key: Box<[u8]>,
    bytes: u64,
}

#[derive(Default)]
pub struct StageMatcher {
    /// For each early phase, by request.
    waiting: [HashMap<u64, EarlyStage>; 2],
    waiting_key_bytes: usize,
    /// The request, a bit for each phase that it lacks, and its row's key. A log without
    /// RequestReceived has one for each request and needs next to none, so they are not sorted.
    vacancies: Option<SpillWriter<1>>,
    unmatched: Option<Unmatched>,
}

impl StageMatcher {
    pub fn add(&mut self, event: Sighting, bytes: u64, key: &[u8], sums: &mut Sums) -> Result<()> {
        if event.phase != Phase::Ended {
            return self.wait(event, EarlyStage { key: key.into(), bytes });
        }
        let (mut weight, mut lacking) = (RowWeight { requests: 1, bytes }, 0);
        for phase in EARLY_PHASES {
            match self.waiting[phase as usize].remove(&event.request) {
                Some(stage) => {
                    self.waiting_key_bytes -= stage.key.len();
                    weight.bytes += stage.bytes;
                }
                None => lacking |= bit(phase),
            }
        }
        // The server gives ResponseStarted to no other request that ends.
        if lacking & bit(Phase::Received) != 0 || lacking != 0 && event.is_long_running {
            let vacancies = match &mut self.vacancies {
                Some(vacancies) => vacancies,
                none => none.insert(SpillWriter::new(VACANCY_MEMORY)?),
            };
            vacancies.push(RowHead { key: [event.request.cast_signed()], tag: lacking }, key)?;
        }
        sums.add(key, weight)
    }

    fn wait(&mut self, Sighting { request, phase, .. }: Sighting, stage: EarlyStage) -> Result<()> {
        self.waiting_key_bytes += stage.key.len();
        // A repeated stage is of another request, which must find an end of its own.
        if let Some(EarlyStage { key, bytes }) = self.waiting[phase as usize].insert(request, stage)
        {
            self.waiting_key_bytes -= key.len();
            self.unmatched.get_or_insert_with(Unmatched::new).push(request, phase, &key, bytes)?;
        }
        let count: usize = self.waiting.iter().map(HashMap::len).sum();
        if count >= MAX_WAITING || self.waiting_key_bytes >= MAX_WAITING_KEY_BYTES {
            self.stop_waiting()?;
        }
        Ok(())
    }

    fn stop_waiting(&mut self) -> Result<()> {
        self.waiting_key_bytes = 0;
        for (phase, waiting) in EARLY_PHASES.into_iter().zip(&mut self.waiting) {
            for (request, EarlyStage { key, bytes }) in waiting.drain() {
                let unmatched = self.unmatched.get_or_insert_with(Unmatched::new);
                unmatched.push(request, phase, &key, bytes)?;
            }
        }
        Ok(())
    }

    /// Adds the stages that no end has taken, now that no further event will come.
    pub fn finish(mut self, sums: &mut Sums) -> Result<()> {
        self.stop_waiting()?;
        drop(self.waiting);
        let Some(mut unmatched) = self.unmatched else { return Ok(()) };
        if let Some(vacancies) = self.vacancies {
            let (mut reader, mut key) = (vacancies.finish()?.read()?, Vec::new());
            while let Some(RowHead { key: [request], tag: lacking }) = reader.read_head()? {
                reader.read_bytes(&mut key)?;
                if unmatched.may_have(request.cast_unsigned()) {
                    unmatched.push(request.cast_unsigned(), Phase::Ended, &key, lacking.into())?;
                }
            }
        }
        unmatched.settle(sums)
    }
}

fn bit(phase: Phase) -> u32 {
    1 << phase as u32
}

/// Early stages that no end has taken, and the vacancies that they may fill.
struct Unmatched {
    /// By request, and then the last phase first. A row is a key and a figure: the bytes of an
    /// early stage, or the bits of the phases that an end lacks.
    sorter: Sorter<2>,
    /// Has a bit set for each request in the sorter. Other requests may share it.
    filter: Vec<u64>,
}

/// The events of one later phase of a request, which early stages can still join.
#[derive(Default)]
struct Vacancies {
    key: Vec<u8>,
    /// For each early phase.
    counts: [u64; 2],
}

impl Unmatched {
    fn new() -> Self {
        Self { sorter: Sorter::new(SORT_MEMORY, None), filter: vec![0; FILTER_WORDS] }
    }

    fn place_in_filter(request: u64) -> (usize, u64) {
        ((request / 64) as usize % FILTER_WORDS, 1 << (request % 64))
    }

    fn may_have(&self, request: u64) -> bool {
        let (word, mask) = Self::place_in_filter(request);
        self.filter[word] & mask != 0
    }

    fn push(&mut self, request: u64, phase: Phase, key: &[u8], figure: u64) -> Result<()> {
        let (word, mask) = Self::place_in_filter(request);
        self.filter[word] |= mask;
        let row = [key, &figure.to_be_bytes()].concat();
        self.sorter.push([request.cast_signed(), -(phase as i64)], None, &row)
    }

    fn settle(self, sums: &mut Sums) -> Result<()> {
        let (mut ended, mut started) = (Vacancies::default(), Vacancies::default());
        let mut current_request = None;
        self.sorter.finish(&mut |row| {
            let (request, phase) = (row.key[0], -row.key[1] as usize);
            let (key, figure) = split_last_figure(row.bytes);
            if current_request.replace(request) != Some(request) {
                (ended.counts, started.counts) = ([0; 2], [0; 2]);
            }
            if phase == Phase::Ended as usize {
                ended.add(key, figure as u32);
                return Ok(());
            }
            if let Some(later) = [&mut ended, &mut started].into_iter().find(|it| it.has(phase)) {
                later.counts[phase] -= 1;
                return sums.add(&later.key, RowWeight { requests: 0, bytes: figure });
            }
            if phase == Phase::Started as usize {
                started.add(key, bit(Phase::Received));
            }
            sums.add(key, RowWeight { requests: 1, bytes: figure })
        })
    }
}

impl Vacancies {
    fn add(&mut self, key: &[u8], lacking: u32) {
        key.clone_into(&mut self.key);
        for phase in EARLY_PHASES {
            self.counts[phase as usize] += u64::from(lacking & bit(phase) != 0);
        }
    }

    fn has(&self, phase: usize) -> bool {
        self.counts[phase] > 0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::Phase::{Ended, Received, Started};
    use super::*;
    use crate::commands::count::key::push_value;

    type Rows = BTreeMap<Vec<u8>, RowWeight>;

    fn key_of(request: u64, phase: Phase) -> Vec<u8> {
        let mut key = Vec::new();
        push_value(&mut key, format!("{} {phase:?}", request % 300).as_bytes());
        key
    }

    fn bytes_of(request: u64, phase: Phase) -> u64 {
        request * 3 + phase as u64
    }

    fn count(events: &[(u64, Phase)], is_long_running: bool) -> Rows {
        let (mut matcher, mut sums, mut rows) =
            (StageMatcher::default(), Sums::default(), Rows::new());
        for &(request, phase) in events {
            let event = Sighting { request, received: 0, phase, is_long_running };
            matcher
                .add(event, bytes_of(request, phase), &key_of(request, phase), &mut sums)
                .unwrap();
            assert!(matcher.waiting.iter().all(|waiting| waiting.len() < MAX_WAITING));
        }
        matcher.finish(&mut sums).unwrap();
        let take = |key: &[u8], sum| {
            assert!(rows.insert(key.to_vec(), sum).is_none());
            Ok(())
        };
        sums.finish(take).unwrap();
        rows
    }

    #[test]
    fn any_stages_at_any_distance_count_at_the_last_and_once_for_each_copy() {
        let mut random = fastrand::Rng::with_seed(1);
        for phases in [&[Received, Started, Ended][..], &[Received, Ended]] {
            let (mut events, mut expected) = (Vec::new(), Rows::new());
            for request in 0..1000 {
                let copies = Vec::from_iter(phases.iter().map(|&phase| (phase, random.u8(..3))));
                for copy in 0..2 {
                    let stages = copies.iter().filter(|it| it.1 > copy).map(|it| it.0);
                    let Some(last) = stages.clone().max() else { continue };
                    let bytes = stages.clone().map(|phase| bytes_of(request, phase)).sum();
                    *expected.entry(key_of(request, last)).or_default() +=
                        RowWeight { requests: 1, bytes };
                    events.extend(stages.map(|phase| (request, phase)));
                }
            }
            for distance in [1, 10, 100, events.len()] {
                events.chunks_mut(distance).for_each(|chunk| random.shuffle(chunk));
                assert!(count(&events, phases.contains(&Started)) == expected, "{distance}");
            }
        }
    }
}
