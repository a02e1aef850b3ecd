//! The workers' half of the report: reduces each frame to a digest.

use std::ops::Range;

use super::counts::{Answer, RequestCounts};
use super::facets::{RESOURCE_FACET, is_mint};
use super::latency::LatencySample;
use super::mint::Mint;
use super::webhooks::WebhookCall;
use crate::detect::{MatchedEvents, RuleMatcher};
use crate::event::Event;
use crate::event::time::MICROS_PER_SECOND;
use crate::pipeline::{Frame, Kept};
use crate::query::engine::{FrameReader, settled_requests};

/// Rows are added up so many at a time, so that their counts stay in the core's cache.
const ROWS_AT_ONCE: usize = 256;

pub struct Digest {
    pub events: u64,
    pub total: RequestCounts,
    /// The sum of each distinct value of the lists' facets, with the value's place in `values`.
    pub sums: Vec<(Range<usize>, RequestCounts)>,
    pub values: Vec<u8>,
    /// What events add to the timeline, and when settled requests began.
    pub volume: BySecond,
    pub starts: BySecond,
    pub latencies: Vec<LatencySample>,
    /// The places in `sums` of the resources that `latencies` name, from the ID 1 on.
    pub resources: Range<usize>,
    pub mints: Vec<Mint>,
    pub webhook_calls: Vec<WebhookCall>,
    pub matched: MatchedEvents,
}

/// Counts with a time, in which neighbours of the same second are added up. No interval of the
/// timeline is shorter.
#[derive(Default)]
pub struct BySecond(pub Vec<(i64, RequestCounts)>);

impl BySecond {
    /// A second can come again a little later, since a log is only roughly in the order of time.
    const LOOKED_AT: usize = 4;

    #[inline]
    fn add(&mut self, time: i64, counts: &RequestCounts) {
        let is_its =
            |(start, _): &&mut (i64, _)| (*start..*start + MICROS_PER_SECOND).contains(&time);
        match self.0.iter_mut().rev().take(Self::LOOKED_AT).find(is_its) {
            Some((_, sum)) => sum.add(counts),
            None => self.0.push((time - time.rem_euclid(MICROS_PER_SECOND), *counts)),
        }
    }
}

pub struct Digester {
    matcher: RuleMatcher,
    mints: Vec<Mint>,
    webhook_calls: Vec<WebhookCall>,
}

impl Digester {
    pub fn new(matcher: RuleMatcher) -> Self {
        Self { matcher, mints: Vec::new(), webhook_calls: Vec::new() }
    }
}

impl FrameReader for Digester {
    type Notes = Digest;

    #[inline]
    fn look_at(&mut self, kept: &Kept) {
        let event = &*kept.event();
        // Rules see an event as it came, as they do in `detect`.
        let unredacted = kept.unredacted.map(Event::parse_edited);
        self.matcher.look_at(unredacted.as_ref().unwrap_or(event), kept.cluster_name());
        self.mints.extend(is_mint(event).then(|| Mint::of(event)));
        self.webhook_calls.append(&mut WebhookCall::all_of(event));
    }

    fn read(&mut self, frame: &Frame) -> (Digest, usize) {
        let (total, sums, values, volume, starts, latencies, resources) = Default::default();
        let webhook_calls = std::mem::take(&mut self.webhook_calls);
        let (events, mints, matched) =
            (frame.len() as u64, std::mem::take(&mut self.mints), self.matcher.take());
        let mut digest = Digest {
            events,
            total,
            sums,
            values,
            volume,
            starts,
            latencies,
            resources,
            mints,
            webhook_calls,
            matched,
        };
        digest.add_rows(frame);
        settled_requests(frame, |ends| {
            for &end in ends {
                let times =
                    frame.links.stages_up_to(end as usize).filter_map(|row| frame.time(row));
                times.min().inspect(|&time| digest.starts.add(time, &RequestCounts::ONE_REQUEST));
            }
        });
        let Digest { sums, values, volume, starts, latencies, mints, matched, .. } = &digest;
        let memory = size_of_val(&**sums)
            + values.len()
            + size_of_val(&*volume.0)
            + size_of_val(&*starts.0)
            + size_of_val(&**latencies)
            + 2 * size_of_val(&**mints)
            + matched.memory();
        (digest, memory)
    }

    /// An end has been counted with its frame. An open stage may turn out to be the last one.
    fn write_row(&self, frame: &Frame, row: usize, out: &mut Vec<u8>) {
        if frame.links.notes[row].is_open() {
            out.extend(frame.time(row).unwrap_or(i64::MIN).to_be_bytes());
            for value in frame.facets.iter().map(|column| column.value(row)) {
                out.extend((value.len() as u32).to_be_bytes());
                out.extend_from_slice(value);
            }
        }
    }
}

/// The time, the answer and the lists' values that [`Digester::write_row`] has written.
pub fn read_row(row: &[u8]) -> Option<(Option<i64>, Answer, impl Iterator<Item = &[u8]>)> {
    let (&time, mut rest) = row.split_first_chunk()?;
    let mut values = std::iter::from_fn(move || {
        let length = rest.split_off(..size_of::<u32>())?.try_into().map(u32::from_be_bytes).ok()?;
        rest.split_off(..length as usize)
    });
    let time = Some(i64::from_be_bytes(time)).filter(|&time| time > i64::MIN);
    Some((time, Answer::read(values.next()?), values))
}

impl Digest {
    fn add_rows(&mut self, frame: &Frame) {
        let [answer, lists @ ..] = &frame.facets[..] else { return };
        let answers = Vec::from_iter(
            (0..answer.values.len() as u32).map(|id| Answer::read(answer.values.get(id))),
        );
        let mut sums =
            Vec::from_iter(lists.iter().map(|it| vec![RequestCounts::default(); it.values.len()]));
        let mut counts = Vec::with_capacity(ROWS_AT_ONCE);
        for start in (0..frame.len()).step_by(ROWS_AT_ONCE) {
            let rows = start..frame.len().min(start + ROWS_AT_ONCE);
            counts.clear();
            counts.extend(
                rows.clone().map(|row| self.add_row(frame, row, answers[answer.ids[row] as usize])),
            );
            for (list, sums) in lists.iter().zip(&mut sums).filter(|(_, sums)| sums.len() > 1) {
                for (&id, counts) in
                    list.ids[rows.clone()].iter().zip(&counts).filter(|(id, _)| **id != 0)
                {
                    sums[id as usize].add(counts);
                }
            }
        }
        for (facet, (list, sums)) in (1..).zip(lists.iter().zip(sums)) {
            if facet == RESOURCE_FACET {
                self.resources = self.sums.len()..self.sums.len() + sums.len() - 1;
            }
            for (id, sum) in (0..).zip(sums).skip(1) {
                let start = self.values.len();
                self.values.extend_from_slice(list.values.get(id));
                self.sums.push((start..self.values.len(), sum));
            }
        }
    }

    /// Adds a row to all but the lists, and returns what it adds to those.
    #[inline]
    fn add_row(&mut self, frame: &Frame, row: usize, answer: Answer) -> RequestCounts {
        let (note, time) = (frame.links.notes[row], frame.time(row));
        let has_ended = note.is_end();
        let counts = RequestCounts {
            bytes: frame.bytes[row].into(),
            ended: has_ended.into(),
            ..RequestCounts::of(time, has_ended.then_some(answer))
        };
        self.total.add(&counts);
        if let Some(time) = time {
            self.volume.add(time, &RequestCounts { requests: 0, ..counts });
        }
        let [received, staged] = &frame.times;
        if let Some((from, to)) =
            received[row].zip(staged[row]).filter(|_| has_ended && !note.is_long_running())
        {
            // A caller can make up any number of resources, but gets a 4xx for them.
            let is_real = !matches!(answer.code, 400..=405);
            let resource = if is_real { frame.facets[RESOURCE_FACET].ids[row] } else { 0 };
            // A negative duration means that the clock was set back.
            let sample =
                |micros| LatencySample { verb: answer.verb, resource, received: from, micros };
            self.latencies.extend((to - from).try_into().ok().map(sample));
        }
        counts
    }
}
