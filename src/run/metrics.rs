//! Prometheus metrics and health checks.

use std::convert::Infallible;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::AbortHandle;

use crate::pipeline::Totals;
use crate::state::State;

/// A connection serves one request and has this long for it.
const CLIENT_TIME: Duration = Duration::from_secs(10);

/// Past this, the oldest connection is closed: idle clients can neither use up the descriptors
/// that delivery needs nor keep a health check out.
const MAX_CLIENTS: usize = 64;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Metrics {
    /// Puts `audit_proc_` before every name.
    pub registry: Registry,
    /// What `/readyz` answers.
    pub ready: Arc<AtomicBool>,
}

impl Metrics {
    pub fn new(totals: Arc<Totals>, state: Option<Arc<State>>) -> Self {
        let mut registry = Registry::with_prefix("audit_proc");
        registry.register_collector(Box::new(PipelineMetrics { totals, state }));
        Self { registry, ready: Arc::new(AtomicBool::new(true)) }
    }

    /// Binds `address`, if there is one, and answers there on a thread of its own from now on.
    pub fn serve(self, address: Option<SocketAddr>) -> Result<()> {
        let Some(address) = address else { return Ok(()) };
        let cannot = || format!("cannot serve metrics on {address}");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address)).with_context(cannot)?;
        tracing::info!("metrics on http://{}", listener.local_addr().with_context(cannot)?);
        let accept = move || runtime.block_on(Arc::new(self).accept(listener));
        std::thread::Builder::new().spawn(accept).map(drop).with_context(cannot)
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut clients: Vec<AbortHandle> = Vec::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely out of descriptors, which trying again at once would not cure.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            clients.retain(|client| !client.is_finished());
            if clients.len() >= MAX_CLIENTS {
                clients.remove(0).abort();
            }
            let this = self.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(this.answer(&request)))
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .max_buf_size(16 << 10)
                .serve_connection(TokioIo::new(stream), service);
            let client = tokio::spawn(tokio::time::timeout(CLIENT_TIME, connection));
            clients.push(client.abort_handle());
        }
    }

    fn answer<B>(&self, request: &Request<B>) -> Response<String> {
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "use GET");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        match request.uri().path() {
            "/metrics" => self.scrape(),
            "/readyz" if !self.ready.load(Ordering::Relaxed) => {
                plain(StatusCode::SERVICE_UNAVAILABLE, "not ready")
            }
            "/healthz" | "/readyz" => plain(StatusCode::OK, "ok"),
            _ => plain(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
        }
    }

    fn scrape(&self) -> Response<String> {
        let mut body = String::new();
        match text::encode(&mut body, &self.registry) {
            Ok(()) => respond(StatusCode::OK, OPEN_METRICS, body),
            Err(_) => plain(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics"),
        }
    }
}

fn plain(status: StatusCode, message: &str) -> Response<String> {
    respond(status, "text/plain; charset=utf-8", format!("{message}\n"))
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// The metrics of every streaming command. They are read at each scrape, and cost nothing between.
struct PipelineMetrics {
    totals: Arc<Totals>,
    state: Option<Arc<State>>,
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
        let since_1970 = state.last_commit().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let name = "last_commit_timestamp_seconds";
        let help = "When this process last saved a position; 0 if it has not yet.";
        let metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        ConstGauge::new(since_1970.unwrap_or_default().as_secs_f64()).encode(metric)
    }
}
