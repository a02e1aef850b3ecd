//! `audit-proc policy replay`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Done, LogArgs, PolicyFormatArg};
use crate::commands::workbench::replay;
use crate::redact::without_tokens;
use crate::run::policy_file::load;
use crate::sys::stdout::write_stdout;

/// Measure what a policy would keep of a log, rule by rule
#[derive(clap::Args)]
#[command(
    mut_arg("policy", |policy| policy.required(true).help_heading(None)),
    after_help = "\
Examples:
  audit-proc policy replay --policy builtin:default /var/log/kubernetes/
  audit-proc policy replay --policy new.yaml --against old.yaml audit.log --format json"
)]
pub struct ReplayArgs {
    /// Also show what --policy stops and starts recording, compared with this policy
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    /// How the result is written
    #[arg(long, value_enum, default_value_t = PolicyFormatArg::Text)]
    format: PolicyFormatArg,
    #[command(flatten)]
    log: LogArgs,
}

impl ReplayArgs {
    pub fn run(mut self) -> Result<Done> {
        // The replay applies the policy itself, to see the events that it drops.
        let policy = self.log.processing.policy.take().context("--policy is required")?;
        let replay = replay::PolicyReplay {
            policy: load(&policy)?,
            against: self.against.as_deref().map(load).transpose()?,
        };
        let (notes, done) = self.log.survey(&self.log.config()?, &replay)?;
        let report = replay::ReplayReport::new(&replay, &notes);
        let text = match self.format {
            PolicyFormatArg::Json => serde_json::to_string_pretty(&report)? + "\n",
            PolicyFormatArg::Text => report.to_string(),
        };
        write_stdout(&without_tokens(&text)).map(|()| done)
    }
}
