//! `count`: requests and bytes for each combination of some fields. `docs/count.md` has the rules.

mod key;
mod render;
mod sums;

use std::ops::Range;

use anyhow::Result;

pub use self::render::CountFormat;
use self::sums::Sums;
use crate::field::NamedField;
use crate::pipeline::{Facet, Frame};
use crate::query::aggregator::RowWeight;
use crate::query::engine::{FrameReader, Question, request_bytes, settled_requests};
use crate::query::grouping::Grouping;
use crate::query::pairing::{Pairing, StageSums};
use crate::sys::stdout::write_stdout;

/// Counts each request once, in the row of its last event.
pub struct Counter {
    fields: Vec<NamedField>,
    sums: Sums,
}

impl Counter {
    pub fn new(fields: &[NamedField]) -> Self {
        Self { fields: fields.into(), sums: Sums::default() }
    }

    pub fn print(self, format: CountFormat) -> Result<()> {
        self.render(format, write_stdout)
    }

    pub fn render(self, format: CountFormat, write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        render::render(&self.fields, self.sums, format, write)
    }
}

impl Question for Counter {
    type Reader = FrameCounter;

    fn facets(&self) -> Vec<Facet> {
        let facet = |field: NamedField| {
            Facet::new(field.parts(), move |event, cluster, out| field.write(out, event, cluster))
        };
        self.fields.iter().cloned().map(facet).collect()
    }

    fn reader(&self) -> FrameCounter {
        FrameCounter
    }

    fn add(&mut self, FrameSums { keys, sums }: FrameSums) -> Result<()> {
        sums.into_iter().try_for_each(|(key, sum)| self.sums.add(&keys[key], sum))
    }

    fn add_request(&mut self, key: &[u8], StageSums { bytes, .. }: StageSums) -> Result<()> {
        self.sums.add(key, RowWeight { requests: 1, bytes })
    }

    fn finish(&mut self, leftovers: Pairing) -> Result<()> {
        leftovers.finish(|key, weight| self.sums.add(key, weight))
    }
}

/// The sums of the requests that are whole within one frame.
#[derive(Default)]
pub struct FrameSums {
    keys: Vec<u8>,
    /// Each sum, with the place of its key in `keys`.
    sums: Vec<(Range<usize>, RowWeight)>,
}

pub struct FrameCounter;

impl FrameReader for FrameCounter {
    type Notes = FrameSums;

    fn read(&mut self, frame: &Frame) -> (FrameSums, usize) {
        let (mut grouping, mut sums) = (Grouping::new(&frame.facets), Vec::new());
        settled_requests(frame, |ends| {
            let (groups, count) = grouping.groups_of(ends);
            sums.resize(count, (0, RowWeight::default()));
            for (&end, &group) in ends.iter().zip(groups) {
                let (any_row, sum) = &mut sums[group as usize];
                *any_row = end as usize;
                *sum += RowWeight { requests: 1, bytes: request_bytes(frame, end as usize) };
            }
        });
        let mut notes = FrameSums::default();
        for (row, sum) in sums.into_iter().filter(|(_, sum)| sum.requests > 0) {
            let start = notes.keys.len();
            self.write_row(frame, row, &mut notes.keys);
            notes.sums.push((start..notes.keys.len(), sum));
        }
        let memory = notes.keys.len() + size_of_val(&*notes.sums);
        (notes, memory)
    }

    #[inline]
    fn write_row(&self, frame: &Frame, row: usize, key: &mut Vec<u8>) {
        frame.facets.iter().for_each(|column| key::push_value(key, column.value(row)));
    }
}
