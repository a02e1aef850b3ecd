//! Redaction.

use crate::event::{Event, Level};
use crate::json::Edits;

pub struct Redactor {}

impl Redactor {
    pub fn new(_patterns: &[String]) -> anyhow::Result<Self> {
        Ok(Self {})
    }

    /// A quick look at the event before the policy has lowered it to `level`. If this says no,
    /// `plan_edits` would find nothing.
    pub fn may_change(&self, _event: &Event, _level: Option<Level>) -> bool {
        todo!()
    }

    pub fn plan_edits(&self, _event: &Event, _edits: &mut Edits) {
        todo!()
    }
}

/// Whether credentials are left in the event once the policy has lowered it to `level`.
pub fn carries_credentials(_event: &Event, _level: Option<Level>) -> bool {
    false
}
