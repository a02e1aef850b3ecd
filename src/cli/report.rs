//! `audit-proc report`.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::Result;

use super::processing::ProcessingArgs;
use crate::analysis::report;
use crate::run::{Done, progress};
use crate::sys::stdout::write_stdout;

/// Sum up logs: volume, top callers, errors, exec, Secret reads, RBAC changes and latency
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc report audit.log
  audit-proc report /var/log/kubernetes/ --since 24h --format html > report.html
  audit-proc report archive/ -n shop --format json | jq '.users[:3]'")]
pub struct Report {
    /// Files, folders or s3:// prefixes, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// How the report is written to stdout
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Rows in each list [default: 10 in top lists, 20 in others; all in JSON]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    #[command(flatten)]
    processing: ProcessingArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Tables for a terminal
    Text,
    /// One object
    Json,
    /// One self-contained page with charts
    Html,
}

impl Report {
    pub fn run(self) -> Result<Done> {
        let (inputs, pipeline) = self.processing.config().open(&self.inputs)?;
        // No body gets into a report.
        pipeline.processor.warn_of_credentials.store(false, Ordering::Relaxed);
        let mut report = report::Report::default();
        let done = progress::run_inputs(&pipeline, &inputs, &mut report)?;
        let format = match self.format {
            Format::Text => report::Format::Text,
            Format::Json => report::Format::Json,
            Format::Html => report::Format::Html,
        };
        write_stdout(report::render(&report, format, self.top.map(|top| top as usize)).as_bytes())?;
        Ok(done)
    }
}
