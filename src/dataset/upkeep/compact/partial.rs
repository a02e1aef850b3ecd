//! The files of a compaction until a record names them. They are removed however it fails, so that
//! a full disk is not left full for the writers.
//!
//! They are written in a locked folder, and are staged once they are whole. A process that is
//! killed can remove nothing, but the lock tells the next one that the folder is abandoned.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::dataset::FileName;
use crate::dataset::manifest::{Inventory, ManifestRecord};
use crate::dataset::upkeep::day_editor::{DayChanged, DayEditor, STAGED_PREFIX, staged_key};
use crate::storage::{STAGING, Store};
use crate::sys::disk::{self, FileMode};
use crate::sys::exit::EXIT_FAILED;
use crate::sys::guard::lock;
use crate::sys::random::random_id;
use crate::sys::signals::{self, Signal};

/// The folder is in `TMPDIR` if the dataset is in a bucket, so its name says whose it is.
const FOLDER_PREFIX: &str = "audit-proc-compact-";
const LOCK: &str = "lock";

/// The age at which a staged file without a record is removed. No compaction of one day takes this
/// long. If one does, it is cancelled, and loses nothing.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// How long a signal waits for a store that does not answer.
const REMOVE_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct PartialFiles(Arc<Mutex<Option<LockedWork>>>);

/// One compaction's locked folder and staged files, which are removed when this is dropped.
struct LockedWork {
    folder: PathBuf,
    _lock: File,
    store: Store,
    staged: Vec<String>,
}

impl PartialFiles {
    /// Ignores a poisoned lock, since no panic can leave the value half changed.
    fn work(&self) -> MutexGuard<'_, Option<LockedWork>> {
        lock(&self.0)
    }

    /// From now on, SIGINT and SIGTERM remove the files and end the program.
    pub fn remove_on_interrupt(&self) -> Result<()> {
        let this = self.clone();
        signals::listen(move |signal| {
            // SIGHUP is always ignored, because a handler cannot tell whether `nohup` had it
            // ignored.
            if signal == Signal::Reload {
                return;
            }
            let ((done, is_done), this) = (mpsc::channel(), this.clone());
            let remove = move || {
                let mut work = this.work();
                *work = None;
                // The lock is kept, so that the compaction can take no further step.
                std::mem::forget(work);
                done.send(()).ok();
            };
            if std::thread::Builder::new().spawn(remove).is_ok() {
                is_done.recv_timeout(REMOVE_WITHIN).ok();
            }
            tracing::error!("interrupted; run it again to finish");
            std::process::exit(EXIT_FAILED.into());
        })
    }

    /// Returns the folder to write the new files in.
    pub fn create_folder(&self, store: Store) -> Result<PathBuf> {
        let parent = store.local_staging()?.unwrap_or_else(std::env::temp_dir);
        let mut work = self.work();
        // Between its creation and its lock, another run can take the folder for an abandoned one.
        let mut failure = None;
        for _ in 0..5 {
            let folder = parent.join(format!("{FOLDER_PREFIX}{}", random_id()?));
            disk::create_folder(&folder, FileMode::PRIVATE)?;
            match disk::try_lock(&folder.join(LOCK)) {
                Ok(Some(lock)) if folder.join(LOCK).exists() => {
                    let staged = Vec::new();
                    *work = Some(LockedWork { folder: folder.clone(), _lock: lock, store, staged });
                    return Ok(folder);
                }
                locked => failure = locked.err(),
            }
            fs::remove_dir_all(&folder).ok();
        }
        Err(failure.unwrap_or_else(|| anyhow!("cannot lock a file in {}", parent.display())))
    }

    /// Puts a whole file where any later run can find it.
    pub fn stage(&self, store: &Store, file: &Path, name: &FileName) -> Result<()> {
        let (mut work, key) = (self.work(), staged_key(name));
        work.iter_mut().for_each(|work| work.staged.push(key.clone()));
        // The lock makes a signal wait, or the upload could arrive after its removal.
        store.move_in(file, &key)
    }

    /// Saves the record that names the staged files, after which they must stay.
    pub fn save_record(&self, editor: &mut DayEditor, record: ManifestRecord) -> Result<()> {
        let mut work = self.work();
        let saved = editor.append(record);
        // If the record reaches the store after this check, the next run cancels it, and no event
        // is lost.
        let is_unsaved = saved
            .as_ref()
            .is_err_and(|error| error.is::<DayChanged>() || editor.is_still_at_head());
        if !is_unsaved {
            work.iter_mut().for_each(|work| work.staged.clear());
        }
        saved
    }

    pub fn remove(&self) {
        *self.work() = None;
    }
}

impl Drop for LockedWork {
    fn drop(&mut self) {
        // The compaction may still be adding a file, which fails the first try.
        (0..3).any(|_| fs::remove_dir_all(&self.folder).is_ok());
        if let Err(error) = self.staged.iter().try_for_each(|key| self.store.delete(key)) {
            tracing::warn!("{error:#}; a `compact` removes it once it is a day old");
        }
    }
}

/// Removes what compactions have left that were killed before their records.
pub fn remove_abandoned(inventory: &Inventory) -> Result<()> {
    let store = inventory.store;
    let parent = store.local_path().map_or_else(std::env::temp_dir, |path| path.join(STAGING));
    for folder in disk::list(&parent).unwrap_or_default() {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with(FOLDER_PREFIX)
            && [folder.clone(), folder.join(LOCK)].iter().all(|path| !path.is_symlink())
            && let Ok(Some(_lock)) = disk::try_lock(&folder.join(LOCK))
        {
            fs::remove_dir_all(&folder).ok();
        }
    }

    let days = inventory.snapshot.history.chains.values().filter(|chain| chain.is_of_a_day());
    let waiting = days.filter_map(|chain| chain.records.last()).flat_map(|last| &last.record.added);
    let waiting: HashSet<_> = waiting.map(|file| staged_key(&file.path)).collect();
    for entry in store.list_level(STAGING)?.0 {
        let age = store.modified(&entry).and_then(|time| time.elapsed().ok());
        if entry.key.starts_with(&format!("{STAGING}/{STAGED_PREFIX}"))
            && age.is_some_and(|age| age > ABANDONED_AFTER)
            && !waiting.contains(&entry.key)
        {
            store.writable(&entry.key)?.delete(&entry.key)?;
        }
    }
    Ok(())
}
