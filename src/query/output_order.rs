//! `--per-request`, `--sort`, and `--top` or `--last`, which apply in this order once all events have been
//! read.
//!
//! To find each request's last stage, events are first sorted by request. That is exact in bounded
//! memory, however far apart the stages lie and whichever of them the log has.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::sort::Sorter;
use crate::pipeline::{DeferredWork, DirectWriter, Encoder, Kept, Needs, Position, Sink};
use crate::request::{Phase, RequestKey, duration_micros};

/// The memory of each of the two sorters.
const SORT_MEMORY: usize = 32 << 20;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct OutputOrder {
    pub per_request: bool,
    pub sort: Option<EventSort>,
    /// How many events are wanted from the start, or else from the end.
    pub top: Option<u64>,
    pub last: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventSort {
    /// The oldest first, after those without a time.
    Time,
    /// The slowest first, and those without a duration last.
    Duration,
}

/// A sink that holds all events back.
pub struct SortingSink {
    order: OutputOrder,
    /// The hashers have random keys, so that no caller can make its request pass for another.
    hashers: [RandomState; 2],
    /// The keys are a [`StageSortKey`] and then an output key.
    by_request: Sorter<6>,
    /// The keys are the rank in the order, and the place in the input.
    for_output: Sorter<2>,
    events: i64,
}

/// Two hashes of the request, its phase negated so that the last comes first, and a hash of the
/// event.
type StageSortKey = [i64; 4];

impl SortingSink {
    pub fn new(order: OutputOrder) -> Self {
        let mut for_output = Sorter::new(SORT_MEMORY, order.last);
        order.top.into_iter().for_each(|count| for_output.keep_first(count));
        Self {
            order,
            hashers: Default::default(),
            by_request: Sorter::new(if order.per_request { SORT_MEMORY } else { 0 }, None),
            for_output,
            events: 0,
        }
    }

    /// Writes the events that are left, finishes `sink`, and returns their number.
    pub fn write_to(mut self, sink: &mut impl Sink) -> Result<u64> {
        let mut previous = None::<StageSortKey>;
        self.by_request.finish(&mut |row| {
            let [key @ .., rank, place] = row.key;
            // Two different events of one stage are of two requests, so both stay.
            if let Some(kept) = previous
                && kept[..2] == key[..2]
                && (kept[2] != key[2] || kept[3] == key[3])
            {
                return Ok(());
            }
            previous = Some(key);
            self.for_output.push([rank, place], row.cluster.map(|name| &**name), row.bytes)
        })?;

        let (mut writer, mut written) = (DirectWriter::new(sink), 0);
        self.for_output.finish(&mut |row| {
            written += 1;
            writer.push(&Kept::unscanned(row.bytes, row.cluster))
        })?;
        writer.finish()?;
        Ok(written)
    }
}

impl Sink for SortingSink {
    type Encoder = KeyEncoder;

    /// Which event stands for a request can be told only from all of them.
    fn needs(&self) -> Needs {
        let is_by_duration = self.order.sort == Some(EventSort::Duration);
        let slowest = self.order.top.filter(|_| is_by_duration && !self.order.per_request);
        Needs { slowest, ..Needs::default() }
    }

    fn encoder(&self) -> KeyEncoder {
        KeyEncoder { order: self.order, hashers: self.hashers.clone(), batch: Keyed::default() }
    }

    fn write(&mut self, batch: Keyed, _: Option<Position>) -> Result<Option<DeferredWork>> {
        for KeyedEvent { request, rank, cluster, json } in batch.events {
            let (place, cluster, json) = (self.events, cluster.as_deref(), &batch.bytes[json]);
            self.events += 1;
            match request {
                Some([high, low, phase, content]) => {
                    self.by_request.push(
                        [high, low, phase, content, rank, place],
                        cluster,
                        json,
                    )?;
                }
                None => self.for_output.push([rank, place], cluster, json)?,
            }
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// One block's events, with what they are sorted by.
#[derive(Default)]
pub struct Keyed {
    events: Vec<KeyedEvent>,
    bytes: Vec<u8>,
}

struct KeyedEvent {
    request: Option<StageSortKey>,
    rank: i64,
    cluster: Option<Arc<str>>,
    json: Range<usize>,
}

pub struct KeyEncoder {
    order: OutputOrder,
    hashers: [RandomState; 2],
    batch: Keyed,
}

impl Encoder for KeyEncoder {
    type Batch = Keyed;

    fn push(&mut self, kept: &Kept) {
        let event = kept.event();
        let request = self.order.per_request.then(|| {
            let key = RequestKey::of(&event);
            let [high, low] = self.hashers.each_ref().map(|hasher| hasher.hash_one(&key));
            let content = xxh3_64_with_seed(kept.json, high).cast_signed();
            [high.cast_signed(), low.cast_signed(), -(Phase::of(&event) as i64), content]
        });
        let rank = match self.order.sort {
            Some(EventSort::Time) => event.time().unwrap_or(i64::MIN),
            Some(EventSort::Duration) => duration_micros(&event).map_or(i64::MAX, |it| -it),
            None => 0,
        };
        let Keyed { events, bytes } = &mut self.batch;
        let json = bytes.len()..bytes.len() + kept.json.len();
        bytes.extend_from_slice(kept.json);
        events.push(KeyedEvent { request, rank, cluster: kept.cluster.cloned(), json });
    }

    fn take(&mut self) -> (Keyed, usize) {
        let batch = std::mem::take(&mut self.batch);
        let memory = batch.bytes.capacity() + size_of_val(&*batch.events);
        (batch, memory)
    }
}
