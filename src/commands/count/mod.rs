//! `count`: requests and bytes for each combination of some fields. `docs/count.md` has the rules.
//!
//! Workers work out each event's row. Which event is the last of its request depends on the others,
//! so that alone is left to the sink, which sees them in order.

mod key;
mod render;
mod sums;

use std::sync::Arc;

use anyhow::Result;
use foldhash::quality::RandomState;

pub use self::render::CountFormat;
use self::sums::Sums;
use crate::field::NamedField;
use crate::pipeline::{BodyUse, DeferredWork, Encoder, Kept, Position, Sink};
use crate::query::aggregator::RowWeight;
use crate::query::pairing::{BlockPairing, Pairing, StageBatch, StageSums};
use crate::request::{RequestKey, RequestStage};
use crate::sys::stdout::write_stdout;

/// The sink of `count`. It counts each request once, in the row of its last event.
pub struct Counter {
    fields: Arc<[NamedField]>,
    hasher: RandomState,
    pairing: Pairing,
    sums: Sums,
}

impl Counter {
    pub fn new(fields: &[NamedField]) -> Self {
        let (hasher, pairing, sums) = Default::default();
        Self { fields: fields.into(), hasher, pairing, sums }
    }

    pub fn print(self, format: CountFormat) -> Result<()> {
        render::render(&self.fields, self.sums, format, write_stdout)
    }
}

impl Sink for Counter {
    type Encoder = RowFinder;

    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn encoder(&self) -> RowFinder {
        let (fields, hasher) = (self.fields.clone(), self.hasher.clone());
        RowFinder { fields, hasher, value: Vec::new(), pairing: BlockPairing::default() }
    }

    fn write(&mut self, batch: StageBatch, _: Option<Position>) -> Result<Option<DeferredWork>> {
        self.pairing.add(&batch, |key, StageSums { bytes, .. }| {
            self.sums.add(key, RowWeight { requests: 1, bytes })
        })?;
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        std::mem::take(&mut self.pairing).finish(|key, weight| self.sums.add(key, weight))
    }
}

/// The encoder of `count`. It works out the key of the row that each event belongs to.
pub struct RowFinder {
    fields: Arc<[NamedField]>,
    hasher: RandomState,
    /// A buffer for the value of one field.
    value: Vec<u8>,
    pairing: BlockPairing,
}

impl Encoder for RowFinder {
    type Batch = StageBatch;

    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        let stage = RequestStage::of(event, &RequestKey::of(event), &self.hasher);
        self.pairing.push(stage, StageSums::of_event(kept.json.len() as u64 + 1, None), |row| {
            for field in &*self.fields {
                self.value.clear();
                field.write(&mut self.value, event, kept.cluster_name());
                key::push_value(row, &self.value);
            }
        });
    }

    fn take(&mut self) -> (StageBatch, usize) {
        self.pairing.take()
    }
}
