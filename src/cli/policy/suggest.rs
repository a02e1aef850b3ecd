//! `audit-proc policy suggest`.

use anyhow::{Result, ensure};

use super::{Done, LogArgs};
use crate::analysis::Surveying;
use crate::analysis::workbench::suggest::Suggester;
use crate::sys::stdout::write_stdout;

/// Write a policy that leaves out this cluster's routine traffic
#[derive(clap::Args)]
#[command(
    mut_arg("policy", |policy| policy.hide(true)),
    after_help = "\
Examples:
  audit-proc policy suggest /var/log/kubernetes/ > policy.yaml
  audit-proc policy suggest archive/ --since 7d > policy.yaml"
)]
pub struct Suggest {
    #[command(flatten)]
    log: LogArgs,
}

impl Suggest {
    pub fn run(self) -> Result<Done> {
        let suggester = Suggester::new();
        let mut sink = Surveying::new(&suggester);
        let done = self.log.run_into(&mut sink)?;
        ensure!(!sink.notes.is_empty(), "there are no events to suggest a policy from");
        write_stdout(sink.notes.to_string().as_bytes()).map(|()| done)
    }
}
