//! Publishes committed files on a thread of its own, so that a store that hangs holds up neither
//! reading, nor committing, nor the end of the process.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};

use super::binding::{Admission, missing_file, was_published};
use crate::dataset::day_index;
use crate::output::OutputHealth;
use crate::state::{DatasetKey, State};
use crate::storage::Store;
use crate::sys::backoff::Backoff;
use crate::sys::failpoint;
use crate::sys::plural::counted;
use crate::sys::threads::in_parallel;

/// While a long backlog is published, the commit record is brought up to date this often.
const MARK_PUBLISHED_EVERY: Duration = Duration::from_secs(1);

/// How long a stop waits for the last files.
const LAST_TRY: Duration = Duration::from_secs(10);

/// What is committed and not published.
#[derive(Debug, Default, Clone, Copy)]
pub struct Backlog {
    /// The number of Parquet files and manifest records.
    pub files: u64,
    pub bytes: u64,
    pub oldest: Option<SystemTime>,
}

enum PublishRequest {
    Publish,
    /// Try at once, even during a pause, and answer with the result.
    PublishAndAnswer(Sender<Result<()>>),
}

enum Unpublished {
    /// The store did not take it, so nothing after it is tried.
    Refused(anyhow::Error),
    /// It is not staged. It stays in the record, and does not hold up the files behind it.
    Missing(anyhow::Error),
}

/// A handle to the publishing thread, which ends when the last clone is dropped. The thread's queue
/// is the state's list of files.
#[derive(Clone)]
pub struct Publisher {
    worker: Arc<PublishWorker>,
    requests: Sender<PublishRequest>,
}

/// What the thread of a [`Publisher`] works with.
pub(super) struct PublishWorker {
    pub state: Arc<State>,
    pub store: Store,
    pub staging: PathBuf,
    pub admission: Arc<Admission>,
    pub health: Arc<OutputHealth>,
    /// For a local dataset, this is held from a file's rename until its new folder is synced.
    pub renames: Option<RwLock<()>>,
}

impl Publisher {
    pub(super) fn start(worker: PublishWorker) -> Result<Self> {
        let (requests, received) = mpsc::channel();
        let publisher = Self { worker: Arc::new(worker), requests };
        let (worker, span) = (publisher.worker.clone(), tracing::Span::current());
        let work = move || span.in_scope(|| worker.run(&received));
        std::thread::Builder::new().spawn(work).context("cannot start a thread")?;
        Ok(publisher)
    }

    /// Makes the names of new staged files last. That also makes it last that a renamed file has
    /// left, so its new name must be safe first, or a power loss could take both.
    pub fn sync_staging(&self) -> Result<()> {
        let _no_renames = self.worker.renames.as_ref().map(RwLock::write);
        crate::sys::disk::sync(&self.worker.staging)
    }

    /// Says that the state may have new files.
    pub fn wake(&self) -> Result<()> {
        self.requests.send(PublishRequest::Publish).map_err(|_| anyhow!("the publisher has failed"))
    }

    /// Makes a last try to publish all, and waits for it for a limited time.
    pub fn finish(&self) -> Result<()> {
        let (answer, answered) = mpsc::channel();
        self.requests.send(PublishRequest::PublishAndAnswer(answer)).ok();
        let result = answered.recv_timeout(LAST_TRY);
        let result = result.unwrap_or_else(|_| Err(anyhow!("not done after {LAST_TRY:?}")));
        let place = self.worker.staging.display();
        result.with_context(|| {
            format!("committed files wait in {place}; the next start publishes them")
        })
    }

    pub fn backlog(&self) -> Backlog {
        let mut backlog = Backlog::default();
        for key in &self.worker.state.record().files {
            let staged = self.worker.staging.join(key.staged()).metadata().ok();
            let written = staged.as_ref().and_then(|file| file.modified().ok());
            backlog.files += 1;
            backlog.bytes += staged.map_or(0, |file| file.len());
            backlog.oldest = backlog.oldest.into_iter().chain(written).min();
        }
        backlog
    }
}

impl PublishWorker {
    fn run(&self, requests: &Receiver<PublishRequest>) {
        let (mut backoff, mut next_try) = (Backoff::default(), None::<Instant>);
        loop {
            let pause =
                next_try.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            match requests.recv_timeout(pause) {
                Err(RecvTimeoutError::Disconnected) => return,
                Ok(PublishRequest::PublishAndAnswer(answer)) => _ = answer.send(self.publish_all()),
                Ok(PublishRequest::Publish) if next_try.is_some_and(|at| at > Instant::now()) => {}
                Ok(PublishRequest::Publish) | Err(RecvTimeoutError::Timeout) => {
                    next_try = self.publish_or_report(&mut backoff);
                }
            }
        }
    }

    /// Publishes all, and logs a failure. After one, returns when to try again.
    fn publish_or_report(&self, backoff: &mut Backoff) -> Option<Instant> {
        let Err(error) = self.publish_all() else {
            *backoff = Backoff::default();
            self.health.note_success();
            return None;
        };
        self.health.note_failure();
        let pause = backoff.next_pause();
        let (files, place) =
            (counted(self.state.record().files.len(), "file"), self.staging.display());
        tracing::error!("{error:#}; {files} kept in {place}, trying again in {pause:.1?}");
        Some(Instant::now() + pause)
    }

    /// The order matters: a manifest record must be in the dataset before its files, and they
    /// before the next record. Only the files of one commit go side by side.
    fn publish_all(&self) -> Result<()> {
        let origin = self.admission.obtain()?;
        let record = self.state.record();
        let (mut published, mut marked_at) = (HashSet::new(), Instant::now());
        let mut result = Ok(());
        let commits = record.files.chunk_by(|one, next| one.is_parquet() && next.is_parquet());
        for keys in commits.flat_map(|keys| keys.chunks(self.store.calls_at_once())) {
            let mut refusal = None;
            let outcomes = in_parallel(keys, keys.len(), |key| Ok(self.publish(key)))?;
            for (key, outcome) in keys.iter().zip(outcomes) {
                match outcome {
                    Ok(()) => _ = published.insert(key.as_str()),
                    Err(Unpublished::Refused(error)) => _ = refusal.get_or_insert(error),
                    Err(Unpublished::Missing(error)) => result = Err(error),
                }
            }
            if let Some(error) = refusal {
                return self.mark_published(&published).and(Err(error));
            }
            if marked_at.elapsed() > MARK_PUBLISHED_EVERY {
                self.mark_published(&std::mem::take(&mut published))?;
                marked_at = Instant::now();
            }
        }
        self.mark_published(&published)?;
        if result.is_ok() && record.files.iter().any(|key| !key.is_parquet()) {
            tracing::info!("published {}", record.head.kept(Some(origin)));
        }
        result
    }

    fn publish(&self, key: &DatasetKey) -> Result<(), Unpublished> {
        let staged = self.staging.join(key.staged());
        if !staged.exists() {
            return self.confirm_published(key).map_err(Unpublished::Missing);
        }
        let _renaming = self.renames.as_ref().map(RwLock::read);
        day_index::move_in(&self.store, &staged, key.as_str()).map_err(Unpublished::Refused)?;
        failpoint::reach(if key.is_parquet() { "file-published" } else { "manifest-published" });
        Ok(())
    }

    /// Checks that a file which is not staged is in the dataset. The last process may have
    /// published it and then been killed.
    fn confirm_published(&self, key: &DatasetKey) -> Result<()> {
        ensure!(was_published(&self.store, key)?, missing_file(key, &self.store, &self.staging));
        Ok(())
    }

    fn mark_published(&self, published: &HashSet<&str>) -> Result<()> {
        if published.is_empty() {
            return Ok(());
        }
        self.state.update(|record| record.files.retain(|key| !published.contains(key.as_str())))
    }
}
