//! `count`: requests, bytes and other measures for each combination of some fields.
//! `docs/count.md` has the rules.
//!
//! ```text
//! frame -reader-> sums of one frame -sums-> totals of each key -rows-> rows in order -render-> text
//! ```

mod durations;
mod key;
mod measures;
mod query;
mod reader;
mod render;
mod rows;
mod several;
mod sums;

use anyhow::Result;

pub use self::query::{CountQuery, Measure};
use self::reader::{FrameCounter, FrameSums};
pub use self::render::CountFormat;
use self::rows::{CountRow, SortedRows};
pub use self::several::SeveralCounters;
use self::sums::Sums;
use crate::field::NamedField;
use crate::pipeline::Facet;
use crate::query::aggregator::RowWeight;
use crate::query::engine::Question;
use crate::query::pairing::{Pairing, StageSums};

/// Counts each request once, in the row of its last event.
pub struct Counter {
    query: CountQuery,
    reader: FrameCounter,
    sums: Sums,
}

impl Counter {
    /// Counts the requests and bytes for each combination of `fields`.
    pub fn new(fields: &[NamedField]) -> Self {
        Self::for_query(CountQuery::by(fields))
    }

    pub fn for_query(query: CountQuery) -> Self {
        Self { reader: FrameCounter::new(&query), sums: Sums::new(query.fields.len()), query }
    }

    /// The answer, once all events have been read. `preview` sees each of its rows first, in no
    /// order.
    pub fn into_rows(self, preview: impl FnMut(CountRow)) -> Result<SortedRows> {
        SortedRows::new(&self.query, self.sums, preview)
    }

    /// Adds a request, or with no request in `weight` only the bytes of one of its stages.
    #[inline]
    fn add_written_row(&mut self, row: &[u8], weight: RowWeight) -> Result<()> {
        match self.reader.split_row(row) {
            (key, Some(written)) if weight.requests > 0 => {
                self.sums.add_measured(key, weight, |it| FrameCounter::gather_written(written, it))
            }
            (key, _) => self.sums.add(key, weight),
        }
    }
}

impl Question for Counter {
    type Reader = FrameCounter;

    const FOLDS_STAGES: bool = true;

    fn needs_times(&self) -> bool {
        self.reader.needs_times
    }

    fn needs_durations(&self) -> bool {
        self.reader.needs_durations
    }

    fn facets(&self) -> Vec<Facet> {
        self.reader.facets(&self.query)
    }

    fn reader(&self) -> FrameCounter {
        self.reader
    }

    fn add(&mut self, FrameSums { keys, sums, measures }: FrameSums) -> Result<()> {
        let mut measures = measures.iter();
        sums.into_iter().try_for_each(|(key, sum)| match measures.next() {
            Some(more) => self.sums.add_measured(&keys[key], sum, |it| it.absorb(more)),
            None => self.sums.add(&keys[key], sum),
        })
    }

    fn add_request(&mut self, row: &[u8], StageSums { bytes, .. }: StageSums) -> Result<()> {
        self.add_written_row(row, RowWeight { requests: 1, bytes })
    }

    fn finish(&mut self, leftovers: Pairing) -> Result<()> {
        leftovers.finish(|row, weight| self.add_written_row(row, weight))
    }
}
