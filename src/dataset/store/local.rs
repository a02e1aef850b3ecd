//! A dataset in a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::{STAGING, Store, day_index};
use crate::sys::disk;
use crate::sys::disk::FileMode;
use crate::sys::random::random_id;

pub struct LocalStore {
    root: PathBuf,
    mode: FileMode,
}

impl LocalStore {
    pub fn open(root: &Path, mode: FileMode) -> Result<Self> {
        let store = Self { root: root.to_owned(), mode };
        store.local_staging()?;
        // Whoever made the dataset's folder may have been killed before syncing it. A folder that
        // this user cannot read was not made by such a process.
        for folder in std::path::absolute(root)?.ancestors().skip(1) {
            disk::sync(folder).ok();
        }
        Ok(store)
    }

    /// Syncs even a folder that was there: whoever made it may have been killed before doing so.
    fn ensure_folder(&self, folder: &Path) -> Result<()> {
        disk::create_folder(folder, self.mode)?;
        disk::sync(disk::parent(folder))
    }

    /// A dataset that was moved away or unmounted must not be begun anew by one stray file.
    fn path_to_write(&self, key: &str) -> Result<PathBuf> {
        ensure!(self.root.is_dir(), "{} is gone", self.root.display());
        Ok(self.root.join(key))
    }
}

impl Store for LocalStore {
    fn describe(&self, key: &str) -> String {
        self.root.join(key).display().to_string()
    }

    fn local_staging(&self) -> Result<Option<PathBuf>> {
        let staging = self.root.join(STAGING);
        self.ensure_folder(&staging).map(|()| Some(staging))
    }

    fn move_in(&self, file: &Path, key: &str) -> Result<()> {
        day_index::before_moving_in(self, file, key)?;
        let target = self.path_to_write(key)?;
        self.ensure_folder(disk::parent(&target))?;
        match disk::rename_if_absent(file, &target) {
            Ok(true) => Ok(()),
            Err(error) if !target.exists() => Err(error),
            // An earlier try got this far, or another process has finished it.
            _ => disk::sync(disk::parent(&target)).and_then(|()| disk::remove(file)),
        }
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.move_in(&self.root.join(from), to)
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        let draft = self.root.join(STAGING).join(format!("{}.draft", random_id()?));
        disk::write_new(&draft, bytes, self.mode)?;
        self.move_in(&draft, key)?;
        self.read(key)?.with_context(|| format!("{} is gone", self.describe(key)))
    }

    /// An empty file cannot be torn, so it needs no draft, and each folder is synced once.
    fn create_empty(&self, keys: &[String]) -> Result<()> {
        let mut folders = BTreeSet::new();
        for key in keys {
            let path = self.path_to_write(key)?;
            disk::create_folder(disk::parent(&path), self.mode)?;
            if let Err(error) = disk::create_file(&path, self.mode)
                && !path.exists()
            {
                return Err(error);
            }
            folders.extend(Path::new(key).ancestors().skip(1));
        }
        folders.iter().try_for_each(|folder| disk::sync(&self.root.join(folder)))
    }

    /// What is read may be acted on, so it is made to last: its writer may have died unsynced.
    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let path = self.root.join(key);
        let bytes = disk::read(&path)?;
        if bytes.is_some() {
            disk::sync(disk::parent(&path))?;
        }
        Ok(bytes)
    }

    /// The answer may be acted on, so it is made to last, as in [`Self::read`].
    fn exists(&self, key: &str) -> Result<bool> {
        let path = self.root.join(key);
        let exists =
            path.try_exists().with_context(|| format!("cannot look up {}", path.display()))?;
        if exists {
            disk::sync(disk::parent(&path))?;
        }
        Ok(exists)
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let mut keys = Vec::new();
        for path in disk::list(&self.root.join(folder))? {
            let slash = if folder.is_empty() { "" } else { "/" };
            let key = format!("{folder}{slash}{}", path.file_name().unwrap_or_default().display());
            // Other writers rename and remove while this runs.
            let entry = disk::if_found(path.metadata());
            match entry.with_context(|| format!("cannot look up {}", path.display()))? {
                Some(entry) if entry.is_dir() => keys.extend(self.list(&key)?),
                Some(entry) => keys.push((key, entry.modified()?)),
                None => {}
            }
        }
        keys.sort();
        Ok(keys)
    }

    fn delete(&self, key: &str) -> Result<()> {
        disk::remove(&self.root.join(key))
    }
}
