//! `count`: requests and bytes for each combination of some fields. `docs/count.md` has the rules.
//!
//! Workers work out each event's row. Which event is the last of its request depends on the others,
//! so that alone is left to the sink, which sees them in order.

mod pending;
mod render;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use foldhash::quality::RandomState;

use self::pending::PendingRequests;
pub use self::render::Format;
use super::aggregator::{Aggregator, MAX_COLUMN_BYTES, RowWeight, write_key};
use super::sighting::Sighting;
use crate::output::NamedField;
use crate::pipeline::{BodyUse, DeferredWork, Encoder, Kept, Position, RequestIdentity, Sink};
use crate::sys::plural::counted;

pub struct Counter {
    fields: Arc<[NamedField]>,
    hasher: RandomState,
    pending: PendingRequests,
    rows: Aggregator<RowWeight>,
}

impl Counter {
    pub fn new(fields: &[NamedField]) -> Self {
        Self {
            fields: fields.into(),
            hasher: RandomState::default(),
            pending: PendingRequests::default(),
            rows: Aggregator::default(),
        }
    }

    pub fn render(&self, format: Format) -> Vec<u8> {
        render::render(&self.fields, &self.rows, format)
    }

    /// Each way in which the rows are not the exact and whole answer.
    pub fn caveats(&self) -> Vec<String> {
        let unlisted = self.rows.rest.map(|RowWeight { requests, bytes }| {
            format!(
                "no row has {} ({bytes} bytes), as there are too many rows or a value is over \
                 {MAX_COLUMN_BYTES} bytes; count by fewer fields, or add a selector",
                counted(requests, "request")
            )
        });
        let doubtful = Some(self.pending.doubtful()).filter(|&requests| requests > 0);
        let doubtful = doubtful.map(|requests| {
            format!(
                "up to {} may be counted twice, as their stages lie too far apart; for exact \
                 numbers of requests, count the output of `filter --per-request`",
                counted(requests, "request")
            )
        });
        unlisted.into_iter().chain(doubtful).collect()
    }
}

impl Sink for Counter {
    type Encoder = RowFinder;

    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn encoder(&self) -> RowFinder {
        let (fields, hasher) = (self.fields.clone(), self.hasher.clone());
        RowFinder { fields, hasher, value: Vec::new(), batch: Sightings::default() }
    }

    fn write(&mut self, batch: Sightings, _: Option<Position>) -> Result<Option<DeferredWork>> {
        for (sighting, bytes, key) in batch.events {
            self.pending.record(sighting, bytes, &batch.keys[key], &mut self.rows);
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        self.pending.settle_all(&mut self.rows);
        Ok(())
    }
}

/// One block's events, each with its size and its part of `keys`.
#[derive(Default)]
pub struct Sightings {
    events: Vec<(Sighting, u64, Range<usize>)>,
    keys: Vec<u8>,
}

pub struct RowFinder {
    fields: Arc<[NamedField]>,
    hasher: RandomState,
    /// Is reused for each field's value.
    value: Vec<u8>,
    batch: Sightings,
}

impl Encoder for RowFinder {
    type Batch = Sightings;

    fn push(&mut self, kept: &Kept) {
        let (event, cluster) = (&*kept.event(), kept.cluster.map(|name| &**name));
        let Sightings { events, keys } = &mut self.batch;
        let start = keys.len();
        for field in &*self.fields {
            self.value.clear();
            field.write(&mut self.value, event, cluster);
            if self.value.is_ascii() {
                write_key(keys, &[&self.value]);
            } else {
                // Values that are shown alike must share a row.
                write_key(keys, &[String::from_utf8_lossy(&self.value).as_bytes()]);
            }
        }
        let sighting = Sighting::of(event, &RequestIdentity::of(event), &self.hasher);
        events.push((sighting, kept.json.len() as u64 + 1, start..keys.len()));
    }

    fn take(&mut self) -> (Sightings, usize) {
        let Sightings { events, keys } = &self.batch;
        let memory = size_of_val(&**events) + keys.len();
        // The next block will be much like this one.
        let next = Sightings {
            events: Vec::with_capacity(events.len() * 5 / 4),
            keys: Vec::with_capacity(keys.len() * 5 / 4),
        };
        (std::mem::replace(&mut self.batch, next), memory)
    }
}
