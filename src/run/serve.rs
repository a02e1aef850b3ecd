//! `serve`: the webhook into the spool and from there into outputs, or straight to stdout.

use anyhow::Result;

use super::config::LiveConfig;
use super::destination::Destination;
use super::live::{self, Live};
use super::metrics::Metrics;
use super::spooled::{log_stop, open_spool, spool_reader};
use crate::dataset::manifest::WriterCommand;
use crate::input::spool::{RecentBatches, Space, Spool, SpoolWriter, Staging};
use crate::output::alerts::Detecting;
use crate::output::{Stdout, StdoutStyle};
use crate::serve::{BatchDestination, ServerConfig, Webhook};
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
        let spool = open_spool(config, &outputs, state, max_spool, &mut recent, &mut metrics)?;
        metrics.serve(config.metrics_listen)?;

        let mut writer = SpoolWriter::new(spool.clone());
        let processors = Vec::from_iter(outputs.iter().map(|it| it.pipeline.processor.clone()));
        let open = |index| spool_reader(&spool, index, &processors, &closed);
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

    log_stop(&common, &outputs);
    Ok(Done::Clean)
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
