//! Counts of what went through the pipeline.

use std::sync::Mutex;

use super::Reject;
use crate::sys::guard::lock;

/// Events read are those kept, dropped or held; rejected and skipped records are no events.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Tally {
    pub kept: u64,
    /// Events that the selectors or the policy have left out.
    pub dropped: u64,
    /// Events that would have been kept, had the output not had them already.
    pub held: u64,
    /// Kept events that redaction has changed.
    pub redacted: u64,
    pub rejected: u64,
    /// Lines of other programs, such as klog's among the events.
    pub skipped: u64,
    /// The bytes that were read, after decompression.
    pub read_bytes: u64,
    /// The size of the kept events as JSON lines, after policy and redaction.
    pub kept_bytes: u64,
    pub dropped_bytes: u64,
    pub rejected_bytes: u64,
    /// The bytes that were read, before decompression.
    pub stored_bytes: u64,
}

impl Tally {
    pub fn read(&self) -> u64 {
        self.kept + self.dropped + self.held
    }

    pub fn count_reject(&mut self, reject: &Reject) {
        self.rejected += u64::from(reject.cause.is_some());
        self.rejected_bytes += reject.bytes.len() as u64;
    }
}

/// The tally of a whole run, for the summary, the progress bar and the metrics. No position
/// depends on it, so it stays usable after a panic.
#[derive(Debug, Default)]
pub struct Totals(Mutex<Tally>);

impl Totals {
    pub fn add(&self, more: &Tally) {
        let mut total = lock(&self.0);
        total.kept += more.kept;
        total.dropped += more.dropped;
        total.redacted += more.redacted;
        total.rejected += more.rejected;
        total.skipped += more.skipped;
        total.read_bytes += more.read_bytes;
        total.kept_bytes += more.kept_bytes;
        total.dropped_bytes += more.dropped_bytes;
        total.rejected_bytes += more.rejected_bytes;
        total.stored_bytes += more.stored_bytes;
    }

    /// Moves events from `kept` to `held`, for a sink that finds that it has them already.
    pub fn count_as_held(&self, events: u64) {
        let mut total = lock(&self.0);
        total.kept -= events;
        total.held += events;
    }

    pub fn get(&self) -> Tally {
        *lock(&self.0)
    }
}
