//! Lets only those events through to the dataset that it does not hold yet.
//!
//! Events are counted: an input that has one three times adds it twice to a dataset that has it
//! once. This is decided in input order and before a position is committed, so a crash changes
//! nothing.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::prefix::take_records;
use super::start::{OTHER_CLUSTER_ADVICE, SkippedStart};
use super::{ConvertRun, lock};
use crate::dataset::write::held::{HeldEvents, Match};
use crate::parquet::{RowEncoder, Rows};
use crate::pipeline::{Block, DeferredWork, Encoder, Position, Sink, Source, Worker};
use crate::untrusted::printable;

/// The stream of the positions that only say that another input begins.
const INPUT_BEGINS: &str = "input begins";

#[derive(Default, Serialize, Deserialize)]
struct InputBeginning {
    /// The source's place among the sources.
    index: usize,
    /// An archive in a pipe is one source of many inputs.
    origin: Arc<str>,
    is_pipe: bool,
}

/// Gives an empty block with a [`InputBeginning`] before the first records of each input.
pub struct AnnouncingSource {
    source: Box<dyn Source>,
    index: usize,
    is_pipe: bool,
    origin: Option<Arc<str>>,
    first_block: Option<Block>,
}

impl AnnouncingSource {
    pub fn new(source: Box<dyn Source>, index: usize, is_pipe: bool) -> Self {
        Self { source, index, is_pipe, origin: None, first_block: None }
    }
}

impl Source for AnnouncingSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        if let Some(first) = self.first_block.take() {
            *block = first;
            return Ok(true);
        }
        let has_more = self.source.read(block)?;
        if has_more && !block.bytes().is_empty() && self.origin.as_ref() != Some(&block.origin) {
            let origin = self.origin.insert(block.origin.clone()).clone();
            self.first_block = Some(std::mem::take(block));
            let beginning = InputBeginning { index: self.index, origin, is_pipe: self.is_pipe };
            block.position = Some(Position::new(INPUT_BEGINS.into(), &beginning));
        }
        Ok(has_more)
    }

    fn is_slow(&self) -> bool {
        self.source.is_slow()
    }
}

/// Passes on the rows that the dataset does not hold yet.
pub struct NewEventsSink<S> {
    sink: S,
    run: Arc<ConvertRun>,
    current: InputBeginning,
}

impl<S: Sink<Encoder = RowEncoder>> NewEventsSink<S> {
    pub(super) fn new(sink: S, run: Arc<ConvertRun>) -> Self {
        Self { sink, run, current: InputBeginning::default() }
    }

    fn drop_held(&mut self, rows: &mut Rows) -> Result<()> {
        let events = rows.take_fingerprints();
        let held = &mut *lock(&self.run.held)?;
        let candidates = held.candidates(&events)?;
        if candidates.is_empty() {
            return held.add(events.into_iter());
        }
        let skipped = lock(&self.run.claims)?.skipped_starts.remove(&self.current.index);
        if let Some(skipped) = skipped {
            self.match_skipped_start(held, skipped)?;
        }
        let mut is_new = vec![true; events.len()];
        for place in candidates {
            let found = held.try_match(&events[place])?;
            // A Parquet input may name its own cluster, and then no flag has been mistyped.
            let has_own_cluster = self.run.cluster.is_none() && events[place].cluster != 0;
            ensure!(
                found != Match::InAnotherCluster || has_own_cluster || self.current.is_pipe,
                "{} has events that this dataset holds for another cluster; {OTHER_CLUSTER_ADVICE}",
                printable(&self.current.origin)
            );
            is_new[place] = found != Match::Held;
        }
        let new_rows = Vec::from_iter((0..events.len()).filter(|&row| is_new[row]));
        self.run.pipeline.totals.count_as_held((events.len() - new_rows.len()) as u64);
        rows.retain(&new_rows);
        held.add(new_rows.into_iter().map(|row| events[row]))
    }

    /// Matches the start of the input that was converted before, and so was skipped. A held event
    /// that equals a new one may be the copy of an earlier repeat in that start. The start is read
    /// again only when such an event turns up.
    fn match_skipped_start(&self, held: &mut HeldEvents, skipped: SkippedStart) -> Result<()> {
        let SkippedStart { input, mut records } = skipped;
        let (mut source, mut block) = (input.source(), Block::default());
        let (mut worker, mut encoder) = (Worker::default(), self.encoder());
        while records > 0 && source.read(&mut block)? {
            let length = take_records(&mut block.bytes(), &mut records).len();
            block.set_len(length);
            if block.origin == self.current.origin {
                worker.process(&self.run.pipeline.processor, &mut block, &mut encoder);
                let events = encoder.take().0.take_fingerprints();
                for place in held.candidates(&events)? {
                    held.try_match(&events[place])?;
                }
            }
            block.clear();
        }
        Ok(())
    }
}

impl<S: Sink<Encoder = RowEncoder>> Sink for NewEventsSink<S> {
    type Encoder = RowEncoder;

    fn encoder(&self) -> RowEncoder {
        self.sink.encoder().with_fingerprints()
    }

    fn write(
        &mut self,
        mut rows: Rows,
        mut position: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        if let Some(beginning) = position.take_if(|position| *position.stream == *INPUT_BEGINS) {
            self.current = beginning.value.decode()?;
            lock(&self.run.held)?.begin_input()?;
        }
        if rows.len() > 0 {
            self.drop_held(&mut rows)?;
        }
        self.sink.write(rows, position)
    }

    fn finish(&mut self) -> Result<()> {
        self.sink.finish()
    }
}
