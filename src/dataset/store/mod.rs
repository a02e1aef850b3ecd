//! Where a dataset is kept. Keys are paths within it, with `/` between their parts.

pub mod day_index;
mod local;
mod s3;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

pub use local::LocalStore;

use crate::sys::threads::in_parallel;

/// The folder for files that are not published yet. Engines skip names that start with `_`.
pub const STAGING: &str = "_staging";

/// Nothing here overwrites, and every change can be repeated after a crash or a lost reply. A store
/// that is given a record of the manifest adds it to the [`day_index`] first.
pub trait Store: Send + Sync {
    /// The path or URL of a key, for messages.
    fn describe(&self, key: &str) -> String;

    /// The dataset's own [`STAGING`] folder, if it is on a file system.
    fn local_staging(&self) -> Result<Option<PathBuf>>;

    /// Makes a local file the object `key`, unless that exists, and removes the local file.
    fn move_in(&self, file: &Path, key: &str) -> Result<()>;

    /// The same for an object in [`STAGING`]. It is an error if neither key exists. This needs no
    /// right to delete: without one, `from` stays in the bucket but is no longer listed.
    fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// Atomically makes the object `key`, unless that exists, and returns what it now holds.
    fn create(&self, key: &str, bytes: &[u8]) -> Result<Vec<u8>>;

    /// Makes an empty object for each key that has none.
    fn create_empty(&self, keys: &[String]) -> Result<()> {
        in_parallel(keys, self.calls_at_once(), |key| self.create(key, b"")).map(drop)
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>>;

    /// How many calls are worth making side by side.
    fn calls_at_once(&self) -> usize {
        1
    }

    /// [`Self::read`] for each key, in their order.
    fn read_many(&self, keys: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        in_parallel(keys, self.calls_at_once(), |key| self.read(key))
    }

    fn exists(&self, key: &str) -> Result<bool>;

    /// The keys below `folder` at any depth, with the time each was last written.
    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>>;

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
