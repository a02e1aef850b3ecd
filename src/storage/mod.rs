//! Where a dataset is kept: a folder or a bucket's prefix, behind one trait.
//!
//! A *key* is a path within the store, with `/` between its parts.

pub mod bucket;
mod folder;

use std::fmt::Debug;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use self::bucket::{Bucket, BucketObject};
pub use self::folder::Folder;
use crate::sys::disk::FileMode;
use crate::sys::threads;
use crate::untrusted::printable;

/// The folder for files that are not published yet. Engines skip names that start with `_`.
pub const STAGING: &str = "_staging";

pub type Store = Arc<dyn Storage>;

/// A file that a listing has found. It may be gone by the time it is read.
#[derive(Debug, Clone)]
pub struct StoreEntry {
    pub key: String,
    /// Local files are not looked at when they are listed, as that would double the cost.
    object: Option<Box<BucketObject>>,
}

impl StoreEntry {
    /// Some tools make an empty object to stand for a folder, and readers pass over those.
    pub fn is_empty_object(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.size == 0)
    }
}

/// Nothing here overwrites, and every change can be repeated after a crash or a lost reply.
pub trait Storage: Debug + Send + Sync {
    /// The path or URL of a key, made printable.
    fn describe(&self, key: &str) -> String;

    /// The folder, if the store is on a file system.
    fn local_path(&self) -> Option<&Path> {
        None
    }

    /// The bucket, if the store is one. Inputs use it to request objects ahead of their turn.
    fn bucket(&self) -> Option<&Bucket> {
        None
    }

    /// How many calls are worth making side by side.
    fn calls_at_once(&self) -> usize;

    /// The same store, but it waits for an outage to end. At the start, a wrong address is
    /// likelier.
    fn patient(&self) -> Store;

    /// The same store, ready to be written to. New files get the permissions of the file `like`.
    fn writable(&self, like: &str) -> Result<Store>;

    fn mode_of(&self, _key: &str) -> FileMode {
        FileMode::PRIVATE
    }

    /// The files below `folder` at any depth, in the order of their keys.
    fn list(&self, folder: &str) -> Result<Vec<StoreEntry>>;

    /// The files directly in `folder`, and the keys of the folders in it.
    fn list_level(&self, folder: &str) -> Result<(Vec<StoreEntry>, Vec<String>)>;

    /// Whether `folder` has a file whose name starts so.
    fn has_name_starting(&self, folder: &str, start: &str) -> Result<bool>;

    fn find(&self, key: &str) -> Result<Option<StoreEntry>>;

    fn exists(&self, key: &str) -> Result<bool> {
        Ok(self.find(key)?.is_some())
    }

    /// When the store says that the file was written. `None` if it is gone.
    fn modified(&self, entry: &StoreEntry) -> Option<SystemTime>;

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>>;

    /// Hands a file to `take` piece by piece. Returns `false` if the file is gone.
    fn read_pieces(
        &self,
        entry: &StoreEntry,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<bool>;

    /// Fails if the file is gone, or ends before the range does.
    fn read_part(&self, entry: &StoreEntry, range: Range<u64>) -> Result<Bytes>;

    /// The store's own [`STAGING`] folder, if it is on a file system.
    fn local_staging(&self) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    /// Makes a local file the object `key`, unless that exists, and removes the local file.
    fn move_in(&self, file: &Path, key: &str) -> Result<()>;

    /// Like [`Self::move_in`], for an object in [`STAGING`]. It is an error if neither key exists.
    /// This needs no right to delete: without one, `from` stays in the bucket but is no longer
    /// listed.
    fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// Atomically makes the object `key`, unless that exists, and returns what it now holds.
    fn create(&self, key: &str, bytes: &[u8]) -> Result<Vec<u8>>;

    /// Makes an empty object for each key that has none.
    fn create_empty(&self, keys: &[String]) -> Result<()> {
        threads::in_parallel(keys, self.calls_at_once(), |key| self.create(key, b"")).map(drop)
    }

    fn delete(&self, key: &str) -> Result<()>;

    /// Deletes an object in [`STAGING`], or without the right to, takes it out of listings.
    fn discard(&self, key: &str) -> Result<()> {
        self.delete(key)
    }

    /// Tries whether [`Self::create`] really leaves an existing object alone. It does not on an S3
    /// server that ignores `If-None-Match`.
    fn check_create_is_exclusive(&self) -> Result<bool> {
        Ok(true)
    }
}

/// Opens a store for reading. That needs no right to write, and creates and syncs nothing.
pub fn open(location: &Path) -> Result<Store> {
    let text = location.to_string_lossy();
    if bucket::is_url(&text) {
        return Ok(Arc::new(Bucket::new(&text)?));
    }
    let cannot = || format!("cannot open the dataset {}", printable(&text));
    let is_folder = location.metadata().with_context(cannot)?.is_dir();
    ensure!(is_folder, "{}: a dataset is a folder, or a prefix in s3://, gs:// or az://", cannot());
    Ok(Folder::for_reading(location))
}

impl dyn Storage {
    /// Runs `work` for every item, on as many threads as suit the store. Keeps the items' order.
    pub fn in_parallel<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        threads::in_parallel(items, self.calls_at_once(), work)
    }

    /// [`Storage::read`] for each key, in their order.
    pub fn read_many(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        self.in_parallel(keys, |key| self.read(key))
    }

    /// A file's content, or its first `limit` bytes.
    pub fn read_up_to(&self, entry: &StoreEntry, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let read = self.read_pieces(entry, &mut |piece| {
            bytes.extend_from_slice(&piece[..piece.len().min(limit - bytes.len())]);
            ensure!(bytes.len() < limit);
            Ok(())
        });
        Ok((bytes.len() == limit || read?).then_some(bytes))
    }

    /// The keys of the files below `folder` at any depth, in order.
    pub fn keys(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.list(folder)?.into_iter().map(|entry| entry.key).collect())
    }
}
