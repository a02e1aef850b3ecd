//! What `tail` and `serve` share: their output, state, metrics and signals.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::EXIT_FAILED;
use super::destination::{DatasetConfig, Destination, Outages};
use super::metrics::Metrics;
use super::processing::{Processing, is_input};
use crate::dataset::ParquetSettings;
use crate::output::Style;
use crate::output::dataset::LiveDataset;
use crate::pipeline::Pipeline;
use crate::source::files::Input;
use crate::state::{KeptRejects, State};
use crate::sys::signals::{self, Signal, Stop};

/// A second request to stop, this long after the first, ends a process whose output is stuck. That
/// is as safe as a crash. One that comes sooner is an echo: `timeout` sends its signal twice.
const INSISTING_AFTER: Duration = Duration::from_secs(1);

pub struct LiveConfig {
    pub output: PathBuf,
    pub style: Style,
    pub state_dir: Option<PathBuf>,
    pub flush_interval: Duration,
    pub metrics_listen: Option<SocketAddr>,
    pub dataset: DatasetConfig,
    pub processing: Processing,
}

pub enum Output {
    Stdout { style: Style, state: Option<Arc<State>> },
    Dataset { dataset: LiveDataset, state: Arc<State> },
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

impl LiveConfig {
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
            let kept = KeptRejects::open(state, self.processing.route.redacts())?;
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
                return Ok(Output::Stdout { style: self.style, state });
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
        let state = open_state(&state_dir)?;
        Ok(Output::Dataset { dataset: LiveDataset::new(state.clone(), store, settings), state })
    }

    fn handle_signals(&self, pipeline: &Pipeline) -> Result<Stop> {
        let stop = Stop::default();
        let (stopper, processor) = (stop.clone(), pipeline.processor.clone());
        let policy = self.processing.route.policy.clone();
        let mut stopping_since = None;
        signals::listen(move |signal| match (signal, &policy) {
            (Signal::Stop, _)
                if stopping_since.get_or_insert_with(Instant::now).elapsed() > INSISTING_AFTER =>
            {
                signal_hook::low_level::exit(EXIT_FAILED.into())
            }
            (Signal::Stop, _) => stopper.set(),
            (Signal::Reload, None) => tracing::info!("there is no --policy to reload"),
            (Signal::Reload, Some(name)) => match crate::route::policy::load(name) {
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
