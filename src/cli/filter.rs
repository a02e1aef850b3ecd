//! `audit-proc filter`.

use std::path::PathBuf;

use anyhow::Result;

use super::format::FormatArgs;
use super::forward::{Payload, StoredOutputArgs};
use super::processing::ProcessingArgs;
use super::value_enum::value_enum;
use crate::query::output_order::{EventSort, OutputOrder};
use crate::run::filter;
use crate::sys::exit::Done;

/// Write the events of files, folders or stdin that pass the selectors and the policy
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc filter audit.log --policy builtin:default > kept.log
  audit-proc filter /var/log/kubernetes/ --verb delete --resource deployments -n shop
  audit-proc filter cp0/ cp1/ --user '!system:*' --per-request --sort time --last 20
  audit-proc filter archive/ --verb '!watch' --since 1h --sort duration --top 10
  audit-proc filter audit.log --resource secrets --columns time,user,verb,object > secrets.csv
  kubectl logs -n kube-system kube-apiserver-cp0 | audit-proc filter --code 403 --since 2h
  audit-proc filter archive/ --since 7d --output https://search:9200/audit --protocol opensearch")]
pub struct FilterArgs {
    /// Files, folders, buckets or eks://CLUSTER, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
    /// Write the events in this order, not in that of the input
    #[arg(long, value_enum, value_name = "BY")]
    sort: Option<EventSort>,
    /// Write each request once, at its last stage, even if that is unfinished
    #[arg(long)]
    per_request: bool,
    /// Write only the first N events
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    #[arg(conflicts_with = "last")]
    top: Option<u64>,
    /// Write only the last N events
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    last: Option<u64>,
    #[command(flatten)]
    output: StoredOutputArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

value_enum!(EventSort {
    /// Oldest first
    Time = "time",
    /// Slowest first
    Duration = "duration",
});

impl FilterArgs {
    pub fn run(self) -> Result<Done> {
        let processing = self.processing.config();
        let order = OutputOrder {
            per_request: self.per_request,
            sort: self.sort,
            top: self.top,
            last: self.last,
        };
        let Some((receiver, retry_for)) = self.output.receiver(Payload::Events)? else {
            if self.format.is_arrow()? {
                return filter::to_arrow(&self.inputs, &processing, order);
            }
            return filter::to_stdout(&self.inputs, &processing, order, self.format.style()?);
        };
        self.format.refuse_columns()?;
        filter::to_receiver(&self.inputs, &processing, order, receiver, retry_for)
    }
}
