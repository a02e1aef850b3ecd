//! Telling local files apart, and reading one that others read too.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::sys::disk::parent;

/// A file's identity, size and modification time. It changes when the file is written to or
/// replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileStamp {
    device: u64,
    pub inode: u64,
    pub size: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

impl FileStamp {
    pub fn of(file: &Metadata) -> Self {
        let modified = (file.mtime(), file.mtime_nsec());
        Self { device: file.dev(), inode: file.ino(), size: file.len(), modified }
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }

    /// The device and the inode.
    pub fn identity(&self) -> (u64, u64) {
        (self.device, self.inode)
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    /// Whether all but the identity is the same.
    pub fn looks_like(&self, other: &Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }
}

/// Reads a file from an offset of its own.
pub struct ReadAt(pub Arc<File>, pub u64);

impl Read for ReadAt {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(into, self.1).inspect(|read| self.1 += *read as u64)
    }
}

/// Resolves all links in `path`. Unlike `canonicalize`, this works while the file at the end is
/// missing.
pub fn follow_links(path: &Path) -> PathBuf {
    let follow = |path: &PathBuf| Some(parent(path).join(fs::read_link(path).ok()?));
    let end = std::iter::successors(Some(path.to_owned()), follow).take(40).last();
    let end = end.unwrap_or_default();
    parent(&end).canonicalize().ok().zip(end.file_name()).map_or(end.clone(), |(a, b)| a.join(b))
}
