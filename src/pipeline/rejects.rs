//! Records that could not be read: reporting them, and keeping their bytes.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::sys::untrusted::printable;

/// How many rejects are reported one by one before they are only counted.
const SHOWN: u64 = 10;

/// A command that runs for months starts to report them one by one again after this long.
const QUIET_FOR: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reject {
    pub line: u64,
    /// `None` marks more bytes of the reject before this one. That is how a record past the size
    /// limit is passed on without being held whole.
    pub cause: Option<String>,
    /// As they are to be kept, with a newline at the end of the record.
    pub bytes: Vec<u8>,
}

impl Reject {
    /// A whole record, given without its newline. It is empty if there is nothing to keep.
    pub fn new(line: u64, cause: String, record: &[u8]) -> Self {
        let bytes = if record.is_empty() { Vec::new() } else { [record, b"\n"].concat() };
        Self { line, cause: Some(cause), bytes }
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + self.cause.as_ref().map_or(0, String::len)
    }
}

/// A place where rejects are kept.
pub trait RejectKeeper: Send {
    /// Is called before the output can commit a position past these rejects.
    fn keep(&mut self, origin: &str, rejects: &[Reject]) -> Result<()>;
}

#[derive(Default)]
pub struct Rejects(Mutex<Reporter>);

#[derive(Default)]
struct Reporter {
    keepers: Vec<Box<dyn RejectKeeper>>,
    counted: u64,
    counting_since: Option<Instant>,
}

impl Rejects {
    pub fn keep_in(&self, keeper: Box<dyn RejectKeeper>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).keepers.push(keeper);
    }

    pub fn report(&self, origin: &str, rejects: &[Reject]) -> Result<()> {
        if rejects.is_empty() {
            return Ok(());
        }
        let mut reporter = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if reporter.counting_since.is_none_or(|since| since.elapsed() > QUIET_FOR) {
            reporter.report_count();
            reporter.counting_since = Some(Instant::now());
        }
        for Reject { line, cause, .. } in rejects {
            let Some(cause) = cause else { continue };
            reporter.counted += 1;
            if reporter.counted <= SHOWN {
                tracing::warn!("{}:{line}: {}", printable(origin), printable(cause));
            }
        }
        reporter.keepers.iter_mut().try_for_each(|keeper| keeper.keep(origin, rejects))
    }

    /// Says how many rejects were not reported one by one.
    pub fn report_count(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).report_count();
    }
}

impl Reporter {
    fn report_count(&mut self) {
        let unshown = std::mem::take(&mut self.counted).saturating_sub(SHOWN);
        if unshown > 0 {
            tracing::warn!("{unshown} more records were rejected; --rejects FILE keeps them all");
        }
    }
}
