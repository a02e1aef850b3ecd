//! Pairs the stages of each request, so that it counts once, at the last stage that was read.
//!
//! A policy may omit any stage, a stream may still be open, and logs come in any order. An event
//! that ends a request counts at once, and takes along the earlier stages that wait for it: first
//! those of its block, on the worker, and then those in the sink's memory. If one is missing, the
//! end leaves a *vacancy*. After the last event, stages that no end has taken fill those vacancies,
//! and the rest are of unfinished requests.
//!
//! Each event has a *row*: bytes of the caller's choice, which it gets back with the request.

use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;

use super::aggregator::RowWeight;
use super::sort::{Sorter, split_last_figure};
use super::spill::{RowHead, SpillWriter};
use crate::event::Event;
use crate::pipeline::BLOCK_BYTES;
use crate::request::{Phase, RequestStage};

/// The limits on the stages that wait in memory. So many fit in a table of 2^17 slots.
const MAX_WAITING: usize = if cfg!(test) { 20 } else { 100_000 };
const MAX_WAITING_ROW_BYTES: usize = 12 << 20;

const SORT_MEMORY: usize = if cfg!(test) { 2000 } else { 8 << 20 };
const VACANCY_MEMORY: usize = if cfg!(test) { 100 } else { 4 << 20 };
const FILTER_WORDS: usize = if cfg!(test) { 4 } else { 1 << 17 };

/// Arrays and bits that stand for these are indexed by the phase's number.
const EARLY_PHASES: [Phase; 2] = [Phase::Received, Phase::Started];

/// What some stages of one request add up to.
#[derive(Debug, Clone, Copy)]
pub struct StageSums {
    pub bytes: u64,
    /// The earliest of their times, in microseconds, or `i64::MAX` if none has one.
    pub first_time: i64,
}

impl StageSums {
    #[inline]
    pub fn of_event(bytes: u64, time: Option<i64>) -> Self {
        Self { bytes, first_time: time.unwrap_or(i64::MAX) }
    }

    #[inline]
    fn add(&mut self, more: Self) {
        self.bytes += more.bytes;
        self.first_time = self.first_time.min(more.first_time);
    }
}

/// The events of one block.
#[derive(Default)]
pub struct StageBatch {
    events: Vec<BatchEvent>,
    rows: Vec<u8>,
}

struct BatchEvent {
    stage: RequestStage,
    /// For an end, this includes the earlier stages that it has taken.
    sums: StageSums,
    /// Where the event's row lies in the batch's `rows`.
    row: Range<usize>,
    /// For an end, a bit for each early phase that the block does not have.
    lacking: u32,
    /// Whether it is an early stage that an end in the block has taken.
    is_taken: bool,
}

/// The workers' half of the pairing. Most requests begin and end within one block.
#[derive(Default)]
pub struct BlockPairing {
    batch: StageBatch,
    /// For each early phase, by request, the index of the event that waits for its end.
    waiting: [HashMap<u64, usize>; 2],
}

impl BlockPairing {
    #[inline]
    pub fn push(
        &mut self,
        stage: RequestStage,
        mut sums: StageSums,
        write_row: impl FnOnce(&mut Vec<u8>),
    ) {
        let (StageBatch { events, rows }, mut lacking) = (&mut self.batch, 0);
        if stage.phase == Phase::Ended {
            for phase in EARLY_PHASES {
                match remove(&mut self.waiting[phase as usize], stage.request) {
                    Some(early) => {
                        events[early].is_taken = true;
                        sums.add(events[early].sums);
                    }
                    None => lacking |= bit(phase),
                }
            }
        } else {
            self.waiting[stage.phase as usize].insert(stage.request, events.len());
        }
        let start = rows.len();
        write_row(rows);
        events.push(BatchEvent { stage, sums, row: start..rows.len(), lacking, is_taken: false });
    }

    /// For [`Pairing::finish_with_events`]: only an early stage has a row, which is its JSON.
    #[inline]
    pub fn push_event(&mut self, stage: RequestStage, sums: StageSums, event: &Event) {
        let row = if stage.phase == Phase::Ended { &[] } else { event.as_bytes() };
        self.push(stage, sums, |rows| rows.extend_from_slice(row));
    }

    /// What was pushed since the last call and is not taken, and the bytes of memory that it takes.
    /// That is a copy, so that the worker's own buffers are used again and stay in its cache.
    pub fn take(&mut self) -> (StageBatch, usize) {
        self.waiting.iter_mut().for_each(HashMap::clear);
        let StageBatch { events, rows } = &mut self.batch;
        events.retain(|event| !event.is_taken);
        let mut kept = Vec::with_capacity(events.iter().map(|event| event.row.len()).sum());
        for BatchEvent { row, .. } in &mut *events {
            kept.extend_from_slice(&rows[row.clone()]);
            *row = kept.len() - row.len()..kept.len();
        }
        let memory = size_of_val(&**events) + kept.len();
        rows.clear();
        rows.shrink_to(BLOCK_BYTES);
        (StageBatch { events: events.split_off(0), rows: kept }, memory)
    }
}

/// In a log without RequestReceived, next to nothing waits, and this saves the hash.
#[inline]
fn remove<T>(waiting: &mut HashMap<u64, T>, request: u64) -> Option<T> {
    if waiting.is_empty() { None } else { waiting.remove(&request) }
}

struct EarlyStage {
    row: Box<[u8]>,
    sums: StageSums,
}

/// The sink's half of the pairing.
#[derive(Default)]
pub struct Pairing {
    /// The early stages that wait for their ends, by phase and then by request.
    waiting: [HashMap<u64, EarlyStage>; 2],
    waiting_row_bytes: usize,
    /// The request, a bit for each phase that it lacks, and its row. A log without
    /// RequestReceived has one for each request and needs next to none, so they are not sorted.
    vacancies: Option<SpillWriter<1>>,
    unmatched: Option<Unmatched>,
}

impl Pairing {
    /// Gives `take` each event that ends a request: its row, and the sums of its stages so far.
    pub fn add(
        &mut self,
        batch: &StageBatch,
        mut take: impl FnMut(&[u8], StageSums) -> Result<()>,
    ) -> Result<()> {
        for event in &batch.events {
            let row = &batch.rows[event.row.clone()];
            match event.stage.phase {
                Phase::Ended => take(row, self.end(event, row)?)?,
                _ => self.wait(event.stage, EarlyStage { row: row.into(), sums: event.sums })?,
            }
        }
        Ok(())
    }

    #[inline]
    fn end(&mut self, event: &BatchEvent, row: &[u8]) -> Result<StageSums> {
        let BatchEvent { stage, mut sums, mut lacking, .. } = *event;
        for phase in EARLY_PHASES.into_iter().filter(|&phase| event.lacking & bit(phase) != 0) {
            if let Some(early) = remove(&mut self.waiting[phase as usize], stage.request) {
                self.waiting_row_bytes -= early.row.len();
                sums.add(early.sums);
                lacking &= !bit(phase);
            }
        }
        // The server gives ResponseStarted to no other request that ends.
        if lacking & bit(Phase::Received) != 0 || lacking != 0 && stage.is_long_running {
            let vacancies = match &mut self.vacancies {
                Some(vacancies) => vacancies,
                none => none.insert(SpillWriter::new(VACANCY_MEMORY)?),
            };
            vacancies.push(RowHead { key: [stage.request.cast_signed()], tag: lacking }, row)?;
        }
        Ok(sums)
    }

    fn wait(
        &mut self,
        RequestStage { request, phase, .. }: RequestStage,
        new: EarlyStage,
    ) -> Result<()> {
        self.waiting_row_bytes += new.row.len();
        // A repeated stage is of another request, which must find an end of its own.
        if let Some(EarlyStage { row, sums }) = self.waiting[phase as usize].insert(request, new) {
            self.waiting_row_bytes -= row.len();
            let unmatched = self.unmatched.get_or_insert_with(Unmatched::new);
            unmatched.push(request, phase, &row, sums.bytes)?;
        }
        let count: usize = self.waiting.iter().map(HashMap::len).sum();
        if count >= MAX_WAITING || self.waiting_row_bytes >= MAX_WAITING_ROW_BYTES {
            self.stop_waiting()?;
        }
        Ok(())
    }

    fn stop_waiting(&mut self) -> Result<()> {
        self.waiting_row_bytes = 0;
        for (phase, waiting) in EARLY_PHASES.into_iter().zip(&mut self.waiting) {
            for (request, EarlyStage { row, sums }) in waiting.drain() {
                let unmatched = self.unmatched.get_or_insert_with(Unmatched::new);
                unmatched.push(request, phase, &row, sums.bytes)?;
            }
        }
        Ok(())
    }

    /// Like [`Self::finish`], for events that went through [`BlockPairing::push_event`]. Gives
    /// `take` the last stage of each unfinished request, in an order that does not depend on the
    /// hashes.
    pub fn finish_with_events(self, mut take: impl FnMut(&Event)) -> Result<()> {
        let mut unfinished = Sorter::by_bytes(SORT_MEMORY);
        self.finish(|json, weight| match weight.requests {
            0 => Ok(()),
            _ => unfinished.push([], None, json),
        })?;
        unfinished.finish(&mut |row| {
            take(&Event::parse_edited(row.bytes));
            Ok(())
        })
    }

    /// Gives `take` the bytes of each stage that no end has taken, with the row of its request's
    /// last stage. If it is that last stage itself, the weight has one request.
    pub fn finish(mut self, take: impl FnMut(&[u8], RowWeight) -> Result<()>) -> Result<()> {
        self.stop_waiting()?;
        drop(self.waiting);
        let Some(mut unmatched) = self.unmatched else { return Ok(()) };
        if let Some(vacancies) = self.vacancies {
            let (mut reader, mut row) = (vacancies.finish()?.read()?, Vec::new());
            while let Some(RowHead { key: [request], tag: lacking }) = reader.read_head()? {
                reader.read_bytes(&mut row)?;
                if unmatched.may_have(request.cast_unsigned()) {
                    unmatched.push(request.cast_unsigned(), Phase::Ended, &row, lacking.into())?;
                }
            }
        }
        unmatched.settle(take)
    }
}

fn bit(phase: Phase) -> u32 {
    1 << phase as u32
}

/// Early stages that no end has taken, and the vacancies that they may fill.
struct Unmatched {
    /// Sorts by request, and then the last phase first. The bytes are a row and a figure: the bytes
    /// of an early stage, or the bits of the phases that an end lacks.
    sorter: Sorter<2>,
    /// A bit is set for each request in the sorter. Other requests may share the bit.
    filter: Vec<u64>,
}

/// The events of one later phase of a request, which early stages can still join.
#[derive(Default)]
struct Vacancies {
    row: Vec<u8>,
    /// How many ends lack each early phase.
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

    fn push(&mut self, request: u64, phase: Phase, row: &[u8], figure: u64) -> Result<()> {
        let (word, mask) = Self::place_in_filter(request);
        self.filter[word] |= mask;
        let row = [row, &figure.to_be_bytes()].concat();
        self.sorter.push([request.cast_signed(), -(phase as i64)], None, &row)
    }

    fn settle(self, mut take: impl FnMut(&[u8], RowWeight) -> Result<()>) -> Result<()> {
        let (mut ended, mut started) = (Vacancies::default(), Vacancies::default());
        let mut current_request = None;
        self.sorter.finish(&mut |row| {
            let (request, phase) = (row.key[0], -row.key[1] as usize);
            let (own, figure) = split_last_figure(row.bytes);
            if current_request.replace(request) != Some(request) {
                (ended.counts, started.counts) = ([0; 2], [0; 2]);
            }
            if phase == Phase::Ended as usize {
                ended.add(own, figure as u32);
                return Ok(());
            }
            if let Some(later) = [&mut ended, &mut started].into_iter().find(|it| it.has(phase)) {
                later.counts[phase] -= 1;
                return take(&later.row, RowWeight { requests: 0, bytes: figure });
            }
            if phase == Phase::Started as usize {
                started.add(own, bit(Phase::Received));
            }
            take(own, RowWeight { requests: 1, bytes: figure })
        })
    }
}

impl Vacancies {
    fn add(&mut self, row: &[u8], lacking: u32) {
        row.clone_into(&mut self.row);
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

    type Rows = BTreeMap<Vec<u8>, RowWeight>;

    fn key_of(request: u64, phase: Phase) -> Vec<u8> {
        format!("{} {phase:?}", request % 300).into_bytes()
    }

    fn bytes_of(request: u64, phase: Phase) -> u64 {
        request * 3 + phase as u64
    }

    fn count(events: &[(u64, Phase)], is_long_running: bool, block_length: usize) -> Rows {
        let (mut pairing, mut block) = (Pairing::default(), BlockPairing::default());
        let mut rows = Rows::new();
        let mut add = |row: &[u8], weight| {
            *rows.entry(row.to_vec()).or_default() += weight;
            Ok(())
        };
        for events in events.chunks(block_length) {
            for &(request, phase) in events {
                let sums = StageSums::of_event(bytes_of(request, phase), None);
                let stage = RequestStage { request, phase, is_long_running };
                block.push(stage, sums, |row| row.extend(key_of(request, phase)));
            }
            let take =
                |row: &[u8], StageSums { bytes, .. }| add(row, RowWeight { requests: 1, bytes });
            pairing.add(&block.take().0, take).unwrap();
            assert!(pairing.waiting.iter().all(|waiting| waiting.len() < MAX_WAITING));
        }
        pairing.finish(add).unwrap();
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
                for block_length in [1, 7, 300] {
                    let counted = count(&events, phases.contains(&Started), block_length);
                    assert!(counted == expected, "{distance} {block_length}");
                }
            }
        }
    }
}
