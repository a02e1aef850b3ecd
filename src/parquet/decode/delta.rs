//! Parquet's two delta encodings for strings, which Spark and DuckDB write in pages of version 2.
//!
//! The parquet crate has them too, but it allocates for as many lengths as a page claims, so one
//! damaged byte can abort the process.

use std::ops::Range;

use bytes::Bytes;

use super::runs::word_at;

/// A length differs from the one before it by less than this many bits can hold.
const MAX_BITS: u8 = 33;

/// Numbers in the encoding `DELTA_BINARY_PACKED`: a first one, and then blocks of differences.
/// Each block has its least difference, and a width for each of its miniblocks.
#[derive(Clone, Default)]
struct Lengths {
    bytes: Bytes,
    /// The offset just past the current miniblock.
    end: usize,
    miniblocks_in_block: usize,
    miniblock_length: usize,
    left: usize,
    is_first: bool,
    last: i64,
    least_difference: i64,
    /// Where the widths of the block's further miniblocks lie.
    widths: Range<usize>,
    bits: usize,
    next_bit: usize,
    left_in_miniblock: usize,
}

impl Lengths {
    fn new(bytes: Bytes) -> Option<Self> {
        let mut lengths = Self { bytes, is_first: true, ..Self::default() };
        let mut count = || u32::try_from(lengths.varint()?).ok().map(|count| count as usize);
        let (block_length, miniblocks, all) = (count()?, count()?, count()?);
        let miniblock_length = block_length.checked_div(miniblocks)?;
        let last = lengths.signed_varint()?;
        let lengths =
            Self { miniblocks_in_block: miniblocks, miniblock_length, left: all, last, ..lengths };
        (miniblock_length > 0 && miniblock_length.is_multiple_of(8)).then_some(lengths)
    }

    fn varint(&mut self) -> Option<u64> {
        let rest = self.bytes.get(self.end..)?;
        let length = 1 + rest.iter().take(10).position(|byte| byte & 0x80 == 0)?;
        self.end += length;
        Some(rest[..length].iter().rev().fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)))
    }

    fn signed_varint(&mut self) -> Option<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn start_miniblock(&mut self) -> Option<()> {
        if self.widths.is_empty() {
            self.least_difference = self.signed_varint()?;
            self.widths = self.end..self.end + self.miniblocks_in_block;
            self.end = self.widths.end;
        }
        let bits = self.bytes.get(self.widths.next()?).filter(|&&bits| bits <= MAX_BITS)?;
        self.bits = usize::from(*bits);
        self.next_bit = 8 * self.end;
        self.left_in_miniblock = self.miniblock_length;
        self.end += self.miniblock_length / 8 * self.bits;
        (self.end <= self.bytes.len()).then_some(())
    }

    fn next(&mut self) -> Option<usize> {
        self.left = self.left.checked_sub(1)?;
        if !std::mem::take(&mut self.is_first) {
            if self.left_in_miniblock == 0 {
                self.start_miniblock()?;
            }
            let above_least = word_at(&self.bytes, self.next_bit) & ((1 << self.bits) - 1);
            self.last =
                self.last.wrapping_add(self.least_difference.wrapping_add(above_least as i64));
            self.next_bit += self.bits;
            self.left_in_miniblock -= 1;
        }
        // The sums wrap around in 32 bits.
        usize::try_from(self.last as i32).ok()
    }

    /// What follows the last number. None may have been taken.
    fn rest(&self) -> Option<Bytes> {
        let mut walked = self.clone();
        for _ in 0..self.left.saturating_sub(1).div_ceil(self.miniblock_length) {
            walked.start_miniblock()?;
        }
        Some(self.bytes.slice(walked.end..))
    }
}

/// `None` from any method means that the page is damaged.
pub struct DeltaStrings {
    /// How much of its start each string shares with the one before it.
    shared: Option<Lengths>,
    lengths: Lengths,
    bytes: Bytes,
    last: Vec<u8>,
}

impl DeltaStrings {
    /// The encoding is `DELTA_BYTE_ARRAY` if `shares_starts`, or else `DELTA_LENGTH_BYTE_ARRAY`.
    pub fn new(mut page: Bytes, shares_starts: bool) -> Option<Self> {
        let mut shared = None;
        if shares_starts {
            page = shared.insert(Lengths::new(page)?).rest()?;
        }
        let lengths = Lengths::new(page)?;
        Some(Self { shared, bytes: lengths.rest()?, lengths, last: Vec::new() })
    }

    pub fn next(&mut self) -> Option<&[u8]> {
        let shared = self.shared.as_mut().map_or(Some(0), Lengths::next)?;
        let length = self.lengths.next()?;
        if shared > self.last.len() || length > self.bytes.len() {
            return None;
        }
        self.last.truncate(shared);
        self.last.extend_from_slice(&self.bytes.split_to(length));
        Some(&self.last)
    }
}
