//! SIGINT, SIGTERM and SIGHUP.

use std::sync::{Arc, Condvar, Mutex, Once, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::guard::{OnDrop, lock};

/// A request to finish, which any thread can make or wait for.
#[derive(Debug, Clone, Default)]
pub struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    /// Makes the request, and wakes whoever waits for it.
    pub fn set(&self) {
        *lock(&self.0.0) = true;
        self.0.1.notify_all();
    }

    /// Returns a guard that sets the stop, however its scope ends.
    pub fn set_on_drop(&self) -> impl Drop + use<> {
        let stop = self.clone();
        OnDrop(move || stop.set())
    }

    /// Returns a guard that sets the stop only if its scope ends by a panic.
    pub fn set_on_panic(&self) -> impl Drop + use<> {
        let stop = self.clone();
        OnDrop(move || {
            if std::thread::panicking() {
                stop.set();
            }
        })
    }

    /// Whether the request has been made.
    pub fn is_set(&self) -> bool {
        *lock(&self.0.0)
    }

    /// Sleeps until the stop is set, but no longer than `timeout`. Returns whether it is set.
    pub fn wait(&self, timeout: Duration) -> bool {
        let waited = self.0.1.wait_timeout_while(lock(&self.0.0), timeout, |is_set| !*is_set);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// SIGINT or SIGTERM.
    Stop,
    /// SIGHUP.
    Reload,
}

/// Makes a write past `ulimit -f` fail like one to a full disk, instead of killing the process.
pub fn survive_file_size_limit() {
    static CAUGHT: Once = Once::new();
    CAUGHT.call_once(|| drop(signal_hook::flag::register(SIGXFSZ, Arc::default())));
}

/// Starts a thread that calls `handle` for each signal.
pub fn listen(mut handle: impl FnMut(Signal) + Send + 'static) -> Result<()> {
    survive_file_size_limit();
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP]).context("cannot catch signals")?;
    let thread = std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            handle(if signal == SIGHUP { Signal::Reload } else { Signal::Stop });
        }
    });
    thread.map(drop).context("cannot catch signals")
}
