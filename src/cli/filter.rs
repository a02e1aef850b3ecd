//! `audit-proc filter`.

use std::path::PathBuf;

use anyhow::Result;

use super::format::FormatArgs;
use super::processing::ProcessingArgs;
use crate::output::Stdout;
use crate::run::{Done, progress};

/// Write the events of files, folders or stdin that pass the selectors and the policy
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc filter audit.log --policy builtin:default > kept.log
  audit-proc filter /var/log/kubernetes/ --verb delete --resource deployments -n shop
  kubectl logs -n kube-system kube-apiserver-cp0 | audit-proc filter --code 403 --since 2h")]
pub struct Filter {
    /// Files, folders or s3:// prefixes, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

impl Filter {
    pub fn run(self) -> Result<Done> {
        let inputs = crate::source::files::find(&self.inputs)?;
        let pipeline = self.processing.config().pipeline(&inputs)?;
        progress::run_inputs(&pipeline, &inputs, &mut Stdout::new(self.format.style()))
    }
}
