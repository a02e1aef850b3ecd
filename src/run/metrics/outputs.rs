//! Each output's lag, failures and gaps, and the files that wait to be published.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::pipeline::{encode_gauge, seconds_since_1970};
use crate::dataset::write::{Backlog, Publisher};
use crate::input::follow;
use crate::input::spool::Spool;
use crate::output::OutputHealth;
use crate::pipeline::Totals;
use crate::run::config::LiveConfig;
use crate::run::outputs::Output;
use crate::state::State;

/// Where the events wait that an output has not read yet.
pub enum Lag {
    InLogs(follow::Health),
    /// The spool, and the index of the output's consumer in it.
    InSpool(Arc<Spool>, usize),
}

pub struct OutputMetrics(Vec<MeasuredOutput>);

struct MeasuredOutput {
    name: String,
    totals: Arc<Totals>,
    health: Arc<OutputHealth>,
    state: Option<Arc<State>>,
    publisher: Option<Publisher>,
    lag: Lag,
}

/// A metric's name without `audit_proc_output_`, its help, and how it is read.
type Series<T> = (&'static str, &'static str, fn(&MeasuredOutput) -> T);

const COUNTERS: [Series<u64>; 6] = [
    ("events", "Events passed on to the output.", |it| it.totals.get().kept),
    ("failures", "Tries to deliver that failed.", |it| it.health.failures.load(Relaxed)),
    ("refused_events", "Events that the receiver refused for good.", |it| {
        it.health.refused_events.load(Relaxed)
    }),
    ("shortened_events", "Events that were sent shortened for their size.", |it| {
        it.health.shortened_events.load(Relaxed)
    }),
    ("gaps", "Places where the output may lack events.", |it| it.health.gaps.count()),
    ("skipped_bytes", "Bytes of the spool that were skipped to make room.", |it| match &it.lag {
        Lag::InLogs(_) => 0,
        Lag::InSpool(spool, index) => spool.consumer(*index).skipped_bytes(),
    }),
];

const GAUGES: [Series<f64>; 5] = [
    ("behind_bytes", "Bytes of the logs or the spool not read yet.", |it| match &it.lag {
        Lag::InLogs(logs) => logs.bytes_behind() as f64,
        Lag::InSpool(spool, index) => spool.unread_bytes(*index) as f64,
    }),
    ("failing", "1 while the last try has failed.", |it| it.health.is_failing.load(Relaxed).into()),
    ("credentials_refused", "1 while the receiver refuses the credentials.", |it| {
        it.health.credentials_refused.load(Relaxed).into()
    }),
    (
        "last_commit_timestamp_seconds",
        "When this process last saved its position; 0 if it has not yet.",
        |it| seconds_since_1970(it.state.as_ref().and_then(|state| state.last_commit())),
    ),
    ("unpublished_files", "Files that are committed and not published.", |it| {
        it.backlog().files as f64
    }),
];

impl OutputMetrics {
    pub fn new(config: &LiveConfig, outputs: &[Output], lag: impl Fn(usize) -> Lag) -> Self {
        let measured = outputs.iter().enumerate().map(|(index, output)| MeasuredOutput {
            name: config.outputs[index].label().to_owned(),
            totals: output.pipeline.totals.clone(),
            health: output.health.clone(),
            state: output.state.clone(),
            publisher: output.publisher.clone(),
            lag: lag(index),
        });
        Self(measured.collect())
    }

    fn encode_series<T, M: EncodeMetric>(
        &self,
        out: &mut DescriptorEncoder,
        all: &[Series<T>],
        metric: fn(T) -> M,
    ) -> fmt::Result {
        for (name, help, read) in all {
            let Some(kind) = self.0.first().map(|it| metric(read(it)).metric_type()) else { break };
            let name = format!("output_{name}");
            let mut family = out.encode_descriptor(&name, help, None, kind)?;
            for output in &self.0 {
                metric(read(output)).encode(family.encode_family(&[("output", &*output.name)])?)?;
            }
        }
        Ok(())
    }
}

impl MeasuredOutput {
    fn backlog(&self) -> Backlog {
        self.publisher.as_ref().map(Publisher::backlog).unwrap_or_default()
    }
}

impl fmt::Debug for OutputMetrics {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("OutputMetrics")
    }
}

impl Collector for OutputMetrics {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        self.encode_series(&mut out, &COUNTERS, ConstCounter::new)?;
        self.encode_series(&mut out, &GAUGES, ConstGauge::new)?;
        let backlogs: Vec<Backlog> = self.0.iter().map(MeasuredOutput::backlog).collect();
        let files: u64 = backlogs.iter().map(|backlog| backlog.files).sum();
        let bytes: u64 = backlogs.iter().map(|backlog| backlog.bytes).sum();
        let oldest = seconds_since_1970(backlogs.iter().filter_map(|backlog| backlog.oldest).min());
        let help = "Files that are committed and not published.";
        encode_gauge(&mut out, "unpublished_files", help, files as f64)?;
        encode_gauge(&mut out, "unpublished_bytes", "Their size.", bytes as f64)?;
        let help = "When the oldest was written; 0 if there is none.";
        encode_gauge(&mut out, "unpublished_oldest_timestamp_seconds", help, oldest)
    }
}
