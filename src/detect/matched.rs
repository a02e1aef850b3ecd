//! What is kept of an event that matched a rule, or that the baseline must see. All its text is
//! redacted, since it may wait in a temporary file or a state folder.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::baseline::{Behaviour, Key};
use super::handover::Handover;
use super::rule::{RuleSet, Severity};
use super::template::ShownFields;
use crate::request::Outcome;

/// The matched events of one block. They are packed, so that they can be sorted as they are, and so
/// that no thread frees what another has allocated.
pub struct MatchedEvents {
    pub(super) rules: Arc<RuleSet>,
    bytes: Vec<u8>,
    /// Each with its end in `bytes`.
    places: Vec<(PlaceInTime, usize)>,
    /// The rules that needed a body that an event lacked, for the first time on this worker.
    pub blind: Vec<usize>,
    /// The time of the block's first event, whether or not that matched.
    pub first_time: Option<i64>,
}

/// What events are put in order by: a time, which is `i64::MAX` for none, and then whether the event
/// only teaches. If the baseline's input has a request too, that copy must not get there first.
pub type PlaceInTime = [i64; 2];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct MatchedEvent {
    /// A hash that is the same for all stages of a request.
    pub(super) request: u128,
    /// One more than the number of the stage, or 0 for none.
    pub(super) stage: u8,
    pub(super) has_ended: bool,
    pub time: Option<i64>,
    /// Whether the event is only there for the baseline, and so raises no alert.
    pub only_teaches: bool,
    pub(super) audit_id: Arc<str>,
    pub(super) requester: Requester,
    pub(super) outcome: Outcome,
    pub(super) hits: Vec<Hit>,
    pub(super) behaviour: Option<Behaviour>,
    pub(super) handovers: Vec<Handover>,
}

/// A sighting that the rules of novelty have yet to look at. Hardly any turns out to be new, and to
/// copy it takes far less time than to write the messages that it might need. It has nothing to redact.
/// Unless it has other hits or handovers, its request, stage and caller have not been noted either.
pub(super) struct PostponedEvent<'a> {
    pub json: &'a [u8],
    pub cluster: Option<&'a str>,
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
        Self { rules, bytes: Vec::new(), places: Vec::new(), blind: Vec::new(), first_time: None }
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.places)
    }

    pub(super) fn push(
        &mut self,
        time: Option<i64>,
        matched: &MatchedEvent,
        postponed: Option<PostponedEvent>,
    ) {
        let head = (matched, postponed.as_ref().map(|it| it.cluster));
        self.bytes = postcard::to_extend(&head, std::mem::take(&mut self.bytes))
            .expect("all lengths are known");
        let place = [time.unwrap_or(i64::MAX), matched.only_teaches.into()];
        self.push_packed(place, postponed.map_or(b"", |it| it.json));
    }

    /// Takes what [`Self::packed`] has given.
    pub fn push_packed(&mut self, place: PlaceInTime, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.places.push((place, self.bytes.len()));
    }

    pub fn packed(&self) -> impl Iterator<Item = (PlaceInTime, &[u8])> {
        self.places.iter().scan(0, |start, &(place, end)| {
            Some((place, &self.bytes[std::mem::replace(start, end)..end]))
        })
    }

    pub(super) fn unpacked(
        &self,
    ) -> impl Iterator<Item = (MatchedEvent, Option<PostponedEvent<'_>>)> {
        self.packed().map(|(_, bytes)| {
            let ((matched, cluster), json): ((_, Option<_>), _) =
                postcard::take_from_bytes(bytes).expect("it was packed so");
            (matched, cluster.map(|cluster| PostponedEvent { json, cluster }))
        })
    }
}
