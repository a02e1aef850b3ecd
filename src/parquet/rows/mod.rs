//! A block's events, cut down to what the columns need.
//!
//! Users, agents, annotations and most other fields repeat byte for byte, so a worker keeps each
//! value's JSON once, in its [`dictionary`], and a row is only the numbers of its values. Audit IDs
//! and bodies are kept as they will stand in their pages ([`plain`]).

mod aid;
mod dictionary;
mod distinct;
mod fingerprint;
mod plain;

use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use self::aid::RowAid;
use self::dictionary::{
    ABSENT, DictionaryGeneration, Examined, KnownValue, ValueId, WorkerDictionary,
};
pub(super) use self::dictionary::{HashedValue, hash_of, widen};
pub(super) use self::distinct::{DistinctValues, Generations, Renumbering};
pub use self::fingerprint::Fingerprint;
use self::fingerprint::{Digests, digest_of, digest_of_bytes};
use self::plain::{PlainEncoder, PlainValues};
pub(super) use self::plain::{PlainPage, pages};
use super::escapes::written_length;
use super::schema::{ColumnOrigin, HEADER, repeats};
use super::shape::columns_hold;
use crate::event::{Event, EventKey, Keys, time};
use crate::json::{self, Value};
use crate::pipeline::{Encoder, Kept};

/// No event has this time: it is far outside the years that RFC 3339 can write.
const NO_TIME: i64 = i64::MIN;

/// Each key of an event has the slot of its own index. The three slots below come after those.
const UNKNOWN_KEYS: usize = EventKey::ALL.len();
const RAW_EVENT: usize = UNKNOWN_KEYS + 1;
const CLUSTER: usize = RAW_EVENT + 1;
const SLOTS: usize = CLUSTER + 1;

#[derive(Clone, Copy)]
pub(super) struct Times {
    received: i64,
    staged: i64,
}

/// Where a batch keeps the values for a column.
pub(super) fn slot(origin: ColumnOrigin) -> usize {
    match origin {
        ColumnOrigin::Whole(field) | ColumnOrigin::Member(field, _) => field.index(),
        ColumnOrigin::UnknownKeys => UNKNOWN_KEYS,
        ColumnOrigin::RawEvent => RAW_EVENT,
        ColumnOrigin::Cluster => CLUSTER,
    }
}

impl Times {
    pub fn new(received: Option<i64>, staged: Option<i64>) -> Self {
        Self { received: received.unwrap_or(NO_TIME), staged: staged.unwrap_or(NO_TIME) }
    }

    pub fn get(&self, field: EventKey) -> Option<i64> {
        let time = if field == EventKey::StageTimestamp { self.staged } else { self.received };
        (time != NO_TIME).then_some(time)
    }

    pub fn event_time(&self) -> Option<i64> {
        self.get(EventKey::StageTimestamp).or(self.get(EventKey::RequestReceivedTimestamp))
    }

    /// The event's time, unless an engine would not see a date in it.
    fn dated_time(&self) -> Option<i64> {
        const YEARS_1_TO_9999: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
        let day = |time: &i64| time.div_euclid(time::MICROS_PER_DAY);
        self.event_time().filter(|time| YEARS_1_TO_9999.contains(&day(time)))
    }

    /// The partition, in days since 1970. Day 0 takes the events without a date.
    pub fn day(&self) -> i64 {
        self.dated_time().unwrap_or(0).div_euclid(time::MICROS_PER_DAY)
    }
}

pub struct Rows {
    pub(super) times: Box<[Times]>,
    pub(super) aids: Box<[RowAid]>,
    /// For each [`slot`] whose values repeat, the value of each row. Empty if no row has one.
    ids: [Box<[ValueId]>; SLOTS],
    generation: Arc<DictionaryGeneration>,
    /// The values of the other slots.
    pub(super) plain: [PlainValues; SLOTS],
    /// This is empty unless the encoder was made [`RowEncoder::with_fingerprints`].
    fingerprints: Vec<Fingerprint>,
    memory: usize,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// What it would take if it shared no value with other batches. Row groups are cut by this, so
    /// it must depend on the events alone.
    pub fn memory(&self) -> usize {
        self.memory
    }

    pub fn take_fingerprints(&mut self) -> Vec<Fingerprint> {
        std::mem::take(&mut self.fingerprints)
    }

    /// Keeps only these rows, which must be in order.
    pub fn retain(&mut self, rows: &[usize]) {
        fn picked<T: Copy>(all: &[T], rows: &[usize]) -> Box<[T]> {
            rows.iter().filter_map(|&row| all.get(row).copied()).collect()
        }
        self.memory -= self.memory_of_rows();
        self.times = picked(&self.times, rows);
        self.aids = picked(&self.aids, rows);
        self.ids = self.ids.each_ref().map(|ids| picked(ids, rows));
        self.plain = self.plain.each_ref().map(|values| values.of_rows(rows));
        self.memory += self.memory_of_rows();
    }

    fn memory_of_rows(&self) -> usize {
        size_of_val(&*self.times)
            + size_of_val(&*self.aids)
            + self.ids.iter().map(|ids| size_of_val(&**ids)).sum::<usize>()
            + self.plain.iter().map(PlainValues::memory).sum::<usize>()
    }
}

/// Rows that follow each other in one batch.
pub(super) struct BatchRows<'a> {
    pub batch: &'a Rows,
    /// The place of `batch` among those that are encoded together.
    pub batch_index: usize,
    pub rows: Range<usize>,
}

#[derive(Default)]
pub struct RowEncoder {
    times: Vec<Times>,
    aids: Vec<RowAid>,
    /// The absent values at the end of each are left out.
    ids: [Vec<ValueId>; SLOTS],
    plain: [PlainEncoder; SLOTS],
    dictionary: WorkerDictionary,
    /// The latest value in each slot. The stages of a request are often neighbours.
    previous: [Option<KnownValue>; SLOTS],
    server_times: time::ServerTimes,
    /// `--cluster`, which overrides the one an event came with.
    cluster: Option<Arc<str>>,
    /// The last row's cluster and its value.
    last_cluster: Option<(Arc<str>, KnownValue)>,
    /// The fingerprint of each row, or `None` if none are wanted.
    fingerprints: Option<Vec<Fingerprint>>,
    /// The digests of the row that is being pushed.
    digests: Digests,
    /// The size of the line that this row will give back, so far.
    line_bytes: usize,
}

impl RowEncoder {
    pub fn new(cluster: Option<Arc<str>>) -> Self {
        Self { cluster, ..Self::default() }
    }

    pub fn with_fingerprints(self) -> Self {
        Self { fingerprints: Some(Vec::new()), ..self }
    }

    #[inline(always)]
    fn add_id(&mut self, slot: usize, id: ValueId) {
        let ids = &mut self.ids[slot];
        while ids.len() < self.times.len() {
            ids.push(ABSENT);
        }
        ids.push(id);
    }

    fn add_plain(&mut self, slot: usize, value: &[u8]) {
        self.plain[slot].push(self.times.len(), value);
    }

    /// Adds a value that repeats. Like `add_json` and `add_text`, it returns whether the columns
    /// can give the value back.
    #[inline(always)]
    fn add_repeating(&mut self, event: &Event, field: EventKey, json: Value) -> bool {
        let slot = field.index();
        let known = match &self.previous[slot] {
            Some(previous) if self.dictionary.is_text_of(previous, json.raw()) => previous,
            _ => {
                let examine = || {
                    let held_by_columns = columns_hold(event, field, json);
                    // The status is stored as its JSON.
                    let keeps_length = !held_by_columns
                        || field == EventKey::ResponseStatus
                        || written_length(json) == json.raw().len();
                    Examined {
                        held_by_columns,
                        keeps_length,
                        digest: digest_of(event, field, json),
                    }
                };
                self.previous[slot].insert(self.dictionary.find_or_add(slot, json.raw(), examine))
            }
        };
        self.digests[slot] = known.digest;
        if !known.keeps_length {
            self.line_bytes = self.line_bytes + written_length(json) - json.raw().len();
        }
        let (id, is_held) = (known.id, known.held_by_columns);
        self.add_id(slot, id);
        is_held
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

    fn add_json(&mut self, slot: usize, json: &[u8]) -> bool {
        let is_unicode = json::is_unicode(json);
        if is_unicode {
            self.add_plain(slot, json);
        } else {
            self.add_plain(slot, json::repair(json).as_bytes());
        }
        is_unicode
    }

    fn add_text(&mut self, slot: usize, json: Value) -> bool {
        match json.as_bytes() {
            Some(Cow::Borrowed(text)) if text.is_ascii() => {
                self.add_plain(slot, text);
                true
            }
            Some(text) => {
                self.add_plain(slot, String::from_utf8_lossy(&text).as_bytes());
                json::is_unicode(json.raw())
            }
            None => false,
        }
    }

    fn add_unknown_keys(&mut self, event: &Event) -> bool {
        let mut object = Vec::new();
        for member in event.unknown_members() {
            object.push(if object.is_empty() { b'{' } else { b',' });
            object.extend([member.key.raw(), b":", member.value.raw()].into_iter().flatten());
        }
        object.push(b'}');
        self.add_json(UNKNOWN_KEYS, &object)
    }

    /// Returns the digest of the cluster's name, or 0 without one.
    fn add_cluster(&mut self, own: Option<&Arc<str>>) -> u32 {
        let Some(name) = self.cluster.as_ref().or(own) else { return 0 };
        let known = match &self.last_cluster {
            Some((last, known)) if last == name => *known,
            _ => {
                let mut json = Vec::new();
                json::write_string(&mut json, name.as_bytes());
                let digest = digest_of_bytes(name.as_bytes());
                let examine = || Examined { held_by_columns: true, keeps_length: true, digest };
                let known = self.dictionary.find_or_add(CLUSTER, &json, examine);
                self.last_cluster = Some((name.clone(), known));
                known
            }
        };
        self.add_id(CLUSTER, known.id);
        known.digest
    }
}

impl Encoder for RowEncoder {
    type Batch = Rows;

    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        let mut lossless = event.has_v1_header()
            && !event.has_repeated_keys()
            && event.get(EventKey::User).is_some();
        let mut times = Times::new(None, None);
        self.digests = Digests::default();
        self.line_bytes = HEADER.len() + "}\n".len();
        let Ok(()) = EventKey::each_in_order::<Infallible>(
            #[inline(always)]
            |field, spelled_key| {
                let is_header = matches!(field, EventKey::Kind | EventKey::ApiVersion);
                let Some(value) = event.get(field).filter(|_| !is_header) else { return Ok(()) };
                self.line_bytes += ",".len() + spelled_key.len() + value.raw().len();
                let held;
                match field {
                    EventKey::RequestReceivedTimestamp => {
                        (times.received, held) = self.time_of(value)
                    }
                    EventKey::StageTimestamp
                        if Some(value) == event.get(EventKey::RequestReceivedTimestamp) =>
                    {
                        (times.staged, held) = (times.received, true);
                    }
                    EventKey::StageTimestamp => (times.staged, held) = self.time_of(value),
                    EventKey::AuditId => {
                        held = self.add_text(field.index(), value);
                        if held {
                            self.line_bytes =
                                self.line_bytes + written_length(value) - value.raw().len();
                        }
                    }
                    _ if repeats(field) => held = self.add_repeating(event, field, value),
                    _ => held = self.add_json(field.index(), value.raw()),
                }
                lossless &= held;
                Ok(())
            },
        );
        if event.has_unknown_keys() {
            lossless &= self.add_unknown_keys(event);
        }
        if !lossless {
            self.add_plain(RAW_EVENT, kept.json);
        }
        let is_regular = lossless && times.received != NO_TIME;
        self.aids.push(RowAid::of(kept, event, is_regular.then_some(self.line_bytes)));
        let cluster = self.add_cluster(kept.cluster);
        if let Some(fingerprints) = &mut self.fingerprints {
            let id = self.plain[EventKey::AuditId.index()].last_value(self.times.len());
            let id = id.unwrap_or_default();
            fingerprints.push(Fingerprint::new(event, id, times, &self.digests, cluster));
        }
        // This ends the row, as the others take its number from here.
        self.times.push(times);
    }

    fn take(&mut self) -> (Rows, usize) {
        let times: Box<[Times]> = self.times.drain(..).collect();
        let ids = self.ids.each_mut().map(|ids| {
            if !ids.is_empty() {
                ids.resize(times.len(), ABSENT);
            }
            ids.drain(..).collect::<Box<[ValueId]>>()
        });
        let plain = self.plain.each_mut().map(PlainEncoder::take);
        let (generation, distinct_bytes) = self.dictionary.end_block();
        self.previous = [None; SLOTS];
        self.last_cluster = None;

        let take = |all: &mut Vec<_>| std::mem::replace(all, Vec::with_capacity(all.len() * 5 / 4));
        let fingerprints = self.fingerprints.as_mut().map(take).unwrap_or_default();
        let aids = self.aids.drain(..).collect();
        let mut rows = Rows { times, aids, ids, generation, plain, fingerprints, memory: 0 };
        let memory = size_of::<Rows>() + rows.memory_of_rows() + distinct_bytes;
        rows.memory = memory;
        (rows, memory)
    }
}
