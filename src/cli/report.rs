//! `audit-proc report`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;

use super::format::terminal_width;
use super::processing::ProcessingArgs;
use super::rules::DetectionArgs;
use super::value_enum::value_enum;
use crate::commands::detect::TimeOrder;
use crate::commands::report::{self, ReportFormat, ReportScope};
use crate::event::time;
use crate::output::alerts::{AlertFormat, Detection};
use crate::pipeline::RouteConfig;
use crate::query::engine::Answering;
use crate::redact::Redactor;
use crate::run::detect::baseline;
use crate::run::progress;
use crate::sys::exit::Done;
use crate::sys::stdout::write_stdout;
use crate::untrusted::shell_word;

/// Sum up logs: incidents, alerts, RBAC changes, tokens, exec, Secret reads, errors, volume and latency
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc report audit.log
  audit-proc report /var/log/kubernetes/ --since 24h --format html > report.html
  audit-proc report archive/ -n shop --format json | jq '.users[:3]'")]
pub struct ReportArgs {
    /// Files, folders, buckets or eks://CLUSTER, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// How the report is written to stdout
    #[arg(long, value_enum, default_value_t = ReportFormat::Text)]
    format: ReportFormat,
    /// Rows in each list [default: 10 in top lists, 20 in others; all in JSON]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    #[command(flatten)]
    detection: DetectionArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

value_enum!(ReportFormat {
    /// Tables for a terminal
    Text = "text",
    /// One object
    Json = "json",
    /// One self-contained page with charts
    Html = "html",
});

impl ReportArgs {
    pub fn run(self) -> Result<Done> {
        let processing = self.processing.config();
        let rules = self.detection.config(true);
        let detection =
            Detection::load(&rules, &processing.route.redact_patterns, AlertFormat::Json)?;
        let (inputs, pipeline) = processing.open(&self.inputs)?;
        let mut learned = TimeOrder::new(detection.rules(), pipeline.threads);
        let mut done = Done::Clean;
        if !self.detection.baseline.is_empty() {
            done = baseline::learn_from(
                &self.detection.baseline,
                &processing,
                &detection,
                &mut learned,
            )?;
        } else if inputs.iter().all(baseline::can_be_read_twice) {
            baseline::learn_before_since(&self.inputs, &processing, &detection, &mut learned)?;
        }
        let scope = scope(&self.inputs, inputs.len(), &processing.route)?;
        let mut report = report::Report::new(scope, detection, learned);
        if progress::run_inputs(&pipeline, &inputs, &mut Answering::new(&mut report))?
            != Done::Clean
        {
            done = Done::WithFindings;
        }
        let top = self.top.map(|top| top as usize);
        let width = std::io::stdout().is_terminal().then(terminal_width);
        write_stdout(report::render(&report, self.format, top, width).as_bytes())?;
        Ok(done)
    }
}

fn scope(arguments: &[PathBuf], files: usize, route: &RouteConfig) -> Result<ReportScope> {
    // A selector or a file's name may hold what a pattern is to keep out of the report.
    let redactor = Redactor::new(&route.redact_patterns)?;
    let redacted = |text: &str| redactor.without_secrets_in_names(text);

    let mut inputs = Vec::from_iter(arguments.iter().map(|path| redacted(&path.to_string_lossy())));
    if inputs.is_empty() {
        inputs.push("-".to_owned());
    }
    let mut selectors = Vec::new();
    for given in route.selectors.given() {
        let (flag, value) = given.split_once('=').unwrap_or((&given, ""));
        selectors.push(match (flag, value.parse()) {
            // `24h` would mean another time to whoever reads the report.
            ("since" | "until", Ok(micros)) => format!("--{flag} {}", time::timestamp(micros)),
            _ => format!("--{flag} {}", shell_word(&redacted(value))),
        });
    }
    if let Some(policy) = &route.policy {
        selectors.push(format!("--policy {}", shell_word(&redacted(&policy.to_string_lossy()))));
    }
    selectors
        .extend(route.redact.map(|is_on| if is_on { "--redact" } else { "--no-redact" }.into()));
    Ok(ReportScope { inputs, files, selectors })
}
