//! Prometheus metrics and health checks.

mod alerts;
mod outputs;
mod pipeline;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::AbortHandle;

use self::alerts::AlertMetrics;
pub use self::outputs::Lag;
use self::outputs::OutputMetrics;
use self::pipeline::PipelineMetrics;
use super::config::LiveConfig;
use super::outputs::Output;
use crate::pipeline::Totals;
use crate::serve::Probes;
use crate::state::State;

/// A connection serves one request and has this long for it.
const CLIENT_TIME: Duration = Duration::from_secs(10);

/// Past this many connections, the oldest is closed: idle clients can neither use up the
/// descriptors that delivery needs nor keep a health check out.
const MAX_CLIENTS: usize = 64;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Metrics {
    /// Puts `audit_proc_` before every name.
    pub registry: Registry,
    pub probes: Arc<Probes>,
}

impl Metrics {
    pub fn new(totals: Arc<Totals>, state: Option<Arc<State>>) -> Self {
        let mut registry = Registry::with_prefix("audit_proc");
        registry.register_collector(Box::new(PipelineMetrics { totals, state }));
        Self { registry, probes: Arc::default() }
    }

    /// `lag` says where to measure the lag of the output with that index.
    pub fn add_outputs(
        &mut self,
        config: &LiveConfig,
        outputs: &[Output],
        lag: impl Fn(usize) -> Lag,
    ) {
        self.registry.register_collector(Box::new(OutputMetrics::new(config, outputs, lag)));
        self.add_alerts(config, outputs);
    }

    pub fn add_alerts(&mut self, config: &LiveConfig, outputs: &[Output]) {
        let detecting =
            config.outputs.iter().zip(outputs).filter_map(|(own, output)| {
                Some((own.label().to_owned(), output.detection.clone()?))
            });
        self.registry.register_collector(Box::new(AlertMetrics(detecting.collect())));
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
            "/readyz" if !self.probes.is_ready.load(Ordering::Relaxed) => {
                plain(StatusCode::SERVICE_UNAVAILABLE, "not ready")
            }
            "/healthz" if !self.probes.is_healthy.load(Ordering::Relaxed) => {
                plain(StatusCode::SERVICE_UNAVAILABLE, "the spool is gone")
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
