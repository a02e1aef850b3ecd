//! Threads that a command cannot do without, and work that is shared out among several.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::signals::Stop;

/// How many CPUs this process may use. To find that out takes dozens of system calls.
pub fn cpus() -> NonZeroUsize {
    static CPUS: LazyLock<NonZeroUsize> =
        LazyLock::new(|| std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN));
    *CPUS
}

/// Starts a thread that sets `stop` when it ends, however it ends.
pub fn spawn_essential<'scope>(
    scope: &'scope Scope<'scope, '_>,
    stop: &Stop,
    work: impl FnOnce() -> Result<()> + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, Result<()>>> {
    let stop = stop.clone();
    let thread = std::thread::Builder::new().spawn_scoped(scope, move || {
        let _stop = stop.set_on_drop();
        work()
    });
    thread.context("cannot start a thread")
}

pub fn join<T>(thread: ScopedJoinHandle<Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|_| Err(anyhow!("a thread has failed")))
}

/// Runs `work` for every item on up to `threads` threads, until one fails. Keeps the items' order.
pub fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let take_items = || -> Result<Vec<(usize, T)>> {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return Ok(results) };
            let result = work(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed));
            results.push((index, result?));
        }
    };
    let mut results = std::thread::scope(|scope| {
        // Where no further thread can be started, the others do its share.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, take_items).ok();
        let others: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let mut results = take_items()?;
        for other in others {
            results.extend(join(other)?);
        }
        anyhow::Ok(results)
    })?;
    results.sort_unstable_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Runs `work` on a thread of its own, and stops waiting for it after `limit`.
pub fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    let (answer, answered) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || answer.send(work()).ok());
    thread.context("cannot start a thread")?;
    Ok(answered.recv_timeout(limit).ok())
}
