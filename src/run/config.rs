//! What `tail` and `serve` are asked to do, from flags or from a file.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::destination::{DatasetConfig, Destination};
use super::processing::Processing;
use crate::dataset::manifest::WriterCommand;
use crate::detect::RuleConfig;
use crate::input::cloud::CloudSource;
use crate::input::spool::WhenBehind;
use crate::output::StdoutStyle;
use crate::output::alerts::AlertFormat;
use crate::output::http::HttpConfig;

pub struct LiveConfig {
    /// Either one without a name, or any number with names.
    pub outputs: Vec<OutputConfig>,
    /// The options of the command line, which apply to all outputs.
    pub processing: Processing,
    pub state_dir: Option<PathBuf>,
    pub metrics_listen: Option<SocketAddr>,
    /// The named output that a position passes to or from, when `--config` comes or goes.
    pub take_over: Option<String>,
    /// Committed files, and datasets with such files, that the user has given up.
    pub abandon: Vec<String>,
    /// What `tail` follows, unless that is files.
    pub cloud: Option<CloudConfig>,
}

pub struct CloudConfig {
    pub source: CloudSource,
    pub max_lateness: Option<Duration>,
    pub poll_interval: Option<Duration>,
    pub max_spool: u64,
}

pub struct OutputConfig {
    pub name: Option<String>,
    pub destination: Destination,
    /// Narrows what [`LiveConfig::processing`] keeps.
    pub processing: Processing,
    pub when_behind: Option<WhenBehind>,
    /// With rules, the output gets alerts in the place of events.
    pub detect: Option<(RuleConfig, AlertFormat)>,
    pub style: StdoutStyle,
    pub http: HttpConfig,
    pub dataset: DatasetConfig,
    pub flush_interval: Duration,
    pub manifest_interval: Duration,
    pub max_unpublished: u64,
}

impl LiveConfig {
    pub fn has_names(&self) -> bool {
        self.outputs.iter().any(|output| output.name.is_some())
    }

    /// Whether events pass the command line's options once for all outputs, and are then spooled.
    pub fn processes_before_spool(&self, command: WriterCommand) -> bool {
        let is_stateless = |cloud: &CloudConfig| {
            let is_stdout = !self.has_names() && self.outputs[0].destination == Destination::Stdout;
            is_stdout && self.state_dir.is_none() && !cloud.source.needs_state()
        };
        command == WriterCommand::Serve || self.cloud.as_ref().is_some_and(|it| !is_stateless(it))
    }

    /// The output that metrics without an `output` label describe: the first dataset, if any.
    pub fn main_output(&self) -> usize {
        self.outputs.iter().position(|output| output.destination.is_dataset()).unwrap_or(0)
    }
}

impl OutputConfig {
    /// The output's name in metrics and messages.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or("default")
    }

    pub fn when_behind(&self) -> WhenBehind {
        let default =
            if self.destination.is_dataset() { WhenBehind::Block } else { WhenBehind::Skip };
        self.when_behind.unwrap_or(default)
    }
}
