//! Gathers figures about events on the pipeline's threads, in bounded memory.

use std::borrow::Cow;
use std::ops::{AddAssign, Range};

use anyhow::Result;

use super::pairing::{Pairing, StageBatch, StageSums};
use crate::event::Event;
use crate::json::{Edits, Value};
use crate::pipeline::{
    BLOCK_BYTES, BodyUse, DeferredWork, Encoder, Kept, Needs, PassedOver, Position, Sink,
};
use crate::policy::Policy;
use crate::request::{NumberingLinker, Phase, RequestKey, RequestStage};
use crate::select::{RowFilter, RowTest};

/// What an event counts as when a survey sees it. The last stage of an unfinished request is seen
/// twice: as an event in its turn, and as a request once all input has been read.
#[derive(Debug, Clone, Copy)]
pub struct CountsAs {
    pub event: bool,
    pub request: bool,
}

/// Takes notes on each block of events, which are then added up in input order.
pub trait Survey: Sync {
    type Notes: Default + Send + AddAssign;

    /// The most that [`Self::note`] does with the bodies of an event.
    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn note(
        &self,
        event: &Event,
        counts_as: CountsAs,
        sizer: &mut OutputSizer,
        notes: &mut Self::Notes,
    );

    /// Whether the stages of this event's request are worth pairing. If not, the request counts
    /// only if its end is in the input.
    fn pairs(&self, _event: &Event) -> bool {
        true
    }

    /// A test that an event passes if [`Self::note`] needs more of it than its time.
    fn row_test(&self) -> Option<RowTest> {
        None
    }

    /// Takes the place of [`Self::note`] for events that have failed the [`Self::row_test`].
    fn note_passed_over(&self, _events: PassedOver, _notes: &mut Self::Notes) {}

    /// Sees the total after each block. An error ends the run.
    fn check_limits(&self, _total: &Self::Notes) -> Result<()> {
        Ok(())
    }
}

/// A survey as a sink.
pub struct SurveySink<'a, S: Survey> {
    survey: &'a S,
    pairing: Pairing,
    pub notes: S::Notes,
}

impl<'a, S: Survey> SurveySink<'a, S> {
    pub fn new(survey: &'a S) -> Self {
        Self { survey, pairing: Pairing::default(), notes: S::Notes::default() }
    }
}

pub struct SurveyEncoder<'a, S: Survey> {
    survey: &'a S,
    sizer: OutputSizer,
    linker: NumberingLinker,
    /// The JSON of the early stages, and for each paired event where its own lies in there.
    early_stages: Vec<u8>,
    places: Vec<Range<usize>>,
    notes: S::Notes,
}

impl<S: Survey> Encoder for SurveyEncoder<'_, S> {
    type Batch = (S::Notes, StageBatch);

    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        let counts_as = CountsAs { event: true, request: Phase::of(event) == Phase::Ended };
        self.survey.note(event, counts_as, &mut self.sizer, &mut self.notes);
        if self.survey.pairs(event) {
            self.linker.push(RequestStage::of(event, &RequestKey::of(event)));
            let start = self.early_stages.len();
            self.early_stages.extend_from_slice(if counts_as.request {
                &[]
            } else {
                event.as_bytes()
            });
            self.places.push(start..self.early_stages.len());
        }
    }

    fn pass_over(&mut self, events: PassedOver) {
        self.survey.note_passed_over(events, &mut self.notes);
    }

    /// Notes take less room than the block they are about.
    fn take(&mut self) -> (Self::Batch, usize) {
        let write_row = |index: usize, row: &mut Vec<u8>| {
            row.extend_from_slice(&self.early_stages[self.places[index].clone()]);
        };
        let links = self.linker.take();
        let stages = StageBatch::new(&links, None, |_| StageSums::of_event(0, None), write_row);
        self.places.clear();
        self.early_stages.clear();
        self.early_stages.shrink_to(BLOCK_BYTES);
        ((std::mem::take(&mut self.notes), stages), BLOCK_BYTES)
    }
}

impl<'a, S: Survey> Sink for SurveySink<'a, S> {
    type Encoder = SurveyEncoder<'a, S>;

    const JUDGES_EVENTS: bool = true;
    const BODY_USE: BodyUse = S::BODY_USE;

    fn needs(&self) -> Needs {
        let needs = |test| Needs { times: true, ..Needs::events_that_pass(RowFilter::Test(test)) };
        self.survey.row_test().map(needs).unwrap_or_default()
    }

    fn encoder(&self) -> Self::Encoder {
        let (sizer, linker, early_stages, places, notes) = Default::default();
        SurveyEncoder { survey: self.survey, sizer, linker, early_stages, places, notes }
    }

    fn write(
        &mut self,
        (notes, stages): (S::Notes, StageBatch),
        _: Option<Position>,
    ) -> Result<Option<DeferredWork>> {
        self.notes += notes;
        self.pairing.add(&stages, |_, _| Ok(()))?;
        self.survey.check_limits(&self.notes).map(|()| None)
    }

    fn finish(&mut self) -> Result<()> {
        let (mut sizer, counts_as) =
            (OutputSizer::default(), CountsAs { event: false, request: true });
        std::mem::take(&mut self.pairing).finish_unfinished(|json| {
            // Only `+=` keeps the notes within their bounds.
            let mut notes = S::Notes::default();
            self.survey.note(&Event::parse_edited(json), counts_as, &mut sizer, &mut notes);
            self.notes += notes;
        })?;
        self.survey.check_limits(&self.notes)
    }
}

/// Weighs events as `filter` would write them.
#[derive(Default)]
pub struct OutputSizer {
    edits: Edits,
    edited: Vec<u8>,
}

impl OutputSizer {
    /// The bytes of the line written for `event` when it matches `rule`, if one is written.
    pub fn kept_bytes(&mut self, policy: &Policy, rule: usize, event: &Event) -> Option<u64> {
        if !policy.effect(rule).plan_edits(event, &mut self.edits) {
            return None;
        }
        if self.edits.is_empty() {
            return Some(line_bytes(event));
        }
        self.edited.clear();
        self.edits.apply(event.as_bytes(), &mut self.edited);
        Some(self.edited.len() as u64 + 1)
    }
}

pub fn line_bytes(event: &Event) -> u64 {
    event.as_bytes().len() as u64 + 1
}

pub fn text(value: Option<Value<'_>>) -> Cow<'_, str> {
    value.and_then(Value::as_str).unwrap_or_default()
}
