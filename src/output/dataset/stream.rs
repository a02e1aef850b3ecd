//! Delivery for `tail` and `serve`, whose commit record is in the state folder.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::binding;
use super::publisher::Publisher;
use crate::dataset::manifest::{self, Commit, SigningKey};
use crate::dataset::store::Store;
use crate::dataset::{Delivery, FileName, ParquetSettings, ParquetSink, WrittenFile};
use crate::output::{Fatal, LiveOutput, OutputHealth};
use crate::pipeline::{Pipeline, Positions, Source};
use crate::state::{DatasetKey, State};
use crate::sys::disk::{self, FileMode};
use crate::sys::failpoint;
use crate::sys::signals::Stop;

/// How often a writer that has paused looks whether there is room again.
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(250);

pub struct LiveDatasetSettings {
    /// The dataset's absolute path, or its URL.
    pub location: String,
    pub parquet: ParquetSettings,
    pub command: manifest::Command,
    pub signing_key: Option<SigningKey>,
    /// The longest time between two records of the manifest.
    pub manifest_interval: Duration,
    /// Reading pauses while this many bytes wait to be published.
    pub max_unpublished: u64,
    /// All that the events pass on their way here. The last one's settings include the others'.
    pub pipelines: Vec<Pipeline>,
    pub health: Arc<OutputHealth>,
    pub stop: Stop,
}

impl LiveDatasetSettings {
    fn rejects(&self) -> u64 {
        self.pipelines.iter().map(|pipeline| pipeline.totals.get().rejected).sum()
    }
}

pub struct LiveDataset {
    state: Arc<State>,
    store: Arc<dyn Store>,
    settings: LiveDatasetSettings,
    staging: PathBuf,
    publisher: Publisher,
    manifest: manifest::Writer,
    /// When this process last committed a record of the manifest.
    recorded_at: Option<Instant>,
    recorded_rejects: u64,
    /// Whether files were committed since the backlog was last measured.
    backlog_has_grown: bool,
}

impl LiveDataset {
    /// `abandon` has the files and datasets that the user has given up.
    pub fn open(
        state: Arc<State>,
        store: Arc<dyn Store>,
        settings: LiveDatasetSettings,
        abandon: &[String],
    ) -> Result<Self> {
        let staging = binding::bind(&state, &*store, &settings.location, abandon)?;
        let writer = state.record().writer.clone();
        let health = settings.health.clone();
        Ok(Self {
            manifest: manifest::Writer::new(
                &writer,
                settings.command,
                settings.signing_key.clone(),
            )?,
            publisher: Publisher::start(state.clone(), store.clone(), staging.clone(), health)?,
            state,
            store,
            settings,
            staging,
            recorded_at: None,
            recorded_rejects: 0,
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
        let staged = disk::list(&self.staging)?;
        staged
            .iter()
            .filter(|path| !committed.contains(*path))
            .try_for_each(|path| disk::remove(path))
    }

    /// Commits the files and the positions together with their record of the manifest.
    fn commit_with_record(
        &mut self,
        files: &[WrittenFile],
        reached: &Positions,
        closes: bool,
    ) -> Result<()> {
        let gaps = self.settings.health.gaps.unrecorded();
        let all_rejects = self.settings.rejects();
        let rejects = all_rejects - self.recorded_rejects;
        let opens = self.recorded_at.is_none();
        let commit = Commit { files, gaps: &gaps, rejects, opens, closes };
        let signed = self.manifest.record(&self.state.record().head, commit)?;
        let staged = self.staging.join(signed.key.staged());
        disk::write_new(&staged, &signed.bytes, self.settings.parquet.mode)?;
        disk::sync(&self.staging)?;
        failpoint::reach("files-staged");

        self.state.commit(reached, |record| {
            record.head = signed.head;
            record.files.push(DatasetKey::Manifest(signed.key));
            record.files.extend(files.iter().map(|file| DatasetKey::Parquet(file.name.clone())));
        })?;
        self.settings.health.gaps.mark_recorded(gaps.len());
        self.recorded_rejects = all_rejects;
        self.recorded_at = Some(Instant::now());
        self.backlog_has_grown = true;
        self.publisher.wake()
    }

    /// Waiting files take no more than their limit, nor more of the disk than they leave free.
    fn is_backlog_full(&self) -> bool {
        let free = disk::free_bytes(&self.staging).unwrap_or(u64::MAX);
        self.publisher.backlog().bytes > self.settings.max_unpublished.min(free)
    }

    /// The input is the buffer meanwhile: the logs for `tail`, and the spool for `serve`.
    fn wait_for_room(&self) {
        let is_still_full =
            || !self.settings.stop.wait(LOOK_FOR_ROOM_EVERY) && self.is_backlog_full();
        // A store that is well has published the last commit by the second look.
        if !(self.is_backlog_full() && is_still_full()) {
            return;
        }
        tracing::warn!(
            "the files that wait in {} have reached --max-unpublished, or half of the disk's room; \
             reading pauses until they are published",
            self.staging.display()
        );
        while is_still_full() {}
    }
}

impl LiveOutput for LiveDataset {
    fn recover(&mut self) -> Result<()> {
        self.state.reload()?;
        // This makes the dataset's own folders again, if they were removed.
        self.store.local_staging()?;
        disk::create_folder(&self.staging, FileMode::PRIVATE)?;
        disk::sync(disk::parent(&self.staging))?;
        self.remove_uncommitted()?;
        self.publisher.wake()?;
        if self.recorded_at.is_none() {
            self.commit_with_record(&[], &Positions::new(), false)?;
        }
        Ok(())
    }

    fn run(&mut self, pipeline: &Pipeline, source: Box<dyn Source>) -> Result<()> {
        pipeline.run(vec![source], &mut ParquetSink::new(self.settings.parquet.clone(), self))
    }
}

impl Delivery for &mut LiveDataset {
    fn destination(&self) -> String {
        self.staging.display().to_string()
    }

    fn staging_path(&self, name: &FileName) -> PathBuf {
        self.staging.join(name.staged())
    }

    fn commit(&mut self, files: Vec<WrittenFile>, reached: Positions) -> Result<()> {
        let has_news = !files.is_empty()
            || !self.settings.health.gaps.unrecorded().is_empty()
            || self.settings.rejects() > self.recorded_rejects;
        if has_news {
            return self.commit_with_record(&files, &reached, false);
        }
        self.state.commit_positions(&reached)?;
        // The publisher says whether the output is well again.
        self.publisher.wake()
    }

    fn poll(&mut self) -> Result<()> {
        if self.recorded_at.is_some_and(|at| at.elapsed() >= self.settings.manifest_interval) {
            self.commit_with_record(&[], &Positions::new(), false)?;
        }
        if std::mem::take(&mut self.backlog_has_grown) {
            self.wait_for_room();
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.commit_with_record(&[], &Positions::new(), true)?;
        self.publisher.finish().map_err(|error| Fatal(format!("{error:#}")).into())
    }
}
