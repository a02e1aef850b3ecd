//! The one pipeline that every command runs.
//!
//! ```text
//! sources -> blocks of whole records -> scan, select, policy, redact, encode -> sink, in order
//! ```
//!
//! There is no reader thread and no writer thread. Every worker does whichever step is due, so a
//! block is read, scanned and encoded while it is in one core's cache, and `--threads 1` is one
//! thread.

mod block;
mod config;
mod direct;
mod frame;
mod gaps;
mod json_lines;
mod needs;
mod pass;
mod position;
mod processor;
mod receipt;
mod rejects;
mod rows;
mod schedule;
mod settings;
mod tally;
#[cfg(test)]
mod tests;
mod worker;

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;

pub use block::{BLOCK_BYTES, Block, HUGE_BYTES, LineNumbers};
pub use config::RouteConfig;
pub use direct::DirectWriter;
pub use frame::{FacetColumn, FacetValues, Frame, PassedOver, UnnumberedEnds};
pub use gaps::{Gap, Gaps};
pub use json_lines::JsonLines;
pub use needs::{Cancelled, Facet, Needs, NewestRows, Scan};
pub use pass::{Buffers, Kept, Pass, SelectorVerdict, StepsLeft};
pub use position::{Bundle, Position, PositionValue, Positions};
pub use processor::Processor;
pub use receipt::Receipt;
pub use rejects::{Reject, RejectKeeper, Rejects};
pub use rows::{BodyUse, RowAsLine, StoredRows};
use schedule::{Finished, Schedule, WorkerTask};
pub use settings::PipelineSettings;
pub use tally::{Tally, Totals};
pub use worker::{BlockOutcome, Worker};

/// Where blocks come from. A source opens nothing before its first `read`, as there may be
/// thousands of them, and it is dropped after its last.
pub trait Source: Send {
    /// Fills the cleared `block` and returns `true`, or returns `false` at the end. A live source
    /// waits for data, but gives an empty block now and then so that the sink can commit on time.
    fn read(&mut self, block: &mut Block) -> Result<bool>;

    /// Whether reading is heavy work, such as decompressing. A worker that finds such a source
    /// busy starts on the next one instead of waiting.
    fn is_slow(&self) -> bool {
        false
    }
}

/// The half of an output that runs in every worker: it turns one block's events into a batch.
pub trait Encoder: Send {
    type Batch: Send;

    fn push(&mut self, event: &Kept);

    /// Takes the place of a block's events. Only a sink whose [`Needs`] have facets gets one.
    fn push_frame(&mut self, _frame: Frame) {
        unreachable!("a frame is made only for a sink that has asked for one")
    }

    /// Is told of events that the sink's [`Needs`] have left out.
    fn pass_over(&mut self, _events: PassedOver) {}

    /// What was pushed since the last call, and roughly the bytes of memory that it takes.
    fn take(&mut self) -> (Self::Batch, usize);
}

/// Heavy work that a sink hands back, so that it is done while others go on writing.
pub type DeferredWork = Box<dyn FnOnce() + Send>;

/// The half of an output that takes the batches one at a time, in input order.
pub trait Sink: Send {
    type Encoder: Encoder;

    /// Whether it writes to stdout while the pipeline runs.
    const STREAMS_TO_STDOUT: bool = false;

    /// Whether it applies a policy of its own, so that the pipeline's "kept" would mislead.
    const JUDGES_EVENTS: bool = false;

    /// The most that it does with the bodies of events.
    const BODY_USE: BodyUse = BodyUse::Copied;

    /// A source may still give more than is needed.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn encoder(&self) -> Self::Encoder;

    /// `position` is how far the input has got with this batch, if it keeps track.
    fn write(
        &mut self,
        batch: Batch<Self>,
        position: Option<Position>,
    ) -> Result<Option<DeferredWork>>;

    /// Called once, if all sources were read to their end without an error.
    fn finish(&mut self) -> Result<()>;
}

pub type Batch<S> = <<S as Sink>::Encoder as Encoder>::Batch;

/// What a command does to events, and what it has seen so far.
#[derive(Clone)]
pub struct Pipeline {
    pub processor: Arc<Processor>,
    pub rejects: Arc<Rejects>,
    pub totals: Arc<Totals>,
    pub threads: NonZeroUsize,
}

impl Pipeline {
    /// How stored inputs are to be read for `sink`.
    pub fn scan_for<S: Sink>(&self, sink: &S) -> Scan {
        Scan::new(&self.processor, sink.needs(), S::BODY_USE)
    }

    /// Runs `sources`, one after the other, into `sink`.
    pub fn run<S: Sink>(&self, sources: Vec<Box<dyn Source>>, sink: &mut S) -> Result<()> {
        keep_freed_memory();
        let own_encoder = sink.encoder();
        let other_encoders: Vec<_> = (1..self.threads.get()).map(|_| sink.encoder()).collect();
        let schedule = Schedule::new(sources, &mut *sink);
        // The span says which output a message is about.
        let span = tracing::Span::current();
        std::thread::scope(|scope| {
            for encoder in other_encoders {
                let work = || span.in_scope(|| self.work(&schedule, encoder));
                if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, work) {
                    tracing::warn!("going on with fewer threads: {error}");
                    break;
                }
            }
            self.work(&schedule, own_encoder);
        });
        schedule.into_result()?;
        sink.finish()
    }

    fn work<S: Sink>(&self, schedule: &Schedule<S>, mut encoder: S::Encoder) {
        let _stop_all_on_panic = schedule.panic_guard();
        let mut worker = Worker::default();
        let mut block = Block::default();
        while let Some(task) = schedule.next_task() {
            match task {
                WorkerTask::Read(turn) => {
                    let Some(place) = schedule.read(turn, &mut block) else { continue };
                    let outcome = worker.process(&self.processor, &mut block, &mut encoder);
                    let (batch, bytes) = encoder.take();
                    let position = block.position.take();
                    block.clear();
                    schedule.hand_in(place, Finished { batch, outcome, position }, bytes);
                }
                WorkerTask::Write(sink, Finished { batch, outcome, position }) => {
                    let written = self.account(&outcome).and_then(|()| sink.write(batch, position));
                    drop(outcome);
                    if let Some(deferred_work) = schedule.return_sink(sink, written) {
                        deferred_work();
                    }
                }
            }
        }
    }

    /// Counts a block's records and reports its rejects.
    pub fn account(&self, outcome: &BlockOutcome) -> Result<()> {
        self.rejects.report(&outcome.origin, &outcome.rejects)?;
        self.rejects.count_unreadable(&outcome.origin, &outcome.unreadable)?;
        self.totals.add(&outcome.tally);
        Ok(())
    }
}

/// glibc gives freed memory back to the kernel, and faults it in again for the next batch, unless
/// it has seen a larger block freed: its thresholds follow the largest, up to 32 MiB. So this frees
/// one.
fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
}
