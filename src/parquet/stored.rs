//! Where a file's bytes come from.

use std::ops::Range;

use bytes::Bytes;

/// Bytes that can be read at any offset.
pub trait RandomAccess: Send + Sync {
    fn size(&self) -> u64;
    fn read_range(&self, range: Range<u64>) -> Result<Bytes, StorageError>;
}

impl RandomAccess for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}

/// A failure of the disk or the network, as opposed to damage in the file.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct StorageError(pub anyhow::Error);
