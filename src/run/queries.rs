//! Runs one query after another on the same inputs, as a program does that stays open.

use std::sync::Arc;

use anyhow::Result;

use crate::input::files::{Footers, Input, Reading};
use crate::pipeline::{Cancelled, Pipeline, Scan, Sink};
use crate::sys::signals::Stop;

/// Keeps the footers of Parquet files from one query to the next.
#[derive(Default)]
pub struct Queries {
    footers: Arc<Footers>,
}

impl Queries {
    /// `memory` is for the footers, which take about 20 kB for each row group.
    pub fn keeping_footers(memory: usize) -> Self {
        Self { footers: Arc::new(Footers::within(memory)) }
    }

    /// Reads of `inputs` what `sink` needs. Fails with [`Cancelled`] soon after `stop` is set.
    pub fn run<S: Sink>(
        &self,
        pipeline: &Pipeline,
        inputs: &[Input],
        sink: &mut S,
        stop: Option<&Stop>,
    ) -> Result<()> {
        let scan = Scan { stop: stop.cloned(), ..pipeline.scan_for(sink) };
        let reading = Arc::new(Reading { scan, footers: self.footers.clone() });
        let mut inputs = Vec::from_iter(inputs);
        if reading.scan.needs.newest.is_some() {
            inputs.reverse();
        }
        let sources = inputs.into_iter().flat_map(|input| input.sources(&reading)).collect();
        let result = pipeline.run(sources, sink);
        // A read that was given up may have failed in any way.
        if stop.is_some_and(Stop::is_set) { Err(Cancelled.into()) } else { result }
    }
}
