//! Runs one query after another on the same inputs, as a program does that stays open.

use std::sync::Arc;

use anyhow::Result;

use crate::input::files::{Footers, Input, Reading};
use crate::parquet::KeptColumns;
use crate::pipeline::{Cancelled, Pipeline, Scan, Sink};
use crate::sys::signals::Stop;

/// Footers take about 20 kB for each row group.
const FOOTER_MEMORY: usize = 32 << 20;

/// The columns that Explore reads take about 16 bytes for each event.
const COLUMN_MEMORY: usize = 112 << 20;

/// The default keeps nothing from one query to the next.
#[derive(Default)]
pub struct Queries {
    footers: Arc<Footers>,
    columns: Option<Arc<KeptColumns>>,
}

impl Queries {
    /// Keeps the footers of Parquet files, and the columns that counts have read.
    pub fn keeping() -> Self {
        let columns = Some(Arc::new(KeptColumns::within(COLUMN_MEMORY)));
        Self { footers: Arc::new(Footers::within(FOOTER_MEMORY)), columns }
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
        self.columns.as_ref().inspect(|columns| columns.begin_query());
        let (footers, columns) = (self.footers.clone(), self.columns.clone());
        let reading = Arc::new(Reading { scan, footers, columns });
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
