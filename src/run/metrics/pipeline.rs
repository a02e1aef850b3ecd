//! What was read, kept and dropped.

use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::pipeline::Totals;
use crate::state::State;

/// A time as a metric, in which 0 stands for none.
pub fn seconds_since_1970(time: Option<SystemTime>) -> f64 {
    time.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default().as_secs_f64()
}

/// The metrics of every streaming command. They are read at each scrape, and cost nothing between.
pub struct PipelineMetrics {
    pub totals: Arc<Totals>,
    pub state: Option<Arc<State>>,
}

impl fmt::Debug for PipelineMetrics {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.totals.fmt(out)
    }
}

impl Collector for PipelineMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let tally = self.totals.get();
        let counters = [
            ("events_read", "Events read, whether kept or dropped.", tally.read()),
            ("events_kept", "Events passed on to the output.", tally.kept),
            ("events_dropped", "Events left out by the selectors or the policy.", tally.dropped),
            ("events_redacted", "Kept events that redaction has changed.", tally.redacted),
            ("records_rejected", "Records that could not be read as events.", tally.rejected),
            ("records_skipped", "Records of other programs among the events.", tally.skipped),
            ("read_bytes", "Bytes read, after decompression.", tally.read_bytes),
            ("kept_bytes", "Bytes of kept events, after policy and redaction.", tally.kept_bytes),
            ("dropped_bytes", "Bytes of dropped events.", tally.dropped_bytes),
            ("rejected_bytes", "Bytes of rejected records.", tally.rejected_bytes),
        ];
        for (name, help, value) in counters {
            let metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            ConstCounter::new(value).encode(metric)?;
        }

        let Some(state) = &self.state else { return Ok(()) };
        let help = "When this process last saved a position; 0 if it has not yet.";
        let time = seconds_since_1970(state.last_commit());
        encode_gauge(&mut encoder, "last_commit_timestamp_seconds", help, time)
    }
}

pub fn encode_gauge(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    value: f64,
) -> fmt::Result {
    ConstGauge::new(value).encode(out.encode_descriptor(name, help, None, MetricType::Gauge)?)
}
