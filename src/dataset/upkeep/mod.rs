//! The commands that check and look after a dataset. [`crate::dataset::manifest`] has the rules.

mod compact;
mod day_editor;
mod file_copy;
mod prune;
mod seal;
mod verify;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use jiff::civil::Date;

pub use compact::CompactConfig;
pub use prune::PruneConfig;
pub use seal::seal;
pub use verify::VerifyConfig;

use super::manifest::{
    AdmissionRequest, ChainHead, DatasetId, FOLDER, Finding, HeadOrigin, IDENTITY_KEY, Inventory,
    ManifestRecord, SignedRecord, SigningKey, WriterRefusal, mark_signed, place_of,
};
use super::{day_of_key, span_of_day};
use crate::storage::{self, Store};
use crate::sys::exit::Done;
use crate::sys::stdout::{StdoutClosed, write_stdout};

/// `--since` and `--until`, in microseconds. The latter is not part of the period.
#[derive(Debug, Clone, Copy)]
pub struct TimeBounds {
    since: Option<i64>,
    until: Option<i64>,
}

impl TimeBounds {
    pub fn new(since: Option<i64>, until: Option<i64>) -> Result<Self> {
        let is_empty = since.zip(until).is_some_and(|(since, until)| since >= until);
        ensure!(!is_empty, "--since must be before --until");
        Ok(Self { since, until })
    }

    /// Whether the period overlaps a span that includes both of its ends.
    fn overlaps(&self, (first, last): (i64, i64)) -> bool {
        self.since.is_none_or(|since| since <= last) && self.until.is_none_or(|until| first < until)
    }

    fn has_day(&self, day: Date) -> bool {
        self.overlaps(span_of_day(day))
    }
}

/// Opens a dataset for reading. Refuses a place that holds none, so that a mistyped name does not
/// pass for a sound dataset.
fn open(location: &Path) -> Result<Store> {
    let store = storage::open(location)?;
    let (_, folders) = store.list_level("")?;
    ensure!(
        folders.iter().any(|folder| folder == FOLDER || day_of_key(folder).is_some()),
        "{} is no dataset: it has neither {FOLDER}/ nor date= folders",
        store.describe("")
    );
    Ok(store.patient())
}

/// The dataset, its ID and the key with which `compact`, `prune` or `seal` makes its records.
struct Author<'a> {
    store: Store,
    key: Option<&'a SigningKey>,
    origin: HeadOrigin,
}

impl<'a> Author<'a> {
    /// Fails if a new record would be unsigned in a signed dataset, or if the dataset has records
    /// of another one. A record cannot be taken back.
    fn admit(inventory: &Inventory, key: Option<&'a SigningKey>) -> Result<Self> {
        let Inventory { store, snapshot, .. } = *inventory;
        let history = &snapshot.history;
        if key.is_none() && history.records().any(|stored| stored.record.key.is_some()) {
            bail!(WriterRefusal::Unsigned(store.describe("")));
        }
        let is_another = |named: &DatasetId| Some(named) != history.dataset();
        let mut records = history.records();
        if let Some(other) = records.find(|it| it.record.dataset.as_ref().is_some_and(is_another)) {
            bail!(
                "{} was written for another dataset than the one that {IDENTITY_KEY} names. Restore \
                 that file, or remove what was copied in; `dataset verify` lists it",
                store.describe(&other.entry.key)
            );
        }
        let like =
            history.records().map(|stored| &stored.entry.key).chain(snapshot.files.keys()).next();
        let writable = store.writable(like.map_or("", String::as_str))?;
        let dataset = history.dataset().cloned();
        let request = AdmissionRequest { signs: key.is_some(), dataset, nameless_chain: None };
        let origin =
            HeadOrigin { dataset: request.admit(&writable)?, place: place_of(&store.describe("")) };
        Ok(Self { store: store.clone(), key, origin })
    }

    fn sign(&self, store: &Store, mut record: ManifestRecord) -> Result<SignedRecord> {
        if self.key.is_some() {
            mark_signed(store)?;
        }
        record.sign(self.key)
    }

    fn log(&self, head: &ChainHead) {
        tracing::info!("{}", head.kept(Some(self.origin.clone())));
    }
}

/// Writes to stdout. A closed pipe must neither end the work early nor change the exit status.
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
