//! Who asked for what, when, and how the server answered.

use serde::Serialize;

use super::body::{at, first};
use crate::event::time::exact_time;
use crate::event::{Event, EventKey, Level, RefKey, UserKey};
use crate::query::survey::text;
use crate::request::{
    CallerKind, Outcome, RequestKey, credentials_used, impersonated_name, object, peer_address,
    service_account,
};

/// One request, with its text redacted. Fields that the request lacks are empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct HistoryRequest {
    /// The time of the request's last stage in the log, in microseconds.
    #[serde(serialize_with = "as_rfc_3339")]
    pub time: i64,
    #[serde(skip)]
    pub received: i64,
    pub audit_id: String,
    pub user: String,
    pub impersonated: String,
    pub credential: String,
    pub ip: String,
    pub agent: String,
    pub verb: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub code: Option<i64>,
    #[serde(serialize_with = "as_documented_word")]
    pub outcome: Outcome,
    /// The [`RequestKey::digest`], which all stages and copies of the request share.
    #[serde(skip)]
    pub key: u128,
    /// Whether the selectors match the request.
    #[serde(skip)]
    pub is_selected: bool,
}

fn as_rfc_3339<S: serde::Serializer>(micros: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&exact_time(*micros))
}

/// The JSON of `history` has four words for the five outcomes.
fn as_documented_word<S: serde::Serializer>(outcome: &Outcome, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(match outcome {
        Outcome::Succeeded => "done",
        Outcome::Refused => "failed",
        other => other.name(),
    })
}

impl HistoryRequest {
    /// `shown` is `event` after redaction.
    pub fn of(event: &Event, shown: &Event, time: i64, is_selected: bool) -> Self {
        let owned = |value| text(value).into_owned();
        Self {
            time,
            received: event.micros(EventKey::RequestReceivedTimestamp).unwrap_or(time),
            audit_id: owned(shown.get(EventKey::AuditId)),
            user: owned(shown.user(UserKey::Username)),
            impersonated: owned(impersonated_name(shown)),
            credential: owned(credentials_used(shown).next()),
            ip: owned(peer_address(shown)),
            agent: owned(shown.get(EventKey::UserAgent)),
            verb: owned(event.get(EventKey::Verb)),
            resource: owned(event.object_ref(RefKey::Resource)),
            subresource: owned(event.object_ref(RefKey::Subresource)),
            namespace: String::from_utf8_lossy(&object::namespace(shown)).into_owned(),
            name: owned(shown.object_ref(RefKey::Name)),
            code: event.response_code(),
            outcome: Outcome::of(event),
            key: RequestKey::digest(shown),
            is_selected,
        }
    }

    pub fn is_read(&self) -> bool {
        self.verb == "get" || self.verb == "list"
    }

    pub fn is_deletion(&self) -> bool {
        self.verb.starts_with("delete") || self.subresource == "eviction"
    }

    /// Whether the named controller made the request. Controllers share one user unless each has a
    /// service account, but their agents differ. Anyone can send such an agent, so it counts only
    /// for a user of the control plane.
    pub fn is_by_controller(&self, controller: &str) -> bool {
        CallerKind::of(&self.user) == CallerKind::Controller
            && match service_account(&self.user) {
                Some((_, name)) => name == controller,
                None => self.agent.ends_with(controller),
            }
    }
}

pub fn status_text(event: &Event, keys: &[&str]) -> String {
    text(event.get(EventKey::ResponseStatus).and_then(|status| at(status, keys))).into_owned()
}

/// The value of a query parameter, unless it is empty.
pub fn parameter(event: &Event, name: &str) -> Option<Vec<u8>> {
    event.query().values(name).next().filter(|value| !value.is_empty())
}

/// An option of a deletion. It is in the body if there is one, and otherwise in the query.
pub fn delete_option(event: &Event, name: &str) -> Option<String> {
    let value = match event.get(EventKey::RequestObject) {
        Some(options) => first(options, name)?.raw().to_vec(),
        None => parameter(event, name)?,
    };
    Some(String::from_utf8_lossy(&value).trim_matches('"').to_owned())
}

/// Whether a deletion leaves the objects that the deleted one owns.
pub fn leaves_orphans(event: &Event) -> bool {
    let is_orphaning_by_default = || {
        let is = |field, text| event.object_ref(field).is_some_and(|value| value.is(text));
        event.level() >= Some(Level::Request)
            && (is(RefKey::Resource, "replicationcontrollers")
                || is(RefKey::Resource, "jobs") && is(RefKey::ApiGroup, "batch"))
    };
    match (delete_option(event, "propagationPolicy"), delete_option(event, "orphanDependents")) {
        (Some(policy), _) => policy == "Orphan",
        (None, Some(flag)) => flag == "true",
        (None, None) => is_orphaning_by_default(),
    }
}

/// Whether a `deletecollection` asks for less than all objects.
pub fn is_selective(event: &Event) -> bool {
    let limiting = ["labelSelector", "fieldSelector", "limit", "continue"];
    limiting.iter().any(|name| parameter(event, name).is_some())
}
