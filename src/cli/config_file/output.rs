//! The options of one output of `tail` or `serve`. They are its flags, and its keys in `--config`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::cli::dataset::DatasetArgs;
use crate::cli::format::FormatArgs;
use crate::cli::forward::{ForwardArgs, Payload};
use crate::cli::rules::RuleArgs;
use crate::cli::units;
use crate::cli::value_enum::value_enum;
use crate::dataset::manifest::IDLE_INTERVAL;
use crate::input::spool::WhenBehind;
use crate::output::StdoutStyle;
use crate::run::config::OutputConfig;
use crate::run::{Destination, Processing};

#[derive(clap::Args)]
pub struct OutputArgs {
    /// A folder, s3://, gs:// or az:// for a Parquet dataset, a receiver's URL, or - for stdout
    #[arg(long, short, value_name = "DEST", default_value = "-")]
    output: PathBuf,
    /// What this output of `serve` does when the spool is full [default: skip; a dataset blocks]
    #[arg(long, value_enum, value_name = "WHAT")]
    when_behind: Option<WhenBehind>,
    /// Write alerts instead of events, by these rules: builtin, a file or a folder; can be repeated
    #[arg(long, value_name = "RULES", num_args = 0..=1, default_missing_value = "builtin")]
    detect: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    live_dataset: LiveDatasetArgs,
    #[command(flatten)]
    forward: ForwardArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Parquet output")]
pub struct LiveDatasetArgs {
    /// Finish a Parquet file at the latest this long after its first event
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = units::duration)]
    flush_interval: Duration,
    /// Add a record to the manifest at least this often, even without events
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = manifest_interval)]
    manifest_interval: Duration,
    /// Pause reading while this much is committed and cannot be published
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = units::size)]
    max_unpublished: u64,
}

value_enum!(WhenBehind {
    /// Keep its events, and answer 503 to senders
    Block = "block",
    /// Drop its oldest events, and count the gap
    Skip = "skip",
});

fn manifest_interval(text: &str) -> Result<Duration, String> {
    match units::duration(text)? {
        interval if interval <= IDLE_INTERVAL => Ok(interval),
        _ => Err("expected at most 1h, since `dataset verify` reports a longer silence".into()),
    }
}

impl OutputArgs {
    /// A flag that was given, and that the outputs of `--config` do not inherit.
    pub fn given_own_flag(&self) -> Option<&'static str> {
        let detect = (!self.detect.is_empty()).then_some("--detect");
        self.forward.given_flag().or(detect).or(self.rules.given_flag())
    }

    pub fn config(&self, name: Option<String>, processing: Processing) -> Result<OutputConfig> {
        let destination = Destination::parse(&self.output)?;
        if let Some(flag) = self.forward.given_flag()
            && !matches!(destination, Destination::Http(_))
        {
            bail!("{flag} needs an --output that is an http:// or https:// URL");
        }
        if destination != Destination::Stdout {
            self.format.refuse_columns()?;
        }
        let payload = if self.detect.is_empty() { Payload::Events } else { Payload::Alerts };
        let http = self.forward.config(payload)?;
        let (style, alert_format) = match (payload, self.rules.given_flag()) {
            (Payload::Events, Some(flag)) => bail!("{flag} needs --detect"),
            (Payload::Events, None) => (self.format.style()?, None),
            _ if destination == Destination::Stdout => {
                (StdoutStyle::Json, Some(self.format.for_alerts()?))
            }
            _ => (StdoutStyle::Json, Some(http.protocol.alert_format())),
        };
        Ok(OutputConfig {
            name,
            destination,
            processing,
            when_behind: self.when_behind,
            detect: alert_format.map(|format| (self.rules.config(&self.detect), format)),
            style,
            http,
            dataset: self.dataset.config(),
            flush_interval: self.live_dataset.flush_interval,
            manifest_interval: self.live_dataset.manifest_interval,
            max_unpublished: self.live_dataset.max_unpublished,
        })
    }
}
