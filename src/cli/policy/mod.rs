//! `audit-proc policy`: the workbench.

mod check;
mod explain;
mod replay;
mod suggest;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::processing::ProcessingArgs;
use crate::pipeline::Sink;
use crate::policy::builtin_text;
use crate::run::progress;
use crate::sys::exit::Done;
use crate::sys::stdout::write_stdout;

/// Check, try out, explain and write audit policies, without an API server
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc policy check policy.yaml
  audit-proc policy replay --policy new.yaml --against old.yaml audit.log
  audit-proc policy explain --policy policy.yaml --user alice --uri /api/v1/secrets
  audit-proc policy suggest /var/log/kubernetes/ > policy.yaml
  audit-proc policy show default")]
pub struct PolicyArgs {
    #[command(subcommand)]
    command: PolicySubcommand,
}

#[derive(clap::Subcommand)]
enum PolicySubcommand {
    Check(check::CheckArgs),
    Replay(replay::ReplayArgs),
    Explain(explain::ExplainArgs),
    Suggest(suggest::SuggestArgs),
    Show(Show),
}

/// Print a built-in policy
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc policy show default > /etc/kubernetes/audit-policy.yaml")]
struct Show {
    /// default, security, metadata or everything
    name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum PolicyFormatArg {
    Text,
    Json,
}

impl PolicyArgs {
    pub fn run(self) -> Result<Done> {
        match self.command {
            PolicySubcommand::Check(command) => command.run(),
            PolicySubcommand::Replay(command) => command.run(),
            PolicySubcommand::Explain(command) => command.run(),
            PolicySubcommand::Suggest(command) => command.run(),
            PolicySubcommand::Show(Show { name }) => {
                let name = name.strip_prefix("builtin:").unwrap_or(&name);
                let text = builtin_text(name).map_err(anyhow::Error::msg)?;
                write_stdout(text.as_bytes()).map(|()| Done::Clean)
            }
        }
    }
}

/// The logs that a policy is measured on.
#[derive(clap::Args)]
#[command(
    mut_arg("no_redact", |no_redact| no_redact.hide(true)),
    mut_arg("redact", |redact| redact.hide(true)),
    mut_arg("redact_pattern", |pattern| pattern.hide(true))
)]
struct LogArgs {
    /// Files, folders or s3:// prefixes, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    processing: ProcessingArgs,
}

impl LogArgs {
    fn run_into(&self, sink: &mut impl Sink) -> Result<Done> {
        ensure!(
            !self.processing.config().route.asks_for_redaction(),
            "this command writes no events, so it cannot redact"
        );
        let (inputs, pipeline) = self.processing.config().open_unredacted(&self.inputs)?;
        progress::run_inputs(&pipeline, &inputs, sink)
    }
}
