//! Records that could not be read: reporting them, and keeping their bytes.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::input::formats::UnreadablePart;
use crate::sys::plural::counted;
use crate::untrusted::printable;

/// How many rejects are reported one by one before they are only counted.
const SHOWN: u64 = 10;

/// A command that runs for months starts to report them one by one again after this long.
const QUIET_FOR: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reject {
    /// The line in the input, counted from 1. It is 0 if the reject is about the input as a whole.
    pub line: u64,
    /// `None` marks more bytes of the reject before this one. That is how a record past the size
    /// limit is passed on without being held whole.
    pub cause: Option<String>,
    /// The bytes to keep, with a newline at the end of the record.
    pub bytes: Vec<u8>,
}

impl Reject {
    /// A whole record, given without its newline. It is empty if there is nothing to keep.
    pub fn new(line: u64, cause: String, record: &[u8]) -> Self {
        let bytes = if record.is_empty() { Vec::new() } else { [record, b"\n"].concat() };
        Self { line, cause: Some(cause), bytes }
    }

    /// An input that could not be read, or not to its end. It is reported however many there are,
    /// since it leaves no bytes to keep.
    pub fn of_input(cause: String) -> Self {
        Self::new(0, cause, b"")
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + self.cause.as_ref().map_or(0, String::len)
    }
}

/// A place where rejects are kept.
pub trait RejectKeeper: Send {
    /// This is called before the output can commit a position past these rejects.
    fn keep(&mut self, origin: &str, rejects: &[Reject]) -> Result<()>;
}

#[derive(Default)]
pub struct Rejects(Mutex<Reporter>);

#[derive(Default)]
struct Reporter {
    keepers: Vec<Box<dyn RejectKeeper>>,
    counted: u64,
    counting_since: Option<Instant>,
    /// Events that were kept although a part of them cannot be read.
    unreadable: BTreeMap<UnreadablePart, Occurrences>,
    /// The input has no end to wait for.
    is_live: bool,
}

struct Occurrences {
    first_place: String,
    count: u64,
    is_reported: bool,
}

impl Rejects {
    /// The rejects of `tail` and `serve`, which warn of unreadable parts when they first meet one.
    pub fn for_live_input() -> Self {
        Self(Mutex::new(Reporter { is_live: true, ..Reporter::default() }))
    }

    /// After a keeper has panicked, rejects may be missing, so no position may move past them.
    fn reporter(&self) -> Result<MutexGuard<'_, Reporter>> {
        self.0.lock().map_err(|_| anyhow!("a worker has failed while it kept rejects"))
    }

    pub fn keep_in(&self, keeper: Box<dyn RejectKeeper>) {
        if let Ok(mut reporter) = self.reporter() {
            reporter.keepers.push(keeper);
        }
    }

    pub fn report(&self, origin: &str, rejects: &[Reject]) -> Result<()> {
        if rejects.is_empty() && !self.0.is_poisoned() {
            return Ok(());
        }
        let mut reporter = self.reporter()?;
        if reporter.counting_since.is_none_or(|since| since.elapsed() > QUIET_FOR) {
            reporter.report_count();
            reporter.counting_since = Some(Instant::now());
        }
        for Reject { line, cause, .. } in rejects {
            let Some(cause) = cause else { continue };
            if *line == 0 {
                tracing::warn!("{}: {}", printable(origin), printable(cause));
                continue;
            }
            reporter.counted += 1;
            if reporter.counted <= SHOWN {
                tracing::warn!("{}:{line}: {}", printable(origin), printable(cause));
            }
        }
        reporter.keepers.iter_mut().try_for_each(|keeper| keeper.keep(origin, rejects))
    }

    pub fn count_unreadable(&self, origin: &str, parts: &[(u64, UnreadablePart)]) -> Result<()> {
        if parts.is_empty() {
            return Ok(());
        }
        let mut reporter = self.reporter()?;
        for (line, part) in parts {
            let first = || Occurrences {
                first_place: format!("{}:{line}", printable(origin)),
                count: 0,
                is_reported: false,
            };
            reporter.unreadable.entry(*part).or_insert_with(first).count += 1;
        }
        if reporter.is_live {
            reporter.report_unreadable();
        }
        Ok(())
    }

    /// Says how many rejects were not reported one by one.
    pub fn report_count(&self) {
        if let Ok(mut reporter) = self.reporter() {
            reporter.report_count();
            reporter.report_unreadable();
        }
    }
}

impl Reporter {
    fn report_unreadable(&mut self) {
        for (part, seen) in self.unreadable.iter_mut().filter(|(_, seen)| !seen.is_reported) {
            let (events, place) = (counted(seen.count, "event"), &seen.first_place);
            tracing::warn!("{events}, the first at {place}, with {}", part.consequence());
            seen.is_reported = true;
        }
    }

    fn report_count(&mut self) {
        let unshown = std::mem::take(&mut self.counted).saturating_sub(SHOWN);
        if unshown > 0 {
            tracing::warn!(
                "rejected {}; --rejects FILE keeps them all",
                counted(unshown, "more record")
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct PanicsOnce(bool);

    impl RejectKeeper for PanicsOnce {
        fn keep(&mut self, _: &str, _: &[Reject]) -> Result<()> {
            assert!(std::mem::replace(&mut self.0, true), "the first rejects are lost");
            Ok(())
        }
    }

    #[test]
    fn no_block_passes_after_a_keeper_has_panicked() {
        let (rejects, lost) = (Rejects::default(), [Reject::new(1, "broken".into(), b"{")]);
        rejects.keep_in(Box::new(PanicsOnce(false)));
        assert!(std::panic::catch_unwind(|| rejects.report("log", &lost)).is_err());
        assert!(rejects.report("log", &[]).is_err());
        assert!(rejects.report("log", &lost).is_err());
    }
}
