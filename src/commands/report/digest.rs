//! One block's events as small rows, and each list key once.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use super::latency::LatencySample;
use super::lists::ReportList;
use super::mint::Mint;
use crate::query::aggregator::write_key;

/// What one event adds to the report's figures.
#[derive(Default)]
pub struct DigestRow {
    /// Whether it is the last stage of its request, and so counts for that.
    pub is_last: bool,
    pub has_ended: bool,
    pub has_failed: bool,
    pub time: Option<i64>,
    pub bytes: u32,
    /// The response code, or 0 if there is none.
    pub code: u16,
    pub latency: Option<LatencySample>,
}

#[derive(Default)]
pub struct Digest {
    /// Each event's row, with its range in `key_indexes`.
    rows: Vec<(DigestRow, Range<usize>)>,
    /// Indexes into `keys`: the list rows that each event counts for.
    key_indexes: Vec<u32>,
    /// Each distinct key's list, with the key's range in `key_bytes`.
    keys: Vec<(ReportList, Range<usize>)>,
    key_bytes: Vec<u8>,
    pub mints: Vec<Mint>,
}

impl Digest {
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&DigestRow, &[u32])> {
        self.rows.iter().map(|(row, keys)| (row, &self.key_indexes[keys.clone()]))
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub fn key(&self, index: u32) -> (ReportList, &[u8]) {
        let (list, range) = &self.keys[index as usize];
        (*list, &self.key_bytes[range.clone()])
    }
}

#[derive(Default)]
pub struct DigestBuilder {
    hasher: RandomState,
    digest: Digest,
    /// Indexes into the digest's keys.
    known: HashTable<u32>,
}

impl DigestBuilder {
    /// Lets the current event count for the row of `list` that has these columns.
    #[inline]
    pub fn add_key(&mut self, list: ReportList, columns: &[&[u8]]) {
        let Self { hasher, digest, known } = self;
        let start = digest.key_bytes.len();
        write_key(&mut digest.key_bytes, columns);
        let key = (list, &digest.key_bytes[start..]);
        let hash = hasher.hash_one(key);
        let index = match known.find(hash, |&index| digest.key(index) == key) {
            Some(&index) => {
                digest.key_bytes.truncate(start);
                index
            }
            None => {
                let index = digest.keys.len() as u32;
                digest.keys.push((list, start..digest.key_bytes.len()));
                known.insert_unique(hash, index, |&index| hasher.hash_one(digest.key(index)));
                index
            }
        };
        digest.key_indexes.push(index);
    }

    pub fn add_mint(&mut self, mint: Mint) {
        self.digest.mints.push(mint);
    }

    /// Ends the current event, which counts for the keys added since the last one.
    #[inline]
    pub fn end_row(&mut self, row: DigestRow) {
        let start = self.digest.rows.last().map_or(0, |(_, keys)| keys.end);
        self.digest.rows.push((row, start..self.digest.key_indexes.len()));
    }

    /// The digest so far, and the bytes of memory that it takes.
    pub fn take(&mut self) -> (Digest, usize) {
        self.known.clear();
        let Digest { rows, key_indexes, keys, key_bytes, mints } = &self.digest;
        let bytes = size_of_val(&rows[..])
            + size_of_val(&key_indexes[..])
            + size_of_val(&keys[..])
            + key_bytes.len()
            + 2 * size_of_val(&mints[..]);
        // The next block will be much like this one.
        let next = Digest {
            rows: with_room_for(rows),
            key_indexes: with_room_for(key_indexes),
            keys: with_room_for(keys),
            key_bytes: with_room_for(key_bytes),
            mints: Vec::new(),
        };
        (std::mem::replace(&mut self.digest, next), bytes)
    }
}

fn with_room_for<T>(like: &[T]) -> Vec<T> {
    Vec::with_capacity(like.len() + like.len() / 4)
}
