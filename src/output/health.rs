//! How one output is doing, for its metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::pipeline::Gaps;

#[derive(Debug, Default)]
pub struct OutputHealth {
    /// How many events a receiver has refused for good. They are kept with the rejects.
    pub refused_events: AtomicU64,
    /// How many events were sent shortened. The originals are kept with the rejects.
    pub shortened_events: AtomicU64,
    pub failures: AtomicU64,
    /// Whether the last try failed.
    pub is_failing: AtomicBool,
    /// Whether the last try failed because the receiver did not accept our credentials.
    pub credentials_refused: AtomicBool,
    pub gaps: Arc<Gaps>,
}

impl OutputHealth {
    pub fn note_success(&self) {
        self.is_failing.store(false, Relaxed);
        self.credentials_refused.store(false, Relaxed);
    }

    pub fn note_failure(&self) {
        self.failures.fetch_add(1, Relaxed);
        self.is_failing.store(true, Relaxed);
    }

    pub fn note_refused_credentials(&self) {
        self.note_failure();
        self.credentials_refused.store(true, Relaxed);
    }
}
