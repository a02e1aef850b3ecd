//! Opens the planned outputs of `tail` and `serve`, each with its own state and pipeline.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use tracing::Span;

use super::assign::{assign_states, has_run};
use super::config::{LiveConfig, OutputConfig};
use super::destination::Outages;
use super::plan::{OutputPlan, OutputTarget, about};
use super::state_dir::open_state;
use super::succession::Wanted;
use crate::dataset::ParquetSettings;
use crate::dataset::manifest::WriterCommand;
use crate::dataset::write::{LiveDataset, LiveDatasetSettings, Publisher};
use crate::input::files::Input;
use crate::output::alerts::Detection;
use crate::output::http::LiveForwarder;
use crate::output::{LiveOutput, LiveStdout, OutputHealth, ResumableStdout};
use crate::pipeline::Pipeline;
use crate::state::{KeptRejects, RejectBytes, State};
use crate::storage::Store;
use crate::storage::bucket;
use crate::sys::plural::counted;
use crate::sys::signals::Stop;

/// An output that is ready for a source.
pub struct Output {
    pub delivery: Box<dyn LiveOutput>,
    pub pipeline: Pipeline,
    pub state: Option<Arc<State>>,
    pub health: Arc<OutputHealth>,
    /// Only a dataset has a publisher.
    pub publisher: Option<Publisher>,
    /// Only an output of alerts has a detection.
    pub detection: Option<Arc<Detection>>,
    /// Puts its name before its messages.
    pub span: Span,
}

/// What all outputs of one run are opened with.
pub struct Opener<'a> {
    pub config: &'a LiveConfig,
    pub command: WriterCommand,
    /// Does what the command line asks of all outputs.
    pub common: &'a Pipeline,
    /// The logs that are followed, as they were named.
    pub logs: &'a [PathBuf],
    /// The followed logs that exist. No output may write to one.
    pub inputs: &'a [Input],
    /// This is set when the outputs are to finish.
    pub stop: &'a Stop,
}

impl Opener<'_> {
    /// Returns the state folder's own state, if there is a state folder, and the outputs.
    pub fn open(
        &self,
        mut plans: Vec<OutputPlan>,
        reject_bytes: RejectBytes,
    ) -> Result<(Option<Arc<State>>, Vec<Output>)> {
        let open_store = |OutputPlan { config, .. }: &OutputPlan| {
            let open = || config.dataset.open_store(&config.destination, Outages::Fail);
            about(config, config.destination.is_dataset().then(open).transpose())
        };
        let stores: Vec<_> = plans.iter().map(open_store).collect::<Result<_>>()?;
        let Some(root) = open_state(self.config, self.command, self.logs)?.map(Arc::new) else {
            return Ok((None, vec![self.open_output(plans.remove(0), None, None)?]));
        };
        let wanted = plans.iter().map(|plan| Wanted {
            name: plan.config.name.as_deref(),
            location: &plan.location,
            options: &plan.options,
            is_dataset: plan.config.destination.is_dataset(),
        });
        let (take_over, abandon) = (self.config.take_over.as_deref(), &self.config.abandon);
        let states = assign_states(&root, &Vec::from_iter(wanted), take_over, abandon)?;
        let is_restart = states.iter().any(|state| has_run(&state.record()));
        let root_rejects = KeptRejects::open(&root)?;
        self.common.rejects.keep_in(root_rejects.keeper(reject_bytes));
        let mut outputs = Vec::new();
        for ((plan, store), state) in plans.into_iter().zip(stores).zip(states) {
            let config = plan.config;
            about(config, check_new_destination(&plan, &state, is_restart))?;
            let rejects = if config.name.is_some() {
                KeptRejects::open(&state)?
            } else {
                root_rejects.clone()
            };
            outputs.push(about(config, self.open_output(plan, store, Some((state, rejects))))?);
        }
        Ok((Some(root), outputs))
    }

    fn open_output(
        &self,
        plan: OutputPlan,
        store: Option<Store>,
        saved: Option<(Arc<State>, KeptRejects)>,
    ) -> Result<Output> {
        let OutputPlan { config, location, processing, mut processor, detection, .. } = plan;
        let span = match &config.name {
            Some(name) => tracing::info_span!("output", message = %format_args!("output {name}")),
            None => Span::none(),
        };
        let _entered = span.clone().entered();
        let (state, kept_rejects) = saved.unzip();
        let rejects_with = |bytes| {
            let rejects = processing.live_rejects(self.inputs)?;
            if let Some(kept) = &kept_rejects {
                rejects.keep_in(kept.keeper(bytes));
            }
            anyhow::Ok(rejects)
        };
        let is_spooled = self.config.processes_before_spool(self.command);
        let pipeline = if config.name.is_none() && !is_spooled {
            self.common.clone()
        } else {
            processor.common = Some(self.common.processor.clone());
            processing.pipeline_of(processor, rejects_with(plan.reject_bytes)?)
        };
        let (health, stop) = (Arc::<OutputHealth>::default(), self.stop.clone());
        let stdout = LiveStdout { style: config.style.clone(), detection: detection.clone() };
        let mut publisher = None;
        let delivery: Box<dyn LiveOutput> = match (plan.target, state.clone()) {
            (OutputTarget::Stdout, None) => Box::new(stdout),
            (OutputTarget::Stdout, Some(state)) => {
                Box::new(ResumableStdout::new(stdout, state, health.clone(), stop))
            }
            (OutputTarget::Receiver(receiver), state) => {
                // These events have been redacted already, so their bytes are always kept.
                let refused = Arc::new(rejects_with(RejectBytes::Whole)?);
                let (detection, health) = (detection.clone(), health.clone());
                Box::new(LiveForwarder::new(*receiver, detection, state, health, refused, stop))
            }
            (OutputTarget::Dataset(signing_key), state) => {
                let (state, store) = state.zip(store).context("a dataset needs a state folder")?;
                let before_spool = is_spooled.then(|| self.common.clone());
                let settings = LiveDatasetSettings {
                    location: location.clone(),
                    parquet: ParquetSettings {
                        flush_interval: Some(config.flush_interval),
                        ..config.dataset.settings()
                    },
                    command: self.command,
                    signing_key,
                    manifest_interval: config.manifest_interval,
                    max_unpublished: config.max_unpublished,
                    pipelines: before_spool.into_iter().chain([pipeline.clone()]).collect(),
                    health: health.clone(),
                    stop,
                };
                let dataset = LiveDataset::open(state, store, settings, &self.config.abandon)?;
                publisher = Some(dataset.publisher().clone());
                Box::new(dataset)
            }
        };
        if let Some(state) = &state {
            self.note_start(config, state, (location, plan.options, plan.redacts))?;
        }
        Ok(Output { delivery, pipeline, state, health, publisher, detection, span })
    }

    /// Saves where an output leads and how, and says what is new about that.
    fn note_start(
        &self,
        config: &OutputConfig,
        state: &State,
        (location, options, redacts): (String, String, bool),
    ) -> Result<()> {
        let record = state.record();
        if !config.destination.is_dataset()
            && let Some(dataset) = record.dataset.as_ref().filter(|_| !record.files.is_empty())
        {
            let files = counted(record.files.len(), "committed file");
            tracing::warn!("keeping {files} for a run with the output {dataset}");
        }

        // The releases that did not record it redacted only on request.
        let routes = [&self.config.processing.route, &config.processing.route];
        let was_redacted =
            record.redacts.unwrap_or(routes.iter().any(|it| it.asks_for_redaction()));
        if has_run(&record) && redacts && !was_redacted && config.detect.is_none() {
            tracing::info!(
                "this output was begun without redaction, and is redacted from here on; \
                 --no-redact keeps events whole"
            );
        }

        let now = (Some(location), Some(options), Some(redacts));
        if (record.destination.clone(), record.options.clone(), record.redacts) == now {
            return Ok(());
        }
        state.update(|record| (record.destination, record.options, record.redacts) = now)
    }
}

/// A bucket that has worked before is not asked: a restart during an outage must not lose events,
/// and the publisher names any fault. At a first start, a wrong address is the likelier cause.
fn check_new_destination(
    OutputPlan { config, location, .. }: &OutputPlan,
    state: &State,
    is_restart: bool,
) -> Result<()> {
    if state.record().dataset.as_deref() == Some(location) {
        return Ok(());
    }
    match config.destination.check_writable() {
        Err(error) if is_restart && bucket::is_outage(&error) => {
            tracing::warn!("{error:#}; files wait on the local disk meanwhile");
            Ok(())
        }
        checked => checked,
    }
}
