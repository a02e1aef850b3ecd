//! What `tail` and `serve` do on SIGINT, SIGTERM and SIGHUP.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::Span;

use super::policy_file;
use crate::output::alerts::Detection;
use crate::pipeline::Processor;
use crate::sys::exit::EXIT_FAILED;
use crate::sys::guard::lock;
use crate::sys::plural::counted;
use crate::sys::signals::{self, Signal, Stop};

/// A process whose output is stuck ends itself this long after a request to stop. That is as safe
/// as a crash, and comes before a supervisor's SIGKILL.
const STOP_WITHIN: Duration = Duration::from_secs(13);

/// A second request, this long after the first, ends it at once. One that comes sooner is an echo:
/// `timeout` sends its signal twice.
const INSISTING_AFTER: Duration = Duration::from_secs(1);

enum Loaded {
    Policy(PathBuf, Arc<Processor>),
    Rules(Arc<Detection>),
}

/// The policies and rules that SIGHUP reloads, each with the span of its output.
#[derive(Clone, Default)]
pub struct Reloads(Arc<Mutex<Vec<(Loaded, Span)>>>);

impl Reloads {
    pub fn add_policy(&self, name: Option<&PathBuf>, processor: &Arc<Processor>, span: Span) {
        self.all().extend(name.map(|name| (Loaded::Policy(name.clone(), processor.clone()), span)));
    }

    pub fn add_rules(&self, detection: &Arc<Detection>, span: Span) {
        self.all().push((Loaded::Rules(detection.clone()), span));
    }

    fn all(&self) -> MutexGuard<'_, Vec<(Loaded, Span)>> {
        lock(&self.0)
    }

    fn reload(&self) {
        let all = self.all();
        if all.is_empty() {
            tracing::info!("there is no --policy to reload");
        }
        for (loaded, span) in all.iter() {
            span.in_scope(|| loaded.reload());
        }
    }
}

impl Loaded {
    fn reload(&self) {
        match self {
            Self::Policy(name, processor) => match policy_file::load(name) {
                Ok(policy) => {
                    processor.set_policy(policy);
                    tracing::info!("reloaded the policy {}", name.display());
                }
                Err(error) => tracing::error!("keeping the old policy: {error:#}"),
            },
            Self::Rules(detection) => match detection.reload() {
                Ok(count) => tracing::info!("reloaded {}", counted(count, "rule")),
                Err(error) => tracing::error!("keeping the old rules: {error:#}"),
            },
        }
    }
}

/// From now on, SIGINT and SIGTERM set `stop`.
pub fn handle(stop: Stop, reloads: Reloads) -> Result<()> {
    let mut stopping_since: Option<Instant> = None;
    signals::listen(move |signal| match (signal, stopping_since) {
        // A reload may wait for a file or for stderr, and must not keep a stop from being seen.
        (Signal::Reload, _) => {
            let reloads = reloads.clone();
            in_background(move || reloads.reload());
        }
        (Signal::Stop, None) => {
            stopping_since = Some(Instant::now());
            stop.set();
            in_background(exit_when_overdue);
        }
        (Signal::Stop, Some(since)) if since.elapsed() > INSISTING_AFTER => exit_at_once(),
        (Signal::Stop, Some(_)) => {}
    })
}

fn in_background(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = std::thread::Builder::new().spawn(work) {
        tracing::error!("cannot act on the signal: {error}");
    }
}

fn exit_when_overdue() {
    std::thread::sleep(STOP_WITHIN);
    // Stderr may be the very pipe that is stuck, so nothing waits for this message.
    in_background(|| {
        tracing::error!(
            "not done {STOP_WITHIN:?} after the signal; a restart goes on from the saved position"
        );
    });
    std::thread::sleep(Duration::from_millis(200));
    exit_at_once();
}

fn exit_at_once() -> ! {
    signal_hook::low_level::exit(EXIT_FAILED.into())
}
