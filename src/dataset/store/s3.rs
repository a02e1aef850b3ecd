//! A dataset under an S3 prefix.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::{STAGING, Store, day_index};
use crate::storage::s3::{Bucket, REQUESTS_AT_ONCE, is_outage};
use crate::sys::disk;
use crate::sys::random::random_id;

/// An empty object with this added to a staged object's key says that the latter counts as deleted.
/// Otherwise a later run would publish it again, perhaps after it has been compacted or pruned.
const DISCARDED: &str = ".discarded";

impl Store for Bucket {
    fn describe(&self, key: &str) -> String {
        self.url(key)
    }

    fn local_staging(&self) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn move_in(&self, file: &Path, key: &str) -> Result<()> {
        day_index::before_moving_in(self, file, key)?;
        self.upload(file, key)?;
        disk::remove(file)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        ensure!(self.copy(from, to)?, "{} is gone", self.url(from));
        self.discard(from)
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        day_index::before_creating(self, key, bytes)?;
        // The object that was in the way may be deleted before it is read.
        for _ in 0..10 {
            if Bucket::create(self, key, &bytes.to_vec().into())? {
                return Ok(bytes.to_vec());
            }
            if let Some(held) = Store::read(self, key)? {
                return Ok(held);
            }
        }
        None.with_context(|| format!("every try to write {} was in conflict", self.url(key)))
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(Bucket::read(self, key)?.map(Vec::from))
    }

    fn calls_at_once(&self) -> usize {
        REQUESTS_AT_ONCE
    }

    fn exists(&self, key: &str) -> Result<bool> {
        Ok(self.find(key)?.is_some())
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let objects = Bucket::list(self, folder)?;
        let staged = objects.iter().filter(|object| object.key.starts_with(STAGING));
        let discarded: HashSet<_> =
            staged.filter_map(|object| object.key.strip_suffix(DISCARDED)).collect();
        let mut listed = Vec::new();
        for object in &objects {
            let key = &object.key;
            // Consoles make an empty object to stand for a folder.
            let is_folder = object.size == 0 && (key.is_empty() || key.ends_with('/'));
            if !is_folder && !discarded.contains(key.strip_suffix(DISCARDED).unwrap_or(key)) {
                listed.push((key.clone(), object.modified));
            }
        }
        Ok(listed)
    }

    fn delete(&self, key: &str) -> Result<()> {
        Bucket::delete(self, key)
    }

    fn discard(&self, key: &str) -> Result<()> {
        static WARNING: Once = Once::new();
        match Bucket::delete(self, key) {
            Err(refusal) if !is_outage(&refusal) => {
                Bucket::create(self, &format!("{key}{DISCARDED}"), &Bytes::new())?;
                WARNING.call_once(|| {
                    tracing::warn!(
                        "{refusal:#}; nothing is lost, but copies stay in {} until a lifecycle \
                         rule expires them",
                        self.url(STAGING)
                    );
                });
                Ok(())
            }
            deleted => deleted,
        }
    }

    fn check_create_is_exclusive(&self) -> Result<bool> {
        // The key is this run's own, so that no other run deletes it between the two writes.
        let key = format!("{STAGING}/exclusive-check-{}", random_id()?);
        Bucket::create(self, &key, &Bytes::new())?;
        let created_twice = Bucket::create(self, &key, &Bytes::new())?;
        // A writer need not have the right to delete.
        Bucket::delete(self, &key).ok();
        Ok(!created_twice)
    }
}
