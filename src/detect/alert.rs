//! An alert, before it is written in some format.

use std::sync::Arc;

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
    pub(super) about: Arc<RuleInfo>,
    pub message: String,
    /// The user's name, which is empty after a failed login.
    pub user: Arc<str>,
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
