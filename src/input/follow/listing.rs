//! The files of one log at one moment.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::head::{LogHead, Packing};
use crate::input::backup_names::Age;
use crate::input::local_file::FileStamp;
use crate::sys::disk::if_found;
use crate::untrusted::printable;

/// A file of a log that is not empty.
#[derive(Debug, Clone)]
pub struct FoundLog {
    pub path: PathBuf,
    /// `None` unless it has the name of a backup.
    pub age: Option<Age>,
    pub is_live: bool,
    pub stamp: FileStamp,
    pub head: Arc<LogHead>,
}

impl FoundLog {
    /// Whether the file is not compressed.
    pub fn is_plain(&self) -> bool {
        self.head.packing == Packing::Plain
    }

    /// Opens the file. `None` if the path leads to another file by now.
    pub fn open(&self) -> Result<Option<Arc<File>>> {
        let opened = open(&self.path).with_context(|| cannot_read(&self.path))?;
        Ok(opened.filter(|(_, stamp)| stamp.is_same_file(&self.stamp)).map(|(file, _)| file))
    }

    /// Opens the file only if its whole stamp is unchanged. The inode of a file that was listed
    /// long ago may have passed to another.
    pub fn open_unchanged(&self) -> Option<Arc<File>> {
        let (file, stamp) = open(&self.path).ok()??;
        (stamp == self.stamp).then_some(file)
    }
}

pub struct LogListing {
    /// The files, oldest first. The live file is the last, once it has a whole line.
    pub files: Vec<FoundLog>,
    pub live: Option<FileStamp>,
    /// Whether there is a backup that `files` lacks because it cannot be read.
    pub has_unreadable: bool,
}

pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", shown(path))
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn open(path: &Path) -> io::Result<Option<(Arc<File>, FileStamp)>> {
    let Some(file) = if_found(File::open(path))? else { return Ok(None) };
    let stamp = FileStamp::of(&file.metadata()?);
    Ok(Some((Arc::new(file), stamp)))
}
