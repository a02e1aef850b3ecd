//! The alerts of each output that detects, by rule and severity.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;

use crate::output::alerts::Detection;

/// The name and the detection of each output that raises alerts.
pub struct AlertMetrics(pub Vec<(String, Arc<Detection>)>);

impl fmt::Debug for AlertMetrics {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("AlertMetrics")
    }
}

impl Collector for AlertMetrics {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        let help = "Alerts raised, by rule and severity.";
        let mut family = out.encode_descriptor("output_alerts", help, None, MetricType::Counter)?;
        for (output, detection) in &self.0 {
            for ((severity, title), count) in detection.counts() {
                let labels =
                    [("output", &**output), ("rule", &title), ("severity", severity.name())];
                ConstCounter::new(count).encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}
