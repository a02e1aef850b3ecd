//! Reading stored bytes at any offset: Parquet, zip, and a tar that is not compressed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};

use super::listed::Missed;
use crate::parquet::{RandomAccess, StorageError};

/// The size of the first read, which is enough to tell what an input is. Each later read is larger,
/// up to the limit.
pub const FIRST_READ: u64 = 64 << 10;
const LARGEST_READ: u64 = 8 << 20;

/// An open file and its size.
pub struct StoredFile(Arc<File>, u64);

impl StoredFile {
    pub fn new(file: Arc<File>) -> io::Result<Self> {
        let size = file.metadata()?.len();
        Ok(Self(file, size))
    }

    /// Copies what can only be read from its start, such as a pipe, to a file without a name.
    pub fn temporary_copy(mut content: impl Read) -> Result<Self> {
        let mut copy = tempfile::tempfile().context("cannot create a temporary file")?;
        let size = io::copy(&mut content, &mut copy)?;
        Ok(Self(Arc::new(copy), size))
    }
}

impl RandomAccess for StoredFile {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = self.0.read_exact_at(&mut bytes, range.start);
        read.map(|()| bytes.into()).map_err(|error| StorageError(error.into()))
    }
}

pub fn as_io_error(error: StorageError) -> io::Error {
    Missed::cause_of(&error.0).map_or_else(|| io::Error::other(error), io::Error::from)
}

/// Reads range by range, so that in a bucket a broken connection costs one range and not the
/// object.
pub struct RangeReader {
    stored: Arc<dyn RandomAccess>,
    /// What has not been fetched yet.
    rest: Range<u64>,
    fetched: Bytes,
    next_length: u64,
}

impl RangeReader {
    pub fn new(stored: Arc<dyn RandomAccess>, range: Range<u64>) -> Self {
        let rest = range.start..range.end.min(stored.size());
        Self { stored, rest, fetched: Bytes::new(), next_length: FIRST_READ }
    }

    pub fn whole(stored: Arc<dyn RandomAccess>) -> Self {
        Self::new(stored, 0..u64::MAX)
    }
}

impl Read for RangeReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() && !self.rest.is_empty() {
            let end = self.rest.start.saturating_add(self.next_length).min(self.rest.end);
            let fetched = self.stored.read_range(self.rest.start..end);
            self.fetched = fetched.map_err(as_io_error)?;
            self.rest.start += self.fetched.len() as u64;
            self.next_length = (16 * self.next_length).min(LARGEST_READ);
        }
        (&mut self.fetched).reader().read(into)
    }
}

impl Seek for RangeReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let now = self.rest.start - self.fetched.len() as u64;
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(distance) => self.rest.end.checked_add_signed(distance),
            SeekFrom::Current(distance) => now.checked_add_signed(distance),
        };
        let target = target.ok_or(io::ErrorKind::InvalidInput)?;
        if (now..=self.rest.start).contains(&target) {
            self.fetched.advance((target - now) as usize);
        } else {
            *self = Self::new(self.stored.clone(), target..self.rest.end);
        }
        Ok(target)
    }
}
