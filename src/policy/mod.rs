//! Audit policies.

use crate::event::{Event, Level};
use crate::json::Edits;

pub struct Policy {}

impl Policy {
    /// Adds the edits that turn `event` into what the server would have logged, and returns the
    /// level of the matching rule. `None`, with no edits, if it would not have been logged.
    pub(crate) fn plan_edits(&self, _event: &Event, _edits: &mut Edits) -> Option<Level> {
        todo!()
    }
}

/// Loads a file or `builtin:NAME`, and logs its warnings.
pub fn load(_name: &std::path::Path) -> anyhow::Result<Policy> {
    todo!()
}
