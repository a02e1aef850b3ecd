//! `tail`: live logs into an output.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::live::{LiveConfig, Output, Streaming};
use super::{Done, progress, retry};
use crate::output::{ResumableStdout, Stdout};
use crate::pipeline::Source;
use crate::source::files::{self, Input};
use crate::source::follow::{self, Follower, Health, Settings, Start};

const LONGEST_HEARTBEAT: Duration = Duration::from_millis(400);

pub fn run(config: &LiveConfig, files: &[PathBuf], start: Start) -> Result<Done> {
    let started = Instant::now();
    let Streaming { pipeline, output, stop, mut metrics } =
        config.start_reading("tail", &present_inputs(files))?;
    let state = output.state();
    let settings = Settings {
        targets: follow::targets(files, state.map(AsRef::as_ref))?,
        start,
        state: state.cloned(),
        heartbeat: heartbeat(config, &output),
        stop: stop.clone(),
        health: Health::new(Default::default()),
    };
    metrics.registry.register_collector(Box::new(settings.health.clone()));
    metrics.serve(config.metrics_listen)?;

    let open = || Ok(Box::new(Follower::open(&settings)?) as Box<dyn Source>);
    let result = match output {
        Output::Dataset { mut dataset, state } => {
            retry::deliver(&pipeline, &mut dataset, &state, &stop, open)
        }
        Output::Stdout { style, state: Some(state) } => {
            let mut stdout = ResumableStdout::new(style, state.clone(), stop.clone());
            retry::deliver(&pipeline, &mut stdout, &state, &stop, open)
        }
        Output::Stdout { style, state: None } => {
            pipeline.run(vec![open()?], &mut Stdout::new(style))
        }
    };
    pipeline.rejects.report_count();
    result?;
    progress::summarise(&pipeline, started, true);
    Ok(Done::Clean)
}

fn present_inputs(paths: &[PathBuf]) -> Vec<Input> {
    let present = paths.chunks(1).filter(|path| path[0].is_file());
    present.flat_map(files::find).flatten().collect()
}

/// Often enough for files to be finished on time, and seldom enough to cost nothing when idle.
fn heartbeat(config: &LiveConfig, output: &Output) -> Duration {
    match output {
        Output::Dataset { .. } => {
            (config.flush_interval / 20).clamp(Duration::from_millis(1), LONGEST_HEARTBEAT)
        }
        Output::Stdout { .. } => LONGEST_HEARTBEAT,
    }
}
