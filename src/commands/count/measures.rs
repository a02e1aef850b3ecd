//! What a row gathers of its requests for the measures, and the figures that come of it.

use foldhash::HashSet;

use super::durations::Durations;
use super::query::{Measure, PERCENTILES};
use crate::query::aggregator::RowWeight;

/// What a set takes for a value beside its bytes.
const VALUE_OVERHEAD_BYTES: usize = 56;

/// The measures that merge by a sum, a minimum or a maximum.
#[derive(Debug, Clone, Copy)]
pub struct SimpleMeasures {
    pub errors: u64,
    /// When the first request came in, or `i64::MAX` if none has a time.
    pub first: i64,
    /// The latest time of a request's last stage, or `i64::MIN` if none has one.
    pub last: i64,
}

impl Default for SimpleMeasures {
    fn default() -> Self {
        Self { errors: 0, first: i64::MAX, last: i64::MIN }
    }
}

impl SimpleMeasures {
    #[inline]
    pub fn add(&mut self, more: Self) {
        self.errors += more.errors;
        self.first = self.first.min(more.first);
        self.last = self.last.max(more.last);
    }

    pub fn to_words(self) -> [u64; 3] {
        [self.errors, self.first.cast_unsigned(), self.last.cast_unsigned()]
    }

    pub fn from_words([errors, first, last]: [u64; 3]) -> Self {
        Self { errors, first: first.cast_signed(), last: last.cast_signed() }
    }
}

/// Every duration and every distinct value is kept, so that the figures are exact.
#[derive(Default)]
pub struct GatheredMeasures {
    pub simple: SimpleMeasures,
    pub durations: Durations,
    /// The values of each `distinct:` measure, stored as the parts of a key are.
    pub distinct: Vec<HashSet<Box<[u8]>>>,
    distinct_bytes: usize,
}

impl GatheredMeasures {
    /// Adds a value of the `distinct:` measure that has this index among those.
    pub fn add_distinct(&mut self, index: usize, value: &[u8]) {
        self.distinct.resize_with(self.distinct.len().max(index + 1), HashSet::default);
        if !self.distinct[index].contains(value) {
            self.distinct[index].insert(value.into());
            self.distinct_bytes += value.len() + VALUE_OVERHEAD_BYTES;
        }
    }

    pub fn absorb(&mut self, more: &Self) {
        self.simple.add(more.simple);
        self.durations.absorb(&more.durations);
        for (index, values) in more.distinct.iter().enumerate() {
            values.iter().for_each(|value| self.add_distinct(index, value));
        }
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>()
            + self.durations.memory()
            + size_of_val(&*self.distinct)
            + self.distinct_bytes
    }

    pub fn into_totals(mut self, weight: RowWeight) -> RowTotals {
        let mut totals = RowTotals { weight, simple: self.simple, ..RowTotals::default() };
        totals.percentiles = self.durations.percentiles();
        totals.distinct.extend(self.distinct.iter().map(|values| values.len() as u64));
        totals
    }
}

/// All that is known of a row once every request has been counted.
#[derive(Default)]
pub struct RowTotals {
    pub weight: RowWeight,
    pub simple: SimpleMeasures,
    pub percentiles: [Option<u64>; PERCENTILES.len()],
    /// The number of values of each `distinct:` measure. Zeros may be missing at the end.
    pub distinct: Vec<u64>,
}

impl RowTotals {
    /// The figure of each of `measures`, or `None` if no request of the row gives one.
    pub fn figures(&self, measures: &[Measure]) -> impl Iterator<Item = Option<i64>> {
        let (mut distinct, SimpleMeasures { errors, first, last }) =
            (self.distinct.iter(), self.simple);
        measures.iter().map(move |measure| match measure {
            Measure::Requests => Some(self.weight.requests.cast_signed()),
            Measure::Bytes => Some(self.weight.bytes.cast_signed()),
            Measure::Percentile(index) => self.percentiles[*index].map(u64::cast_signed),
            Measure::Errors => Some(errors.cast_signed()),
            Measure::First => (first <= last).then_some(first),
            Measure::Last => (first <= last).then_some(last),
            Measure::Distinct(_) => Some(distinct.next().map_or(0, |count| count.cast_signed())),
        })
    }
}
