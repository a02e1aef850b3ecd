//! Checksums of records that have been read. The last one proves that a position still means what
//! it did. The others show where a file that was cut short and has grown again starts to differ.

use std::io::{self, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize, Serializer};

use crate::input::compression::up_to_damage;

/// Each of this many latest records has a checksum.
const DENSE: usize = 1000;

/// Older records have at most about this many checksums in all, evenly spread.
const SPARSE: u64 = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RecordCrc {
    /// The record's offset in the text, after any decompression.
    pub start: u64,
    /// The record's length, with its newline.
    length: u32,
    crc: u32,
}

impl RecordCrc {
    pub fn end(&self) -> u64 {
        self.start + u64::from(self.length)
    }

    /// Whether the next bytes of `text` are the record.
    pub fn is_next_in(&self, text: &mut impl Read) -> io::Result<bool> {
        let mut record = flate2::CrcWriter::new(io::sink());
        up_to_damage(io::copy(&mut text.take(self.length.into()), &mut record))?;
        Ok((record.crc().amount(), record.crc().sum()) == (self.length, self.crc))
    }
}

/// Checksums of records in the order of the file. They are saved as base64 of each one's fields,
/// big-endian.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Trail(Vec<RecordCrc>);

impl Trail {
    pub fn last(&self) -> Option<&RecordCrc> {
        self.0.last()
    }

    /// Adds the records of a block that ends at the offset `end`.
    pub fn extend(&mut self, mut records: &[u8], end: u64) {
        while !records.is_empty() {
            let start = end - records.len() as u64;
            let length = memchr::memchr(b'\n', records).map_or(records.len(), |at| at + 1);
            let (record, rest) = records.split_at(length);
            self.0.push(RecordCrc { start, length: length as u32, crc: crc32fast::hash(record) });
            records = rest;
        }
        let recent = self.0.split_off(self.0.len().saturating_sub(DENSE));
        let stride = (end / SPARSE).next_power_of_two();
        self.0.dedup_by_key(|checksum| checksum.start / stride);
        self.0.extend(recent);
    }

    pub fn keep_only_last(&mut self) {
        self.0.drain(..self.0.len().saturating_sub(1));
    }

    /// The checksums before the first one that `text`, read from its start, does not match.
    pub fn shared_with(&self, text: &mut impl Read) -> io::Result<Self> {
        let (mut shared, mut offset) = (Vec::new(), 0);
        for checksum in &self.0 {
            if !skip(text, checksum.start - offset)? || !checksum.is_next_in(text)? {
                break;
            }
            offset = checksum.end();
            shared.push(*checksum);
        }
        Ok(Self(shared))
    }
}

/// Skips `bytes` of `text`, and returns whether it had that many.
pub fn skip(text: &mut impl Read, bytes: u64) -> io::Result<bool> {
    Ok(up_to_damage(io::copy(&mut text.take(bytes), &mut io::sink()))? == bytes)
}

impl Serialize for Trail {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let pack = |&RecordCrc { start, length, crc }| {
            (u128::from(start) << 64 | u128::from(length) << 32 | u128::from(crc)).to_be_bytes()
        };
        let packed: Vec<_> = self.0.iter().map(pack).collect();
        serializer.serialize_str(&STANDARD.encode(packed.as_flattened()))
    }
}

impl TryFrom<String> for Trail {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text).map_err(|_| "a trail is not base64")?;
        let (packed, rest) = bytes.as_chunks();
        let unpack = |packed: u128| RecordCrc {
            start: (packed >> 64) as u64,
            length: (packed >> 32) as u32,
            crc: packed as u32,
        };
        let checksums: Vec<_> = packed.iter().map(|&it| unpack(u128::from_be_bytes(it))).collect();
        let is_sound = rest.is_empty()
            && checksums.iter().all(|checksum| checksum.start < 1 << 63)
            && checksums.is_sorted_by(|before, after| before.end() <= after.start);
        is_sound.then_some(Self(checksums)).ok_or("a trail is out of order")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_is_found_exactly_if_it_is_recent_and_closely_otherwise() {
        let text: String = (0..20_000).map(|number| format!("{number:09}\n")).collect();
        let mut trail = Trail::default();
        for (index, block) in text.as_bytes().chunks(4000).enumerate() {
            trail.extend(block, (index as u64 + 1) * 4000);
        }
        assert!(trail.0.len() <= DENSE + SPARSE as usize + 1);
        let trail: Trail = serde_json::from_value(serde_json::json!(trail)).unwrap();
        let resumes_at = |cut: usize| {
            let regrown = [&text[..cut], &"other\n".repeat(40_000)].concat();
            trail.shared_with(&mut regrown.as_bytes()).unwrap().last().map_or(0, RecordCrc::end)
        };
        assert_eq!([200_000, 195_005, 190_010].map(resumes_at), [200_000, 195_000, 190_010]);
        assert!((97_000..=100_000).contains(&resumes_at(100_000)));
    }
}
