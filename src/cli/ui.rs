//! `audit-proc ui`.

use std::path::PathBuf;

use anyhow::Result;

use super::processing::ProcessingArgs;
use super::rules::DetectionArgs;
use crate::sys::exit::Done;
use crate::ui::{self, UiConfig};

/// Investigate in a browser: incidents, requests, callers and objects
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc ui audit.log
  audit-proc ui s3://audit/prod --since 30d --rules builtin --rules rules/

The first line of stdout is the address. It has a token, without which nothing is shown.
Logs are converted into a private folder in TMPDIR, which is removed at the end.")]
pub struct UiArgs {
    /// Files, folders, buckets or eks://CLUSTER, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The port on 127.0.0.1; 0 is any free one [default: 7683, or any free one if that is taken]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address, and open no browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    detection: DetectionArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

impl UiArgs {
    pub fn run(self) -> Result<Done> {
        ui::run(UiConfig {
            rules: self.detection.config(true),
            processing: self.processing.config(),
            inputs: self.inputs,
            baseline: self.detection.baseline,
            port: self.port,
            opens_browser: !self.no_open,
        })
    }
}
