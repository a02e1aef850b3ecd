//! An alert, before it is written in some format.

use std::sync::Arc;

use super::rule::{Priority, RuleInfo, RuleOrigin, Severity};
use super::template::ShownFields;
use crate::request::Outcome;

/// The most requests that an alert names. A correlation's are its latest.
pub const MAX_AUDIT_IDS: usize = 100;

/// All its text has been redacted, but is still the caller's, and not safe for a terminal.
#[derive(Debug, Clone)]
pub struct Alert {
    /// The same whenever the same input raises it again.
    pub id: u128,
    /// In microseconds. `None` if the event has no time.
    pub time: Option<i64>,
    pub(super) about: Arc<RuleInfo>,
    pub message: String,
    /// Empty after a failed login.
    pub user: Arc<str>,
    pub audit_ids: Vec<Arc<str>>,
    /// A correlation has none.
    pub outcome: Option<Outcome>,
    /// The fields of a Falco rule's output, or those by which a correlation groups.
    pub fields: ShownFields,
}

impl Alert {
    pub fn rule(&self) -> &str {
        &self.about.title
    }

    pub fn severity(&self) -> Severity {
        self.about.severity
    }

    pub fn priority(&self) -> Priority {
        self.about.priority
    }

    pub fn tags(&self) -> &[String] {
        &self.about.tags
    }

    pub fn author(&self) -> &str {
        &self.about.author
    }

    pub fn is_builtin(&self) -> bool {
        self.about.origin == RuleOrigin::Builtin
    }

    pub fn is_from_falco_rule(&self) -> bool {
        self.about.origin == RuleOrigin::Falco
    }
}
