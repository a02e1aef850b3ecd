//! What an operator learns of the cloud that is followed: lag, failures and gaps.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::now_millis;

#[derive(Debug)]
pub struct CloudHealth {
    /// The time up to which events have been fetched, in milliseconds.
    fetched_to: AtomicI64,
    failures: AtomicU64,
    is_failing: AtomicBool,
    gaps: AtomicU64,
}

impl Default for CloudHealth {
    /// Until the cloud has answered, the lag counts from the start of the process.
    fn default() -> Self {
        let (failures, is_failing, gaps) = Default::default();
        Self { fetched_to: now_millis().into(), failures, is_failing, gaps }
    }
}

impl CloudHealth {
    /// Notes a success, which has brought the events up to `time`.
    pub(super) fn note_fetched_to(&self, time: i64) {
        self.fetched_to.store(time, Relaxed);
        self.is_failing.store(false, Relaxed);
    }

    /// Returns whether the try before had failed too.
    pub(super) fn note_failure(&self) -> bool {
        self.failures.fetch_add(1, Relaxed);
        self.is_failing.swap(true, Relaxed)
    }

    pub(super) fn note_gap(&self) {
        self.gaps.fetch_add(1, Relaxed);
    }
}

impl Collector for CloudHealth {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let mut encode = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(out.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let lag = now_millis().saturating_sub(self.fetched_to.load(Relaxed)).max(0) as f64 / 1000.0;
        let help = "How far fetching from the cloud is behind the present.";
        encode("source_lag_seconds", help, &ConstGauge::new(lag))?;
        let is_failing = ConstGauge::new(i64::from(self.is_failing.load(Relaxed)));
        encode("source_failing", "1 while the last try to fetch has failed.", &is_failing)?;
        let failures = ConstCounter::new(self.failures.load(Relaxed));
        encode("source_failures", "Tries to fetch that failed.", &failures)?;
        let gaps = ConstCounter::new(self.gaps.load(Relaxed));
        encode("gaps", "Places in the source where events may be missing.", &gaps)
    }
}
