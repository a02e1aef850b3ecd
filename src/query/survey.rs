//! Gathers figures about events on the pipeline's threads, in bounded memory.

use std::borrow::Cow;
use std::ops::AddAssign;

use anyhow::Result;

use crate::event::{Event, Stage};
use crate::json::{Edits, Value};
use crate::pipeline::{BLOCK_BYTES, BodyUse, DeferredWork, Encoder, Kept, Position, Sink};
use crate::policy::{Policy, has_user};

/// Takes notes on each block of events, which are then added up in input order.
pub trait Survey: Sync {
    type Notes: Default + Send + AddAssign;

    /// The most that [`Self::note`] does with the bodies of an event.
    const BODY_USE: BodyUse = BodyUse::Inspected;

    fn note(&self, event: &Event, sizer: &mut OutputSizer, notes: &mut Self::Notes);

    /// Sees the total after each block. An error ends the run.
    fn check_limits(&self, _total: &Self::Notes) -> Result<()> {
        Ok(())
    }
}

/// A survey as a sink.
pub struct Surveying<'a, S: Survey> {
    survey: &'a S,
    sizer: OutputSizer,
    pub notes: S::Notes,
}

impl<'a, S: Survey> Surveying<'a, S> {
    pub fn new(survey: &'a S) -> Self {
        Self { survey, sizer: OutputSizer::default(), notes: S::Notes::default() }
    }
}

impl<S: Survey> Encoder for Surveying<'_, S> {
    type Batch = S::Notes;

    fn push(&mut self, event: &Kept) {
        self.survey.note(&event.event(), &mut self.sizer, &mut self.notes);
    }

    /// Notes take less room than the block they are about.
    fn take(&mut self) -> (S::Notes, usize) {
        (std::mem::take(&mut self.notes), BLOCK_BYTES)
    }
}

impl<S: Survey> Sink for Surveying<'_, S> {
    type Encoder = Self;

    const JUDGES_EVENTS: bool = true;
    const BODY_USE: BodyUse = S::BODY_USE;

    fn encoder(&self) -> Self {
        Self::new(self.survey)
    }

    fn write(&mut self, notes: S::Notes, _: Option<Position>) -> Result<Option<DeferredWork>> {
        self.notes += notes;
        self.survey.check_limits(&self.notes)?;
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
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

/// Whether this is the last event of its request. A failed login has no later stage.
pub fn ends_request(event: &Event) -> bool {
    match event.stage() {
        Some(Stage::RequestReceived) => false,
        Some(Stage::ResponseStarted) => !has_user(event),
        _ => true,
    }
}

pub fn text(value: Option<Value<'_>>) -> Cow<'_, str> {
    value.and_then(Value::as_str).unwrap_or_default()
}
