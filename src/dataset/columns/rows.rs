//! A block's events, cut down to what the columns need.
//!
//! Users, agents, annotations and most other fields repeat byte for byte, so a batch keeps each
//! value's JSON once, and a row is only the numbers of its values.

use std::borrow::Cow;
use std::convert::Infallible;
use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::schema::{Origin, repeats};
use super::shape::columns_hold;
use crate::event::{Event, Field, Keys, time};
use crate::json::{self, Value};
use crate::pipeline::{BLOCK_BYTES, Encoder, Kept};

/// The number of a value within its batch.
pub(super) type ValueId = u32;

pub(super) const ABSENT: ValueId = ValueId::MAX;

/// No event has this time: it is far outside the years that RFC 3339 can write.
const NO_TIME: i64 = i64::MIN;

const SLOTS: usize = Field::ALL.len();

#[derive(Clone, Copy)]
pub(super) struct Times {
    received: i64,
    staged: i64,
}

/// Where a row keeps the value for a column. Fields that need no value lend their place.
pub(super) fn slot(origin: Origin) -> usize {
    match origin {
        Origin::Whole(field) | Origin::Member(field, _) => field.index(),
        Origin::UnknownKeys => Field::Kind.index(),
        Origin::RawEvent => Field::ApiVersion.index(),
        Origin::Cluster => Field::StageTimestamp.index(),
    }
}

impl Times {
    pub fn get(&self, field: Field) -> Option<i64> {
        let time = if field == Field::StageTimestamp { self.staged } else { self.received };
        (time != NO_TIME).then_some(time)
    }

    pub fn event_time(&self) -> Option<i64> {
        self.get(Field::StageTimestamp).or(self.get(Field::RequestReceivedTimestamp))
    }

    /// The partition, in days since 1970. Day 0 stands in where an engine would not see a date.
    pub fn day(&self) -> i64 {
        const YEARS_1_TO_9999: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
        let day = self.event_time().map(|time| time.div_euclid(time::MICROS_PER_DAY));
        day.filter(|day| YEARS_1_TO_9999.contains(day)).unwrap_or(0)
    }
}

pub struct Rows {
    pub(super) times: Box<[Times]>,
    /// Each row's value for one [`slot`] after the other, as that is how they are read. Empty for
    /// a slot that no row uses.
    ids: [Box<[ValueId]>; SLOTS],
    /// All values, back to back: JSON for fields that repeat, and the column's bytes for the rest.
    bytes: Box<[u8]>,
    /// Value `n` lies between `bounds[n]` and `bounds[n + 1]`.
    bounds: Box<[u32]>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn memory(&self) -> usize {
        let ids: usize = self.ids.iter().map(|ids| size_of_val(&**ids)).sum();
        size_of::<Self>()
            + size_of_val(&*self.times)
            + ids
            + self.bytes.len()
            + size_of_val(&*self.bounds)
    }

    pub(super) fn value_count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub(super) fn uses(&self, slot: usize) -> bool {
        !self.ids[slot].is_empty()
    }

    /// The values of these rows in one slot.
    pub(super) fn ids(&self, slot: usize, rows: Range<usize>) -> impl Iterator<Item = ValueId> {
        let ids = &self.ids[slot];
        rows.map(|row| ids.get(row).copied().unwrap_or(ABSENT))
    }

    pub(super) fn value(&self, id: ValueId) -> &[u8] {
        &self.bytes[self.bounds[id as usize] as usize..self.bounds[id as usize + 1] as usize]
    }
}

/// A value that the batch already has.
#[derive(Clone, Copy)]
struct Seen {
    /// Where it lies in the batch's bytes, which saves a look at the bounds.
    start: u32,
    length: u32,
    id: ValueId,
    field: Field,
    held_by_columns: bool,
}

impl Seen {
    #[inline(always)]
    fn is(&self, json: &[u8], bytes: &[u8]) -> bool {
        self.length as usize == json.len() && bytes[self.start as usize..].starts_with(json)
    }
}

pub struct RowEncoder {
    rows: Vec<[ValueId; SLOTS]>,
    times: Vec<Times>,
    bytes: Vec<u8>,
    bounds: Vec<u32>,
    /// Each with its hash.
    seen: HashTable<(u64, Seen)>,
    hasher: RandomState,
    /// The latest value in each slot. The stages of a request are often neighbours.
    previous: [Option<Seen>; SLOTS],
    server_times: time::ServerTimes,
    /// `--cluster`, which overrides the one an event came with.
    cluster: Option<Arc<str>>,
    /// The last row's cluster and its value.
    last_cluster: Option<(Arc<str>, ValueId)>,
}

impl RowEncoder {
    pub fn new(cluster: Option<Arc<str>>) -> Self {
        Self {
            rows: Vec::new(),
            times: Vec::new(),
            bytes: Vec::new(),
            bounds: vec![0],
            seen: HashTable::new(),
            hasher: RandomState::default(),
            previous: [None; SLOTS],
            server_times: Default::default(),
            cluster,
            last_cluster: None,
        }
    }

    fn add(&mut self, bytes: &[u8]) -> ValueId {
        self.bytes.extend_from_slice(bytes);
        self.end_value()
    }

    fn end_value(&mut self) -> ValueId {
        self.bounds.push(self.bytes.len() as u32);
        self.bounds.len() as ValueId - 2
    }

    /// Like `add_json` and the others, returns the value and whether the columns can give it back.
    #[inline(always)]
    fn add_repeating(&mut self, event: &Event, field: Field, json: Value) -> (ValueId, bool) {
        let seen = match self.previous[field.index()] {
            Some(previous) if previous.is(json.raw(), &self.bytes) => previous,
            _ => {
                let found = self.find_or_add(event, field, json);
                *self.previous[field.index()].insert(found)
            }
        };
        (seen.id, seen.held_by_columns)
    }

    fn find_or_add(&mut self, event: &Event, field: Field, json: Value) -> Seen {
        // Without the length that `hash_one` would put first.
        let mut hasher = self.hasher.build_hasher();
        hasher.write(json.raw());
        let hash = hasher.finish();
        let is_it =
            |(_, seen): &(u64, Seen)| seen.field == field && seen.is(json.raw(), &self.bytes);
        match self.seen.find(hash, is_it) {
            Some(&(_, seen)) => seen,
            None => self.add_unseen(event, field, json, hash),
        }
    }

    #[inline(never)]
    fn add_unseen(&mut self, event: &Event, field: Field, json: Value, hash: u64) -> Seen {
        let (start, length) = (self.bytes.len() as u32, json.raw().len() as u32);
        let (id, held_by_columns) = (self.add(json.raw()), columns_hold(event, field, json));
        let seen = Seen { start, length, id, field, held_by_columns };
        self.seen.insert_unique(hash, (hash, seen), |&(hash, _)| hash);
        seen
    }

    /// A time, and whether its column gives the same text back.
    #[inline(always)]
    fn time_of(&mut self, json: Value) -> (i64, bool) {
        if let [b'"', text @ .., b'"'] = json.raw()
            && let Some(time) = self.server_times.parse(text)
        {
            return (time, true);
        }
        (json.as_bytes().and_then(|text| time::parse(&text)).unwrap_or(NO_TIME), false)
    }

    fn add_json(&mut self, json: &[u8]) -> (ValueId, bool) {
        if json::is_unicode(json) {
            (self.add(json), true)
        } else {
            (self.add(json::repair(json).as_bytes()), false)
        }
    }

    fn add_text(&mut self, json: Value) -> (ValueId, bool) {
        match json.as_bytes() {
            Some(Cow::Borrowed(text)) if text.is_ascii() => (self.add(text), true),
            Some(text) => {
                (self.add(String::from_utf8_lossy(&text).as_bytes()), json::is_unicode(json.raw()))
            }
            None => (ABSENT, false),
        }
    }

    fn add_unknown_keys(&mut self, event: &Event) -> (ValueId, bool) {
        let is_known =
            |key: Value| key.as_bytes().is_some_and(|key| Field::from_name(&key).is_some());
        let mut object = Vec::new();
        for member in event.root().members().filter(|member| !is_known(member.key)) {
            object.push(if object.is_empty() { b'{' } else { b',' });
            object.extend([member.key.raw(), b":", member.value.raw()].into_iter().flatten());
        }
        object.push(b'}');
        self.add_json(&object)
    }

    fn add_cluster(&mut self, own: Option<&Arc<str>>) -> ValueId {
        let Some(name) = self.cluster.as_ref().or(own) else { return ABSENT };
        if let Some((last, id)) = &self.last_cluster
            && last == name
        {
            return *id;
        }
        let name = name.clone();
        json::write_string(&mut self.bytes, name.as_bytes());
        let id = self.end_value();
        self.last_cluster = Some((name, id));
        id
    }
}

impl Encoder for RowEncoder {
    type Batch = Rows;

    fn push(&mut self, kept: &Kept) {
        if self.rows.is_empty() {
            self.bytes.reserve(BLOCK_BYTES);
        }
        let event = &*kept.event();
        let mut lossless =
            event.has_v1_header() && !event.has_repeated_keys() && event.get(Field::User).is_some();
        let (mut row, mut times) = ([ABSENT; SLOTS], Times { received: NO_TIME, staged: NO_TIME });
        let Ok(()) = Field::each_in_order::<Infallible>(
            #[inline(always)]
            |field, _| {
                let Some(value) = event.get(field) else { return Ok(()) };
                let (place, held);
                place = &mut row[field.index()];
                match field {
                    Field::Kind | Field::ApiVersion => return Ok(()),
                    Field::RequestReceivedTimestamp => (times.received, held) = self.time_of(value),
                    Field::StageTimestamp
                        if Some(value) == event.get(Field::RequestReceivedTimestamp) =>
                    {
                        (times.staged, held) = (times.received, true);
                    }
                    Field::StageTimestamp => (times.staged, held) = self.time_of(value),
                    Field::AuditId => (*place, held) = self.add_text(value),
                    _ if repeats(field) => (*place, held) = self.add_repeating(event, field, value),
                    _ => (*place, held) = self.add_json(value.raw()),
                }
                lossless &= held;
                Ok(())
            },
        );
        if event.has_unknown_keys() {
            let (id, held) = self.add_unknown_keys(event);
            row[slot(Origin::UnknownKeys)] = id;
            lossless &= held;
        }
        if !lossless {
            row[slot(Origin::RawEvent)] = self.add(kept.json);
        }
        row[slot(Origin::Cluster)] = self.add_cluster(kept.cluster);
        self.rows.push(row);
        self.times.push(times);
    }

    fn take(&mut self) -> (Rows, usize) {
        // Batches wait for their row group, so they give back the memory they have no use for.
        let bytes = std::mem::take(&mut self.bytes).into_boxed_slice();
        let ids = std::array::from_fn(|slot| {
            let ids = self.rows.iter().map(|row| row[slot]);
            if ids.clone().all(|id| id == ABSENT) { Box::default() } else { ids.collect() }
        });
        let rows = Rows {
            times: self.times.as_slice().into(),
            ids,
            bytes,
            bounds: self.bounds.as_slice().into(),
        };
        self.rows.clear();
        self.times.clear();
        self.previous = [None; SLOTS];
        self.bounds.truncate(1);
        self.seen.clear();
        self.last_cluster = None;
        let memory = rows.memory();
        (rows, memory)
    }
}
