//! `audit-proc policy suggest`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Done, LogArgs};
use crate::commands::workbench::suggest::{Suggester, Suggestion};
use crate::redact::without_tokens;
use crate::run::policy_file::load;
use crate::sys::stdout::write_stdout;

/// Write a policy that leaves out this cluster's routine traffic
#[derive(clap::Args)]
#[command(
    mut_arg("policy", |policy| policy.hide(true)),
    after_help = "\
Examples:
  audit-proc policy suggest /var/log/kubernetes/ --base /etc/kubernetes/audit-policy.yaml > policy.yaml
  audit-proc policy suggest archive/ --since 7d > policy.yaml"
)]
pub struct SuggestArgs {
    /// The policy that the log was recorded under; the result never records more than it does
    #[arg(long, value_name = "POLICY")]
    base: Option<PathBuf>,
    #[command(flatten)]
    log: LogArgs,
}

impl SuggestArgs {
    pub fn run(self) -> Result<Done> {
        let suggester = Suggester::new(self.base.as_deref().map(load).transpose()?)?;
        let (notes, done) = self.log.survey(&self.log.config()?, &suggester)?;
        let suggestion = Suggestion { suggester: &suggester, notes: &notes };
        ensure!(!suggestion.is_empty(), "there are no events to suggest a policy from");
        if self.base.is_none() {
            tracing::warn!(
                "a log cannot show what its own policy dropped, and the suggested policy records \
                 all of that; give the present policy as --base, or the log may grow"
            );
        }
        write_stdout(&without_tokens(&suggestion.to_string())).map(|()| done)
    }
}
