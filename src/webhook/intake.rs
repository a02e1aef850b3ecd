//! Turns one request's body into the lines to store. This is the CPU work of a request.

use std::cell::RefCell;
use std::sync::Arc;

use super::body::{Item, KEPT_OF_LONG_ITEM, Splitter};
use super::refusal::Refusal;
use crate::event::{Event, Fault, Field};
use crate::json::write_compact;
use crate::output::{Stdout, Style};
use crate::pipeline::{
    BLOCK_BYTES, Block, Encoder, LineNumbers, Pipeline, Reject, Sink, Totals, Worker,
};
use crate::spool::{BatchId, Overflow, Staging};

/// A batch stays in memory up to this size, which ordinary ones do not reach.
const IN_MEMORY: usize = 2 << 20;

/// Rejects wait for their batch to be stored, so that a resend does not repeat them, but no more
/// than this.
const WAITING_REJECTS: usize = 1 << 20;

/// What all requests share.
pub struct Setup {
    pub pipeline: Pipeline,
    pub style: Style,
    /// `None` if there is no disk for large batches.
    pub staging: Option<Staging>,
}

/// All that a request leaves, after selectors, policy and redaction.
pub struct Batch {
    pub origin: Arc<str>,
    pub lines: Vec<u8>,
    /// A finished batch that has this has no `lines`.
    pub overflow: Option<Overflow>,
    pub rejects: Vec<Reject>,
    pub totals: Totals,
}

pub struct Intake {
    setup: Arc<Setup>,
    splitter: Splitter,
    hasher: blake3::Hasher,
    items: u64,
    in_memory_limit: usize,
    batch: Batch,
}

impl Intake {
    pub fn new(setup: Arc<Setup>, origin: Arc<str>, declared_bytes: u64) -> Self {
        // A body that will not fit anyway leaves the memory to others.
        let in_memory_limit =
            if declared_bytes > IN_MEMORY as u64 { BLOCK_BYTES } else { IN_MEMORY };
        let (lines, rejects) = (Vec::new(), Vec::new());
        let batch = Batch { origin, lines, overflow: None, rejects, totals: Totals::default() };
        let (splitter, hasher) = Default::default();
        Self { setup, splitter, hasher, items: 0, in_memory_limit, batch }
    }

    pub fn memory(&self) -> usize {
        self.splitter.memory() + self.batch.lines.capacity() + self.rejects_memory()
    }

    fn rejects_memory(&self) -> usize {
        self.batch.rejects.iter().map(Reject::memory).sum()
    }

    pub fn has_overflowed(&self) -> bool {
        self.batch.overflow.is_some()
    }

    pub fn id(&self) -> BatchId {
        BatchId::of(&self.hasher)
    }

    pub fn into_batch(self) -> Batch {
        self.batch
    }

    pub fn feed(&mut self, piece: &[u8], is_last: bool) -> Result<(), Refusal> {
        thread_local!(static SCRATCH: RefCell<(Worker, Block)> = RefCell::default());

        self.hasher.update(piece);
        SCRATCH.with_borrow_mut(|(worker, block)| {
            block.clear();
            self.split(piece, is_last, block).map_err(Refusal::Malformed)?;
            self.process(worker, block);
            if block.bytes().len() > IN_MEMORY {
                (*worker, *block) = Default::default();
            }
            Ok(())
        })?;
        self.shed().map_err(Refusal::unavailable)
    }

    /// Puts the events that end in `piece` into `block`, each numbered by its place in the list.
    fn split(&mut self, piece: &[u8], is_last: bool, block: &mut Block) -> anyhow::Result<()> {
        let mut numbers = Vec::new();
        let mut take = |item: Item| {
            self.items += 1;
            match add_item(block, item) {
                Ok(()) => numbers.push(self.items),
                Err((cause, record)) => block.rejects.push(Reject::new(self.items, cause, &record)),
            }
        };
        self.splitter.feed(piece, &mut take)?;
        if is_last {
            self.splitter.finish(&mut take)?;
        }
        block.lines = LineNumbers::Each(numbers);
        Ok(())
    }

    fn process(&mut self, worker: &mut Worker, block: &mut Block) {
        let mut encoder = Stdout(self.setup.style).encoder();
        let outcome = worker.process(&self.setup.pipeline.processor, block, &mut encoder);
        self.batch.totals.add(&outcome.tally);
        self.batch.rejects.extend(outcome.rejects);
        match encoder.take() {
            (lines, _) if self.batch.lines.is_empty() => self.batch.lines = lines,
            (lines, _) => self.batch.lines.extend_from_slice(&lines),
        }
    }

    /// Moves out of memory what has grown too large for it.
    fn shed(&mut self) -> anyhow::Result<()> {
        if self.rejects_memory() > WAITING_REJECTS {
            let rejects = std::mem::take(&mut self.batch.rejects);
            self.setup.pipeline.rejects.report(&self.batch.origin, &rejects)?;
        }
        let Batch { lines, overflow, .. } = &mut self.batch;
        if overflow.is_none() && lines.len() > self.in_memory_limit {
            *overflow = self.setup.staging.as_ref().map(Staging::create).transpose()?;
        }
        match overflow {
            Some(overflow) if !lines.is_empty() => overflow.append(&std::mem::take(lines)),
            _ => Ok(()),
        }
    }
}

/// Adds an event as one line. Anything else is returned with the cause: in a log it might be
/// another program's line and be skipped, but here it was sent as an event.
fn add_item(block: &mut Block, item: Item) -> Result<(), (String, Vec<u8>)> {
    let one_line = |record: &[u8]| {
        record.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }).collect()
    };
    let record = match item {
        Item::Whole(record) => record,
        Item::TooLong(start) => {
            let kept = KEPT_OF_LONG_ITEM >> 10;
            return Err((format!("{}; {kept} KiB are kept", Fault::TooLong), one_line(start)));
        }
    };
    let event = Event::parse(record).map_err(|error| (error.to_string(), one_line(record)))?;
    // An item without `kind` is compacted when it is given one.
    if event.get(Field::Kind).is_some() || memchr::memchr(b'\n', record).is_some() {
        let mut lines = block.take_bytes();
        write_compact(&mut lines, record);
        block.put_bytes(lines);
    } else {
        block.extend(record);
    }
    block.extend(b"\n");
    Ok(())
}
