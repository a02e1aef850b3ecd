//! Gathers figures about events on the pipeline's threads, in bounded memory.

use std::borrow::Cow;
use std::ops::AddAssign;

use anyhow::Result;
use foldhash::quality::RandomState;

use super::pairing::{BlockPairing, Pairing, StageBatch, StageSums};
use crate::event::Event;
use crate::json::{Edits, Value};
use crate::pipeline::{BLOCK_BYTES, BodyUse, DeferredWork, Encoder, Kept, Position, Sink};
use crate::policy::Policy;
use crate::request::{Phase, RequestKey, RequestStage};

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

    /// Sees the total after each block. An error ends the run.
    fn check_limits(&self, _total: &Self::Notes) -> Result<()> {
        Ok(())
    }
}

/// A survey as a sink.
pub struct SurveySink<'a, S: Survey> {
    survey: &'a S,
    hasher: RandomState,
    pairing: Pairing,
    pub notes: S::Notes,
}

impl<'a, S: Survey> SurveySink<'a, S> {
    pub fn new(survey: &'a S) -> Self {
        let (hasher, pairing, notes) = Default::default();
        Self { survey, hasher, pairing, notes }
    }
}

pub struct SurveyEncoder<'a, S: Survey> {
    survey: &'a S,
    hasher: RandomState,
    sizer: OutputSizer,
    pairing: BlockPairing,
    notes: S::Notes,
}

impl<S: Survey> Encoder for SurveyEncoder<'_, S> {
    type Batch = (S::Notes, StageBatch);

    fn push(&mut self, kept: &Kept) {
        let event = &*kept.event();
        let counts_as = CountsAs { event: true, request: Phase::of(event) == Phase::Ended };
        self.survey.note(event, counts_as, &mut self.sizer, &mut self.notes);
        if self.survey.pairs(event) {
            let stage = RequestStage::of(event, &RequestKey::of(event), &self.hasher);
            self.pairing.push_event(stage, StageSums::of_event(0, None), event);
        }
    }

    /// Notes take less room than the block they are about.
    fn take(&mut self) -> (Self::Batch, usize) {
        ((std::mem::take(&mut self.notes), self.pairing.take().0), BLOCK_BYTES)
    }
}

impl<'a, S: Survey> Sink for SurveySink<'a, S> {
    type Encoder = SurveyEncoder<'a, S>;

    const JUDGES_EVENTS: bool = true;
    const BODY_USE: BodyUse = S::BODY_USE;

    fn encoder(&self) -> Self::Encoder {
        let (sizer, pairing, notes) = Default::default();
        SurveyEncoder { survey: self.survey, hasher: self.hasher.clone(), sizer, pairing, notes }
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
        std::mem::take(&mut self.pairing).finish_with_events(|event| {
            // Only `+=` keeps the notes within their bounds.
            let mut notes = S::Notes::default();
            self.survey.note(event, counts_as, &mut sizer, &mut notes);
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
