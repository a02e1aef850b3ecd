//! An alert, before it is written in some format.

use std::sync::Arc;

use super::matched::Requester;
use super::rule::{Priority, RuleInfo, RuleOrigin, Severity};
use super::template::ShownFields;
use crate::request::Outcome;

/// The most requests that an alert names. A correlation's alert names the latest ones.
pub const MAX_AUDIT_IDS: usize = 100;

/// An alert. Its text is redacted, but comes from the caller and is not safe for a terminal.
#[derive(Debug, Clone)]
pub struct Alert {
    /// The ID is the same whenever the same input raises the alert again.
    pub id: u128,
    /// The time in microseconds, or `None` if the event has none.
    pub time: Option<i64>,
    /// How many microseconds before `time` the earliest of its requests may lie.
    pub reach: i64,
    pub(super) about: Arc<RuleInfo>,
    pub message: String,
    pub severity: Severity,
    /// Whether it is routine or a repeat, and so has the severity `info`.
    pub is_lowered: bool,
    /// What the baseline says of the request, in sentences.
    pub context: Vec<String>,
    /// For a correlation, this is of the request that completed it.
    pub requester: Requester,
    pub audit_ids: Vec<Arc<str>>,
    /// The outcome of the request. The alert of a correlation has none.
    pub outcome: Option<Outcome>,
    /// The fields of a Falco rule's output, or those by which a correlation groups.
    pub fields: ShownFields,
}

impl Alert {
    pub fn rule(&self) -> &str {
        &self.about.title
    }

    pub fn priority(&self) -> Priority {
        if self.severity == self.about.severity {
            self.about.priority
        } else {
            self.severity.priority()
        }
    }

    pub(super) fn lower(&mut self, reason: String) {
        (self.severity, self.is_lowered) = (Severity::Info, true);
        self.context.push(reason);
    }

    pub fn tags(&self) -> &[String] {
        &self.about.tags
    }

    pub fn author(&self) -> &str {
        &self.about.author
    }

    /// The title and the author of a rule that is not built in.
    pub fn credit(&self) -> Option<String> {
        let by = if self.author().is_empty() { "" } else { ", by " };
        (!self.is_builtin()).then(|| format!("{}{by}{}", self.rule(), self.author()))
    }

    pub fn is_builtin(&self) -> bool {
        self.about.origin == RuleOrigin::Builtin
    }

    pub fn is_from_falco_rule(&self) -> bool {
        self.about.origin == RuleOrigin::Falco
    }
}
