//! `convert` into one file, which appears whole or not at all.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::dataset::manifest::RecordedFile;
use crate::dataset::{Delivery, FileName};
use crate::pipeline::Positions;
use crate::sys::disk::{self, FileMode};
use crate::sys::random::random_id;

pub struct SingleFile {
    path: PathBuf,
    staged: PathBuf,
    overwrite: bool,
}

impl SingleFile {
    pub fn new(path: &Path, overwrite: bool, mode: FileMode) -> Result<Self> {
        ensure!(!path.is_dir(), "{} is a folder, but its name says it is one file", path.display());
        ensure!(overwrite || !path.exists(), exists(path));
        disk::create_folder(disk::parent(path), mode)?;
        let staged = disk::parent(path).join(format!(".audit-proc-{}.part", random_id()?));
        // Fail now rather than after the first row group.
        disk::create_file(&staged, mode)
            .with_context(|| format!("cannot write {}", path.display()))?;
        disk::remove(&staged)?;
        Ok(Self { path: path.to_owned(), staged, overwrite })
    }

    /// What to remove if the program is interrupted.
    pub fn staged(&self) -> &Path {
        &self.staged
    }
}

fn exists(path: &Path) -> String {
    format!("{} exists; --force overwrites it", path.display())
}

impl Delivery for SingleFile {
    fn destination(&self) -> String {
        self.path.display().to_string()
    }

    fn staging_path(&self, _: &FileName) -> PathBuf {
        self.staged.clone()
    }

    fn commit(&mut self, _: Vec<RecordedFile>, _: Positions) -> Result<()> {
        if self.overwrite {
            let renamed = std::fs::rename(&self.staged, &self.path);
            renamed.with_context(|| format!("cannot replace {}", self.path.display()))?;
            return disk::sync(disk::parent(&self.path));
        }
        ensure!(disk::rename_if_absent(&self.staged, &self.path)?, exists(&self.path));
        Ok(())
    }
}

impl Drop for SingleFile {
    fn drop(&mut self) {
        disk::remove(&self.staged).ok();
    }
}
