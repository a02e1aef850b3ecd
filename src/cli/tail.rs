//! `audit-proc tail`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::streaming::{self, StreamingArgs};
use super::units;
use super::value_enum::value_enum;
use crate::dataset::manifest::WriterCommand;
use crate::input::cloud::CloudSource;
use crate::input::follow::StartPoint;
use crate::run;
use crate::run::config::{CloudConfig, LiveConfig};
use crate::sys::exit::Done;

const DEFAULT_MAX_SPOOL: u64 = 4 << 30;

/// Follow live logs or a managed cluster, to stdout, a receiver, or exactly once into a dataset
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc tail /var/log/kube-audit.log --from end --verb delete
  audit-proc tail /var/log/kube-audit.log --policy builtin:default --output archive/
  audit-proc tail /var/log/kube-audit.log --from oldest --state-dir state/ | your-shipper
  audit-proc tail /var/log/kube-audit.log --config outputs.yaml --state-dir state/
  audit-proc tail eks://prod --output s3://audit/prod --state-dir state/
  audit-proc tail pubsub://my-project/audit --output gs://audit/prod --state-dir state/
  audit-proc tail az://insights-logs-kube-audit/ --output az://audit/prod --state-dir state/

SIGHUP reloads the policies. SIGINT and SIGTERM finish the open files and stop.")]
pub struct TailArgs {
    /// The files that servers write to, whose backups are found beside them; or one of
    /// eks://CLUSTER, pubsub://PROJECT/SUBSCRIPTION, and a prefix in s3://, gs:// or az://
    #[arg(value_name = "SOURCE", required_unless_present = "check")]
    files: Vec<PathBuf>,
    /// Where to begin a log that has no saved position
    #[arg(long, value_enum, value_name = "WHERE", default_value_t = StartPoint::LiveFile)]
    from: StartPoint,
    /// How late an event may show up [default: 15m for eks:// and for pieces in pubsub://; 1d for a
    /// bucket]
    #[arg(long, value_name = "TIME", value_parser = units::duration, help_heading = "Clouds")]
    max_lateness: Option<Duration>,
    /// The pause between two looks [default: 2s for eks://; for a bucket, 1s for each listing, and
    /// at least 5s]
    #[arg(long, value_name = "TIME", value_parser = units::duration, help_heading = "Clouds")]
    poll_interval: Option<Duration>,
    /// Pause fetching while this much waits on disk for the outputs [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size, help_heading = "Clouds")]
    max_spool: Option<u64>,
    #[command(flatten)]
    streaming: StreamingArgs,
}

value_enum!(StartPoint {
    /// The start of the live file; in CloudWatch or a bucket, the last hour
    LiveFile = "start",
    /// Only what is written from now on
    End = "end",
    /// The oldest backup, or all that the cloud still has
    OldestBackup = "oldest",
});

impl TailArgs {
    pub fn run(self) -> Result<Done> {
        let config = LiveConfig { cloud: self.cloud()?, ..self.streaming.config()? };
        if self.streaming.check {
            return streaming::check(&config, WriterCommand::Tail);
        }
        match &config.cloud {
            Some(cloud) => run::tail_cloud::run(&config, cloud, self.from),
            None => run::tail::run(&config, &self.files, self.from),
        }
    }

    fn cloud(&self) -> Result<Option<CloudConfig>> {
        let Self { max_lateness, poll_interval, max_spool, .. } = *self;
        let open = |name: &PathBuf| CloudSource::open(&name.to_string_lossy()).transpose();
        let Some(source) = self.files.iter().find_map(open).transpose()? else {
            let is_given = max_lateness.or(poll_interval).is_some() || max_spool.is_some();
            ensure!(
                !is_given || self.files.is_empty(),
                "--max-lateness, --poll-interval and --max-spool are for a cloud, not for files"
            );
            return Ok(None);
        };
        ensure!(self.files.len() == 1, "{source} must be the only source; run one `tail` for each");
        let max_spool = max_spool.unwrap_or(DEFAULT_MAX_SPOOL);
        Ok(Some(CloudConfig { source, max_lateness, poll_interval, max_spool }))
    }
}
