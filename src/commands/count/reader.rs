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

/// Stands in a written row for a request without a duration.
const NO_DURATION: u64 = u64::MAX;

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
    keeps_durations: bool,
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
            keeps_durations: has(|it| it.unit() == FigureUnit::Microseconds),
            needs_times: has(|it| it.unit() != FigureUnit::Count),
        }
    }

    pub fn facets(&self, query: &CountQuery) -> Vec<Facet> {
        let of_field = |field: NamedField| {
            Facet::new(field.parts(), move |event, cluster, out| field.write(out, event, cluster))
        };
        let of_errors = Facet::new(Parts::CODE, |event, _, out| {
            out.extend(event.response_code().is_some_and(Outcome::is_error_code).then_some(1));
        });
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
        measures.durations.extend((duration != NO_DURATION).then_some(duration));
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
    fn measure(&self, frame: &Frame, row: usize) -> (SimpleMeasures, Option<u64>) {
        let of_errors = self.first_facet + self.fields + self.distinct_fields;
        let errors = (self.counts_errors && frame.facets[of_errors].ids[row] != 0).into();
        let mut simple = SimpleMeasures { errors, ..SimpleMeasures::default() };
        let Some(time) = frame.time(row) else { return (simple, None) };
        let ([received, staged], note) = (&frame.times, frame.links.notes[row]);
        (simple.first, simple.last) = (received[row].unwrap_or(time).min(time), time);
        let is_timed =
            self.keeps_durations && note.phase() == Phase::Ended && !note.is_long_running();
        // A negative duration means that the clock was set back.
        let duration = received[row].zip(staged[row]).filter(|_| is_timed);
        (simple, duration.and_then(|(from, to)| to.checked_sub(from)?.try_into().ok()))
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
            measures[group as usize].durations.extend(duration);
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

impl FrameReader for FrameCounter {
    type Notes = FrameSums;

    fn read(&mut self, frame: &Frame) -> (FrameSums, usize) {
        let (mut grouping, mut sums) = (Grouping::new(self.key_columns(frame)), Vec::new());
        let (mut measures, mut seen) = (Vec::new(), vec![HashSet::default(); self.distinct_fields]);
        settled_requests(frame, |ends| {
            let (groups, count) = grouping.groups_of(ends);
            sums.resize(count, (0, RowWeight::default()));
            for (&end, &group) in ends.iter().zip(groups) {
                let (any_row, sum) = &mut sums[group as usize];
                *any_row = end as usize;
                *sum += RowWeight { requests: 1, bytes: request_bytes(frame, end as usize) };
            }
            if self.is_measuring {
                measures.resize_with(count, GatheredMeasures::default);
                self.gather(frame, (ends, groups), &mut seen, &mut measures);
            }
        });
        let mut is_used = sums.iter().map(|(_, sum)| sum.requests > 0);
        measures.retain(|_| is_used.next() == Some(true));
        let mut notes = FrameSums { measures, ..FrameSums::default() };
        for (row, sum) in sums.into_iter().filter(|(_, sum)| sum.requests > 0) {
            let start = notes.keys.len();
            self.write_key(frame, row, &mut notes.keys);
            notes.sums.push((start..notes.keys.len(), sum));
        }
        let of_measures: usize = notes.measures.iter().map(GatheredMeasures::memory).sum();
        let memory = notes.keys.len() + size_of_val(&*notes.sums) + of_measures;
        (notes, memory)
    }

    /// Writes the key, and with measures also the duration, the [`SimpleMeasures`] and the values
    /// of the `distinct:` ones.
    #[inline]
    fn write_row(&self, frame: &Frame, row: usize, out: &mut Vec<u8>) {
        self.write_key(frame, row, out);
        if self.is_measuring {
            let (simple, duration) = self.measure(frame, row);
            key::push_words(out, &[duration.unwrap_or(NO_DURATION)]);
            key::push_words(out, &simple.to_words());
            let columns = self.distinct_columns(frame);
            columns.iter().for_each(|column| key::push_value(out, column.value(row)));
        }
    }
}
