//! A bucket's prefix as a store.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Once};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::{Bucket, BucketListing, BucketObject, PATIENCE, REQUESTS_AT_ONCE, is_outage};
use crate::storage::{STAGING, Storage, Store, StoreEntry};
use crate::sys::disk;
use crate::sys::random::random_id;
use crate::untrusted::printable;

/// A file that is read in pieces is requested in ranges of this size.
const PIECE_BYTES: u64 = 2 << 20;

/// An empty object with this added to a staged object's key says that the latter counts as deleted.
/// Otherwise a later run would publish it again, perhaps after it has been compacted or pruned.
const DISCARDED: &str = ".discarded";

fn entry_of(object: BucketObject) -> StoreEntry {
    StoreEntry { key: object.key.clone(), object: Some(Box::new(object)) }
}

/// Leaves out what has been discarded, and the empty objects by which consoles stand for a folder.
fn entries_of(mut objects: Vec<BucketObject>) -> Vec<StoreEntry> {
    let staged = objects.iter().filter(|object| object.key.starts_with(STAGING));
    let discarded: HashSet<String> =
        staged.filter_map(|object| Some(object.key.strip_suffix(DISCARDED)?.to_owned())).collect();
    objects.retain(|BucketObject { key, size, .. }| {
        let is_folder = *size == 0 && (key.is_empty() || key.ends_with('/'));
        !is_folder && !discarded.contains(key.strip_suffix(DISCARDED).unwrap_or(key))
    });
    objects.into_iter().map(entry_of).collect()
}

impl Storage for Bucket {
    fn describe(&self, key: &str) -> String {
        printable(&self.url(key)).into_owned()
    }

    fn bucket(&self) -> Option<&Bucket> {
        Some(self)
    }

    fn patient(&self) -> Store {
        Arc::new(Self { patience: PATIENCE, ..self.clone() })
    }

    fn writable(&self, _: &str) -> Result<Store> {
        Ok(Arc::new(self.clone()))
    }

    fn move_in(&self, file: &Path, key: &str) -> Result<()> {
        self.upload(file, key)?;
        disk::remove(file)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        ensure!(self.copy(from, to)?, "{} is gone", self.url(from));
        self.discard(from)
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        // The object that was in the way may be deleted before it is read.
        for _ in 0..10 {
            if Bucket::create(self, key, &bytes.to_vec().into())? {
                return Ok(bytes.to_vec());
            }
            if let Some(held) = Storage::read(self, key)? {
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

    fn list(&self, folder: &str) -> Result<Vec<StoreEntry>> {
        Ok(entries_of(Bucket::list(self, folder)?))
    }

    fn list_level(&self, folder: &str) -> Result<(Vec<StoreEntry>, Vec<String>)> {
        let BucketListing { objects, mut folders } = Bucket::list_level(self, folder)?;
        // The nameless folder in `prefix//a` keeps its slash, to differ from the root.
        for key in folders.iter_mut().filter(|key| *key != "/") {
            key.pop();
        }
        Ok((entries_of(objects), folders))
    }

    fn has_name_starting(&self, folder: &str, start: &str) -> Result<bool> {
        Ok(!self.list_by_start(&format!("{folder}/{start}"))?.is_empty())
    }

    fn find(&self, key: &str) -> Result<Option<StoreEntry>> {
        Ok(Bucket::find(self, key)?.map(entry_of))
    }

    fn modified(&self, entry: &StoreEntry) -> Option<SystemTime> {
        entry.object.as_ref().map(|object| object.modified)
    }

    fn read_pieces(
        &self,
        entry: &StoreEntry,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<bool> {
        let object = entry.object.as_ref().context("the file was not listed in this bucket")?;
        for start in (0..object.size).step_by(PIECE_BYTES as usize) {
            match self.read_range(object, start..object.size.min(start + PIECE_BYTES)) {
                Ok(piece) => take(&piece)?,
                Err(_) if !self.exists(&entry.key)? => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn read_part(&self, entry: &StoreEntry, range: Range<u64>) -> Result<Bytes> {
        self.read_range(
            entry.object.as_ref().context("the file was not listed in this bucket")?,
            range,
        )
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
