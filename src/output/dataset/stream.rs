//! Delivery for `tail` and `serve`, whose record is in the state folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::dataset::store::Store;
use crate::dataset::{Delivery, FileName, WrittenFile};
use crate::dataset::{ParquetSettings, ParquetSink};
use crate::output::LiveOutput;
use crate::pipeline::{Pipeline, Positions, Source};
use crate::state::State;
use crate::sys::backoff::Backoff;
use crate::sys::disk::FileMode;
use crate::sys::{disk, failpoint};

pub struct LiveDataset {
    state: Arc<State>,
    store: Arc<dyn Store>,
    settings: ParquetSettings,
    /// Is made by `recover`, and used up by `run`.
    recovered: Option<Streamed>,
}

impl LiveDataset {
    pub fn new(state: Arc<State>, store: Arc<dyn Store>, settings: ParquetSettings) -> Self {
        Self { state, store, settings, recovered: None }
    }
}

impl LiveOutput for LiveDataset {
    fn recover(&mut self) -> Result<()> {
        self.recovered = Some(Streamed::recover(&self.state, &self.store)?);
        Ok(())
    }

    fn run(&mut self, pipeline: &Pipeline, source: Box<dyn Source>) -> Result<()> {
        let delivery = self.recovered.take().context("the dataset has not been recovered")?;
        pipeline.run(vec![source], &mut ParquetSink::new(self.settings.clone(), delivery))
    }
}

struct Streamed {
    state: Arc<State>,
    store: Arc<dyn Store>,
    staging: PathBuf,
    /// Committed, and still staged. They pile up here while the store cannot be reached, so that
    /// the input is read before it is rotated away.
    unpublished: Vec<FileName>,
    backoff: Backoff,
    next_try: Instant,
}

impl Streamed {
    fn recover(state: &Arc<State>, store: &Arc<dyn Store>) -> Result<Self> {
        state.reload()?;
        // A rename does not cross file systems, so a local dataset stages within itself.
        let staging = match store.local_staging()? {
            Some(staging) => {
                sync_published(disk::parent(&staging), &state.files())?;
                staging.join(format!("stream-{}", state.writer()))
            }
            None => state.folder().join("staging"),
        };
        disk::create_folder(&staging, FileMode::PRIVATE)?;
        disk::sync(disk::parent(&staging))?;

        let staged = disk::list(&staging)?;
        let mut unpublished = state.files();
        unpublished.retain(|name| staged.contains(&staging.join(name.staged())));
        let (state, store) = (state.clone(), store.clone());
        let mut this = Self {
            state,
            store,
            staging,
            unpublished,
            backoff: Backoff::default(),
            next_try: Instant::now(),
        };
        this.remove_uncommitted()?;
        this.tick();
        Ok(this)
    }

    fn remove_uncommitted(&self) -> Result<()> {
        let committed: Vec<_> =
            self.unpublished.iter().map(|name| self.staging_path(name)).collect();
        let staged = disk::list(&self.staging)?;
        staged
            .iter()
            .filter(|path| !committed.contains(path))
            .try_for_each(|path| disk::remove(path))
    }

    fn publish(&mut self) -> Result<()> {
        while let Some(name) = self.unpublished.first() {
            self.store.move_in(&self.staging_path(name), name.as_str())?;
            failpoint::reach("file-published");
            self.unpublished.remove(0);
        }
        Ok(())
    }
}

/// The last process may have been killed between a rename and its sync. The next commit makes the
/// staging name's removal last, so the new name must last first.
fn sync_published(dataset: &Path, names: &[FileName]) -> Result<()> {
    let published = names.iter().map(|name| dataset.join(name.as_str()));
    published.filter(|path| path.exists()).try_for_each(|path| disk::sync(disk::parent(&path)))
}

impl Delivery for Streamed {
    fn destination(&self) -> String {
        self.staging.display().to_string()
    }

    fn staging_path(&self, name: &FileName) -> PathBuf {
        self.staging.join(name.staged())
    }

    fn commit(&mut self, files: Vec<WrittenFile>, reached: Positions) -> Result<()> {
        let files: Vec<_> = files.into_iter().map(|file| file.name).collect();
        disk::sync(&self.staging)?;
        failpoint::reach("files-staged");
        self.unpublished.extend(files);
        self.state.commit(self.unpublished.clone(), &reached)?;
        self.tick();
        Ok(())
    }

    fn tick(&mut self) {
        if self.unpublished.is_empty() || Instant::now() < self.next_try {
            return;
        }
        match self.publish() {
            Ok(()) => self.backoff = Backoff::default(),
            Err(error) => {
                let pause = self.backoff.next_pause();
                self.next_try = Instant::now() + pause;
                let (count, place) = (self.unpublished.len(), self.staging.display());
                tracing::error!(
                    "{error:#}; {count} files wait in {place}, trying again in {pause:.1?}"
                );
            }
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.publish().with_context(|| {
            format!(
                "committed files wait in {}; the next start publishes them",
                self.staging.display()
            )
        })
    }
}
