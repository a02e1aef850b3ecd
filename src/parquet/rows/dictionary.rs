//! The repeating values that one worker has seen, kept from block to block.
//!
//! A value is hashed when a row has it, but is copied and checked only the first time. The values
//! that are new in a block are frozen into a [`Segment`], which the worker shares with whoever
//! encodes the row group. A full dictionary is dropped for a new [`DictionaryGeneration`], and the
//! old one lives as long as a batch refers to it.

use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, LazyLock, Mutex};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::plain::take_bytes;
use crate::sys::guard::lock;

/// The number of a value within its generation.
pub type ValueId = u32;

pub const ABSENT: ValueId = 0;

/// This has room for the tokens of several thousand pods.
const GENERATION_BYTES: usize = if cfg!(test) { 16 << 10 } else { 6 << 20 };

/// About what a value or a segment takes beside its text.
const OVERHEAD_BYTES: usize = 64;

/// All workers hash alike, so that a row group can match their values by the hashes they have.
pub fn hash_of(bytes: &[u8]) -> u32 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    let mut hasher = HASHER.build_hasher();
    hasher.write(bytes);
    hasher.finish() as u32
}

/// A hash table takes bits from both ends of a hash.
pub fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The segments of a dictionary, in the order of their values' numbers.
#[derive(Default)]
pub struct DictionaryGeneration(Mutex<Vec<Arc<Segment>>>);

impl DictionaryGeneration {
    /// The segments so far, which have the values of every batch that has been taken.
    pub fn segments(&self) -> Vec<Arc<Segment>> {
        lock(&self.0).clone()
    }
}

pub struct Segment {
    /// The values' JSON, back to back.
    bytes: Box<[u8]>,
    values: Box<[SegmentValue]>,
}

#[derive(Clone, Copy)]
struct SegmentValue {
    length: u32,
    hash: u32,
    held_by_columns: bool,
}

#[derive(Clone, Copy, Default)]
pub struct HashedValue<'a> {
    pub json: &'a [u8],
    pub hash: u32,
    pub held_by_columns: bool,
}

impl Segment {
    pub fn values(&self) -> impl Iterator<Item = HashedValue<'_>> {
        let mut rest = &*self.bytes;
        self.values.iter().map(move |&SegmentValue { length, hash, held_by_columns }| {
            let json;
            (json, rest) = rest.split_at(length as usize);
            HashedValue { json, hash, held_by_columns }
        })
    }
}

/// A value that the dictionary has.
#[derive(Clone, Copy)]
pub struct KnownValue {
    pub id: ValueId,
    pub held_by_columns: bool,
    /// Whether its columns give it back with the same length.
    pub keeps_length: bool,
    /// What it adds to the fingerprint of a row.
    pub digest: u32,
    /// Equal text in two slots is two values, since the columns may hold only one of them.
    slot: u8,
    hash: u32,
    /// One past the last segment stands for the values that are new in this block.
    segment: u32,
    start: u32,
    length: u32,
    /// The number of the last block that had it.
    last_block: u32,
}

/// What is found out about a value when it is new. See [`KnownValue`].
pub struct Examined {
    pub held_by_columns: bool,
    pub keeps_length: bool,
    pub digest: u32,
}

#[derive(Default)]
struct DictionaryTexts {
    /// The segments of the generation, which can be read here without its lock.
    segments: Vec<Arc<Segment>>,
    new_bytes: Vec<u8>,
}

impl DictionaryTexts {
    #[inline(always)]
    fn is_text_of(&self, known: &KnownValue, json: &[u8]) -> bool {
        known.length as usize == json.len() && {
            let segment = self.segments.get(known.segment as usize);
            let bytes = segment.map_or(&*self.new_bytes, |segment| &*segment.bytes);
            bytes[known.start as usize..].starts_with(json)
        }
    }
}

#[derive(Default)]
pub struct WorkerDictionary {
    table: HashTable<KnownValue>,
    texts: DictionaryTexts,
    new_values: Vec<SegmentValue>,
    generation: Arc<DictionaryGeneration>,
    generation_bytes: usize,
    block: u32,
    /// The size of the distinct values in this block, whether or not they are new.
    block_bytes: usize,
}

impl WorkerDictionary {
    #[inline(always)]
    pub fn is_text_of(&self, known: &KnownValue, json: &[u8]) -> bool {
        self.texts.is_text_of(known, json)
    }

    /// `examine` is asked only about a value that is new.
    #[inline(always)]
    pub fn find_or_add(
        &mut self,
        slot: usize,
        json: &[u8],
        examine: impl FnOnce() -> Examined,
    ) -> KnownValue {
        let hash = hash_of(json);
        match self.find(slot as u8, json, hash) {
            Some(known) => known,
            None => self.add(slot as u8, json, hash, examine()),
        }
    }

    #[inline(always)]
    fn find(&mut self, slot: u8, json: &[u8], hash: u32) -> Option<KnownValue> {
        let is_it = |known: &KnownValue| known.slot == slot && self.texts.is_text_of(known, json);
        let known = self.table.find_mut(widen(hash), is_it)?;
        self.block_bytes += usize::from(known.last_block != self.block) * json.len();
        known.last_block = self.block;
        Some(*known)
    }

    #[inline(never)]
    fn add(&mut self, slot: u8, json: &[u8], hash: u32, examined: Examined) -> KnownValue {
        let Examined { held_by_columns, keeps_length, digest } = examined;
        let length = json.len() as u32;
        let known = KnownValue {
            id: self.table.len() as ValueId + 1,
            held_by_columns,
            keeps_length,
            digest,
            slot,
            hash,
            segment: self.texts.segments.len() as u32,
            start: self.texts.new_bytes.len() as u32,
            length,
            last_block: self.block,
        };
        self.texts.new_bytes.extend_from_slice(json);
        self.new_values.push(SegmentValue { length, hash, held_by_columns });
        self.table.insert_unique(widen(hash), known, |known| widen(known.hash));
        self.block_bytes += json.len();
        known
    }

    /// Returns the generation that the block's numbers refer to, and the size of its distinct
    /// values. That size does not depend on which other blocks this worker has had.
    ///
    /// No [`KnownValue`] may be used after this.
    pub fn end_block(&mut self) -> (Arc<DictionaryGeneration>, usize) {
        if !self.new_values.is_empty() {
            let bytes = take_bytes(&mut self.texts.new_bytes);
            self.generation_bytes += bytes.len() + OVERHEAD_BYTES * (1 + self.new_values.len());
            let segment = Arc::new(Segment { bytes, values: self.new_values.drain(..).collect() });
            lock(&self.generation.0).push(segment.clone());
            self.texts.segments.push(segment);
        }
        let generation = self.generation.clone();
        if self.generation_bytes > GENERATION_BYTES {
            self.table.clear();
            self.texts.segments.clear();
            self.generation = Arc::default();
            self.generation_bytes = 0;
        }
        self.block = self.block.wrapping_add(1);
        (generation, std::mem::take(&mut self.block_bytes))
    }
}
