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
use crate::request::{Outcome, Phase};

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

    /// What the request whose last stage is at `row` adds to the measures, and its duration.
    #[inline]
    fn measure(&self, frame: &Frame, row: usize) -> (SimpleMeasures, u64) {
        let of_errors = self.first_facet + self.fields + self.distinct_fields;
        let errors = (self.counts_errors && frame.facets[of_errors].ids[row] != 0).into();
        let mut simple = SimpleMeasures { errors, ..SimpleMeasures::default() };
        if let Some(time) = self.needs_times.then(|| frame.time(row)).flatten() {
            (simple.first, simple.last) = (frame.times[0][row].unwrap_or(time).min(time), time);
        }
        let note = frame.links.notes[row];
        let is_timed =
            self.needs_durations && note.phase() == Phase::Ended && !note.is_long_running();
        (simple, if is_timed { frame.durations[row] } else { Frame::NO_DURATION })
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
        for (&end, &group) in ends.iter().zip(groups) {
            let (simple, duration) = self.measure(frame, end as usize);
            measures[group as usize].simple.add(simple);
            if duration != Frame::NO_DURATION {
                measures[group as usize].durations.push(duration);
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

    #[inline]
    fn write_key(&self, frame: &Frame, row: usize, out: &mut Vec<u8>) {
        self.key_columns(frame).iter().for_each(|column| key::push_value(out, column.value(row)));
    }
}

/// What one counter has found so far in one frame, by group.
struct FrameTally<'a> {
    counter: &'a FrameCounter,
    grouping: Grouping<'a>,
    /// Each with any row of the group.
    sums: Vec<(u32, RowWeight)>,
    measures: Vec<GatheredMeasures>,
    /// See [`FrameCounter::gather`].
    seen: Vec<HashSet<(u32, u32)>>,
}

/// The sums of each of `counters`. They share the search for the requests, and the sums of their bytes.
pub fn count_frame(counters: &[FrameCounter], frame: &Frame) -> Vec<FrameSums> {
    let mut tallies = Vec::from_iter(counters.iter().map(|counter| FrameTally {
        counter,
        grouping: Grouping::new(counter.key_columns(frame)),
        sums: Vec::new(),
        measures: Vec::new(),
        seen: vec![HashSet::default(); counter.distinct_fields],
    }));
    let mut bytes = Vec::new();
    settled_requests(frame, |ends| {
        bytes.clear();
        bytes.extend(ends.iter().map(|&end| request_bytes(frame, end as usize)));
        tallies.iter_mut().for_each(|tally| tally.add(frame, ends, &bytes));
    });
    tallies.into_iter().map(|tally| tally.into_sums(frame)).collect()
}

impl FrameTally<'_> {
    fn add(&mut self, frame: &Frame, ends: &[u32], bytes: &[u64]) {
        let (groups, count) = self.grouping.groups_of(ends);
        self.sums.resize(count, (0, RowWeight::default()));
        let sums = &mut self.sums[..];
        for ((&end, &group), &bytes) in ends.iter().zip(groups).zip(bytes) {
            let (any_row, sum) = &mut sums[group as usize];
            *any_row = end;
            *sum += RowWeight { requests: 1, bytes };
        }
        if self.counter.is_measuring {
            self.measures.resize_with(count, GatheredMeasures::default);
            self.counter.gather(frame, (ends, groups), &mut self.seen, &mut self.measures);
        }
    }

    fn into_sums(self, frame: &Frame) -> FrameSums {
        let Self { counter, sums, mut measures, .. } = self;
        let mut is_used = sums.iter().map(|(_, sum)| sum.requests > 0);
        measures.retain(|_| is_used.next() == Some(true));
        let mut found = FrameSums { measures, ..FrameSums::default() };
        for (row, sum) in sums.into_iter().filter(|(_, sum)| sum.requests > 0) {
            let start = found.keys.len();
            counter.write_key(frame, row as usize, &mut found.keys);
            found.sums.push((start..found.keys.len(), sum));
        }
        found
    }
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
        self.write_key(frame, row, out);
        if self.is_measuring {
            let (simple, duration) = self.measure(frame, row);
            key::push_words(out, &[duration]);
            key::push_words(out, &simple.to_words());
            let columns = self.distinct_columns(frame);
            columns.iter().for_each(|column| key::push_value(out, column.value(row)));
        }
    }
}
