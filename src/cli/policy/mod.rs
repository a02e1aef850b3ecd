//! `audit-proc policy`: the workbench.

mod check;
mod explain;
mod replay;
mod suggest;

use anyhow::Result;

use super::processing::LogArgs;
use crate::policy::builtin_text;
use crate::sys::exit::Done;
use crate::sys::stdout::write_stdout;

/// Check, try out, explain and write audit policies, without an API server
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  audit-proc policy check policy.yaml
  audit-proc policy replay --policy new.yaml --against old.yaml audit.log
  audit-proc policy explain --policy policy.yaml --user alice --uri /api/v1/secrets
  audit-proc policy suggest /var/log/kubernetes/ > policy.yaml
  audit-proc policy show default")]
pub enum PolicySubcommand {
    Check(check::CheckArgs),
    Replay(replay::ReplayArgs),
    Explain(explain::ExplainArgs),
    Suggest(suggest::SuggestArgs),
    /// Print a built-in policy
    #[command(after_help = "\
Examples:
  audit-proc policy show default > /etc/kubernetes/audit-policy.yaml")]
    Show {
        /// default, security, metadata or everything
        name: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum PolicyFormatArg {
    Text,
    Json,
}

impl PolicySubcommand {
    pub fn run(self) -> Result<Done> {
        match self {
            Self::Check(command) => command.run(),
            Self::Replay(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Suggest(command) => command.run(),
            Self::Show { name } => {
                let name = name.strip_prefix("builtin:").unwrap_or(&name);
                let text = builtin_text(name).map_err(anyhow::Error::msg)?;
                write_stdout(text.as_bytes()).map(|()| Done::Clean)
            }
        }
    }
}
