//! The options of every command that runs the pipeline.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::selectors::SelectorArgs;
use crate::pipeline::RouteConfig;
use crate::query::survey::{Survey, SurveySink};
use crate::run::{Processing, progress};
use crate::sys::exit::Done;

#[derive(clap::Args)]
#[command(next_help_heading = "Processing")]
pub struct ProcessingArgs {
    /// An audit Policy: a file, or builtin:default, security, metadata or everything
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Keep Secret values, tokens and other credentials in what is written
    #[arg(long, overrides_with = "redact", conflicts_with = "redact_pattern")]
    no_redact: bool,
    /// Remove credentials from what is written; this is the default
    #[arg(long, overrides_with = "no_redact")]
    redact: bool,
    /// Also remove what this matches within JSON strings
    #[arg(long, value_name = "REGEX")]
    redact_pattern: Vec<String>,
    /// Worker threads [default: the CPUs this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Append every record that could not be read to this file, whole and not redacted
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    #[command(flatten)]
    pub selectors: SelectorArgs,
}

impl ProcessingArgs {
    pub fn config(&self) -> Processing {
        let asks_for_redaction = self.redact || !self.redact_pattern.is_empty();
        Processing {
            route: RouteConfig {
                selectors: self.selectors.values(),
                policy: self.policy.clone(),
                redact: (asks_for_redaction || self.no_redact).then_some(asks_for_redaction),
                redact_patterns: self.redact_pattern.clone(),
            },
            threads: self.threads.and_then(|threads| NonZeroUsize::new(threads.into())),
            rejects: self.rejects.clone(),
        }
    }
}

/// The inputs of a command that measures events as they came, and writes none of them.
#[derive(clap::Args)]
#[command(
    mut_arg("no_redact", |no_redact| no_redact.hide(true)),
    mut_arg("redact", |redact| redact.hide(true)),
    mut_arg("redact_pattern", |pattern| pattern.hide(true))
)]
pub struct LogArgs {
    /// Files, folders, buckets or eks://CLUSTER, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub processing: ProcessingArgs,
}

impl LogArgs {
    pub fn config(&self) -> Result<Processing> {
        let config = self.processing.config();
        let asks_for_redaction = config.route.asks_for_redaction();
        ensure!(!asks_for_redaction, "this command writes no events, so it cannot redact");
        Ok(config)
    }

    /// Runs `survey` over the inputs, and returns its notes.
    pub fn survey<S: Survey>(&self, config: &Processing, survey: &S) -> Result<(S::Notes, Done)> {
        let (inputs, pipeline) = config.open_unredacted(&self.inputs)?;
        let mut sink = SurveySink::new(survey);
        let done = progress::run_inputs(&pipeline, &inputs, &mut sink)?;
        Ok((sink.notes, done))
    }
}
