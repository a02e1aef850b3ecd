//! A dataset in a folder.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{STAGING, Store};
use crate::delivery::{FileMode, disk};

pub struct LocalStore {
    root: PathBuf,
    mode: FileMode,
}

impl LocalStore {
    pub fn open(root: &Path, mode: FileMode) -> Result<Self> {
        let store = Self { root: root.to_owned(), mode };
        store.local_staging()?;
        Ok(store)
    }

    /// Syncs even a folder that was there: whoever made it may have been killed before doing so.
    fn ensure_folder(&self, folder: &Path) -> Result<()> {
        disk::create_folder(folder, self.mode)?;
        disk::sync(disk::parent(folder))
    }
}

impl Store for LocalStore {
    fn name(&self) -> String {
        self.root.display().to_string()
    }

    fn local_staging(&self) -> Result<Option<PathBuf>> {
        let staging = self.root.join(STAGING);
        self.ensure_folder(&staging).map(|()| Some(staging))
    }

    fn move_in(&self, file: &Path, key: &str) -> Result<()> {
        let target = self.root.join(key);
        self.ensure_folder(disk::parent(&target))?;
        match disk::rename_if_absent(file, &target) {
            Ok(true) => Ok(()),
            Err(error) if !target.exists() => Err(error),
            // An earlier try got this far, or another process has finished it.
            _ => disk::sync(disk::parent(&target)).and_then(|()| disk::remove(file)),
        }
    }
}
