//! `serve`: the webhook into the spool and from there into outputs, or straight to stdout.

use anyhow::Result;

use super::config::{LiveConfig, OutputConfig};
use super::destination::Destination;
use super::live::{self, Live};
use super::metrics::{Lag, Metrics};
use super::outputs::Output;
use super::progress;
use crate::dataset::manifest::WriterCommand;
use crate::input::spool::{
    Consumer, RecentBatches, Space, Spool, SpoolReader, SpoolWriter, Staging,
};
use crate::output::alerts::Detecting;
use crate::output::{Stdout, StdoutStyle};
use crate::pipeline::Source;
use crate::serve::{BatchDestination, ServerConfig, SpoolMetrics, Webhook};
use crate::state::State;
use crate::sys::exit::Done;
use crate::sys::signals::Stop;
use crate::sys::stdout::write_stdout;
use crate::sys::threads;

/// Serves until a signal stops it, and then delivers all that was acknowledged.
pub fn run(config: &LiveConfig, server: ServerConfig, max_spool: u64) -> Result<Done> {
    // `closed` is set once the last request has been answered.
    let (stop, closed) = (Stop::default(), Stop::default());
    let Live { common, state, mut outputs } =
        live::start(config, WriterCommand::Serve, &[], &stop, &closed)?;
    let main = config.main_output();
    let mut metrics = Metrics::new(common.totals.clone(), outputs[main].state.clone());
    let probes = metrics.probes.clone();
    let mut recent = state.as_deref().map(RecentBatches::open).transpose()?.unwrap_or_default();
    let webhook = Webhook::bind(server, common.clone(), &mut metrics.registry)?;

    // The windows of correlations are saved with a position, so alerts use the spool if they can.
    let first = &config.outputs[0];
    let is_plain_stdout =
        !config.has_names() && first.destination == Destination::Stdout && first.detect.is_none();
    if let Some(state) = state.clone().filter(|_| !is_plain_stdout) {
        let consumers = consumers(config, &outputs);
        let spool = Spool::open(state, consumers, max_spool, &mut recent)?;
        let figures = SpoolMetrics { spool: spool.clone(), limit: max_spool, main_consumer: main };
        metrics.registry.register_collector(Box::new(figures));
        metrics.add_outputs(config, &outputs, |index| Lag::InSpool(spool.clone(), index));
        metrics.serve(config.metrics_listen)?;

        let mut writer = SpoolWriter::new(spool.clone());
        let processors = Vec::from_iter(outputs.iter().map(|it| it.pipeline.processor.clone()));
        let open = |index: usize| {
            let reader =
                SpoolReader::new(spool.clone(), index, processors[index].clone(), closed.clone());
            Ok(Box::new(reader?) as Box<dyn Source>)
        };
        let result = std::thread::scope(|scope| {
            let delivery = threads::spawn_essential(scope, &stop, || {
                live::run_outputs(&mut outputs, &open, &stop, &closed)
            })?;
            let closing = closed.set_on_drop();
            let storage = BatchDestination::Spool(&mut writer, processors.clone());
            let served = webhook.serve(storage, Some(spool.staging()), &mut recent, probes, &stop);
            drop(closing);
            served.and(threads::join(delivery))
        });
        result.and(free_delivered(&mut writer, &mut recent))?;
    } else {
        let staging = scratch_staging(state.as_deref(), max_spool)?;
        metrics.add_alerts(config, &outputs);
        metrics.serve(config.metrics_listen)?;
        let mut stdout = Stdout::new(StdoutStyle::Json);
        let storage = match &outputs[0].detection {
            Some(detection) => {
                let print = Detecting::live(detection, &mut stdout, None)?.into_line_writer();
                BatchDestination::Stdout(StdoutStyle::Json, Box::new(print))
            }
            None => BatchDestination::Stdout(first.style.clone(), Box::new(write_stdout)),
        };
        webhook.serve(storage, staging, &mut recent, probes, &stop)?;
    }

    common.rejects.report_count();
    let total = common.totals.get();
    let (read, kept, dropped, rejected) = (total.read(), total.kept, total.dropped, total.rejected);
    // What the spool has whole, an output may redact for itself.
    let by_outputs = outputs.iter().map(|output| output.pipeline.totals.get().redacted).max();
    let remark = progress::redaction_remark(total.redacted + by_outputs.unwrap_or(0));
    tracing::info!(
        "stopped: {read} read, {kept} kept, {dropped} dropped, {rejected} rejected{remark}"
    );
    Ok(Done::Clean)
}

fn consumers(config: &LiveConfig, outputs: &[Output]) -> Vec<Consumer> {
    let consumer = |(own, output): (&OutputConfig, &Output)| {
        let state = output.state.clone().expect("with a state folder, each output has a state");
        Consumer::new(own.label(), state, own.when_behind(), output.health.gaps.clone())
    };
    config.outputs.iter().zip(outputs).map(consumer).collect()
}

fn free_delivered(writer: &mut SpoolWriter, recent: &mut RecentBatches) -> Result<()> {
    while writer.free_segment(recent)? {}
    Ok(())
}

/// Where large batches wait on their way to stdout. `None` if no folder can be written.
fn scratch_staging(state: Option<&State>, limit: u64) -> Result<Option<Staging>> {
    if let Some(state) = state
        && Spool::has_segments(state)?
    {
        let folder = Spool::folder_in(state);
        let folder = folder.display();
        tracing::warn!("{folder} holds events that wait for a run with --output");
    }
    let folder = state.map_or_else(std::env::temp_dir, |state| state.folder().to_owned());
    let staging = Staging::scratch(Space::new(&folder, limit, 0));
    let is_usable = staging.create().inspect_err(|error| {
        tracing::warn!("{error:#}; large batches will wait in memory. Set TMPDIR or --state-dir");
    });
    Ok(is_usable.is_ok().then_some(staging))
}
