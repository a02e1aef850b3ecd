//! Objects on S3 as inputs.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes};

use super::{Input, Location, folder};
use crate::dataset::columns::{StorageError, Stored};
use crate::sys::s3::{self, Bucket, Object};

/// Enough to tell what an object is. Each later read is larger, up to the limit.
const FIRST_READ: u64 = 64 << 10;
const LARGEST_READ: u64 = 8 << 20;

#[derive(Debug, Clone)]
pub struct Remote {
    bucket: Arc<Bucket>,
    object: Object,
}

/// The object with this URL, or else those below it, by the rules for folders.
pub fn list(url: &str) -> Result<Vec<Input>> {
    let mut bucket = Bucket::new(url)?;
    let below = bucket.list("");
    let names_object = url.trim_end_matches('/').matches('/').count() > 2 && !url.ends_with('/');
    let objects = match below {
        Ok(objects) if !objects.is_empty() || !names_object => objects,
        // The right to read one object does not include the right to list.
        _ if names_object && let Ok(Some(object)) = bucket.find("") => vec![object],
        other => other?,
    };
    ensure!(!objects.is_empty(), "there is nothing at {url}");

    bucket.patience = s3::PATIENCE;
    let bucket = Arc::new(bucket);
    let input = |object: Object| Input {
        name: bucket.url(&object.key).into(),
        name_in_folder: match &*object.key {
            "" => url.rsplit('/').next().unwrap_or_default().to_owned(),
            key => key.to_owned(),
        },
        size: Some(object.size),
        modified: Some(object.modified),
        in_folder: !object.key.is_empty(),
        location: Location::S3(Remote { bucket: bucket.clone(), object }),
    };
    // Consoles make an empty object to stand for a folder.
    let files = objects.into_iter().filter(|object| object.size > 0 || object.key.is_empty());
    Ok(folder::arrange(files.map(|object| (object.key.clone(), input(object))).collect()))
}

impl Remote {
    /// Reads range by range, so that a broken connection costs one range and not the object.
    pub fn reader(&self) -> impl Read + Send + use<> {
        RangeReader { remote: self.clone(), offset: 0, fetched: Bytes::new() }
    }
}

impl Stored for Remote {
    fn size(&self) -> u64 {
        self.object.size
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        self.bucket.read_range(&self.object, range).map_err(StorageError)
    }
}

struct RangeReader {
    remote: Remote,
    /// Where the next range starts.
    offset: u64,
    fetched: Bytes,
}

impl Read for RangeReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() {
            let length = (16 * self.offset).clamp(FIRST_READ, LARGEST_READ);
            let end = (self.offset + length).min(self.remote.size());
            self.fetched = self.remote.read_range(self.offset..end).map_err(io::Error::other)?;
            self.offset += self.fetched.len() as u64;
        }
        (&mut self.fetched).reader().read(into)
    }
}

impl Input {
    /// Why this object, which S3 has listed, cannot be fetched.
    pub fn unreadable_key(&self) -> Option<String> {
        let Location::S3(Remote { bucket, object }) = &self.location else { return None };
        bucket.check_key(&object.key).err().map(|cause| cause.to_string())
    }
}
