//! A dataset under an S3 prefix.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::Store;
use crate::sys::disk;
use crate::sys::s3::Bucket;

impl Store for Bucket {
    fn describe(&self, key: &str) -> String {
        self.url(key)
    }

    fn local_staging(&self) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn move_in(&self, file: &Path, key: &str) -> Result<()> {
        self.upload(file, key)?;
        disk::remove(file)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        ensure!(Bucket::rename(self, from, to)?, "{} is gone", self.url(from));
        Ok(())
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        // Two writers that meet on one key can both be turned away.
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

    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        Ok(Bucket::list(self, folder)?
            .into_iter()
            .map(|object| (object.key, object.modified))
            .collect())
    }

    fn delete(&self, key: &str) -> Result<()> {
        Bucket::delete(self, key)
    }
}
