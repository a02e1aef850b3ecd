//! `audit-proc detect`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::format::{EventFormatArg, print_findings};
use super::forward::{Payload, StoredOutputArgs};
use super::processing::ProcessingArgs;
use super::rules::{DetectionArgs, severity};
use crate::detect::{Severity, check_rules};
use crate::diagnostic::{Diagnostic, DiagnosticLevel};
use crate::output::alerts::AlertFormat;
use crate::run::detect::{self, DetectConfig};
use crate::run::policy_file;
use crate::sys::exit::Done;
use crate::sys::plural::counted;

/// Say what is suspicious, by the built-in rules or by Falco's or Sigma's
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc detect audit.log
  audit-proc detect archive/ --since 1d --incidents
  audit-proc detect today.log --baseline archive/
  audit-proc detect archive/ --since 30d --min-severity high --fail-on high
  audit-proc detect audit.log --rules builtin --rules k8s_audit_rules.yaml --rules sigma/
  audit-proc detect --check --rules sigma/ --policy /etc/kubernetes/audit-policy.yaml")]
pub struct DetectArgs {
    /// Files, folders, buckets or eks://CLUSTER, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Print one story for each group of alerts, the worst first
    #[arg(long, conflicts_with_all = ["check", "output"])]
    incidents: bool,
    /// Read no events: report every error in the rules, and each rule that can never fire
    #[arg(long)]
    check: bool,
    /// Exit with 1 if there is an alert of this severity or above
    #[arg(long, value_name = "SEVERITY", value_parser = severity(), ignore_case = true)]
    fail_on: Option<Severity>,
    /// How alerts are written to stdout
    #[arg(long, value_enum, default_value_t = AlertFormatArg::Auto)]
    format: AlertFormatArg,
    #[command(flatten)]
    output: StoredOutputArgs,
    #[command(flatten)]
    detection: DetectionArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum AlertFormatArg {
    /// Text on a terminal, JSON otherwise
    Auto,
    /// One alert to a line
    Json,
    /// Time, severity and message
    Text,
    /// Falco's JSON, one alert to a line
    Falco,
}

impl DetectArgs {
    pub fn run(self) -> Result<Done> {
        if self.check {
            return self.check();
        }
        let receiver = self.output.receiver(Payload::Alerts)?;
        let format = match (&receiver, self.format) {
            (Some((receiver, _)), _) => receiver.config().protocol.alert_format(),
            (None, AlertFormatArg::Auto) => EventFormatArg::Auto.for_alerts()?,
            (None, AlertFormatArg::Text) => EventFormatArg::Text.for_alerts()?,
            (None, AlertFormatArg::Json) => AlertFormat::Json,
            (None, AlertFormatArg::Falco) => AlertFormat::Falco,
        };
        ensure!(
            !self.incidents || format != AlertFormat::Falco,
            "Falco's format has no incidents; use json"
        );
        let rules = self.detection.config(self.incidents);
        let (baseline, fail_on) = (self.detection.baseline, self.fail_on);
        let config = DetectConfig { rules, baseline, format, receiver, fail_on };
        detect::run(&self.inputs, &self.processing.config(), config)
    }

    fn check(&self) -> Result<Done> {
        let DetectionArgs { rules, choice, .. } = &self.detection;
        // No events are read, so files that stand alone can only be meant as the rules.
        let sources = if rules.is_empty() { &self.inputs } else { rules };
        let policy = self.processing.policy.as_deref().map(policy_file::load).transpose()?;
        let (rules, problems) = check_rules(&choice.config(sources), policy.as_ref());
        let as_json = self.format == AlertFormatArg::Json;
        print_findings(&problems, as_json.then(|| problems.iter().map(finding).collect()))?;
        let count = |level| problems.iter().filter(|problem| problem.severity == level).count();
        let (errors, warnings) = (count(DiagnosticLevel::Error), count(DiagnosticLevel::Warning));
        ensure!(errors == 0, "the rules have {}", counted(errors, "error"));
        let loaded = counted(rules.alerting().count(), "rule");
        tracing::info!("{loaded} loaded, with {}", counted(warnings, "warning"));
        Ok(if warnings > 0 { Done::WithFindings } else { Done::Clean })
    }
}

fn finding(problem: &Diagnostic) -> serde_json::Value {
    let Diagnostic { file, line, severity, .. } = problem;
    json!({"file": file, "line": line, "severity": severity, "cause": problem.explanation()})
}
