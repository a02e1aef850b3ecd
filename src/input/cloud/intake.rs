//! The spool as a feed writes to it: after the command line's selectors, policy and redaction.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};

use crate::input::formats::{UnreadablePart, Unwrapped, Unwrapper};
use crate::input::spool::{BatchId, RecentBatches, Spool, SpoolWriter};
use crate::pipeline::{
    Block, BlockOutcome, Buffers, Encoder, JsonLines, Pass, Pipeline, Processor, Receipt, Reject,
    Tally,
};
use crate::sys::guard::lock;

pub struct SpoolIntake {
    pub(super) spool: Arc<Spool>,
    /// Does what the command line asks of all outputs.
    pub(super) common: Pipeline,
    /// The processors of the outputs that have selectors of their own.
    judges: Vec<Arc<Processor>>,
    /// The writer, and whether it still takes events.
    writer: Mutex<(SpoolWriter, bool)>,
}

/// The events that will be one frame of the spool.
#[derive(Default)]
pub(super) struct PendingFrame {
    pub lines: Vec<u8>,
    pub receipt: Receipt,
    pub outcomes: Vec<BlockOutcome>,
}

/// The spool has no room. That is no fault: the outputs are slower than the cloud.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub(super) struct NoRoom(anyhow::Error);

impl SpoolIntake {
    pub fn new(spool: Arc<Spool>, common: Pipeline, mut outputs: Vec<Arc<Processor>>) -> Self {
        outputs.retain(|processor| !processor.selectors.is_empty());
        let writer = Mutex::new((SpoolWriter::new(spool.clone()), true));
        Self { spool, common, judges: outputs, writer }
    }

    /// Removes what all outputs have committed, and what those that may skip have to give up.
    pub fn free_room(&self) -> Result<()> {
        // A feed knows what it has stored by its journal, and not by the IDs of frames.
        let mut no_ids = RecentBatches::default();
        while lock(&self.writer).0.free_segment(&mut no_ids)? {}
        lock(&self.writer).0.skip_if_full(&mut no_ids)
    }

    pub fn is_in_place(&self) -> bool {
        self.spool.check_in_place().is_ok()
    }

    /// Waits for a write that is under way, and refuses all later ones.
    pub fn close(&self) {
        lock(&self.writer).1 = false;
    }

    /// Adds the events of `block` that are kept to `frame`.
    pub(super) fn process(&self, block: &mut Block, frame: &mut PendingFrame) {
        let (processor, mut encoder) = (&self.common.processor, JsonLines::default());
        let (mut unwrapper, mut buffers) = (Unwrapper::default(), Buffers::default());
        let mut outcome = BlockOutcome { origin: block.origin.clone(), ..BlockOutcome::default() };
        let mut skipped = block.skipped;
        frame.receipt.begin_pass(processor);
        let mut pass =
            Pass::new(processor, None, None, &mut buffers, &mut encoder).with_judges(&self.judges);
        let mut take = |line, found: Unwrapped| match found {
            Unwrapped::Event(event) => {
                outcome.unreadable.extend(UnreadablePart::find(event).map(|part| (line, part)));
                pass.event(event);
            }
            Unwrapped::Foreign => skipped += 1,
            Unwrapped::Broken { record, cause } => {
                outcome.rejects.push(Reject::new(line, cause, record));
            }
        };
        let mut number = 1;
        for (index, line) in block.split_lines().enumerate() {
            number = block.lines.of(index);
            unwrapper.line(line, &mut |found| take(number, found));
        }
        unwrapper.end_block(&mut |found| take(number, found));
        if unwrapper.saw_events_without_groups() {
            processor.warn_of_missing_groups();
        }
        let (verdicts, passed) = (pass.take_verdicts(), pass.finish());
        frame.receipt.end_pass(passed.kept as usize, &self.judges, verdicts);
        frame.lines.extend_from_slice(&encoder.take().0);
        outcome.tally = Tally { skipped, read_bytes: block.bytes().len() as u64, ..passed };
        outcome.rejects.append(&mut block.rejects);
        outcome.rejects.iter().for_each(|reject| outcome.tally.count_reject(reject));
        frame.outcomes.push(outcome);
    }

    /// Syncs `payload` as one frame, unless it is empty. `announce` runs once there is room for it,
    /// and is told the offset and the ID that the frame will have.
    pub(super) fn append<T>(
        &self,
        payload: &[u8],
        announce: impl FnOnce(Option<(u64, BatchId)>) -> Result<T>,
    ) -> Result<T> {
        let (writer, is_open) = &mut *lock(&self.writer);
        ensure!(*is_open, "the spool is closed");
        writer.check_in_place()?;
        if payload.is_empty() {
            return announce(None);
        }
        let id = BatchId::of(blake3::Hasher::new().update(payload));
        let admitted = writer.admit(id, payload.to_vec()).map_err(NoRoom)?;
        let announced = announce(Some((self.spool.end(), id)))?;
        writer.append(vec![admitted]).map(|()| announced)
    }
}
