//! Ties a state to its dataset, so that no change of `--output` can cost a committed file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::dataset::day_index;
use crate::dataset::manifest::{
    self, AdmissionRequest, ChainHead, DatasetId, HeadOrigin, WriterRefusal, was_removed,
};
use crate::state::{CommitRecord, DatasetKey, LeftBehind, State};
use crate::storage::{self, Folder, STAGING, Store, bucket};
use crate::sys::disk::{self, FileMode};
use crate::sys::plural::counted;
use crate::sys::threads::within;

/// How long a start waits for a bucket to admit it. A restart during an outage must not be held up.
const FIRST_START_WAITS: Duration = Duration::from_secs(20);
const RESTART_WAITS: Duration = Duration::from_secs(3);

/// A live writer's permission to add to its dataset. Until that is granted, the writer commits but
/// publishes nothing.
pub struct Admission {
    store: Store,
    request: AdmissionRequest,
    place: String,
    granted: OnceLock<DatasetId>,
}

impl Admission {
    /// Fails if the dataset refuses the writer. A store that gives no answer is asked again later.
    pub fn at_start(
        state: &State,
        store: &Store,
        location: &str,
        signs: bool,
        abandon: &[String],
    ) -> Result<Arc<Self>> {
        let record = state.record();
        let has_run_here = is_dataset_of(state.root(), &record, location);
        let head = if has_run_here { &record.head } else { &ChainHead::default() };
        if !signs && head.state_signature.is_some() {
            bail!(WriterRefusal::Unsigned(location.to_owned()));
        }
        let is_nameless = head.sequence > 0 && head.dataset.is_none();
        let request = AdmissionRequest {
            signs,
            dataset: head.dataset.clone(),
            nameless_chain: is_nameless.then(|| head.writer.clone()),
        };
        let place = manifest::place_of(location);
        let admission =
            Arc::new(Self { store: store.clone(), request, place, granted: OnceLock::new() });
        let answer = if bucket::is_url(location) {
            let limit = if has_run_here { RESTART_WAITS } else { FIRST_START_WAITS };
            let admission = admission.clone();
            within(limit, move || admission.obtain())?
        } else {
            Some(admission.obtain())
        };
        match answer.and_then(|answer| answer.err()?.downcast::<WriterRefusal>().ok()) {
            None => Ok(admission),
            Some(WriterRefusal::OtherDataset { .. }) if is_given_up(location, abandon) => {
                refuse_to_forget(state.root(), &record, abandon)?;
                let anew = record.with_new_writer()?;
                state.update(|saved| *saved = anew)?;
                Self::at_start(state, store, location, signs, &[])
            }
            Some(refusal @ WriterRefusal::OtherDataset { .. }) => bail!(
                "{refusal}. If the dataset was replaced on purpose, start with --abandon {location}"
            ),
            Some(refusal) => bail!(refusal),
        }
    }

    /// Asks the store, unless that has admitted the writer already.
    pub fn obtain(&self) -> Result<HeadOrigin> {
        let dataset = match self.granted.get() {
            Some(dataset) => dataset,
            None => {
                let dataset = self.request.admit(&self.store)?;
                if self.request.signs {
                    manifest::mark_signed(&self.store)?;
                }
                self.granted.get_or_init(|| dataset)
            }
        };
        Ok(HeadOrigin { dataset: dataset.clone(), place: self.place.clone() })
    }

    /// The dataset's ID, if it is known without asking the store.
    pub fn dataset(&self) -> Option<&DatasetId> {
        self.request.dataset.as_ref().or(self.granted.get())
    }
}

fn is_given_up(location: &str, abandon: &[String]) -> bool {
    abandon.iter().any(|name| name.trim_end_matches('/') == location.trim_end_matches('/'))
}

/// A rename does not cross file systems, so a local dataset stages within itself.
fn local_staging(location: &str, writer: &str) -> PathBuf {
    Path::new(location).join(STAGING).join(format!("stream-{writer}"))
}

/// Where the files of `record` wait on their way to `location`.
fn staging_folder(state_root: &Path, record: &CommitRecord, location: &str) -> PathBuf {
    if bucket::is_url(location) {
        state_root.join(&record.staging)
    } else {
        local_staging(location, &record.writer)
    }
}

/// Whether `record` was last used with the dataset at `location`. A local one may have been moved
/// since, and is then known by the writer's staging folder in it. That folder is also all there is
/// to go by for a record of format 1.
pub fn is_dataset_of(state_root: &Path, record: &CommitRecord, location: &str) -> bool {
    match &record.dataset {
        Some(known) if known == location => true,
        Some(known) if bucket::is_url(known) || bucket::is_url(location) => false,
        _ => staging_folder(state_root, record, location).is_dir(),
    }
}

/// Makes `location` the dataset of `state`, and returns the folder in which its files are staged.
/// `abandon` has the files and datasets that the user has given up.
pub fn bind(state: &State, store: &Store, location: &str, abandon: &[String]) -> Result<PathBuf> {
    let old = state.record();
    let mut record = CommitRecord::clone(&old);
    if !is_dataset_of(state.root(), &old, location) {
        refuse_to_forget(state.root(), &old, abandon)?;
        if old.dataset.is_some() || !old.files.is_empty() {
            record = old.with_new_writer()?;
        }
        if old.dataset.is_none() && !old.files.is_empty() {
            record.left_behind = Some(leave_behind(&old));
        }
    }
    let has_returned = |left: &mut LeftBehind| local_staging(location, &left.writer).is_dir();
    if let Some(left) = record.left_behind.take_if(has_returned) {
        publish_left_behind(&left, store, location)?;
    }

    let staging = staging_folder(state.root(), &record, location);
    let mut given_up = Vec::new();
    for key in record.files.iter().filter(|key| !staging.join(key.staged()).exists()) {
        if abandon.iter().any(|name| name == key.as_str()) {
            tracing::warn!("giving up {}, which was committed and is lost", key.as_str());
            given_up.push(key.clone());
        // If the store cannot say, the publisher asks again.
        } else if !was_published(store, key).unwrap_or(true) {
            bail!(missing_file(key, store, &staging));
        }
    }
    record.files.retain(|key| !given_up.contains(key));
    if old.dataset.as_deref() != Some(location) || !given_up.is_empty() {
        record.dataset = Some(location.to_owned());
        state.update(|saved| *saved = record)?;
    }
    Ok(staging)
}

/// Whether the file is in the dataset, or was: the last files of a writer that was killed may have
/// been compacted or pruned since.
pub fn was_published(store: &Store, key: &DatasetKey) -> Result<bool> {
    match key {
        _ if store.exists(key.as_str())? => Ok(true),
        DatasetKey::Parquet(name) => was_removed(store, name),
        DatasetKey::Manifest(_) => Ok(false),
    }
}

pub fn missing_file(key: &DatasetKey, store: &Store, staging: &Path) -> String {
    format!(
        "{} was committed, but is neither there nor staged as {}. Restore it, or start with \
         --abandon {} to go on without it",
        store.describe(key.as_str()),
        staging.join(key.staged()).display(),
        key.as_str()
    )
}

/// Fails if `record`, whose dataset is about to be given up, has files that are not published.
pub fn refuse_to_forget(
    state_root: &Path,
    record: &CommitRecord,
    abandon: &[String],
) -> Result<()> {
    // Format 1 does not name its dataset. Only files for a bucket wait in the state folder.
    let location = record.dataset.as_deref().unwrap_or("s3://");
    let staging = staging_folder(state_root, record, location);
    let is_waiting = |key: &&DatasetKey| {
        staging.join(key.staged()).exists()
            || record.dataset.is_some() && !was_published_in(location, key).unwrap_or(false)
    };
    // Without a Parquet file among them, the rest of a manifest only says that nothing happened.
    if !record.files.iter().filter(|key| key.is_parquet()).any(|key| is_waiting(&key)) {
        return Ok(());
    }
    let files =
        counted(record.files.iter().filter(|key| key.is_parquet()).count(), "committed file");
    let place = staging.display();
    if is_given_up(location, abandon) {
        tracing::warn!("giving up {location}; the files that were meant for it stay in {place}");
        return Ok(());
    }
    bail!(
        "{place} holds {files} for the earlier output {location}. Start with that output until all \
         is published, or with --abandon {location} to leave it there"
    )
}

fn was_published_in(location: &str, key: &DatasetKey) -> Result<bool> {
    if bucket::is_url(location) {
        return was_published(&storage::open(location.as_ref())?, key);
    }
    // The folder is checked first, because opening it for writing would create it again.
    let folder = Path::new(location);
    Ok(folder.join(manifest::FOLDER).is_dir()
        && was_published(&Folder::for_writing(folder, FileMode::PRIVATE)?, key)?)
}

fn leave_behind(record: &CommitRecord) -> LeftBehind {
    tracing::warn!(
        "the last commit, of {}, went to another dataset. If that has any left in \
         {STAGING}/stream-{}, a start with it as the output publishes them",
        counted(record.files.len(), "file"),
        record.writer
    );
    LeftBehind { writer: record.writer.clone(), files: record.files.clone() }
}

fn publish_left_behind(left: &LeftBehind, store: &Store, location: &str) -> Result<()> {
    let staging = local_staging(location, &left.writer);
    for key in &left.files {
        let staged = staging.join(key.staged());
        if staged.exists() {
            day_index::move_in(store, &staged, key.as_str())?;
        }
    }
    disk::sync(&staging)
}
