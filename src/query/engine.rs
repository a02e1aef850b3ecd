//! The engine of questions that add up requests. A question names its facets, and then sees nothing
//! but [`Frame`]s, whether they come from a dataset's columns or are made here from events.
//!
//! The requests that are whole within a frame are added up on the worker. The engine pairs the
//! stages of the others, in input order.

use std::sync::Arc;

use anyhow::Result;

use super::framing::FrameBuilder;
use super::pairing::{Pairing, StageBatch, StageSums};
use crate::pipeline::{
    BodyUse, DeferredWork, Encoder, Facet, Frame, Kept, Needs, Position, Sink, UnnumberedEnds,
};
use crate::select::RowFilter;

/// The half of a question that takes what the workers have found, in input order.
pub trait Question: Send {
    type Reader: FrameReader;

    /// See [`Needs::folds_stages`].
    const FOLDS_STAGES: bool;

    /// Whether its frames need the times of their rows.
    fn needs_times(&self) -> bool {
        false
    }

    fn needs_durations(&self) -> bool {
        false
    }

    fn facets(&self) -> Vec<Facet>;

    /// A row that may pass one of these is shown to [`FrameReader::look_at`], and its facets are
    /// taken from its whole event.
    fn whole_events(&self) -> Vec<RowFilter> {
        Vec::new()
    }

    fn reader(&self) -> Self::Reader;

    fn add(&mut self, notes: <Self::Reader as FrameReader>::Notes) -> Result<()>;

    /// Takes a request whose end is not among the [`settled_requests`] of its frame. `row` is what
    /// [`FrameReader::write_row`] made of that end.
    fn add_request(&mut self, row: &[u8], sums: StageSums) -> Result<()>;

    /// Takes the stages that have found no end.
    fn finish(&mut self, leftovers: Pairing) -> Result<()>;
}

/// The half of a question that runs on every worker.
pub trait FrameReader: Send {
    type Notes: Send;

    /// Sees each event that is at hand whole, before the frame that has its row.
    fn look_at(&mut self, _event: &Kept) {}

    /// Returns the notes, and roughly the bytes of memory that they take.
    fn read(&mut self, frame: &Frame) -> (Self::Notes, usize);

    /// Appends what is needed later of a row whose request has stages elsewhere.
    fn write_row(&self, frame: &Frame, row: usize, out: &mut Vec<u8>);
}

/// Gives `take` the last row of each request that can be counted from `frame` alone, a few at a time.
pub fn settled_requests(frame: &Frame, mut take: impl FnMut(&[u32])) {
    const ROWS_AT_ONCE: usize = 2048;
    let mut ends = [0; ROWS_AT_ONCE];
    for (start, notes) in (0..).step_by(ROWS_AT_ONCE).zip(frame.links.notes.chunks(ROWS_AT_ONCE)) {
        // Ends come at random, so every row is written, and only an end is kept.
        let mut count = 0;
        for (row, note) in (start..).zip(notes) {
            ends[count % ROWS_AT_ONCE] = row;
            count += usize::from(note.is_settled_end());
        }
        take(&ends[..count]);
    }
}

/// The bytes of the stages of the request that ends at `row`.
#[inline]
pub fn request_bytes(frame: &Frame, row: usize) -> u64 {
    let (mut row, mut bytes) = (row, u64::from(frame.bytes[row]));
    if frame.folded > 0 {
        return bytes;
    }
    // A request has at most two earlier stages. Adding zeros for absent ones takes no branch.
    for _ in 0..2 {
        let distance = frame.links.notes[row].distance();
        row -= distance;
        bytes += u64::from(frame.bytes[row]) * u64::from(distance > 0);
    }
    bytes
}

/// A question as a sink.
pub struct Answering<'a, Q> {
    question: &'a mut Q,
    facets: Arc<[Facet]>,
    pairing: Pairing,
    /// Each with the span in which those ends were received.
    unnumbered: Vec<(UnnumberedEnds, (i64, i64))>,
}

impl<'a, Q: Question> Answering<'a, Q> {
    pub fn new(question: &'a mut Q) -> Self {
        let (facets, pairing, unnumbered) =
            (question.facets().into(), Pairing::default(), Vec::new());
        Self { question, facets, pairing, unnumbered }
    }
}

pub struct FrameEncoder<R> {
    reader: R,
    builder: FrameBuilder,
    stored: Option<Frame>,
}

pub struct FrameBatch<Notes> {
    notes: Notes,
    stages: StageBatch,
    unnumbered: Option<(UnnumberedEnds, (i64, i64))>,
}

fn loose_stages(frame: &Frame, reader: &impl FrameReader) -> StageBatch {
    let sums_of = |row: usize| StageSums::of_event(frame.bytes[row].into(), frame.time(row));
    StageBatch::new(&frame.links, frame.received, sums_of, |row, out| {
        reader.write_row(frame, row, out)
    })
}

impl<R: FrameReader> Encoder for FrameEncoder<R> {
    type Batch = FrameBatch<R::Notes>;

    #[inline]
    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        self.reader.look_at(&kept.scanned_as(event));
        self.builder.push(event, kept.cluster_name());
    }

    fn push_frame(&mut self, frame: Frame) {
        self.stored = Some(frame);
    }

    fn take(&mut self) -> (Self::Batch, usize) {
        let mut stored = self.stored.take();
        let unnumbered = stored.as_mut().and_then(|it| it.unnumbered.take().zip(it.received));
        let frame = stored.as_ref().unwrap_or_else(|| self.builder.finish());
        let ((notes, memory), stages) =
            (self.reader.read(frame), loose_stages(frame, &self.reader));
        self.builder.clear();
        let memory = memory + stages.memory();
        (FrameBatch { notes, stages, unnumbered }, memory)
    }
}

impl<Q: Question> Sink for Answering<'_, Q> {
    type Encoder = FrameEncoder<Q::Reader>;

    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn needs(&self) -> Needs {
        let (events, facets) = (Some(self.question.whole_events()), Some(self.facets.clone()));
        let (times, durations) = (self.question.needs_times(), self.question.needs_durations());
        Needs {
            events,
            facets,
            times,
            durations,
            folds_stages: Q::FOLDS_STAGES,
            ..Needs::default()
        }
    }

    fn encoder(&self) -> Self::Encoder {
        let builder = FrameBuilder::new(self.facets.clone(), &self.needs());
        FrameEncoder { reader: self.question.reader(), builder, stored: None }
    }

    fn write(
        &mut self,
        batch: FrameBatch<<Q::Reader as FrameReader>::Notes>,
        _: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        self.question.add(batch.notes)?;
        self.pairing.add(&batch.stages, |row, sums| self.question.add_request(row, sums))?;
        self.unnumbered.extend(batch.unnumbered);
        Ok(None)
    }

    /// A row group is read a second time only if a stage is left over that one of its ends may lack.
    fn finish(&mut self) -> Result<()> {
        let (may_have_stage_for, reader) =
            (self.pairing.may_have_stage_for()?, self.question.reader());
        for (ends, received) in std::mem::take(&mut self.unnumbered) {
            if may_have_stage_for(ends.lacking, received) {
                self.pairing.add_vacancies(&loose_stages(&(ends.revisit)()?, &reader))?;
            }
        }
        self.question.finish(std::mem::take(&mut self.pairing))
    }
}
