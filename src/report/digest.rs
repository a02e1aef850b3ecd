//! The workers' half of the report: one block's events as small rows, and each list key once.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use super::latency::Sample;
use super::ledger::{Phase, Sighting};
use super::lists::List;
use super::mentions::{self, Request};
use super::table;
use crate::event::{Event, Field, Stage};
use crate::pipeline::{Encoder, Kept};

/// One event.
pub struct Row {
    pub sighting: Sighting,
    pub time: Option<i64>,
    pub bytes: u32,
    /// 0 if there is none.
    pub code: u16,
    pub latency: Option<Sample>,
    /// Its part of [`Digest::mentions`].
    mentions: Range<usize>,
}

#[derive(Default)]
pub struct Digest {
    rows: Vec<Row>,
    /// Indexes into `keys`: the list rows that each event counts for.
    mentions: Vec<u32>,
    /// Each with its part of `key_bytes`.
    keys: Vec<(List, Range<usize>)>,
    key_bytes: Vec<u8>,
}

impl Digest {
    pub fn rows(&self) -> impl Iterator<Item = (&Row, &[u32])> {
        self.rows.iter().map(|row| (row, &self.mentions[row.mentions.clone()]))
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub fn key(&self, index: u32) -> (List, &[u8]) {
        let (list, range) = &self.keys[index as usize];
        (*list, &self.key_bytes[range.clone()])
    }
}

pub struct Digester {
    hasher: RandomState,
    digest: Digest,
    /// Indexes into the digest's keys.
    known: HashTable<u32>,
}

impl Digester {
    pub fn new(hasher: RandomState) -> Self {
        Self { hasher, digest: Digest::default(), known: HashTable::new() }
    }

    /// Lets the current event count for the row of `list` that has these columns.
    #[inline]
    pub fn mention(&mut self, list: List, columns: &[&[u8]]) {
        let Self { hasher, digest, known } = self;
        let start = digest.key_bytes.len();
        table::write_key(&mut digest.key_bytes, columns);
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
        digest.mentions.push(index);
    }
}

impl Encoder for Digester {
    type Batch = Digest;

    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        let phase = match event.stage() {
            Some(Stage::RequestReceived) => Phase::Received,
            Some(Stage::ResponseStarted) => Phase::Started,
            _ => Phase::Ended,
        };
        let request = Request::of(event, response_code(event));
        let first_mention = self.digest.mentions.len();
        mentions::collect(&request, self);

        let (received, staged) = times(event);
        let is_long_running = request.is_long_running();
        let latency = received.zip(staged).filter(|_| phase == Phase::Ended && !is_long_running);
        // A client chooses its ID, but not the microsecond at which the server receives it.
        let id = event.text(Field::AuditId).unwrap_or_default();
        let hash = self.hasher.hash_one((&id, received, &request.user, &request.verb));
        let sighting =
            Sighting { request: hash, received: received.unwrap_or(0), phase, is_long_running };
        self.digest.rows.push(Row {
            sighting,
            time: staged.or(received),
            bytes: kept.json.len() as u32 + 1,
            code: request.code,
            latency: latency.and_then(|(from, to)| Sample::new(&request.verb, to - from)),
            mentions: first_mention..self.digest.mentions.len(),
        });
    }

    fn take(&mut self) -> (Digest, usize) {
        self.known.clear();
        let Digest { rows, mentions, keys, key_bytes } = &self.digest;
        let bytes = size_of_val(&rows[..])
            + size_of_val(&mentions[..])
            + size_of_val(&keys[..])
            + key_bytes.len();
        // The next block will be much like this one.
        let next = Digest {
            rows: with_room_for(rows),
            mentions: with_room_for(mentions),
            keys: with_room_for(keys),
            key_bytes: with_room_for(key_bytes),
        };
        (std::mem::replace(&mut self.digest, next), bytes)
    }
}

fn with_room_for<T>(like: &[T]) -> Vec<T> {
    Vec::with_capacity(like.len() + like.len() / 4)
}

/// The receive time and the stage time, which are the same at the first stage.
#[inline]
fn times(event: &Event) -> (Option<i64>, Option<i64>) {
    let received = event.micros(Field::RequestReceivedTimestamp);
    let is_same = event.get(Field::RequestReceivedTimestamp) == event.get(Field::StageTimestamp);
    (received, if is_same { received } else { event.micros(Field::StageTimestamp) })
}

#[inline]
fn response_code(event: &Event) -> u16 {
    match event.get(Field::ResponseStatus).map(|status| status.raw()) {
        None => 0,
        Some(br#"{"metadata":{},"code":200}"#) => 200,
        Some(_) => event.response_code().and_then(|code| code.try_into().ok()).unwrap_or(0),
    }
}
