//! kube-apiserver's webhook backend.
//!
//! ```text
//! server -> request -> intake       -> recorder -> spool -> outputs
//! (I/O threads)        (--threads)     (1 thread)  or stdout
//! ```
//!
//! The recorder answers 200 once a batch is synced to the spool, or written to stdout.

mod access;
mod body;
mod budget;
mod connections;
mod intake;
mod kubeconfig;
mod metrics;
mod recorder;
mod refusal;
mod request;
mod server;
mod tls;
mod upload;
mod watched;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

pub use access::{AccessConfig, Gate};
use budget::Budget;
use intake::Setup;
pub use kubeconfig::kubeconfig;
use metrics::Counters;
pub use metrics::{Probes, SpoolMetrics, Throttle};
pub use recorder::BatchDestination;
use recorder::Recorder;
use request::{Handler, SYNC_THREADS};
pub use tls::TlsFiles;

use crate::input::spool::{RecentBatches, Staging};
use crate::output::StdoutStyle;
use crate::pipeline::Pipeline;
use crate::sys::signals::Stop;
use crate::sys::threads;

pub struct ServerConfig {
    pub listen: SocketAddr,
    pub gate: Gate,
    pub max_body: u64,
}

/// A server that has its port, and does not answer yet.
pub struct Webhook {
    config: ServerConfig,
    pipeline: Pipeline,
    counters: Arc<Counters>,
    runtime: Runtime,
    listener: TcpListener,
}

impl Webhook {
    pub fn bind(config: ServerConfig, pipeline: Pipeline, registry: &mut Registry) -> Result<Self> {
        let counters = Counters::register(registry);
        let runtime = runtime(pipeline.threads)?;
        let listener = runtime.block_on(async { server::bind(config.listen) })?;
        Ok(Self { config, pipeline, counters, runtime, listener })
    }

    /// Serves until `stop` is set, or stdout fails.
    pub fn serve(
        self,
        storage: BatchDestination,
        staging: Option<Staging>,
        recent: &mut RecentBatches,
        probes: Arc<Probes>,
        stop: &Stop,
    ) -> Result<()> {
        let Self { config, pipeline, counters, runtime, listener } = self;
        let (style, judges) = match &storage {
            BatchDestination::Spool(_, readers) => {
                let judges = readers.iter().filter(|reader| !reader.selectors.is_empty());
                (StdoutStyle::Json, Some(judges.cloned().collect()))
            }
            BatchDestination::Stdout(style, _) => (style.clone(), None),
        };
        let scheme = if config.gate.tls().is_some() { "https" } else { "http" };
        let (sender, jobs) = mpsc::channel();
        let mut recorder = Recorder {
            recent,
            pipeline: pipeline.clone(),
            counters: counters.clone(),
            probes,
            stop: stop.clone(),
            failed_at: None,
        };
        let cap = connections::cap();
        let handler = Handler {
            gate: config.gate,
            max_body: config.max_body,
            budget: Budget::new(),
            workers: Arc::new(Semaphore::new(pipeline.threads.get())),
            sync_slots: Arc::new(Semaphore::new(SYNC_THREADS)),
            large_bodies: Semaphore::new(cap),
            setup: Arc::new(Setup { pipeline, style, staging, judges }),
            recorder: sender,
            counters,
        };
        tracing::info!("listening on {scheme}://{}", listener.local_addr()?);

        std::thread::scope(|scope| {
            let recording = threads::spawn_essential(scope, stop, || recorder.run(jobs, storage))?;
            runtime.block_on(server::serve(listener, Arc::new(handler), cap, stop));
            // This drops the last requests and with them the handler, which ends the recorder.
            drop(runtime);
            threads::join(recording)
        })
    }
}

fn runtime(threads: NonZeroUsize) -> Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.get().div_ceil(2).min(4))
        .max_blocking_threads(threads.get() + SYNC_THREADS)
        .enable_all()
        .build()
        .context("cannot start the server's threads")
}
