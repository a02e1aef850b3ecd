//! Resolves the configuration of `tail` or `serve`, once, into what each output needs to run.
//!
//! This reads every file that the options name, but creates nothing and makes no request. So it is
//! all of `--check`. Opening the plan then gives each output its state and its pipeline.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::config::{LiveConfig, OutputConfig};
use super::destination::Destination;
use super::location::{canonical, check_datasets_apart, location_of};
use super::processing::Processing;
use crate::dataset::manifest::{SigningKey, WriterCommand};
use crate::input::spool::WhenBehind;
use crate::output::alerts::Detection;
use crate::output::http::Receiver;
use crate::pipeline::{Processor, RouteConfig};
use crate::redact::Redactor;
use crate::state::RejectBytes;
use crate::storage::bucket::Bucket;
use crate::sys::hash::short_hash;

pub struct LivePlan<'a> {
    /// What is done to events before they part for the outputs.
    pub common: Processor,
    /// How much is kept of a record that could not be read before that point.
    pub reject_bytes: RejectBytes,
    pub outputs: Vec<OutputPlan<'a>>,
}

pub struct OutputPlan<'a> {
    pub config: &'a OutputConfig,
    pub target: OutputTarget,
    /// The text by which a state folder knows the destination, however that was spelled.
    pub location: String,
    /// A hash of its options, by which it is known again after a rename. An upgrade may change it.
    pub options: String,
    /// The output's own options, with what it inherits from the command line.
    pub processing: Processing,
    /// Does what is left for this output after [`LivePlan::common`].
    pub processor: Processor,
    pub reject_bytes: RejectBytes,
    pub redacts: bool,
    /// With rules, the output gets alerts in the place of events.
    pub detection: Option<Arc<Detection>>,
}

/// A destination whose credentials have been read.
pub enum OutputTarget {
    Stdout,
    Dataset(Option<SigningKey>),
    Receiver(Box<Receiver>),
}

impl<'a> LivePlan<'a> {
    pub fn resolve(config: &'a LiveConfig, command: WriterCommand) -> Result<Self> {
        // The patterns of the command line are checked even if every output turns redaction off.
        config.processing.route.redactor()?;
        let common = common_processing(config, command);
        let plan_output = |(index, output): (usize, &'a OutputConfig)| {
            // Every output of a file meets the same unreadable records, so only one of them appends
            // to `--rejects`.
            let inherits_rejects =
                config.processes_before_spool(command) || index == config.main_output();
            let planned = OutputPlan::resolve(config, output, &common, inherits_rejects);
            about(output, planned)
        };
        let outputs: Vec<_> =
            Result::from_iter(config.outputs.iter().enumerate().map(plan_output))?;
        let datasets = outputs.iter().filter(|output| output.config.destination.is_dataset());
        check_datasets_apart(datasets.map(|output| (output.config.label(), &*output.location)))?;
        if let Some(source) = config.cloud.as_ref().map(|cloud| cloud.source.to_string()) {
            for OutputPlan { location, .. } in &outputs {
                ensure!(
                    !Path::new(&canonical(location)).starts_with(&source),
                    "the output {location} is inside {source}, which is followed; put it elsewhere"
                );
            }
        }
        Ok(Self {
            common: common.processor()?,
            reject_bytes: reject_bytes(config, &config.outputs)?,
            outputs,
        })
    }
}

impl<'a> OutputPlan<'a> {
    fn resolve(
        live: &LiveConfig,
        config: &'a OutputConfig,
        common: &Processing,
        inherits_rejects: bool,
    ) -> Result<Self> {
        let own = &config.processing;
        let processing = Processing {
            route: own_route(live, config, common.route.redacts()),
            threads: own.threads.or(common.threads),
            rejects: own.rejects.clone().or(common.rejects.clone().filter(|_| inherits_rejects)),
        };
        let patterns = [&live.processing, own].map(|it| &it.route.redact_patterns[..]).concat();
        let detect = config.detect.as_ref();
        Ok(Self {
            config,
            target: OutputTarget::resolve(config)?,
            location: location_of(&config.destination)?,
            options: short_hash(format!("{:?}", (&own.route, &config.http, detect.is_some()))),
            processor: processing.processor()?,
            processing,
            reject_bytes: reject_bytes(live, std::slice::from_ref(config))?,
            redacts: redacts_for(live, config),
            detection: detect
                .map(|(rules, format)| Detection::load(rules, &patterns, *format))
                .transpose()?,
        })
    }
}

impl OutputTarget {
    pub fn resolve(config: &OutputConfig) -> Result<Self> {
        let sign_key = config.dataset.sign_key.as_deref();
        let is_dataset = config.destination.is_dataset();
        let target = match &config.destination {
            Destination::Stdout => Self::Stdout,
            Destination::Http(url) => Self::Receiver(Box::new(Receiver::open(url, &config.http)?)),
            Destination::File(path) => bail!(
                "{} would be one file, which only `convert` writes; name a folder",
                path.display()
            ),
            Destination::Bucket(url) if let Err(error) = Bucket::new(url) => return Err(error),
            _ => Self::Dataset(sign_key.map(SigningKey::load).transpose()?),
        };
        ensure!(
            !is_dataset || config.when_behind() == WhenBehind::Block,
            "a dataset gets every event, so when-behind cannot be skip"
        );
        ensure!(
            !is_dataset || config.detect.is_none(),
            "a dataset holds events, so detect needs stdout or a URL; for both, use --config"
        );
        ensure!(
            is_dataset || sign_key.is_none(),
            "sign-key signs a dataset's manifest, and this output is no dataset"
        );
        Ok(target)
    }
}

/// Names the output in an error, if it has a name.
pub fn about<T>(config: &OutputConfig, result: Result<T>) -> Result<T> {
    match &config.name {
        Some(name) => result.with_context(|| format!("output {name}")),
        None => result,
    }
}

/// Whether `output` gets events without their credentials. Its own word counts, unless the command
/// line asks for redaction.
fn redacts_for(live: &LiveConfig, output: &OutputConfig) -> bool {
    let common = &live.processing.route;
    common.asks_for_redaction() || output.processing.route.redact.unwrap_or(common.redacts())
}

fn common_processing(live: &LiveConfig, command: WriterCommand) -> Processing {
    // The spool holds no credential that none of the outputs gets. Without one, selectors
    // and rules see an event as it came, so there redaction is an output's last step.
    let may_redact = live.processes_before_spool(command)
        || !live.has_names() && live.outputs[0].detect.is_none();
    if may_redact && live.outputs.iter().all(|output| redacts_for(live, output)) {
        let route = RouteConfig { redact: Some(true), ..live.processing.route.clone() };
        Processing { route, ..live.processing.clone() }
    } else {
        live.processing.without_redaction()
    }
}

/// What is left for `output` to do to events that the common processing has passed.
fn own_route(live: &LiveConfig, output: &OutputConfig, is_redacted: bool) -> RouteConfig {
    let mut route = output.processing.route.clone();
    if !is_redacted {
        route.redact_patterns.extend_from_slice(&live.processing.route.redact_patterns);
    }
    let has_more_to_remove = !is_redacted || !route.redact_patterns.is_empty();
    // An alert is redacted when it is raised.
    if has_more_to_remove && redacts_for(live, output) && output.detect.is_none() {
        RouteConfig { redact: Some(true), ..route }
    } else {
        route.without_redaction()
    }
}

/// An unreadable record is kept whole only if one of `outputs` takes events unredacted.
fn reject_bytes(live: &LiveConfig, outputs: &[OutputConfig]) -> Result<RejectBytes> {
    if !outputs.iter().all(|output| redacts_for(live, output)) {
        return Ok(RejectBytes::Whole);
    }
    let all = outputs.iter().map(|output| &output.processing).chain([&live.processing]);
    let patterns = Vec::from_iter(all.flat_map(|it| it.route.redact_patterns.clone()));
    Redactor::new(&patterns).map(RejectBytes::SafeStart)
}
