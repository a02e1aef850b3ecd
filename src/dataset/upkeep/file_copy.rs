//! A dataset's file as events, read from the very bytes that were hashed.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::dataset::manifest::{Sha256, hash_file};
use crate::parquet::{ParquetFile, RandomAccess, StorageError};
use crate::pipeline::{BodyUse, StoredRows};
use crate::storage::{Store, StoreEntry};

/// A file that is larger than this is copied to a temporary file.
pub const MAX_IN_MEMORY: usize = 1 << 20;

/// A private copy, which cannot change between its check and its use.
pub enum FileCopy {
    Memory(Bytes),
    Disk(File, u64),
}

impl FileCopy {
    /// Copies and hashes a file. Returns `None` if it is gone.
    pub fn fetch(store: &Store, entry: &StoreEntry) -> Result<Option<(Self, Sha256)>> {
        let mut copy = tempfile::spooled_tempfile(MAX_IN_MEMORY);
        let Some((size, sha256)) = hash_file(store, entry, &mut copy)? else { return Ok(None) };
        let copy = match copy.into_inner() {
            tempfile::SpooledData::InMemory(bytes) => Self::Memory(bytes.into_inner().into()),
            tempfile::SpooledData::OnDisk(file) => Self::Disk(file, size),
        };
        Ok(Some((copy, sha256)))
    }

    /// Hands `take` each row's cluster and event, the latter without a newline.
    pub fn for_each_event(
        self,
        mut take: impl FnMut(Option<&str>, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let file = ParquetFile::open(Box::new(self))?;
        ensure!(file.footer.is_as_written(), "another program has written it");
        for group in 0..file.footer.row_groups() {
            let mut selected = file.read(group, BodyUse::Copied)?;
            while let Some(rows) = selected.next_rows()? {
                let mut taken = Ok(());
                rows.for_each(&mut |row| {
                    if taken.is_ok() {
                        let cluster = rows.cluster.as_deref();
                        taken = row.and_then(|(line, _)| take(cluster, &line[..line.len() - 1]));
                    }
                });
                taken?;
            }
        }
        Ok(())
    }
}

impl RandomAccess for FileCopy {
    fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(_, size) => *size,
        }
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        match self {
            Self::Memory(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Self::Disk(file, _) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                let read = file.read_exact_at(&mut bytes, range.start);
                read.context("cannot read a temporary file").map_err(StorageError)?;
                Ok(bytes.into())
            }
        }
    }
}
