//! The checksums that cover every byte of a file after its leading `PAR1`.
//!
//! ```text
//! PAR1 | row groups | aids | tail's CRC | figures | their count | MAGIC | footer | length | PAR1
//!                                       |<------------------- the tail ----------------------->|
//! ```
//!
//! The figures are the checksum of each column chunk, then of each bloom filter, and then, if the
//! file has aids, four for each row group's: the length, the checksum and the summary.
//! A checksum is a CRC-32, and all numbers are 32 bits, little-endian. Nothing in the footer points at
//! them, so other readers pass over them, and an engine that rewrites the file drops them.
//!
//! Two marks say that a file has checksums: [`MAGIC`], and [`KEY`] directly before our
//! `created_by`. Damage to one mark therefore cannot make a file pass for one without checksums.
//! An engine that copies the key writes its own `created_by`.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};

use super::stored::RandomAccess;

/// The last key of the footer's metadata, and its value.
pub const KEY: &str = "audit-proc.checksums";
pub const ALGORITHM: &str = "crc32";

/// How the footer's `created_by` starts.
pub const CREATOR: &str = "audit-proc version ";

const MAGIC: &[u8] = b"AUDITCRC";
const PARQUET_MAGIC: &[u8] = b"PAR1";

/// The footer's length and [`PARQUET_MAGIC`].
const END_BYTES: usize = 8;

/// What is read first. Most footers fit in it, and on S3 each further read is a request.
pub fn first_read(file_size: u64) -> Range<u64> {
    // A footer has 6 kB for each row group, and one of those has up to a few megabytes.
    file_size.saturating_sub((8 << 10) + file_size.min(32 << 20) / 256)..file_size
}

/// Whether a file's first bytes are Parquet's, or would be but for one damaged byte. Thrift's first
/// field, 0x15, follows the magic number, and keeps text such as `PART` from matching.
pub fn starts_like_parquet(head: &[u8]) -> bool {
    let same = head.iter().zip(PARQUET_MAGIC).filter(|(found, wanted)| found == wanted).count();
    same == 4 || same == 3 && head.get(4) == Some(&0x15)
}

/// Puts the aids and the checksums into `ending`, which is all that the parquet crate wrote after
/// the row groups.
pub fn insert(ending: &[u8], aids: &[u8], figures: &[u32]) -> Result<Vec<u8>> {
    let footer_start = ending.len() - END_BYTES - footer_length(ending)?;
    let (before, footer_and_end) = ending.split_at(footer_start);
    let mut tail: Vec<u8> = figures.iter().flat_map(|figure| figure.to_le_bytes()).collect();
    tail.extend(u32::try_from(figures.len())?.to_le_bytes());
    tail.extend(MAGIC);
    tail.extend(footer_and_end);
    Ok([before, aids, &crc32fast::hash(&tail).to_le_bytes(), &tail].concat())
}

fn footer_length(ending: &[u8]) -> Result<usize> {
    let length = ending.strip_suffix(PARQUET_MAGIC).and_then(|rest| rest.last_chunk());
    Ok(u32::from_le_bytes(*length.context("its footer is missing")?) as usize)
}

/// A file's footer, which has passed its check if it has one.
pub struct CheckedEnd {
    pub thrift: Bytes,
    /// The figures, or `None` if the file has none.
    pub checksums: Option<Vec<u32>>,
    /// The offset of the tail's checksum, if there is one.
    pub start: u64,
}

impl CheckedEnd {
    /// Decodes nothing, since the parquet crate does not promise an error for every damage.
    pub fn read(stored: &dyn RandomAccess) -> Result<Self> {
        let size = stored.size();
        let mut end = stored.read_range(first_read(size))?;
        let length = footer_length(&end)?;
        let is_announced = announces_checksums(&end);
        let mut last = |count: usize| -> Result<Bytes> {
            if count > end.len() {
                let start = size.checked_sub(count as u64).context("its footer is too long")?;
                // The figures take a small part of what the footer takes.
                end = stored.read_range(start.saturating_sub(count as u64 / 16)..size)?;
            }
            Ok(end.slice(end.len() - count..))
        };
        let thrift = last(length + END_BYTES)?.slice(..length);

        let from_count = size_of::<u32>() + MAGIC.len() + length + END_BYTES;
        if from_count as u64 > size || !last(from_count)?[size_of::<u32>()..].starts_with(MAGIC) {
            ensure!(!is_announced, "its checksums are missing");
            return Ok(Self { thrift, checksums: None, start: size });
        }
        let count = last(from_count)?.get_u32_le() as usize;
        let mut tail = last(size_of::<u32>() * (1 + count) + from_count)?;
        let start = size - tail.len() as u64;
        let checksum = tail.get_u32_le();
        ensure!(checksum == crc32fast::hash(&tail), "its footer has a wrong checksum");
        Ok(Self { thrift, checksums: Some((0..count).map(|_| tail.get_u32_le()).collect()), start })
    }
}

/// Looks for the footer's mark without the footer's length, which may be what is damaged. Only the
/// columns' sort orders come after the mark.
fn announces_checksums(end: &[u8]) -> bool {
    // In Thrift, 0x18 and a length start a string field, and 0 ends a key and its value.
    let pair = [KEY.as_bytes(), &[0x18, ALGORITHM.len() as u8], ALGORITHM.as_bytes(), &[0, 0x18]];
    let (pair, end) = (pair.concat(), &end[end.len().saturating_sub(512)..]);
    let created_by =
        memchr::memmem::rfind(end, &pair).and_then(|at| end.get(at + pair.len() + 1..));
    created_by.is_some_and(|text| text.starts_with(CREATOR.as_bytes()))
}
