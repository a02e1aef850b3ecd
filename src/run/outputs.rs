//! Opens the outputs of `tail` and `serve`, each with its own state and pipeline.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use tracing::Span;

use super::assign::{assign_states, has_run};
use super::config::{LiveConfig, OutputConfig};
use super::destination::{Destination, Outages};
use super::location::location_of;
use super::processing::Processing;
use super::state_dir::open_state;
use super::succession::Wanted;
use crate::dataset::ParquetSettings;
use crate::dataset::manifest::Command;
use crate::dataset::store::Store;
use crate::dataset::write::{LiveDataset, LiveDatasetSettings, Publisher};
use crate::input::files::Input;
use crate::output::alerts::Detection;
use crate::output::http::{LiveForwarder, Receiver};
use crate::output::{LiveOutput, LiveStdout, OutputHealth, ResumableStdout};
use crate::pipeline::{Pipeline, Processor};
use crate::redact::Redactor;
use crate::state::{KeptRejects, RejectBytes, State};
use crate::storage::s3;
use crate::sys::hash::short_hash;
use crate::sys::plural::counted;
use crate::sys::signals::Stop;

/// An output that is ready for a source.
pub struct Output {
    pub delivery: Box<dyn LiveOutput>,
    pub pipeline: Pipeline,
    pub state: Option<Arc<State>>,
    pub health: Arc<OutputHealth>,
    /// Only a dataset has one.
    pub publisher: Option<Publisher>,
    /// Only an output of alerts has one.
    pub detection: Option<Arc<Detection>>,
    /// Puts its name before its messages.
    pub span: Span,
}

/// What all outputs of one run are opened with.
pub struct Opener<'a> {
    pub config: &'a LiveConfig,
    pub command: Command,
    /// Does what the command line asks of all outputs.
    pub common: &'a Pipeline,
    /// The logs that are followed, as they were named.
    pub logs: &'a [PathBuf],
    /// Those of them that exist. No output may write to one.
    pub inputs: &'a [Input],
    /// Is set when the outputs are to finish.
    pub stop: &'a Stop,
}

/// A destination that is open, though nothing has been asked of it over the network.
enum Target {
    Stdout,
    Dataset(Arc<dyn Store>),
    Receiver(Box<Receiver>),
}

impl Opener<'_> {
    /// Returns the state folder's own state, if there is a state folder, and the outputs.
    pub fn open(&self) -> Result<(Option<Arc<State>>, Vec<Output>)> {
        let configs = &self.config.outputs;
        let mut targets = Vec::new();
        for config in configs {
            targets.push(about(config, open_target(config))?);
        }
        let Some(root) = open_state(self.config, self.command, self.logs)?.map(Arc::new) else {
            let (target, location) = targets.remove(0);
            return Ok((None, vec![self.open_output(0, target, location, None)?]));
        };

        let wanted = configs.iter().zip(&targets).map(|(config, (_, location))| Wanted {
            name: config.name.as_deref(),
            location,
            options: options_hash(config),
            is_dataset: config.destination.is_dataset(),
        });
        let (take_over, abandon) = (self.config.take_over.as_deref(), &self.config.abandon);
        let states = assign_states(&root, &Vec::from_iter(wanted), take_over, abandon)?;
        let is_restart = states.iter().any(|state| has_run(&state.record()));
        let root_rejects = KeptRejects::open(&root)?;
        self.common.rejects.keep_in(root_rejects.keeper(self.reject_bytes(configs)?));

        let mut outputs = Vec::new();
        for (index, ((target, location), state)) in targets.into_iter().zip(states).enumerate() {
            let config = &configs[index];
            about(config, check_new_destination(config, &location, &state, is_restart))?;
            let rejects = if config.name.is_some() {
                KeptRejects::open(&state)?
            } else {
                root_rejects.clone()
            };
            let opened = self.open_output(index, target, location, Some((state, rejects)));
            outputs.push(about(config, opened)?);
        }
        Ok((Some(root), outputs))
    }

    fn open_output(
        &self,
        index: usize,
        target: Target,
        location: String,
        saved: Option<(Arc<State>, KeptRejects)>,
    ) -> Result<Output> {
        let config = &self.config.outputs[index];
        let span = match &config.name {
            Some(name) => tracing::info_span!("output", message = %format_args!("output {name}")),
            None => Span::none(),
        };
        let _entered = span.clone().entered();
        let (state, kept_rejects) = saved.unzip();
        let processing = self.processing_of(index);
        let pipeline = self.pipeline(config, &processing, kept_rejects.as_ref())?;
        let (health, stop) = (Arc::<OutputHealth>::default(), self.stop.clone());

        let detection = config.detection(&self.config.processing)?;
        let stdout = LiveStdout { style: config.style.clone(), detection: detection.clone() };

        let mut publisher = None;
        let delivery: Box<dyn LiveOutput> = match (target, state.clone()) {
            (Target::Stdout, None) => Box::new(stdout),
            (Target::Stdout, Some(state)) => {
                Box::new(ResumableStdout::new(stdout, state, health.clone(), stop))
            }
            (Target::Receiver(receiver), state) => {
                // These events have been redacted already, so their bytes are always kept.
                let refused = processing.live_rejects(self.inputs)?;
                kept_rejects
                    .iter()
                    .for_each(|kept| refused.keep_in(kept.keeper(RejectBytes::Whole)));
                Box::new(LiveForwarder::new(
                    *receiver,
                    detection.clone(),
                    state,
                    health.clone(),
                    Arc::new(refused),
                    stop,
                ))
            }
            (Target::Dataset(store), state) => {
                let state = state.context("a dataset needs a state folder")?;
                let before_spool = (self.command == Command::Serve).then(|| self.common.clone());
                let settings = LiveDatasetSettings {
                    location: location.clone(),
                    parquet: ParquetSettings {
                        flush_interval: Some(config.flush_interval),
                        ..config.dataset.settings()
                    },
                    command: self.command,
                    signing_key: config.signing_key()?,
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
            self.note_start(config, state, location)?;
        }
        Ok(Output { delivery, pipeline, state, health, publisher, detection, span })
    }

    /// An output's own processing, with what it inherits from the command line. Every output of
    /// `tail` meets the same unreadable records, so only one of them appends to `--rejects`.
    fn processing_of(&self, index: usize) -> Processing {
        let (own, common) = (&self.config.outputs[index].processing, &self.config.processing);
        let inherits_rejects = self.command == Command::Serve || index == self.config.main_output();
        Processing {
            route: self.config.own_route(&self.config.outputs[index], self.command),
            threads: own.threads.or(common.threads),
            rejects: own.rejects.clone().or(common.rejects.clone().filter(|_| inherits_rejects)),
        }
    }

    fn pipeline(
        &self,
        config: &OutputConfig,
        processing: &Processing,
        kept: Option<&KeptRejects>,
    ) -> Result<Pipeline> {
        if config.name.is_none() && self.command == Command::Tail {
            return Ok(self.common.clone());
        }
        let mut processor: Processor = processing.processor()?;
        processor.common = Some(self.common.processor.clone());
        let rejects = processing.live_rejects(self.inputs)?;
        if let Some(kept) = kept {
            rejects.keep_in(kept.keeper(self.reject_bytes(std::slice::from_ref(config))?));
        }
        Ok(processing.pipeline_of(processor, rejects))
    }

    /// An unreadable record is kept whole only if one of `outputs` takes events unredacted.
    fn reject_bytes(&self, outputs: &[OutputConfig]) -> Result<RejectBytes> {
        if !outputs.iter().all(|output| self.config.redacts_for(output)) {
            return Ok(RejectBytes::Whole);
        }
        let all = outputs.iter().map(|output| &output.processing).chain([&self.config.processing]);
        let patterns = Vec::from_iter(all.flat_map(|it| it.route.redact_patterns.clone()));
        Redactor::new(&patterns).map(RejectBytes::SafeStart)
    }

    /// Saves where an output leads and how, and says what is new about that.
    fn note_start(&self, config: &OutputConfig, state: &State, location: String) -> Result<()> {
        let record = state.record();
        if !config.destination.is_dataset()
            && let Some(dataset) = record.dataset.as_ref().filter(|_| !record.files.is_empty())
        {
            let files = counted(record.files.len(), "committed file");
            tracing::warn!("keeping {files} for a run with the output {dataset}");
        }

        let redacts = self.config.redacts_for(config);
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

        let now = (Some(location), Some(options_hash(config)), Some(redacts));
        if (record.destination.clone(), record.options.clone(), record.redacts) == now {
            return Ok(());
        }
        state.update(|record| (record.destination, record.options, record.redacts) = now)
    }
}

/// It only has to be the same from one start to the next, and an upgrade may change it.
fn options_hash(config: &OutputConfig) -> String {
    short_hash(format!("{:?}", (&config.processing.route, &config.http, config.detect.is_some())))
}

fn about<T>(config: &OutputConfig, result: Result<T>) -> Result<T> {
    match &config.name {
        Some(name) => result.with_context(|| format!("output {name}")),
        None => result,
    }
}

/// Also returns the text by which a state knows the destination.
fn open_target(config: &OutputConfig) -> Result<(Target, String)> {
    config.check_destination()?;
    let target = match &config.destination {
        Destination::Stdout => Target::Stdout,
        Destination::Http(url) => Target::Receiver(Box::new(Receiver::open(url, &config.http)?)),
        dataset => Target::Dataset(config.dataset.open_store(dataset, Outages::Fail)?),
    };
    Ok((target, location_of(&config.destination)?))
}

/// A bucket that has worked before is not asked: a restart during an outage must not lose events,
/// and the publisher names any fault. At a first start, a wrong address is the likelier cause.
fn check_new_destination(
    config: &OutputConfig,
    location: &str,
    state: &State,
    is_restart: bool,
) -> Result<()> {
    if state.record().dataset.as_deref() == Some(location) {
        return Ok(());
    }
    match config.destination.check_writable() {
        Err(error) if is_restart && s3::is_outage(&error) => {
            tracing::warn!("{error:#}; files wait on the local disk meanwhile");
            Ok(())
        }
        checked => checked,
    }
}
