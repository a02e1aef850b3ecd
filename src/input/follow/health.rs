//! What an operator learns of the followed logs: gaps, and how much is still unread.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::listing::shown;
use crate::event::time;
use crate::input::local_file::FileStamp;
use crate::pipeline::{Gap, Gaps};
use crate::sys::guard::lock;

#[derive(Debug, Clone, Default)]
pub struct Health {
    gaps: Arc<Gaps>,
    /// What is unread of each log. Only a metric depends on it, so it stays usable after a panic.
    unread: Arc<Mutex<BTreeMap<PathBuf, Unread>>>,
}

#[derive(Debug, Clone)]
struct Unread {
    /// The files that are being read or wait for it. They are measured at each scrape, so that the
    /// answer is right even while the reader is held up by its output.
    open_files: Vec<Weak<File>>,
    /// The size of the backups that are not open yet.
    backlog_bytes: u64,
}

impl Health {
    pub fn new(gaps: Arc<Gaps>) -> Self {
        Self { gaps, unread: Arc::default() }
    }

    /// Reports that events may be missing between the times `after` and `before`. `cause` says what
    /// became of `file`.
    pub(super) fn report(&self, file: &Path, cause: &str, after: Option<i64>, before: Option<i64>) {
        let [last, next] = [after, before].map(|micros| match micros {
            Some(micros) => time::exact_time(micros),
            None => "an unknown time".to_owned(),
        });
        let cause = format!("{} {cause}", shown(file));
        self.gaps.note(Gap { cause: cause.clone(), after, before });
        tracing::error!(
            "gap: {cause}; events may be missing between the last one delivered, at {last}, \
             and the next one found, at {next}"
        );
    }

    pub(super) fn set_unread(&self, log: &Path, open_files: Vec<Weak<File>>, backlog_bytes: u64) {
        let unread = Unread { open_files, backlog_bytes };
        lock(&self.unread).insert(log.into(), unread);
    }

    pub fn bytes_behind(&self) -> u64 {
        let logs = lock(&self.unread).clone();
        let mut behind = 0;
        for (log, Unread { open_files, backlog_bytes }) in logs {
            behind += backlog_bytes;
            let mut unopened = FileStamp::at(&log);
            for mut file in open_files.iter().filter_map(Weak::upgrade) {
                let (Ok(metadata), Ok(read)) = (file.metadata(), file.stream_position()) else {
                    continue;
                };
                behind += metadata.len().saturating_sub(read);
                unopened.take_if(|live| live.is_same_file(&FileStamp::of(&metadata)));
            }
            behind += unopened.map_or(0, |live| live.size);
        }
        behind
    }
}

impl Collector for Health {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let help = "Places in the logs where events may be missing.";
        let gaps = ConstCounter::new(self.gaps.count());
        gaps.encode(encoder.encode_descriptor("gaps", help, None, MetricType::Counter)?)?;
        let help = "Bytes of the logs that have not been read yet, as they are stored.";
        let metric = encoder.encode_descriptor("behind_bytes", help, None, MetricType::Gauge)?;
        ConstGauge::new(self.bytes_behind()).encode(metric)
    }
}
