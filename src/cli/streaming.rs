//! The flags that `tail` and `serve` share.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::dataset::DatasetArgs;
use super::format::FormatArgs;
use super::processing::ProcessingArgs;
use super::units;
use crate::run::live::LiveConfig;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct StreamingArgs {
    /// A folder or s3://bucket/prefix for a Parquet dataset, or - for stdout
    #[arg(long, short, value_name = "DEST", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    format: FormatArgs,
    /// Where progress is saved; required with S3 [default: DEST/_state for a folder]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Finish a Parquet file at the latest this long after its first event
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = units::duration)]
    flush_interval: Duration,
    /// Serve /metrics, /healthz and /readyz here, as in 127.0.0.1:9881
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

impl StreamingArgs {
    pub fn config(&self) -> LiveConfig {
        LiveConfig {
            output: self.output.clone(),
            style: self.format.style(),
            state_dir: self.state_dir.clone(),
            flush_interval: self.flush_interval,
            metrics_listen: self.metrics_listen,
            dataset: self.dataset.config(),
            processing: self.processing.config(),
        }
    }
}
