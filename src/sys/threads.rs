//! Threads that a command cannot do without.

use std::thread::{Scope, ScopedJoinHandle};

use anyhow::{Context, Result, anyhow};

use super::signals::Stop;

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

pub fn join(thread: ScopedJoinHandle<Result<()>>) -> Result<()> {
    thread.join().unwrap_or_else(|_| Err(anyhow!("a thread has failed")))
}
