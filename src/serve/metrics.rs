//! What `serve` tells its operator: its own metrics, and a log that no sender can flood.

use std::collections::HashMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::refusal::RequestRefusal;
use crate::input::spool::Spool;
use crate::sys::guard::lock;

const ACKNOWLEDGEMENT_SECONDS: [f64; 13] =
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0];

/// What `/readyz` and `/healthz` answer.
pub struct Probes {
    pub is_ready: AtomicBool,
    /// Only a fault that a restart would cure makes the server unhealthy.
    pub is_healthy: AtomicBool,
}

impl Default for Probes {
    fn default() -> Self {
        Self { is_ready: AtomicBool::new(true), is_healthy: AtomicBool::new(true) }
    }
}

pub struct Counters {
    requests: Family<[(&'static str, u16); 1], Counter>,
    pub acknowledgement: Histogram,
    pub resends: Counter,
    lost_batches: Counter,
    pub failed_handshakes: Counter,
    pub connections: Gauge,
    pub log: Throttle,
}

impl Counters {
    pub fn register(registry: &mut Registry) -> Arc<Self> {
        let this = Self {
            requests: Family::default(),
            acknowledgement: Histogram::new(ACKNOWLEDGEMENT_SECONDS),
            resends: Counter::default(),
            lost_batches: Counter::default(),
            failed_handshakes: Counter::default(),
            connections: Gauge::default(),
            log: Throttle::default(),
        };
        // A series that starts at 1 shows no increase, so alerts would miss the first refusal.
        for code in [200, 400, 401, 403, 408, 413, 503] {
            drop(this.requests.get_or_create(&[("code", code)]));
        }
        let registry = registry.sub_registry_with_prefix("webhook");
        registry.register("requests", "Requests answered, by status", this.requests.clone());
        let help = "Time from a request's headers to its 200";
        registry.register("acknowledgement_seconds", help, this.acknowledgement.clone());
        for (name, help, counter) in [
            ("resends", "Batches that were stored before, and not again", &this.resends),
            ("lost_batches", "Requests refused as larger than --max-body", &this.lost_batches),
            ("failed_handshakes", "TLS handshakes that failed", &this.failed_handshakes),
        ] {
            registry.register(name, help, counter.clone());
        }
        registry.register("connections", "Open connections", this.connections.clone());
        Arc::new(this)
    }

    pub fn answered(&self, status: StatusCode) {
        self.requests.get_or_create(&[("code", status.as_u16())]).inc();
    }

    pub fn refused(&self, refusal: &RequestRefusal, peer: SocketAddr) {
        let status = refusal.status();
        self.answered(status);
        let message = format_args!("answered {} to {peer}: {refusal}", status.as_u16());
        if let RequestRefusal::TooLarge(_) = refusal {
            self.lost_batches.inc();
            tracing::error!("{message}");
        } else {
            self.log.warn(status.canonical_reason().unwrap_or_default(), message);
        }
    }
}

/// Lets through ten warnings a minute on each topic.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<&'static str, (Instant, u32)>>);

impl Throttle {
    pub fn warn(&self, topic: &'static str, message: fmt::Arguments) {
        let mut topics = lock(&self.0);
        let (since, count) = topics.entry(topic).or_insert((Instant::now(), 0));
        if since.elapsed() > Duration::from_secs(60) {
            (*since, *count) = (Instant::now(), 0);
        }
        *count += 1;
        match *count {
            ..10 => tracing::warn!("{message}"),
            10 => tracing::warn!("{message} (no more like this for up to a minute)"),
            _ => {}
        }
    }
}

/// Reads the spool's figures when they are asked for.
pub struct SpoolMetrics {
    pub spool: Arc<Spool>,
    pub limit: u64,
    /// The consumer whose unread bytes stand for the spool's.
    pub main_consumer: usize,
}

impl fmt::Debug for SpoolMetrics {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("SpoolMetrics")
    }
}

impl Collector for SpoolMetrics {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let mut encode = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(out.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let gauge = |bytes: u64| ConstGauge::new(bytes as f64);
        encode("spool_bytes", "Size of the spool on disk.", &gauge(self.spool.bytes()))?;
        encode("spool_limit_bytes", "The value of --max-spool.", &gauge(self.limit))?;
        let unread = gauge(self.spool.unread_bytes(self.main_consumer));
        encode("spool_unread_bytes", "Spooled, and not yet converted.", &unread)?;
        let damaged = ConstCounter::new(self.spool.damaged_bytes());
        encode("spool_damaged_bytes", "Found damaged in the spool, or missing.", &damaged)
    }
}
