//! The folder in which one run writes its files: `_staging/convert-<id>` in a local dataset, or a
//! temporary one for a bucket. A lock on a file in it tells other runs that its owner is alive.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};

use crate::dataset::FileName;
use crate::storage::{STAGING, Store};
use crate::sys::disk::{self, FileMode};
use crate::sys::guard::lock;
use crate::sys::random::random_id;

const PREFIX: &str = "convert-";

/// Whether a key of the dataset is in some run's folder.
pub fn contains_key(key: &str) -> bool {
    key.starts_with(&format!("{STAGING}/{PREFIX}"))
}

/// The key under which the run `run` stages a file in the dataset.
pub fn staged_key(run: &str, name: &FileName) -> String {
    format!("{STAGING}/{run}/{}", name.staged())
}

pub struct RunFolder {
    pub path: PathBuf,
    pub in_dataset: bool,
    /// The folder may hold files that a record names. Those must stay for the next run. A panic
    /// cannot leave a `bool` half-changed, so a poisoned lock is used all the same.
    committing: Mutex<bool>,
    _lock: File,
}

impl RunFolder {
    fn lock(path: PathBuf, in_dataset: bool) -> Option<Self> {
        let lock = disk::try_lock(&path.join("lock")).ok()??;
        let still_there = path.join("lock").exists();
        still_there.then(|| Self { path, in_dataset, committing: Mutex::new(false), _lock: lock })
    }

    pub fn create(store: &Store) -> Result<Self> {
        let staging = store.local_staging()?;
        let parent = staging.clone().unwrap_or_else(std::env::temp_dir);
        // Between its creation and its lock, another run can take the folder for a dead one's.
        for _ in 0..5 {
            let path = parent.join(format!("{PREFIX}{}", random_id()?));
            disk::create_folder(&path, FileMode::PRIVATE)?;
            if let Some(folder) = Self::lock(path, staging.is_some()) {
                return Ok(folder);
            }
        }
        bail!("cannot lock a file in {}", parent.display())
    }

    /// The folders of runs that have died. Each is locked, and is marked as holding committed
    /// files, so that only [`Self::remove`] removes it.
    pub fn of_dead_runs(store: &Store) -> Result<Vec<Self>> {
        let Some(staging) = store.local_staging()? else { return Ok(Vec::new()) };
        let is_a_runs = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
        };
        let folders = disk::list(&staging)?.into_iter().filter(is_a_runs);
        let dead = folders.filter_map(|path| Self::lock(path, true));
        Ok(dead.inspect(|folder| folder.set_committing(true)).collect())
    }

    pub fn id(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    fn set_committing(&self, committing: bool) {
        *lock(&self.committing) = committing;
    }

    /// Runs `commit`. If that fails, the record may have been saved all the same, so the files
    /// stay.
    pub fn while_committing(&self, commit: impl FnOnce() -> Result<()>) -> Result<()> {
        self.set_committing(true);
        ensure!(self.path.exists(), "{} has been removed", self.path.display());
        commit()?;
        self.set_committing(false);
        Ok(())
    }

    pub fn remove_unless_committing(&self) {
        let committing = lock(&self.committing);
        if !(*committing && self.in_dataset) {
            self.remove();
        }
    }

    /// Removes the folder. If that fails, a later run removes it.
    pub fn remove(&self) {
        std::fs::remove_dir_all(&self.path).ok();
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        self.remove_unless_committing();
    }
}
