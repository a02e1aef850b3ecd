//! What `tail` and `serve` share: their output, state, metrics and signals.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::dataset::{DatasetArgs, Destination, Outages};
use super::format::FormatArgs;
use super::processing::{ProcessingArgs, is_input};
use super::{EXIT_FAILED, units};
use crate::delivery::{Dataset, KeptRejects, State};
use crate::input::Input;
use crate::metrics::Metrics;
use crate::output::{ParquetSettings, Style};
use crate::pipeline::Pipeline;
use crate::signals::{self, Signal, Stop};

/// A second request to stop, this long after the first, ends a process whose output is stuck. That
/// is as safe as a crash. One that comes sooner is an echo: `timeout` sends its signal twice.
const INSISTING_AFTER: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct StreamingArgs {
    /// A folder or s3://bucket/prefix for a Parquet dataset, or - for stdout
    #[arg(long, short, value_name = "DEST", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    format: FormatArgs,
    /// Where progress is saved; required with S3 [default: DEST/_state for a folder]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Finish a Parquet file at the latest this long after its first event
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = units::duration)]
    flush_interval: Duration,
    /// Serve /metrics, /healthz and /readyz here, as in 127.0.0.1:9881
    #[arg(long, value_name = "ADDR")]
    pub metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    pub processing: ProcessingArgs,
}

pub enum Output {
    Stdout { style: Style, state: Option<Arc<State>> },
    Dataset { dataset: Dataset, state: Arc<State> },
}

impl Output {
    pub fn state(&self) -> Option<&Arc<State>> {
        match self {
            Self::Stdout { state, .. } => state.as_ref(),
            Self::Dataset { state, .. } => Some(state),
        }
    }
}

/// A streaming command that is ready to read.
pub struct Streaming {
    pub pipeline: Pipeline,
    pub output: Output,
    /// Set by SIGINT or SIGTERM.
    pub stop: Stop,
    /// The command adds its own, and then calls [`Metrics::serve`].
    pub metrics: Metrics,
}

impl StreamingArgs {
    pub fn start(&self, command: &str) -> Result<Streaming> {
        self.start_reading(command, &[])
    }

    /// `inputs` must not be written to, or the command would read its own output for ever.
    pub fn start_reading(&self, command: &str, inputs: &[Input]) -> Result<Streaming> {
        ensure!(!is_input(Path::new("/dev/stdout"), inputs), "stdout is also an input");
        let pipeline = self.processing.live_pipeline(inputs)?;
        let stop = self.handle_signals(&pipeline)?;
        let output = self.open_output(command)?;
        if let Some(state) = output.state() {
            let kept = KeptRejects::open(state, self.processing.redacts())?;
            pipeline.rejects.keep_in(Box::new(kept));
        }
        let metrics = Metrics::new(pipeline.totals.clone(), output.state().cloned());
        Ok(Streaming { pipeline, output, stop, metrics })
    }

    fn open_output(&self, command: &str) -> Result<Output> {
        let destination = Destination::parse(&self.output)?;
        let open_state = |folder: &PathBuf| State::open(folder, command).map(Arc::new);
        let state_dir = match (&destination, &self.state_dir) {
            (Destination::Stdout, folder) => {
                let state = folder.as_ref().map(open_state).transpose()?;
                return Ok(Output::Stdout { style: self.format.style(), state });
            }
            (Destination::S3(_), None) => {
                bail!("S3 output needs --state-dir, on a disk that lasts")
            }
            (_, Some(folder)) => folder.clone(),
            (_, None) => self.output.join("_state"),
        };
        let outages =
            if State::exists(&state_dir) { Outages::GoOn } else { Outages::GoOnOnceStarted };
        let store = self.dataset.open_store(&destination, outages)?;
        let settings = ParquetSettings {
            flush_interval: Some(self.flush_interval),
            ..self.dataset.settings()
        };
        Ok(Output::Dataset { dataset: Dataset { store, settings }, state: open_state(&state_dir)? })
    }

    fn handle_signals(&self, pipeline: &Pipeline) -> Result<Stop> {
        let stop = Stop::default();
        let (stopper, processor) = (stop.clone(), pipeline.processor.clone());
        let policy = self.processing.policy.clone();
        let mut stopping_since = None;
        signals::listen(move |signal| match (signal, &policy) {
            (Signal::Stop, _)
                if stopping_since.get_or_insert_with(Instant::now).elapsed() > INSISTING_AFTER =>
            {
                signal_hook::low_level::exit(EXIT_FAILED.into())
            }
            (Signal::Stop, _) => stopper.set(),
            (Signal::Reload, None) => tracing::info!("there is no --policy to reload"),
            (Signal::Reload, Some(name)) => match crate::policy::load(name) {
                Ok(policy) => {
                    processor.set_policy(policy);
                    tracing::info!("reloaded the policy {}", name.display());
                }
                Err(error) => tracing::error!("keeping the old policy: {error:#}"),
            },
        })?;
        Ok(stop)
    }
}
