//! What `tail` and `serve` share: they start up alike, and run each output on its own threads.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use tracing::Span;

use super::config::LiveConfig;
use super::destination::Destination;
use super::outputs::{Opener, Output};
use super::plan::LivePlan;
use super::processing::is_input;
use super::retry;
use super::signals::{self, Reloads};
use crate::dataset::manifest::WriterCommand;
use crate::input::files;
use crate::output::StdoutStyle;
use crate::pipeline::{Pipeline, Source};
use crate::state::State;
use crate::sys::signals::Stop;
use crate::sys::stdout::{stdout_file, write_stdout};
use crate::sys::{open_files, threads};

/// Gives a source at the saved position of the output with this index.
pub type OpenSource<'a> = dyn Fn(usize) -> Result<Box<dyn Source>> + Sync + 'a;

/// A command that is ready to read.
pub struct Live {
    /// Does what the command line asks of all outputs.
    pub common: Pipeline,
    /// The state of the state folder itself, as opposed to that of a named output.
    pub state: Option<Arc<State>>,
    pub outputs: Vec<Output>,
}

/// SIGINT and SIGTERM set `stop`, and the outputs finish once `finish` is set. The `logs` of `tail`
/// must not be written to, or it would read its own output for ever.
pub fn start(
    config: &LiveConfig,
    command: WriterCommand,
    logs: &[PathBuf],
    stop: &Stop,
    finish: &Stop,
) -> Result<Live> {
    let present = logs.chunks(1).filter(|path| path[0].is_file());
    let inputs = &Vec::from_iter(present.flat_map(files::find).flatten());
    ensure!(!is_input(Path::new("/dev/stdout"), inputs), "stdout is also an input");
    open_files::raise_limit();
    let processing = &config.processing;
    let plan = LivePlan::resolve(config, command)?;
    let common = processing.pipeline_of(plan.common, processing.live_rejects(inputs)?);
    let reloads = Reloads::default();
    reloads.add_policy(processing.route.policy.as_ref(), &common.processor, Span::none());
    signals::handle(stop.clone(), reloads.clone())?;

    let opener = Opener { config, command, common: &common, logs, inputs, stop: finish };
    let (state, outputs) = opener.open(plan.outputs, plan.reject_bytes)?;
    for (own, output) in config.outputs.iter().zip(&outputs) {
        reloads.add_policy(
            own.processing.route.policy.as_ref(),
            &output.pipeline.processor,
            output.span.clone(),
        );
        let is_stdout = own.destination == Destination::Stdout;
        if let Some(detection) = &output.detection {
            reloads.add_rules(detection, output.span.clone());
        } else if is_stdout {
            start_stdout(&own.style)?;
        }
    }
    Ok(Live { common, state, outputs })
}

/// Writes the style's header, unless a restart appends to a file that has it already.
fn start_stdout(style: &StdoutStyle) -> Result<()> {
    let is_appending = stdout_file()?.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    if is_appending {
        return Ok(());
    }
    // Without its type, a closed stdout is a failure, which the supervisor will notice.
    write_stdout(&style.header()).map_err(|error| anyhow!("{error:#}"))
}

/// Runs all outputs until `finish` is set and their sources end. One that fails for good leaves the
/// others running; `stop` is set when none is left.
pub fn run_outputs(
    outputs: &mut [Output],
    open: &OpenSource,
    stop: &Stop,
    finish: &Stop,
) -> Result<()> {
    let mut first_sources = Vec::new();
    for (index, output) in outputs.iter().enumerate() {
        first_sources.push(output.span.in_scope(|| open(index))?);
    }
    let (count, running) = (outputs.len(), AtomicUsize::new(outputs.len()));
    let run = |index: usize, output: &mut Output, first_source| {
        let _entered = output.span.clone().entered();
        let _stop_on_panic = stop.set_on_panic();
        let result = retry::deliver(output, finish, first_source, || open(index));
        if running.fetch_sub(1, Ordering::Relaxed) == 1 {
            stop.set();
        }
        if let Err(error) = &result
            && count > 1
        {
            output.health.note_failure();
            tracing::error!("{error:#}");
        }
        result
    };

    let mut results = std::thread::scope(|scope| {
        let _stop_on_failure = stop.set_on_drop();
        let mut started = Vec::new();
        for (index, (output, source)) in outputs.iter_mut().zip(first_sources).enumerate() {
            let thread =
                std::thread::Builder::new().spawn_scoped(scope, move || run(index, output, source));
            started.push(thread.context("cannot start a thread")?);
        }
        anyhow::Ok(Vec::from_iter(started.into_iter().map(threads::join)))
    })?;
    outputs
        .iter()
        .for_each(|output| output.span.in_scope(|| output.pipeline.rejects.report_count()));
    if count == 1 {
        return results.remove(0);
    }
    match results.iter().filter(|result| result.is_err()).count() {
        0 => Ok(()),
        failed => Err(anyhow!(
            "{failed} of {count} outputs did not deliver all; a restart goes on from their saved positions"
        )),
    }
}
