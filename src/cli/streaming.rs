//! The flags that `tail` and `serve` share.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::config_file::{self, OutputArgs};
use super::processing::ProcessingArgs;
use crate::dataset::manifest::WriterCommand;
use crate::run::Processing;
use crate::run::config::LiveConfig;
use crate::run::plan::LivePlan;
use crate::sys::exit::Done;
use crate::sys::stdout::write_stdout;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct StreamingArgs {
    /// Several named outputs, in YAML; each has these long flags as its keys
    #[arg(long, value_name = "FILE", conflicts_with_all = ["output", "when_behind"])]
    config: Option<PathBuf>,
    /// Report every error in the options and the files that they name, and exit
    #[arg(long)]
    pub check: bool,
    /// Where progress is saved; required with a bucket and --config [default: DEST/_state for a
    /// folder, and one in ~/.local/state/audit-proc for a URL]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The output that takes over the position of a run without --config, or the reverse
    #[arg(long, value_name = "NAME")]
    take_over: Option<String>,
    /// Give up a committed file that is lost, or an earlier dataset for which files still wait
    #[arg(long, value_name = "FILE|DEST")]
    abandon: Vec<String>,
    /// Serve /metrics, /healthz and /readyz here, as in 127.0.0.1:9881
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    processing: ProcessingArgs,
}

impl StreamingArgs {
    pub fn config(&self) -> Result<LiveConfig> {
        self.processing.selectors.refuse_lists_of_names()?;
        if let (Some(_), Some(flag)) = (&self.config, self.output.given_own_flag()) {
            bail!("with --config, {flag} belongs to an output in that file");
        }
        let from_flags = self.output.config(None, Processing::default())?;
        let outputs = match &self.config {
            Some(path) => config_file::read(path, &from_flags)?,
            None => vec![from_flags],
        };
        Ok(LiveConfig {
            outputs,
            processing: self.processing.config(),
            state_dir: self.state_dir.clone(),
            metrics_listen: self.metrics_listen,
            take_over: self.take_over.clone(),
            abandon: self.abandon.clone(),
            cloud: None,
        })
    }
}

/// Runs `--check`: resolves the outputs as `command` would, and starts none of them.
pub fn check(config: &LiveConfig, command: WriterCommand) -> Result<Done> {
    LivePlan::resolve(config, command)?;
    let names: Vec<_> = config.outputs.iter().map(|output| output.label()).collect();
    write_stdout(format!("no errors; the outputs are {}\n", names.join(", ")).as_bytes())?;
    Ok(Done::Clean)
}
