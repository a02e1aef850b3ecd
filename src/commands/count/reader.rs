//! The workers' half of `count`: adds up the requests of one frame.
//!
//! A frame's facets are the fields to group by, then those of the `distinct:` measures, and then,
//! if errors are counted, one that has a value only for an error.

use std::ops::Range;

use foldhash::HashSet;

use super::key;
use super::measures::{GatheredMeasures, SimpleMeasures};
use super::query::{CountQuery, FigureUnit, Measure};
use crate::field::{NamedField, Parts};
use crate::pipeline::{Facet, FacetColumn, Frame};
use crate::query::aggregator::RowWeight;
use crate::query::engine::{FrameReader, request_bytes, settled_requests};
use crate::query::grouping::Grouping;
use crate::request::Outcome;

/// The sums of the requests that are whole within one frame.
#[derive(Default)]
pub struct FrameSums {
    pub keys: Vec<u8>,
    /// Each sum, with the place of its key in `keys`.
    pub sums: Vec<(Range<usize>, RowWeight)>,
    /// The measures that go with each sum, or nothing if none was asked for.
    pub measures: Vec<GatheredMeasures>,
}

#[derive(Clone, Copy)]
pub struct FrameCounter {
    /// The place of its first facet, in a frame that several counters share.
    pub first_facet: usize,
    fields: usize,
    distinct_fields: usize,
    /// Whether anything but requests and bytes was asked for.
    is_measuring: bool,
    counts_errors: bool,
    pub needs_durations: bool,
    pub needs_times: bool,
}

impl FrameCounter {
    pub fn new(query: &CountQuery) -> Self {
        let has = |test: fn(&Measure) -> bool| query.measures.iter().any(test);
        Self {
            first_facet: 0,
            fields: query.fields.len(),
            distinct_fields: query.distinct_fields().count(),
            is_measuring: has(|it| !matches!(it, Measure::Requests | Measure::Bytes)),
            counts_errors: has(|it| matches!(it, Measure::Errors)),
            needs_durations: has(|it| it.unit() == FigureUnit::Microseconds),
            needs_times: has(|it| it.unit() == FigureUnit::Time),
        }
    }

    pub fn facets(&self, query: &CountQuery) -> Vec<Facet> {
        let of_field = |field: NamedField| {
            let (parts, kept_as) = (field.parts(), field.kept_name());
            Facet {
                kept_as,
                ..Facet::new(parts, move |event, cluster, out| field.write(out, event, cluster))
            }
        };
        let of_errors = Facet::new(Parts::CODE, |event, _, out| {
            out.extend(event.response_code().is_some_and(Outcome::is_error_code).then_some(1));
        });
        let of_errors = Facet { kept_as: Some("(errors)"), ..of_errors };
        let fields = query.fields.iter().chain(query.distinct_fields());
        fields.cloned().map(of_field).chain(self.counts_errors.then_some(of_errors)).collect()
    }

    /// Splits what [`FrameReader::write_row`] has written into the key and the request's measures,
    /// if it has any.
    #[inline]
    pub fn split_row<'a>(&self, row: &'a [u8]) -> (&'a [u8], Option<&'a [u8]>) {
        if !self.is_measuring {
            return (row, None);
        }
        let (key, measures) = key::split_after(row, self.fields);
        (key, Some(measures))
    }

    /// Adds the measures that [`Self::split_row`] has found.
    pub fn gather_written(written: &[u8], measures: &mut GatheredMeasures) {
        let ([duration, simple @ ..], values) = key::split_words::<4>(written);
        measures.simple.add(SimpleMeasures::from_words(simple));
        if duration != Frame::NO_DURATION {
            measures.durations.push(duration);
        }
        for (index, value) in key::parts(values).enumerate().filter(|(_, value)| value.len() > 1) {
            measures.add_distinct(index, value);
        }
    }

    fn key_columns<'a>(&self, frame: &'a Frame) -> &'a [FacetColumn] {
        &frame.facets[self.first_facet..][..self.fields]
    }

    fn distinct_columns<'a>(&self, frame: &'a Frame) -> &'a [FacetColumn] {
        &frame.facets[self.first_facet + self.fields..][..self.distinct_fields]
    }

    /// If errors are counted, this is not 0 for the row of one.
    fn errors<'a>(&self, frame: &'a Frame) -> Option<&'a [u32]> {
        let facet = self.first_facet + self.fields + self.distinct_fields;
        self.counts_errors.then(|| &frame.facets[facet].ids[..])
    }

    /// Adds the requests that end at `ends` to the measures of their `groups`. `seen` has, for each
    /// `distinct:` measure, the pairs of a group and a value's ID that have been added.
    fn gather(
        &self,
        frame: &Frame,
        (ends, groups): (&[u32], &[u32]),
        seen: &mut [HashSet<(u32, u32)>],
        measures: &mut [GatheredMeasures],
    ) {
        // Each measure has a loop of its own, which tests nothing that all rows share.
        let requests = || ends.iter().zip(groups).map(|(&end, &it)| (end as usize, it as usize));
        if let Some(errors) = self.errors(frame) {
            for (_, group) in requests().filter(|&(end, _)| errors[end] != 0) {
                measures[group].simple.errors += 1;
            }
        }
        if self.needs_times {
            requests().for_each(|(end, group)| measures[group].simple.add(times(frame, end)));
        }
        if self.needs_durations {
            for (end, group) in requests() {
                duration(frame, end).inspect(|&it| measures[group].durations.push(it));
            }
        }
        let mut value = Vec::new();
        for (index, (column, seen)) in self.distinct_columns(frame).iter().zip(seen).enumerate() {
            for (&end, &group) in ends.iter().zip(groups) {
                let id = column.ids[end as usize];
                if id != 0 && seen.insert((group, id)) {
                    value.clear();
                    key::push_value(&mut value, column.values.get(id));
                    measures[group as usize].add_distinct(index, &value);
                }
            }
        }
    }
}

/// The times of the request whose last stage is at `row`.
#[inline]
fn times(frame: &Frame, row: usize) -> SimpleMeasures {
    frame.time(row).map_or_else(SimpleMeasures::default, |last| {
        let first = frame.times[0][row].unwrap_or(last).min(last);
        SimpleMeasures { errors: 0, first, last }
    })
}

/// The duration of the request whose last stage is at `row`, if it counts for the percentiles.
#[inline]
fn duration(frame: &Frame, row: usize) -> Option<u64> {
    let (note, duration) = (frame.links.notes[row], frame.durations[row]);
    (note.is_end() && !note.is_long_running() && duration != Frame::NO_DURATION).then_some(duration)
}

/// Neighbours often share a group, and each sum would wait for the last. So where a large frame has
/// few groups, each has two to the power of this many sums, which take turns.
const LANE_BITS: u32 = 2;
const FEWEST_ROWS_FOR_LANES: usize = 64;

/// What one counter has found so far in one frame, by group.
struct FrameTally<'a> {
    counter: &'a FrameCounter,
    grouping: Grouping<'a>,
    lane_bits: u32,
    sums: Vec<RowWeight>,
    measures: Vec<GatheredMeasures>,
    /// See [`FrameCounter::gather`].
    seen: Vec<HashSet<(u32, u32)>>,
}

/// The sums of each of `counters`. They share the search for the requests, and the sums of their bytes.
pub fn count_frame(counters: &[FrameCounter], frame: &Frame) -> Vec<FrameSums> {
    let mut tallies = Vec::from_iter(counters.iter().map(|it| FrameTally::new(it, frame)));
    let mut weights = Vec::new();
    settled_requests(frame, |ends| {
        let weight =
            |&end: &u32| RowWeight { requests: 1, bytes: request_bytes(frame, end as usize) };
        weights.clear();
        weights.extend(ends.iter().map(weight));
        tallies.iter_mut().for_each(|tally| tally.add(frame, ends, &weights));
    });
    tallies.into_iter().map(FrameTally::into_sums).collect()
}

impl<'a> FrameTally<'a> {
    fn new(counter: &'a FrameCounter, frame: &'a Frame) -> Self {
        let columns = counter.key_columns(frame);
        let groups = columns.iter().fold(1, |all: usize, it| all.saturating_mul(it.values.len()));
        Self {
            counter,
            grouping: Grouping::new(columns),
            lane_bits: if frame.len() / groups < FEWEST_ROWS_FOR_LANES { 0 } else { LANE_BITS },
            sums: Vec::new(),
            measures: Vec::new(),
            seen: vec![HashSet::default(); counter.distinct_fields],
        }
    }

    fn add(&mut self, frame: &Frame, ends: &[u32], weights: &[RowWeight]) {
        let (groups, count) = self.grouping.groups_of(ends);
        self.sums.resize(count << self.lane_bits, RowWeight::default());
        match self.lane_bits {
            0 => add_up::<1>(&mut self.sums, groups, weights),
            _ => add_up::<{ 1 << LANE_BITS }>(&mut self.sums, groups, weights),
        }
        if self.counter.is_measuring {
            self.measures.resize_with(count, GatheredMeasures::default);
            self.counter.gather(frame, (ends, groups), &mut self.seen, &mut self.measures);
        }
    }

    fn into_sums(self) -> FrameSums {
        let (mut found, mut values) = (FrameSums::default(), Vec::new());
        let mut measures = self.measures.into_iter();
        for (group, lanes) in (0..).zip(self.sums.chunks(1 << self.lane_bits)) {
            let mut sum = RowWeight::default();
            lanes.iter().for_each(|&lane| sum += lane);
            let (start, measures) = (found.keys.len(), measures.next());
            if sum.requests > 0 {
                self.grouping.values_of(group, &mut values);
                values.iter().for_each(|value| key::push_value(&mut found.keys, value));
                found.sums.push((start..found.keys.len(), sum));
                found.measures.extend(measures);
            }
        }
        found
    }
}

fn add_up<const LANES: usize>(sums: &mut [RowWeight], groups: &[u32], weights: &[RowWeight]) {
    let sums = sums.as_chunks_mut::<LANES>().0;
    let ((turns, last_groups), (weights, last_weights)) =
        (groups.as_chunks::<LANES>(), weights.as_chunks::<LANES>());
    for (groups, weights) in turns.iter().zip(weights) {
        (0..LANES).for_each(|lane| sums[groups[lane] as usize][lane] += weights[lane]);
    }
    last_groups.iter().zip(last_weights).for_each(|(&it, &weight)| sums[it as usize][0] += weight);
}

impl FrameSums {
    pub fn memory(&self) -> usize {
        let of_measures: usize = self.measures.iter().map(GatheredMeasures::memory).sum();
        self.keys.len() + size_of_val(&*self.sums) + of_measures
    }
}

impl FrameReader for FrameCounter {
    type Notes = FrameSums;

    fn read(&mut self, frame: &Frame) -> (FrameSums, usize) {
        let sums = count_frame(&[*self], frame).remove(0);
        let memory = sums.memory();
        (sums, memory)
    }

    /// Writes the key, and with measures also the duration, the [`SimpleMeasures`] and the values
    /// of the `distinct:` ones.
    #[inline]
    fn write_row(&self, frame: &Frame, row: usize, out: &mut Vec<u8>) {
        self.key_columns(frame).iter().for_each(|column| key::push_value(out, column.value(row)));
        if self.is_measuring {
            let mut simple =
                if self.needs_times { times(frame, row) } else { SimpleMeasures::default() };
            simple.errors = self.errors(frame).is_some_and(|errors| errors[row] != 0).into();
            let duration = self.needs_durations.then(|| duration(frame, row)).flatten();
            key::push_words(out, &[duration.unwrap_or(Frame::NO_DURATION)]);
            key::push_words(out, &simple.to_words());
            let columns = self.distinct_columns(frame);
            columns.iter().for_each(|column| key::push_value(out, column.value(row)));
        }
    }
}
