//! Pairs the stages of each request, so that it counts once, at the last stage that was read.
//!
//! A policy may omit any stage, a stream may still be open, and logs come in any order. Most
//! requests are whole within one frame, where their rows are linked. This is for the loose rows. An
//! end counts at once, and takes along the earlier stages that wait for it in memory. If one is
//! missing, the end leaves a *vacancy*. After the last event, stages that no end has taken fill
//! those vacancies, and the rest are of unfinished requests.
//!
//! Each event has a *row*: bytes of the caller's choice, which it gets back with the request.

use std::ops::Range;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::aggregator::RowWeight;
use super::sort::{Sorter, split_last_figure};
use super::spill::{RowHead, SpillWriter};
use crate::event::time::MICROS_PER_MINUTE;
use crate::request::{Phase, RequestStage, StageLinks};

/// The limits on the stages that wait in memory. So many fit in a table of 2^17 slots.
const MAX_WAITING: usize = if cfg!(test) { 20 } else { 100_000 };
const MAX_WAITING_ROW_BYTES: usize = 12 << 20;

const SORT_MEMORY: usize = if cfg!(test) { 2000 } else { 8 << 20 };
const VACANCY_MEMORY: usize = if cfg!(test) { 100 } else { 4 << 20 };
const FILTER_WORDS: usize = if cfg!(test) { 4 } else { 1 << 17 };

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
    pub fn add(&mut self, more: Self) {
        self.bytes += more.bytes;
        self.first_time = self.first_time.min(more.first_time);
    }
}

/// The loose rows of one frame that have their numbers.
#[derive(Default)]
pub struct StageBatch {
    events: Vec<BatchEvent>,
    rows: Vec<u8>,
    /// A span that has the receive times of the early stages.
    received: Option<(i64, i64)>,
}

struct BatchEvent {
    stage: RequestStage,
    /// For an end, this includes the earlier stages that it is linked to.
    sums: StageSums,
    /// Where the event's row lies in the batch's `rows`.
    row: Range<usize>,
    /// For an end, a bit for each early phase that it is not linked to.
    lacking: u32,
}

impl StageBatch {
    /// `sums_of` and `write_row` take an index into `links`.
    pub fn new(
        links: &StageLinks,
        received: Option<(i64, i64)>,
        sums_of: impl Fn(usize) -> StageSums,
        mut write_row: impl FnMut(usize, &mut Vec<u8>),
    ) -> Self {
        let mut rows = Vec::new();
        let event = |&(index, request): &(u32, u64)| {
            let (index, start) = (index as usize, rows.len());
            let (note, mut sums) = (links.notes[index], sums_of(index));
            write_row(index, &mut rows);
            let earlier = links.stages_up_to(index).skip(1).filter(|_| !note.is_open());
            earlier.for_each(|earlier| sums.add(sums_of(earlier)));
            // Another server may let more requests run long than we know of.
            let lacking =
                note.lacking() | if note.has_earlier_stage() { 0 } else { Phase::Started.bit() };
            let stage = RequestStage {
                request,
                phase: note.phase(),
                is_long_running: note.is_long_running(),
            };
            BatchEvent { stage, sums, row: start..rows.len(), lacking }
        };
        let events = links.numbers.iter().map(event).collect();
        Self { events, rows, received }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.events) + self.rows.len()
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
    /// A span that has its receive time.
    received: Option<(i64, i64)>,
}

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
                _ => self.wait(
                    event.stage,
                    EarlyStage { row: row.into(), sums: event.sums, received: batch.received },
                )?,
            }
        }
        Ok(())
    }

    #[inline]
    fn end(&mut self, event: &BatchEvent, row: &[u8]) -> Result<StageSums> {
        let BatchEvent { stage, mut sums, mut lacking, .. } = *event;
        for phase in Phase::EARLY.into_iter().filter(|&phase| event.lacking & phase.bit() != 0) {
            if let Some(early) = remove(&mut self.waiting[phase as usize], stage.request) {
                self.waiting_row_bytes -= early.row.len();
                sums.add(early.sums);
                lacking &= !phase.bit();
            }
        }
        // The server gives ResponseStarted to no other request that ends.
        if lacking & Phase::Received.bit() != 0 || lacking != 0 && stage.is_long_running {
            self.add_vacancy(stage.request, lacking, row)?;
        }
        Ok(sums)
    }

    fn add_vacancy(&mut self, request: u64, lacking: u32, row: &[u8]) -> Result<()> {
        let vacancies = match &mut self.vacancies {
            Some(vacancies) => vacancies,
            none => none.insert(SpillWriter::new(VACANCY_MEMORY)?),
        };
        vacancies.push(RowHead { key: [request.cast_signed()], tag: lacking }, row)
    }

    /// Takes ends that have been counted already, once no stage waits any more.
    pub fn add_vacancies(&mut self, batch: &StageBatch) -> Result<()> {
        let mut ends = batch.events.iter();
        ends.try_for_each(|it| {
            self.add_vacancy(it.stage.request, it.lacking, &batch.rows[it.row.clone()])
        })
    }

    /// Is called after the last event. Returns a test of whether an end that lacks some phases, and
    /// was received within some span, may belong to a stage that no end has taken.
    pub fn may_have_stage_for(&mut self) -> Result<impl Fn(u32, (i64, i64)) -> bool + use<>> {
        self.stop_waiting()?;
        let spans =
            self.unmatched.as_mut().map(|it| std::mem::take(&mut it.minutes)).unwrap_or_default();
        // Each span's end becomes the latest of all so far, so that one search finds an overlap.
        let spans = spans.map(|spans| {
            let (mut spans, mut latest) = (Vec::from_iter(spans), i64::MIN);
            spans.sort_unstable();
            for (_, last) in &mut spans {
                latest = latest.max(*last);
                *last = latest;
            }
            spans
        });
        Ok(move |lacking: u32, span| {
            let (first, last) = in_minutes(span);
            Phase::EARLY.into_iter().filter(|phase| lacking & phase.bit() != 0).any(|phase| {
                let spans = &spans[phase as usize];
                spans[..spans.partition_point(|it| it.0 <= last)]
                    .last()
                    .is_some_and(|it| it.1 >= first)
            })
        })
    }

    fn wait(
        &mut self,
        RequestStage { request, phase, .. }: RequestStage,
        new: EarlyStage,
    ) -> Result<()> {
        self.waiting_row_bytes += new.row.len();
        // A repeated stage is of another request, which must find an end of its own.
        if let Some(old) = self.waiting[phase as usize].insert(request, new) {
            self.waiting_row_bytes -= old.row.len();
            self.unmatched.get_or_insert_with(Unmatched::new).push_early(request, phase, &old)?;
        }
        let count: usize = self.waiting.iter().map(HashMap::len).sum();
        if count >= MAX_WAITING || self.waiting_row_bytes >= MAX_WAITING_ROW_BYTES {
            self.stop_waiting()?;
        }
        Ok(())
    }

    fn stop_waiting(&mut self) -> Result<()> {
        self.waiting_row_bytes = 0;
        for (phase, waiting) in Phase::EARLY.into_iter().zip(&mut self.waiting) {
            for (request, early) in waiting.drain() {
                self.unmatched
                    .get_or_insert_with(Unmatched::new)
                    .push_early(request, phase, &early)?;
            }
        }
        Ok(())
    }

    /// Like [`Self::finish`], but gives `take` only the row of each unfinished request's last stage,
    /// in an order that does not depend on the hashes.
    pub fn finish_unfinished(self, mut take: impl FnMut(&[u8])) -> Result<()> {
        let mut unfinished = Sorter::by_bytes(SORT_MEMORY);
        self.finish(|row, weight| match weight.requests {
            0 => Ok(()),
            _ => unfinished.push([], None, row),
        })?;
        unfinished.finish(&mut |row| {
            take(row.bytes);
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

fn in_minutes((first, last): (i64, i64)) -> (i64, i64) {
    (first.div_euclid(MICROS_PER_MINUTE), last.div_euclid(MICROS_PER_MINUTE))
}

/// Early stages that no end has taken, and the vacancies that they may fill.
struct Unmatched {
    /// Sorts by request, and then the last phase first. The bytes are a row and a figure: the bytes
    /// of an early stage, or the bits of the phases that an end lacks.
    sorter: Sorter<2>,
    /// A bit is set for each request in the sorter. Other requests may share the bit.
    filter: Vec<u64>,
    /// For each early phase, spans of minutes in which its stages were received.
    minutes: [HashSet<(i64, i64)>; 2],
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
        Self {
            sorter: Sorter::new(SORT_MEMORY, None),
            filter: vec![0; FILTER_WORDS],
            minutes: Default::default(),
        }
    }

    fn place_in_filter(request: u64) -> (usize, u64) {
        ((request / 64) as usize % FILTER_WORDS, 1 << (request % 64))
    }

    fn may_have(&self, request: u64) -> bool {
        let (word, mask) = Self::place_in_filter(request);
        self.filter[word] & mask != 0
    }

    fn push_early(&mut self, request: u64, phase: Phase, early: &EarlyStage) -> Result<()> {
        self.minutes[phase as usize].extend(early.received.map(in_minutes));
        self.push(request, phase, &early.row, early.sums.bytes)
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
                started.add(own, Phase::Received.bit());
            }
            take(own, RowWeight { requests: 1, bytes: figure })
        })
    }
}

impl Vacancies {
    fn add(&mut self, row: &[u8], lacking: u32) {
        row.clone_into(&mut self.row);
        for phase in Phase::EARLY {
            self.counts[phase as usize] += u64::from(lacking & phase.bit() != 0);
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
    use crate::request::NumberingLinker;

    type Rows = BTreeMap<Vec<u8>, RowWeight>;

    fn key_of(request: u64, phase: Phase) -> Vec<u8> {
        format!("{} {phase:?}", request % 300).into_bytes()
    }

    fn bytes_of(request: u64, phase: Phase) -> u64 {
        request * 3 + phase as u64
    }

    fn count(events: &[(u64, Phase)], is_long_running: bool, block_length: usize) -> Rows {
        let (mut pairing, mut linker) = (Pairing::default(), NumberingLinker::default());
        let mut rows = Rows::new();
        let mut add = |row: &[u8], weight| {
            *rows.entry(row.to_vec()).or_default() += weight;
            Ok(())
        };
        for events in events.chunks(block_length) {
            for &(request, phase) in events {
                linker.push(RequestStage { request, phase, is_long_running });
            }
            let links = linker.take();
            let bytes = |index: usize| bytes_of(events[index].0, events[index].1);
            let key = |index: usize| key_of(events[index].0, events[index].1);
            for end in (0..events.len()).filter(|&index| links.notes[index].is_settled_end()) {
                add(
                    &key(end),
                    RowWeight { requests: 1, bytes: links.stages_up_to(end).map(bytes).sum() },
                )
                .unwrap();
            }
            let sums_of = |index| StageSums::of_event(bytes(index), None);
            let batch = StageBatch::new(&links, None, sums_of, |index, row| row.extend(key(index)));
            let take =
                |row: &[u8], StageSums { bytes, .. }| add(row, RowWeight { requests: 1, bytes });
            pairing.add(&batch, take).unwrap();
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
