//! Turns one request's body into the lines to store. This is the CPU work of a request.

use std::sync::Arc;

use super::body::{ListItem, ListSplitter};
use super::refusal::RequestRefusal;
use crate::input::formats::Upgrader;
use crate::input::spool::{BatchId, Overflow, Staging};
use crate::output::{StdoutEncoder, StdoutStyle};
use crate::pipeline::{
    BLOCK_BYTES, Buffers, Encoder, Pass, Pipeline, Processor, Receipt, Reject, Tally, Totals,
};

/// A batch stays in memory up to this size, which ordinary ones do not reach.
const IN_MEMORY: usize = 2 << 20;

/// Rejects wait for their batch to be stored, so that a resend does not repeat them. Above this
/// many bytes they are reported at once.
const WAITING_REJECTS: usize = 1 << 20;

/// What all requests share.
pub struct Setup {
    pub pipeline: Pipeline,
    pub style: StdoutStyle,
    /// Where large batches go while they arrive. It is `None` if there is no disk for them.
    pub staging: Option<Staging>,
    /// The processors of the outputs that have selectors of their own. It is `None` if batches go
    /// to stdout and not to the spool.
    pub judges: Option<Vec<Arc<Processor>>>,
}

/// All that a request leaves, after selectors, policy and redaction.
#[derive(Default)]
pub struct ReceivedBatch {
    pub origin: Arc<str>,
    pub lines: Vec<u8>,
    /// The file of a batch that is too large for memory. Once finished, such a batch has no
    /// `lines`.
    pub overflow: Option<Overflow>,
    pub rejects: Vec<Reject>,
    pub totals: Totals,
}

pub struct Intake {
    setup: Arc<Setup>,
    splitter: ListSplitter,
    hasher: blake3::Hasher,
    items: u64,
    in_memory_limit: usize,
    /// The receipt for the lines that `batch` has in memory.
    receipt: Receipt,
    batch: ReceivedBatch,
}

impl Intake {
    pub fn new(setup: Arc<Setup>, origin: Arc<str>, declared_bytes: u64) -> Self {
        // A body that will not fit anyway leaves the memory to others.
        let in_memory_limit =
            if declared_bytes > IN_MEMORY as u64 { BLOCK_BYTES } else { IN_MEMORY };
        let batch = ReceivedBatch { origin, ..ReceivedBatch::default() };
        let (splitter, hasher, receipt) = Default::default();
        Self { setup, splitter, hasher, items: 0, in_memory_limit, receipt, batch }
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

    pub fn into_batch(self) -> ReceivedBatch {
        self.batch
    }

    pub fn feed(&mut self, piece: &[u8], is_last: bool) -> Result<(), RequestRefusal> {
        self.hasher.update(piece);
        self.process(piece, is_last).map_err(RequestRefusal::Malformed)?;
        self.spill(is_last).map_err(RequestRefusal::unavailable)
    }

    /// Adds the items that end in `piece` to the batch. A reject gets its number in the list.
    fn process(&mut self, piece: &[u8], is_last: bool) -> anyhow::Result<()> {
        let Self { setup, splitter, items, receipt, batch, .. } = self;
        let (mut upgrader, mut buffers) = (Upgrader::default(), Buffers::default());
        // An item grows by its `kind` and `apiVersion`.
        let mut encoder =
            StdoutEncoder::with_capacity(setup.style.clone(), piece.len() + piece.len() / 8);
        let mut tally = Tally::default();
        let (processor, judges) =
            (&setup.pipeline.processor, setup.judges.as_deref().unwrap_or(&[]));
        receipt.begin_pass(processor);
        let mut pass =
            Pass::new(processor, None, None, &mut buffers, &mut encoder).with_judges(judges);
        let mut take = |item: ListItem| {
            *items += 1;
            match item {
                ListItem::Event(event) => {
                    tally.read_bytes += event.as_bytes().len() as u64 + 1;
                    upgrader.upgrade(event, |event| pass.event(event));
                }
                ListItem::Unreadable { record, cause } => {
                    let reject = Reject::new(*items, cause, &on_one_line(record));
                    tally.read_bytes += record.len() as u64 + 1;
                    tally.count_reject(&reject);
                    batch.rejects.push(reject);
                }
            }
        };
        splitter.feed(piece, &mut take)?;
        if is_last {
            splitter.finish(&mut take)?;
        }
        let (verdicts, passed) = (pass.take_verdicts(), pass.finish());
        receipt.end_pass(passed.kept as usize, judges, verdicts);
        batch.totals.add(&passed);
        batch.totals.add(&tally);
        match encoder.take() {
            (lines, _) if batch.lines.is_empty() => batch.lines = lines,
            (lines, _) => batch.lines.extend_from_slice(&lines),
        }
        Ok(())
    }

    /// Moves to disk what has grown too large for memory, and closes each frame with its receipt.
    fn spill(&mut self, is_last: bool) -> anyhow::Result<()> {
        if self.rejects_memory() > WAITING_REJECTS {
            let rejects = std::mem::take(&mut self.batch.rejects);
            self.setup.pipeline.rejects.report(&self.batch.origin, &rejects)?;
        }
        let ReceivedBatch { lines, overflow, .. } = &mut self.batch;
        if overflow.is_none() && lines.len() > self.in_memory_limit {
            *overflow = self.setup.staging.as_ref().map(Staging::create).transpose()?;
        }
        if self.setup.judges.is_some() && (is_last || overflow.is_some()) {
            std::mem::take(&mut self.receipt).append_to(lines);
        }
        match overflow {
            Some(overflow) if !lines.is_empty() => overflow.append(&std::mem::take(lines)),
            _ => Ok(()),
        }
    }
}

fn on_one_line(record: &[u8]) -> Vec<u8> {
    record.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }).collect()
}
