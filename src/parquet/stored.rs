//! Where a file's bytes come from.

use std::ops::Range;

use bytes::Bytes;

/// Bytes that can be read at any offset.
pub trait RandomAccess: Send + Sync {
    fn size(&self) -> u64;
    fn read_range(&self, range: Range<u64>) -> Result<Bytes, StorageError>;

    /// On S3, the requests are made side by side.
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>, StorageError> {
        ranges.iter().map(|range| self.read_range(range.clone())).collect()
    }
}

/// To read this many bytes more costs less than one more read.
const SHORTEST_GAP: u64 = 512;

/// Few ranges, in order, of which one covers each of `ranges`.
pub fn joined(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges = Vec::from_iter(ranges);
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start <= last.end + SHORTEST_GAP;
        if is_near {
            last.end = last.end.max(next.end);
        }
        is_near
    });
    ranges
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
