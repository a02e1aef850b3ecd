//! Delivery for `tail` and `serve`, whose commit record is in the state folder.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::after_convert::{UnconvertedSink, held_if_converted};
use super::binding::{self, Admission};
use super::publisher::{PublishWorker, Publisher};
use crate::dataset::manifest::{
    ChainWriter, Omissions, RecordedFile, Sha256, SigningKey, Unrecorded, WriterCommand,
};
use crate::dataset::{Delivery, FileName, ParquetSettings, ParquetSink};
use crate::output::{Fatal, LiveOutput, OutputHealth};
use crate::pipeline::{Pipeline, Positions, Source};
use crate::state::{CommitRecord, DatasetKey, State};
use crate::storage::{Store, bucket};
use crate::sys::disk::{self, FileMode};
use crate::sys::failpoint;
use crate::sys::signals::Stop;

/// How often a paused writer checks whether the backlog has shrunk.
const BACKLOG_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub struct LiveDatasetSettings {
    /// The dataset's absolute path, or its URL.
    pub location: String,
    pub parquet: ParquetSettings,
    pub command: WriterCommand,
    pub signing_key: Option<SigningKey>,
    /// The longest time between two records of the manifest.
    pub manifest_interval: Duration,
    /// Reading pauses while this many bytes wait to be published.
    pub max_unpublished: u64,
    /// The pipelines that events pass on their way here. The last one's settings include the
    /// others'.
    pub pipelines: Vec<Pipeline>,
    pub health: Arc<OutputHealth>,
    pub stop: Stop,
}

/// The dataset output of `tail` and `serve`. It commits to the state, and a [`Publisher`] then
/// moves the files into the dataset.
pub struct LiveDataset {
    state: Arc<State>,
    store: Store,
    settings: LiveDatasetSettings,
    staging: PathBuf,
    publisher: Publisher,
    admission: Arc<Admission>,
    manifest: ChainWriter,
    /// The key that had signed the state when this process took it from the disk.
    state_key: Option<Sha256>,
    /// When this process last committed a record of the manifest.
    recorded_at: Option<Instant>,
    unrecorded: Unrecorded,
    /// Whether files were committed since the backlog was last measured.
    backlog_has_grown: bool,
}

/// The parts of a state that decide which events are read next, and that its signature covers.
fn positions_of(record: &CommitRecord) -> Value {
    json!([record.positions, record.starts_at_present])
}

fn sign_state(record: &mut CommitRecord, key: Option<&SigningKey>) {
    let positions = if key.is_some() { positions_of(record) } else { Value::Null };
    record.head.sign_state(&positions, key);
}

fn state_key(record: &CommitRecord) -> Option<Sha256> {
    let key = record.head.state_key(&positions_of(record));
    if key.is_none() && record.head.state_signature.is_some() {
        tracing::error!(
            "the state was edited, or used with another output, since it was signed; events may be \
             missing from the dataset, and `dataset verify` will report it"
        );
    }
    key
}

impl LiveDataset {
    /// `abandon` has the files and datasets that the user has given up.
    pub fn open(
        state: Arc<State>,
        store: Store,
        settings: LiveDatasetSettings,
        abandon: &[String],
    ) -> Result<Self> {
        let signs = settings.signing_key.is_some();
        let admission = Admission::at_start(&state, &store, &settings.location, signs, abandon)?;
        let (own, before_spool) = settings.pipelines.split_last().context("it has no pipeline")?;
        let staging = binding::bind(&state, &store, &settings.location, abandon)?;
        let key = settings.signing_key.clone();
        Ok(Self {
            manifest: ChainWriter::new(&state.record().writer, settings.command, key)?,
            publisher: Publisher::start(PublishWorker {
                state: state.clone(),
                store: store.clone(),
                staging: staging.clone(),
                admission: admission.clone(),
                health: settings.health.clone(),
                renames: (!bucket::is_url(&settings.location)).then(RwLock::default),
            })?,
            admission,
            state_key: state_key(&state.record()),
            unrecorded: Unrecorded::new(own.clone(), before_spool.to_vec()),
            state,
            store,
            settings,
            staging,
            recorded_at: None,
            backlog_has_grown: true,
        })
    }

    pub fn publisher(&self) -> &Publisher {
        &self.publisher
    }

    fn remove_uncommitted(&self) -> Result<()> {
        let record = self.state.record();
        let committed: HashSet<_> =
            record.files.iter().map(|key| self.staging.join(key.staged())).collect();
        let staged = disk::list(&self.staging)?.into_iter();
        staged.filter(|path| !committed.contains(path)).try_for_each(|path| disk::remove(&path))
    }

    /// Reads the state again after a fault. It may have been edited meanwhile, so its signature is
    /// checked again if it differs.
    fn reload_state(&mut self) -> Result<()> {
        let before = self.state.record();
        self.state.reload()?;
        let now = self.state.record();
        if now.head == before.head && positions_of(&now) == positions_of(&before) {
            return Ok(());
        }
        self.state_key = state_key(&now);
        let own_key = self.manifest.key.as_ref().map(|key| key.public_key().fingerprint);
        if self.state_key != own_key {
            self.recorded_at = None;
        }
        Ok(())
    }

    fn commit_idle_record(&mut self, closes: bool) -> Result<()> {
        let omissions = self.unrecorded.of_idle_record();
        self.commit_with_record(&[], &Positions::new(), &omissions, closes)
    }

    /// Whether the last record was made before the store had told the dataset's name. `verify`
    /// reports such records until one follows that names it.
    fn can_name_the_dataset_now(&self) -> bool {
        self.admission.dataset().is_some() && self.state.record().head.dataset.is_none()
    }

    /// Commits the files and the positions together with their record of the manifest.
    fn commit_with_record(
        &mut self,
        files: &[RecordedFile],
        reached: &Positions,
        omissions: &Omissions,
        closes: bool,
    ) -> Result<()> {
        let gaps = self.settings.health.gaps.unrecorded();
        let (state, dataset) = (self.state.record(), self.admission.dataset());
        let mut record = self.manifest.next_record(&state.head, dataset, files, omissions);
        (record.gaps, record.closes) = (gaps, closes);
        if self.recorded_at.is_none() {
            (record.opens, record.state_key) = (true, self.state_key);
        }
        let signed = record.sign(self.manifest.key.as_ref())?;
        let staged = self.staging.join(signed.key.staged());
        disk::write_new(&staged, &signed.bytes, self.settings.parquet.mode)?;
        self.publisher.sync_staging()?;
        failpoint::reach("files-staged");

        self.state.commit(reached, |saved| {
            saved.head = signed.head;
            sign_state(saved, self.manifest.key.as_ref());
            saved.files.push(DatasetKey::Manifest(signed.key));
            saved.files.extend(files.iter().map(|file| DatasetKey::Parquet(file.path.clone())));
        })?;
        self.settings.health.gaps.mark_recorded(record.gaps.len());
        self.unrecorded.mark_recorded(omissions);
        self.recorded_at = Some(Instant::now());
        self.backlog_has_grown = true;
        self.publisher.wake()
    }

    /// Whether the waiting files exceed their limit, or take more of the disk than they leave free.
    fn is_backlog_full(&self) -> bool {
        let free = disk::free_bytes(&self.staging).unwrap_or(u64::MAX);
        self.publisher.backlog().bytes > self.settings.max_unpublished.min(free)
    }

    /// Pauses while the backlog is full. New events wait in the logs for `tail`, and in the spool
    /// for `serve`.
    fn wait_for_room(&mut self) {
        let is_still_full = |this: &Self| {
            !this.settings.stop.wait(BACKLOG_CHECK_INTERVAL) && this.is_backlog_full()
        };
        // A healthy store has taken the last commit by the second check, so that causes no warning.
        if !(self.is_backlog_full() && is_still_full(self)) {
            return;
        }
        tracing::warn!(
            "the files that wait in {} have reached --max-unpublished, or half of the disk's room; \
             reading pauses until they are published",
            self.staging.display()
        );
        while is_still_full(self) {
            self.unrecorded.note_policies();
        }
    }
}

impl LiveOutput for LiveDataset {
    fn recover(&mut self) -> Result<()> {
        self.reload_state()?;
        self.unrecorded.start_over();
        // This makes the dataset's own folders again, if they were removed.
        self.store.local_staging()?;
        disk::create_folder(&self.staging, FileMode::PRIVATE)?;
        disk::sync(disk::parent(&self.staging))?;
        self.remove_uncommitted()?;
        self.publisher.wake()?;
        if self.recorded_at.is_none() {
            self.commit_idle_record(false)?;
        }
        Ok(())
    }

    fn run(&mut self, pipeline: &Pipeline, source: Box<dyn Source>) -> Result<()> {
        let held = match self.settings.command {
            WriterCommand::Tail => held_if_converted(&self.settings.location, &self.staging)?,
            _ => None,
        };
        let sink = ParquetSink::new(self.settings.parquet.clone(), self);
        let totals = pipeline.totals.clone();
        pipeline.run(vec![source], &mut UnconvertedSink { sink, held, totals })
    }
}

impl Delivery for &mut LiveDataset {
    fn destination(&self) -> String {
        self.staging.display().to_string()
    }

    fn staging_path(&self, name: &FileName) -> PathBuf {
        self.staging.join(name.staged())
    }

    fn commit(&mut self, files: Vec<RecordedFile>, reached: Positions) -> Result<()> {
        let omissions = self.unrecorded.of_commit(&files);
        let has_gaps = !self.settings.health.gaps.unrecorded().is_empty();
        if !files.is_empty() || has_gaps || omissions.has_any() {
            return self.commit_with_record(&files, &reached, &omissions, false);
        }
        self.state.commit(&reached, |record| sign_state(record, self.manifest.key.as_ref()))?;
        // The publisher is woken even without files, since it reports when the output is healthy
        // again.
        self.publisher.wake()
    }

    fn poll(&mut self) -> Result<()> {
        self.unrecorded.note_block();
        let has_waited = |time| self.recorded_at.is_some_and(|at| at.elapsed() >= time);
        let is_flush_due = self.settings.parquet.flush_interval.is_some_and(has_waited);
        if has_waited(self.settings.manifest_interval)
            || is_flush_due && self.unrecorded.has_omissions_before_spool()
            || self.can_name_the_dataset_now()
        {
            self.commit_idle_record(false)?;
        }
        if std::mem::take(&mut self.backlog_has_grown) {
            self.wait_for_room();
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        loop {
            let omissions = self.unrecorded.of_last_record();
            self.commit_with_record(&[], &Positions::new(), &omissions, true)?;
            self.publisher.finish().map_err(|error| Fatal(format!("{error:#}")))?;
            if !self.can_name_the_dataset_now() {
                return Ok(());
            }
        }
    }
}
