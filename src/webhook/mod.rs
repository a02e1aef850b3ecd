//! kube-apiserver's webhook backend.
//!
//! ```text
//! server -> request -> intake       -> recorder -> spool -> delivery -> dataset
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
use std::thread::{Scope, ScopedJoinHandle};

use anyhow::{Context, Result, anyhow};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

pub use access::{Access, Gate};
use budget::Budget;
use intake::Setup;
pub use kubeconfig::kubeconfig;
use metrics::{Counters, SpoolMetrics};
use recorder::Recorder;
use request::{Handler, SYNC_THREADS};
pub use tls::TlsFiles;

use crate::delivery::{Dataset, State, deliver, disk};
use crate::metrics::Metrics;
use crate::output::Style;
use crate::pipeline::Pipeline;
use crate::signals::Stop;
use crate::spool::{self, Reader, Seen, Space, Spool, Staging, Writer};

pub struct Webhook {
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub gate: Gate,
    pub max_body: u64,
    pub max_spool: u64,
    pub pipeline: Pipeline,
    pub metrics: Metrics,
    pub stop: Stop,
}

impl Webhook {
    /// Serves until `stop` is set, and then commits all that was acknowledged.
    pub fn into_dataset(mut self, dataset: &Dataset, state: &Arc<State>) -> Result<()> {
        let mut seen = Seen::open(state)?;
        let spool = Spool::open(state.clone(), self.max_spool, &mut seen)?;
        let figures = SpoolMetrics { spool: spool.clone(), limit: self.max_spool };
        self.metrics.registry.register_collector(Box::new(figures));
        // What is in the spool has been filtered and counted already.
        let pass_through =
            Pipeline { processor: Arc::default(), totals: Arc::default(), ..self.pipeline.clone() };
        let (mut writer, closed) = (Writer::new(spool.clone()), Stop::default());

        std::thread::scope(|scope| {
            let delivery = spawn(scope, self.stop.clone(), || {
                deliver(&pass_through, state, dataset, &closed, || {
                    Ok(Box::new(Reader::new(spool.clone(), closed.clone())?))
                })
            })?;
            let closing = SetOnDrop(closed.clone());
            let served =
                self.serve(Style::Json, Some(spool.staging()), &mut seen, Some(&mut writer));
            drop(closing);
            served.and(join(delivery))
        })?;
        while writer.free_segment(&mut seen)? {}
        Ok(())
    }

    /// Serves until `stop` is set, or stdout fails.
    pub fn into_stdout(self, style: Style, state: Option<&State>) -> Result<()> {
        let mut seen = state.map(Seen::open).transpose()?.unwrap_or_default();
        if let Some(folder) = state.map(Spool::folder_in)
            && disk::list(&folder)?.iter().any(|path| spool::segment_start(path).is_some())
        {
            let folder = folder.display();
            tracing::warn!("{folder} holds events that wait for a run with --output");
        }
        let folder = state.map_or_else(std::env::temp_dir, |state| state.folder().to_owned());
        let staging = Staging::scratch(Space::new(&folder, self.max_spool));
        let is_usable = staging.create().inspect_err(|error| {
            tracing::warn!(
                "{error:#}; large batches will wait in memory. Set TMPDIR or --state-dir"
            );
        });
        self.serve(style, is_usable.is_ok().then_some(staging), &mut seen, None)
    }

    fn serve(
        mut self,
        style: Style,
        staging: Option<Staging>,
        seen: &mut Seen,
        spool: Option<&mut Writer>,
    ) -> Result<()> {
        let counters = Counters::register(&mut self.metrics.registry);
        let runtime = runtime(self.pipeline.threads)?;
        let listener = runtime.block_on(async { server::bind(self.listen) })?;
        let scheme = if self.gate.tls().is_some() { "https" } else { "http" };
        let (sender, jobs) = mpsc::channel();
        let mut recorder = Recorder {
            seen,
            pipeline: self.pipeline.clone(),
            counters: counters.clone(),
            ready: self.metrics.ready.clone(),
            stop: self.stop.clone(),
            failed_at: None,
        };
        let cap = connections::cap();
        let handler = Handler {
            gate: self.gate,
            max_body: self.max_body,
            budget: Budget::new(),
            workers: Arc::new(Semaphore::new(self.pipeline.threads.get())),
            syncers: Arc::new(Semaphore::new(SYNC_THREADS)),
            large_bodies: Semaphore::new(cap),
            setup: Arc::new(Setup { pipeline: self.pipeline, style, staging }),
            recorder: sender,
            counters,
        };
        self.metrics.serve(self.metrics_listen)?;
        tracing::info!("listening on {scheme}://{}", listener.local_addr()?);

        std::thread::scope(|scope| {
            let recording = spawn(scope, self.stop.clone(), || recorder.run(jobs, spool))?;
            runtime.block_on(server::serve(listener, Arc::new(handler), cap, &self.stop));
            // This drops the last requests and with them the handler, which ends the recorder.
            drop(runtime);
            join(recording)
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

struct SetOnDrop(Stop);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.set();
    }
}

/// Starts a thread that the server cannot do without: however it ends, it sets `stop`.
fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    stop: Stop,
    work: impl FnOnce() -> Result<()> + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, Result<()>>> {
    let thread = std::thread::Builder::new().spawn_scoped(scope, || {
        let _stop = SetOnDrop(stop);
        work()
    });
    thread.context("cannot start a thread")
}

fn join(thread: ScopedJoinHandle<Result<()>>) -> Result<()> {
    thread.join().unwrap_or_else(|_| Err(anyhow!("a thread has failed")))
}
