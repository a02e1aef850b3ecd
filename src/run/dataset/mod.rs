//! The commands that check and look after a dataset. [`crate::dataset::manifest`] has the rules.

mod compact;
mod day_editor;
mod events;
mod prune;
mod seal;
mod verify;

use std::path::Path;

use anyhow::{Result, ensure};
use jiff::civil::Date;

pub use compact::Compact;
pub use prune::Prune;
pub use seal::seal;
pub use verify::Verify;

use super::Done;
use crate::dataset::manifest::{FOLDER, Finding, History, Root, SigningKey};
use crate::dataset::{day_of_key, span_of_day};
use crate::sys::stdout::{StdoutClosed, write_stdout};

/// `--since` and `--until`, in microseconds. The latter is not part of the period.
#[derive(Debug, Clone, Copy)]
pub struct Period {
    since: Option<i64>,
    until: Option<i64>,
}

impl Period {
    pub fn new(since: Option<i64>, until: Option<i64>) -> Result<Self> {
        let is_empty = since.zip(until).is_some_and(|(since, until)| since >= until);
        ensure!(!is_empty, "--since must be before --until");
        Ok(Self { since, until })
    }

    /// Both ends belong to the span.
    fn overlaps(&self, (first, last): (i64, i64)) -> bool {
        self.since.is_none_or(|since| since <= last) && self.until.is_none_or(|until| first < until)
    }

    fn has_day(&self, day: Date) -> bool {
        self.overlaps(span_of_day(day))
    }
}

/// Refuses a place that holds no dataset, as a mistyped name must not pass for a sound one.
fn open(location: &Path) -> Result<Root> {
    let mut root = Root::open(location)?;
    let (_, folders) = root.list_level("")?;
    ensure!(
        folders.iter().any(|folder| folder == FOLDER || day_of_key(folder).is_some()),
        "{} is no dataset: it has neither {FOLDER}/ nor date= folders",
        root.describe("")
    );
    root.wait_out_outages();
    Ok(root)
}

/// An unsigned record cannot be taken back, and `verify` would report it from then on.
fn require_key_if_signed(root: &Root, history: &History, key: Option<&SigningKey>) -> Result<()> {
    ensure!(
        key.is_some() || history.records().all(|stored| stored.record.key.is_none()),
        "{} has signed records, so this change must be signed too; pass --sign-key",
        root.describe("")
    );
    Ok(())
}

/// A reader that has gone must neither end the work early nor change the exit status.
fn print(text: &str) -> Result<()> {
    match write_stdout(text.as_bytes()) {
        Err(error) if error.is::<StdoutClosed>() => Ok(()),
        written => written,
    }
}

fn warn_of(findings: &[Finding], consequence: &str) -> Done {
    for finding in findings {
        tracing::warn!("{finding}; {consequence}");
    }
    if findings.is_empty() { Done::Clean } else { Done::WithFindings }
}
