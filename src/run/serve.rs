//! `serve`: the webhook into the spool and from there into a dataset, or straight to stdout.

use std::sync::Arc;

use anyhow::Result;

use super::live::{LiveConfig, Output, Streaming};
use super::{Done, retry};
use crate::pipeline::Pipeline;
use crate::serve::{ServerConfig, SpoolMetrics, Storage, Webhook};
use crate::source::spool::{self, Reader, RecentBatches, Space, Spool, Staging, Writer};
use crate::state::State;
use crate::sys::signals::Stop;
use crate::sys::{disk, threads};

/// Serves until a signal stops it, and then commits all that was acknowledged.
pub fn run(config: &LiveConfig, server: ServerConfig, max_spool: u64) -> Result<Done> {
    let Streaming { pipeline, output, stop, mut metrics } = config.start("serve")?;
    let ready = metrics.ready.clone();
    let mut recent =
        output.state().map(|state| RecentBatches::open(state)).transpose()?.unwrap_or_default();
    let webhook = Webhook::bind(server, pipeline.clone(), &mut metrics.registry)?;
    match output {
        Output::Stdout { style, state } => {
            let staging = scratch_staging(state.as_deref(), max_spool)?;
            metrics.serve(config.metrics_listen)?;
            webhook.serve(Storage::Stdout(style), staging, &mut recent, ready, &stop)?;
        }
        Output::Dataset { mut dataset, state } => {
            let spool = Spool::open(state.clone(), max_spool, &mut recent)?;
            let figures = SpoolMetrics { spool: spool.clone(), limit: max_spool };
            metrics.registry.register_collector(Box::new(figures));
            metrics.serve(config.metrics_listen)?;
            // What is in the spool has been filtered and counted already.
            let pass_through =
                Pipeline { processor: Arc::default(), totals: Arc::default(), ..pipeline.clone() };
            let (mut writer, closed) = (Writer::new(spool.clone()), Stop::default());
            std::thread::scope(|scope| {
                let delivery = threads::spawn_essential(scope, &stop, || {
                    retry::deliver(&pass_through, &mut dataset, &state, &closed, || {
                        Ok(Box::new(Reader::new(spool.clone(), closed.clone())?))
                    })
                })?;
                let closing = closed.set_on_drop();
                let (storage, staging) = (Storage::Spool(&mut writer), Some(spool.staging()));
                let served = webhook.serve(storage, staging, &mut recent, ready, &stop);
                drop(closing);
                served.and(threads::join(delivery))
            })?;
            while writer.free_segment(&mut recent)? {}
        }
    }

    pipeline.rejects.report_count();
    let total = pipeline.totals.get();
    let (read, kept, dropped, rejected) = (total.read(), total.kept, total.dropped, total.rejected);
    tracing::info!("stopped: {read} read, {kept} kept, {dropped} dropped, {rejected} rejected");
    Ok(Done::Clean)
}

/// Where large batches wait on their way to stdout. `None` if no folder can be written.
fn scratch_staging(state: Option<&State>, limit: u64) -> Result<Option<Staging>> {
    if let Some(folder) = state.map(Spool::folder_in)
        && disk::list(&folder)?.iter().any(|path| spool::segment_start(path).is_some())
    {
        let folder = folder.display();
        tracing::warn!("{folder} holds events that wait for a run with --output");
    }
    let folder = state.map_or_else(std::env::temp_dir, |state| state.folder().to_owned());
    let staging = Staging::scratch(Space::new(&folder, limit));
    let is_usable = staging.create().inspect_err(|error| {
        tracing::warn!("{error:#}; large batches will wait in memory. Set TMPDIR or --state-dir");
    });
    Ok(is_usable.is_ok().then_some(staging))
}
