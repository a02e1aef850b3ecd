//! `tail`: live logs into outputs. Each output follows the logs by itself, so the logs are the
//! buffer of one that falls behind.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::config::{LiveConfig, OutputConfig};
use super::live::{self, Live};
use super::metrics::{Lag, Metrics};
use super::progress;
use crate::dataset::manifest::WriterCommand;
use crate::input::follow::{self, FollowSettings, Follower, Health, StartPoint};
use crate::pipeline::Source;
use crate::sys::exit::Done;
use crate::sys::signals::Stop;

const LONGEST_HEARTBEAT: Duration = Duration::from_millis(400);

pub fn run(config: &LiveConfig, files: &[PathBuf], start: StartPoint) -> Result<Done> {
    let (started, stop) = (Instant::now(), Stop::default());
    let Live { mut outputs, .. } = live::start(config, WriterCommand::Tail, files, &stop, &stop)?;
    let mut followers = Vec::new();
    for (own, output) in config.outputs.iter().zip(&outputs) {
        let state = output.state.as_deref();
        let is_added = state.is_some_and(|state| state.record().starts_at_present);
        followers.push(FollowSettings {
            targets: follow::targets(files, state)?,
            start: if is_added { StartPoint::End } else { start },
            state: output.state.clone(),
            heartbeat: heartbeat(own),
            stop: stop.clone(),
            health: Health::new(output.health.gaps.clone()),
        });
    }

    let main = config.main_output();
    let mut metrics =
        Metrics::new(outputs[main].pipeline.totals.clone(), outputs[main].state.clone());
    metrics.registry.register_collector(Box::new(followers[main].health.clone()));
    metrics.add_outputs(config, &outputs, |index| Lag::InLogs(followers[index].health.clone()));
    metrics.serve(config.metrics_listen)?;

    let open = |index: usize| -> Result<Box<dyn Source>> {
        Ok(Box::new(Follower::open(&followers[index])?))
    };
    live::run_outputs(&mut outputs, &open, &stop, &stop)?;
    for output in &outputs {
        output.span.in_scope(|| progress::summarise(&output.pipeline, started, true));
    }
    Ok(Done::Clean)
}

/// The time between empty blocks: short enough for files to be finished on time, and long enough to
/// cost nothing when idle.
fn heartbeat(output: &OutputConfig) -> Duration {
    if !output.destination.is_dataset() {
        return LONGEST_HEARTBEAT;
    }
    (output.flush_interval / 20).clamp(Duration::from_millis(1), LONGEST_HEARTBEAT)
}
