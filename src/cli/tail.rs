//! `audit-proc tail`.

use std::path::PathBuf;

use anyhow::Result;

use super::streaming::{self, StreamingArgs};
use super::value_enum::value_enum;
use crate::dataset::manifest::WriterCommand;
use crate::input::follow::StartPoint;
use crate::run;
use crate::sys::exit::Done;

/// Follow live logs through rotation, to stdout, a receiver, or exactly once into a dataset
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc tail /var/log/kube-audit.log --from end --verb delete
  audit-proc tail /var/log/kube-audit.log --policy builtin:default --output archive/
  audit-proc tail /var/log/kube-audit.log --from oldest --state-dir state/ | your-shipper
  audit-proc tail /var/log/kube-audit.log --config outputs.yaml --state-dir state/

SIGHUP reloads the policies. SIGINT and SIGTERM finish the open files and stop.")]
pub struct TailArgs {
    /// The files that servers write to; their backups are found beside them
    #[arg(value_name = "FILE", required_unless_present = "check")]
    files: Vec<PathBuf>,
    /// Where to begin a log that has no saved position
    #[arg(long, value_enum, value_name = "WHERE", default_value_t = StartPoint::LiveFile)]
    from: StartPoint,
    #[command(flatten)]
    streaming: StreamingArgs,
}

value_enum!(StartPoint {
    /// The start of the live file
    LiveFile = "start",
    /// Only what is written from now on
    End = "end",
    /// The oldest backup
    OldestBackup = "oldest",
});

impl TailArgs {
    pub fn run(self) -> Result<Done> {
        let config = self.streaming.config()?;
        if self.streaming.check {
            return streaming::check(&config, WriterCommand::Tail);
        }
        run::tail::run(&config, &self.files, self.from)
    }
}
