//! Several counts in one pass. They share the selection of rows and the pairing of stages.
//!
//! A frame has the facets of the first counter, then those of the second, and so on. A written row
//! likewise has each counter's row, with its length before it.

use anyhow::Result;

use super::reader::{FrameCounter, FrameSums, count_frame};
use super::{CountQuery, Counter, key};
use crate::pipeline::{Facet, Frame};
use crate::query::aggregator::RowWeight;
use crate::query::engine::{FrameReader, Question};
use crate::query::pairing::{Pairing, StageSums};

pub struct SeveralCounters(Vec<Counter>);

impl SeveralCounters {
    pub fn new(queries: Vec<CountQuery>) -> Self {
        let (mut counters, mut facets) = (Vec::new(), 0);
        for mut counter in queries.into_iter().map(Counter::for_query) {
            counter.reader.first_facet = facets;
            facets += counter.facets().len();
            counters.push(counter);
        }
        Self(counters)
    }

    /// The counters, in the order of their queries.
    pub fn into_counters(self) -> impl Iterator<Item = Counter> {
        self.0.into_iter()
    }

    fn add_written_row(&mut self, mut row: &[u8], weight: RowWeight) -> Result<()> {
        self.0.iter_mut().try_for_each(|counter| {
            let ([length], rest) = key::split_words(row);
            let own;
            (own, row) = rest.split_at(length as usize);
            counter.add_written_row(own, weight)
        })
    }
}

impl Question for SeveralCounters {
    type Reader = Vec<FrameCounter>;

    const FOLDS_STAGES: bool = true;

    fn needs_times(&self) -> bool {
        self.0.iter().any(Counter::needs_times)
    }

    fn needs_durations(&self) -> bool {
        self.0.iter().any(Counter::needs_durations)
    }

    fn facets(&self) -> Vec<Facet> {
        self.0.iter().flat_map(Counter::facets).collect()
    }

    fn reader(&self) -> Vec<FrameCounter> {
        self.0.iter().map(Counter::reader).collect()
    }

    fn add(&mut self, notes: Vec<FrameSums>) -> Result<()> {
        self.0.iter_mut().zip(notes).try_for_each(|(counter, sums)| counter.add(sums))
    }

    fn add_request(&mut self, row: &[u8], StageSums { bytes, .. }: StageSums) -> Result<()> {
        self.add_written_row(row, RowWeight { requests: 1, bytes })
    }

    fn finish(&mut self, leftovers: Pairing) -> Result<()> {
        leftovers.finish(|row, weight| self.add_written_row(row, weight))
    }
}

impl FrameReader for Vec<FrameCounter> {
    type Notes = Vec<FrameSums>;

    fn read(&mut self, frame: &Frame) -> (Vec<FrameSums>, usize) {
        let sums = count_frame(self, frame);
        let memory = sums.iter().map(FrameSums::memory).sum();
        (sums, memory)
    }

    fn write_row(&self, frame: &Frame, row: usize, out: &mut Vec<u8>) {
        for reader in self {
            key::push_words(out, &[0]);
            let start = out.len();
            reader.write_row(frame, row, out);
            let length = ((out.len() - start) as u64).to_be_bytes();
            out[start - length.len()..start].copy_from_slice(&length);
        }
    }
}
