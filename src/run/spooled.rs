//! What `serve` shares with `tail` of a cloud: outputs that read the spool.

use std::sync::Arc;

use anyhow::Result;

use super::config::{LiveConfig, OutputConfig};
use super::metrics::{Lag, Metrics};
use super::outputs::Output;
use super::progress;
use crate::input::spool::{Consumer, RecentBatches, Spool, SpoolReader, WhenBehind};
use crate::pipeline::{Pipeline, Processor, Source};
use crate::serve::SpoolMetrics;
use crate::state::State;
use crate::sys::signals::Stop;

/// Opens the spool with each output as a consumer, and adds the figures of both to `metrics`.
pub fn open_spool(
    config: &LiveConfig,
    outputs: &[Output],
    state: Arc<State>,
    limit: u64,
    recent: &mut RecentBatches,
    metrics: &mut Metrics,
) -> Result<Arc<Spool>> {
    let consumer = |(own, output): (&OutputConfig, &Output)| {
        let state = output.state.clone().expect("with a state folder, each output has a state");
        // A cloud keeps what has not been fetched, so there no output needs to lose anything.
        let when_behind = match config.cloud {
            Some(_) => own.when_behind.unwrap_or(WhenBehind::Block),
            None => own.when_behind(),
        };
        Consumer::new(own.label(), state, when_behind, output.health.gaps.clone())
    };
    let consumers = config.outputs.iter().zip(outputs).map(consumer).collect();
    let spool = Spool::open(state, consumers, limit, recent)?;
    let figures = SpoolMetrics { spool: spool.clone(), limit, main_consumer: config.main_output() };
    metrics.registry.register_collector(Box::new(figures));
    metrics.add_outputs(config, outputs, |index| Lag::InSpool(spool.clone(), index));
    Ok(spool)
}

/// The source of the output with this index, at its saved position.
pub fn spool_reader(
    spool: &Arc<Spool>,
    index: usize,
    processors: &[Arc<Processor>],
    closed: &Stop,
) -> Result<Box<dyn Source>> {
    Ok(Box::new(SpoolReader::new(spool.clone(), index, processors[index].clone(), closed.clone())?))
}

pub fn log_stop(common: &Pipeline, outputs: &[Output]) {
    common.rejects.report_count();
    let total = common.totals.get();
    let (read, kept, dropped, rejected) = (total.read(), total.kept, total.dropped, total.rejected);
    // What the spool has whole, an output may redact for itself.
    let by_outputs = outputs.iter().map(|output| output.pipeline.totals.get().redacted).max();
    let remark = progress::redaction_remark(total.redacted + by_outputs.unwrap_or(0));
    tracing::info!(
        "stopped: {read} read, {kept} kept, {dropped} dropped, {rejected} rejected{remark}"
    );
}
