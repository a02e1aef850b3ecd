//! `count`: requests and bytes for each combination of some fields. `docs/count.md` has the rules.
//!
//! Workers work out each event's row. Which event is the last of its request depends on the others,
//! so that alone is left to the sink, which sees them in order.

mod key;
mod render;
mod stages;
mod sums;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use foldhash::quality::RandomState;

pub use self::render::Format;
use self::stages::StageMatcher;
use self::sums::Sums;
use crate::field::NamedField;
use crate::pipeline::{BodyUse, DeferredWork, Encoder, Kept, Position, RequestIdentity, Sink};
use crate::query::sighting::Sighting;
use crate::sys::stdout::write_stdout;

pub struct Counter {
    fields: Arc<[NamedField]>,
    hasher: RandomState,
    stages: StageMatcher,
    sums: Sums,
}

impl Counter {
    pub fn new(fields: &[NamedField]) -> Self {
        Self {
            fields: fields.into(),
            hasher: RandomState::default(),
            stages: StageMatcher::default(),
            sums: Sums::default(),
        }
    }

    pub fn print(self, format: Format) -> Result<()> {
        render::render(&self.fields, self.sums, format, write_stdout)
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
            self.stages.add(sighting, bytes, &batch.keys[key], &mut self.sums)?;
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        std::mem::take(&mut self.stages).finish(&mut self.sums)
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
            key::push_value(keys, &self.value);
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
