//! `audit-proc convert`.

use std::path::PathBuf;

use anyhow::Result;

use super::dataset::DatasetArgs;
use super::processing::ProcessingArgs;
use crate::run::convert::{ConvertConfig, Shard};
use crate::sys::exit::Done;

/// Write the events of files, folders or stdin to Parquet
///
/// Into a dataset it can be run again, whole or after a crash, and adds only what is missing.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc convert audit.log --output audit.parquet
  audit-proc convert /var/log/kubernetes/ --output archive/ --policy builtin:default
  audit-proc convert s3://logs/raw --output s3://logs/audit --cluster prod --shard 0/4")]
pub struct ConvertArgs {
    /// Files, folders, buckets or eks://CLUSTER, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// A name ending in .parquet for one file; a folder, s3://, gs:// or az:// for a dataset
    #[arg(long, short, value_name = "DEST")]
    output: PathBuf,
    /// Replace the output if it is one file that exists
    #[arg(long)]
    force: bool,
    /// Take only share I of N of the input files; I counts from 0
    #[arg(long, value_name = "I/N", value_parser = Shard::parse)]
    shard: Option<Shard>,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

impl ConvertArgs {
    pub fn run(self) -> Result<Done> {
        let Self { inputs, output, force, shard, dataset, processing } = self;
        let (dataset, processing) = (dataset.config(), processing.config());
        ConvertConfig { inputs, output, force, shard, dataset, processing }.run()
    }
}
