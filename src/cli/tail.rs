//! `audit-proc tail`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::streaming::{Output, Streaming, StreamingArgs};
use super::{Done, progress};
use crate::delivery;
use crate::follow::{self, Follower, Health, Settings, Start};
use crate::input::{self, Input};
use crate::output::Stdout;
use crate::pipeline::Source;

const LONGEST_HEARTBEAT: Duration = Duration::from_millis(400);

/// Follow live logs through rotation, to stdout or exactly once into a Parquet dataset
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc tail /var/log/kube-audit.log --from end --verb delete
  audit-proc tail /var/log/kube-audit.log --policy builtin:default --output archive/
  audit-proc tail /var/log/kube-audit.log --from oldest --state-dir state/ | your-shipper

SIGHUP reloads the policy. SIGINT and SIGTERM finish the open files and stop.")]
pub struct Tail {
    /// The files that servers write to; their backups are found beside them
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Where to begin a log that has no saved position
    #[arg(long, value_enum, value_name = "WHERE", default_value_t = Place::Start)]
    from: Place,
    #[command(flatten)]
    streaming: StreamingArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Place {
    /// The start of the live file
    Start,
    /// Only what is written from now on
    End,
    /// The oldest backup
    Oldest,
}

impl Tail {
    pub fn run(self) -> Result<Done> {
        let started = Instant::now();
        let Streaming { pipeline, output, stop, mut metrics } =
            self.streaming.start_reading("tail", &self.present_inputs())?;
        let state = output.state();
        let settings = Settings {
            targets: follow::targets(&self.files, state.map(AsRef::as_ref))?,
            start: match self.from {
                Place::Start => Start::LiveFile,
                Place::End => Start::End,
                Place::Oldest => Start::OldestBackup,
            },
            state: state.cloned(),
            heartbeat: heartbeat(&output),
            stop: stop.clone(),
            health: Health::default(),
        };
        metrics.registry.register_collector(Box::new(settings.health.clone()));
        metrics.serve(self.streaming.metrics_listen)?;

        let open = || Ok(Box::new(Follower::open(&settings)?) as Box<dyn Source>);
        let result = match &output {
            Output::Dataset { dataset, state } => {
                delivery::deliver(&pipeline, state, dataset, &stop, open)
            }
            Output::Stdout { style, state: Some(state) } => {
                delivery::print(&pipeline, state, *style, &stop, open)
            }
            Output::Stdout { style, state: None } => {
                pipeline.run(vec![open()?], &mut Stdout(*style))
            }
        };
        pipeline.rejects.report_count();
        result?;
        progress::summarise(&pipeline, started, true);
        Ok(Done::Clean)
    }

    fn present_inputs(&self) -> Vec<Input> {
        let files = self.files.chunks(1).filter(|path| path[0].is_file());
        files.flat_map(input::find).flatten().collect()
    }
}

/// Often enough for files to be finished on time, and seldom enough to cost nothing when idle.
fn heartbeat(output: &Output) -> Duration {
    let flush_interval = match output {
        Output::Dataset { dataset, .. } => dataset.settings.flush_interval,
        Output::Stdout { .. } => None,
    };
    (flush_interval.unwrap_or(Duration::MAX) / 20)
        .clamp(Duration::from_millis(1), LONGEST_HEARTBEAT)
}
