//! Writes, copies and deletes. Callers remove a source afterwards, so `Ok` must mean that it is
//! whole in its new place.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use object_store::path::Path;
use object_store::{Error, ObjectStoreExt, PutMode};

use super::failure::{is_conflict, is_error_inside_success};
use super::service::{BucketAction, BucketService};
use super::{Bucket, BucketObject, PART_BYTES, if_found, is_gone};
use crate::cloud::runtime;

/// The pauses between conditional writes that meet another write. The other one ends in moments.
const CONFLICT_PAUSES_MILLIS: [u64; 6] = [20, 50, 100, 200, 500, 1000];

impl Bucket {
    /// Returns `false` if the key is taken, perhaps by this very call, when a reply was lost.
    pub fn create(&self, key: &str, bytes: &Bytes) -> Result<bool> {
        self.call(BucketAction::Write, key, async |path| {
            let mut pauses = CONFLICT_PAUSES_MILLIS.into_iter().map(Duration::from_millis);
            loop {
                let put = self.client.put_opts(path, bytes.clone().into(), PutMode::Create.into());
                match put.await {
                    // A 409 does not say that the key is taken, since the other write may yet fail.
                    Err(conflict) if is_conflict(&conflict) => {
                        if self.is_known_to_exist(path).await? {
                            return Ok(false);
                        }
                        tokio::time::sleep(pauses.next().ok_or(conflict)?).await;
                    }
                    Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => {
                        return Ok(false);
                    }
                    result => return result.map(|_| true),
                }
            }
        })
    }

    /// Uploads a file unless its key exists. No other file may ever be given that key.
    pub fn upload(&self, file: &std::path::Path, key: &str) -> Result<()> {
        let cannot_read = || format!("cannot read {}", file.display());
        let size = file.metadata().with_context(cannot_read)?.len();
        let _memory =
            runtime()?.block_on(self.upload_memory.acquire_many(size.min(PART_BYTES) as u32))?;
        if size > PART_BYTES {
            self.call(BucketAction::Write, key, async |path| {
                self.upload_in_parts(file, path).await
            })?;
        } else if self.create(key, &std::fs::read(file).with_context(cannot_read)?.into())? {
            // The server has checked this one request against its checksum.
            return Ok(());
        }
        let found = self.call(BucketAction::LookUp, key, async |path| {
            match if_found(self.client.head(path).await) {
                // A writer without the right to read has only the server's word.
                Err(Error::PermissionDenied { .. }) => Ok(Some(size)),
                found => Ok(found?.map(|meta| meta.size)),
            }
        })?;
        let found =
            found.with_context(|| format!("{} is missing after its upload", self.url(key)))?;
        self.check_size(key, found, &file.display().to_string(), size)
    }

    async fn upload_in_parts(&self, file: &std::path::Path, path: &Path) -> Result<(), Error> {
        if self.is_known_to_exist(path).await? {
            return Ok(());
        }
        let mut upload = self.client.put_multipart(path).await?;
        let sent = send_parts(file, &mut *upload).await;
        if sent.is_err() {
            // After a lost reply to the last step, the retry is told that the upload is gone.
            if self.is_known_to_exist(path).await? {
                return Ok(());
            }
            upload.abort().await.ok();
        }
        sent
    }

    /// Without the right to list, S3 answers "access denied" for an object that is not there.
    async fn is_known_to_exist(&self, path: &Path) -> Result<bool, Error> {
        match if_found(self.client.head(path).await) {
            Err(Error::PermissionDenied { .. }) => Ok(false),
            found => Ok(found?.is_some()),
        }
    }

    fn check_size(&self, key: &str, size: u64, source: &str, source_size: u64) -> Result<()> {
        ensure!(
            size == source_size,
            "{} has {size} bytes, but should be a copy of {source}, which has {source_size} and is \
             kept; move the former away and try again",
            self.url(key)
        );
        Ok(())
    }

    /// Copies an object within the bucket, unless `to` exists, and sees that `to` has its size.
    /// Returns `false` if neither exists.
    pub fn copy(&self, from: &str, to: &str) -> Result<bool> {
        if let Some(source) = self.find(from)? {
            let copied = match self.find(to)? {
                Some(copy) => self.check_size(to, copy.size, &self.url(from), source.size),
                None => self.copy_object(&source, to),
            };
            match copied {
                Err(error) if is_gone(&error) && self.find(from)?.is_none() => {}
                copied => return copied.map(|()| true),
            }
        }
        // Another process may have moved it, and then has seen it whole.
        Ok(self.find(to)?.is_some())
    }

    fn copy_object(&self, source: &BucketObject, to: &str) -> Result<()> {
        // Azure may finish a copy after it has answered. Until then the blob has its full size
        // without its content, so neither a look-up nor a reader could tell.
        if self.service == BucketService::Azure {
            return self.upload(self.download(source)?.path(), to);
        }
        let from = self.path(&source.key)?;
        self.call(BucketAction::Write, to, async |path| {
            match self.client.copy(&from, path).await {
                Err(error) if is_error_inside_success(&error) => Ok(()),
                copied => copied,
            }
        })?;
        match self.find(to)? {
            Some(copy) if copy.size == source.size => return Ok(()),
            // Readers must not meet the part that this very call has left.
            Some(_) => self.delete(to)?,
            None => {}
        }
        tracing::info!("the server failed to copy {}; uploading it instead", self.url(&source.key));
        self.upload(self.download(source)?.path(), to)
    }

    fn download(&self, object: &BucketObject) -> Result<tempfile::NamedTempFile> {
        let cannot = || format!("cannot keep {} in a temporary file", self.url(&object.key));
        let mut file = tempfile::NamedTempFile::new().with_context(cannot)?;
        for start in (0..object.size).step_by(PART_BYTES as usize) {
            let length = PART_BYTES.min(object.size - start);
            let _memory = runtime()?.block_on(self.upload_memory.acquire_many(length as u32))?;
            let part = self.read_range(object, start..start + length)?;
            ensure!(part.len() as u64 == length, "{} ends early", self.url(&object.key));
            file.write_all(&part).with_context(cannot)?;
        }
        Ok(file)
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        self.call(BucketAction::Delete, key, async |path| {
            if_found(self.client.delete(path).await).map(drop)
        })
    }

    /// Finds wrong credentials or a missing bucket before there is anything to lose.
    pub fn check_writable(&self, key: &str) -> Result<()> {
        let path = self.path(key)?;
        self.call(BucketAction::WriteTo, "", async |_| {
            // Cloud Storage would want the right to delete for a write over an earlier check.
            let mode = if self.service == BucketService::Gcs {
                PutMode::Create
            } else {
                PutMode::Overwrite
            };
            match self.client.put_opts(&path, Bytes::new().into(), mode.into()).await {
                Err(Error::AlreadyExists { .. }) if self.service == BucketService::Gcs => Ok(()),
                written => written.map(drop),
            }
        })?;
        // A writer need not have the right to delete.
        self.delete(key).ok();
        Ok(())
    }
}

async fn send_parts(
    file: &std::path::Path,
    upload: &mut dyn object_store::MultipartUpload,
) -> Result<(), Error> {
    let local = |error: std::io::Error| Error::Generic { store: "local", source: error.into() };
    let file = File::open(file).map_err(local)?;
    loop {
        let mut part = Vec::with_capacity(PART_BYTES as usize);
        if (&file).take(PART_BYTES).read_to_end(&mut part).map_err(local)? == 0 {
            return upload.complete().await.map(drop);
        }
        upload.put_part(part.into()).await?;
    }
}
