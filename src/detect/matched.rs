//! What is kept of an event that matched a rule, or that the baseline must see. All its text is
//! redacted, since it may wait in a temporary file or a state folder.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::baseline::{Behaviour, Key};
use super::handover::Handover;
use super::rule::{RuleSet, Severity};
use super::template::ShownFields;
use crate::request::Outcome;

/// The matched events of one block.
pub struct MatchedEvents {
    pub(super) rules: Arc<RuleSet>,
    pub list: Vec<MatchedEvent>,
    /// The rules that needed a body that an event lacked, for the first time on this worker.
    pub blind: Vec<usize>,
    /// The time of the block's first event, whether or not that matched.
    pub first_time: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MatchedEvent {
    /// A hash that is the same for all stages of a request.
    pub(super) request: u128,
    /// One more than the number of the stage, or 0 for none.
    pub(super) stage: u8,
    pub(super) has_ended: bool,
    pub time: Option<i64>,
    /// The time by which it is put in order. A controller can finish its copy of a template before the
    /// server has logged the template's end, so that goes by the time when it came in.
    #[serde(skip)]
    pub order_time: Option<i64>,
    /// Whether the event is only there for the baseline, and so raises no alert.
    pub only_teaches: bool,
    pub(super) audit_id: Arc<str>,
    pub(super) requester: Requester,
    pub(super) outcome: Outcome,
    pub(super) hits: Vec<Hit>,
    pub(super) behaviour: Option<Behaviour>,
    pub(super) handovers: Vec<Handover>,
    /// If this is set, the rules of novelty have not looked at the event yet. Unless there are other
    /// hits or handovers, its request, its stage and its caller have not been noted either.
    #[serde(default)]
    pub(super) postponed: Option<PostponedEvent>,
}

/// An event that has nothing to redact. Hardly any turns out to be new, and to copy it takes far less
/// time than to write the messages that it might need.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PostponedEvent {
    pub json: String,
    pub cluster: Option<String>,
}

/// Who made a request, and from where.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Requester {
    /// The name is empty after a failed login.
    pub user: Arc<str>,
    pub ip: Option<Arc<str>>,
    pub agent: Option<Arc<str>>,
    pub credential: Option<Arc<str>>,
}

/// One rule's match on an event.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Hit {
    pub rule: usize,
    pub severity: Severity,
    pub message: String,
    #[serde(default)]
    pub fields: ShownFields,
    /// The rule's watched fields, less those that are missing.
    #[serde(default)]
    pub watched: Vec<WatchedValue>,
    /// A hash of the fields that the rule's routine goes by.
    pub routine: Key,
}

/// The value of a field that a correlation groups by, measures or shows.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct WatchedValue {
    pub name: Arc<str>,
    /// A hash of the value before redaction, in lower case.
    pub key: u128,
    /// The bits of the value as a number.
    pub number: Option<u64>,
    pub shown: String,
}

impl MatchedEvents {
    pub fn none(rules: Arc<RuleSet>) -> Self {
        Self { rules, list: Vec::new(), blind: Vec::new(), first_time: None }
    }

    /// Roughly the bytes of memory that the matched events take.
    pub fn memory(&self) -> usize {
        let hits = self.list.iter().flat_map(|matched| &matched.hits);
        let texts = hits.map(|hit| size_of::<Hit>() + 2 * hit.message.len());
        let postponed =
            self.list.iter().flat_map(|matched| &matched.postponed).map(|it| it.json.len());
        2 * size_of_val(&*self.list) + texts.chain(postponed).sum::<usize>()
    }
}
