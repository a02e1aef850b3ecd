//! Who asked for what, when, and how the server answered.

use serde::Serialize;

use super::body::{at, first};
use crate::event::{DryRun, Event, Field, Level, RefField, Stage, UserField, time};
use crate::field::credentials_used;
use crate::query::survey::text;
use crate::select::Selectors;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The log has no answer, or one that leaves open whether anything was stored.
    Unknown,
    Failed,
    DryRun,
    Done,
}

/// Its text has been through redaction. What a request lacks is empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Request {
    /// Of the last stage in the log, in microseconds.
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
    pub outcome: Outcome,
    /// Whether the selectors take it.
    #[serde(skip)]
    pub is_selected: bool,
}

/// In full, so that `--at` and `--since` take it as the very time of the event.
pub fn exact_time(micros: i64) -> String {
    format!("{:.6}", time::timestamp(micros))
}

fn as_rfc_3339<S: serde::Serializer>(micros: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&exact_time(*micros))
}

impl Request {
    /// `shown` is `event` after redaction.
    pub fn of(event: &Event, shown: &Event, time: i64, selectors: &Selectors) -> Self {
        let owned = |value| text(value).into_owned();
        let other = shown.get(Field::ImpersonatedUser);
        Self {
            time,
            received: event.micros(Field::RequestReceivedTimestamp).unwrap_or(time),
            audit_id: owned(shown.get(Field::AuditId)),
            user: owned(shown.user(UserField::Username)),
            impersonated: owned(other.and_then(|other| other.get("username"))),
            credential: owned(credentials_used(shown).next()),
            // Only the last address is the peer's own; the client can send the others as headers.
            ip: owned(shown.get(Field::SourceIps).and_then(|all| all.items().last())),
            agent: owned(shown.get(Field::UserAgent)),
            verb: owned(event.get(Field::Verb)),
            resource: owned(event.object_ref(RefField::Resource)),
            subresource: owned(event.object_ref(RefField::Subresource)),
            namespace: String::from_utf8_lossy(&shown.target().namespace).into_owned(),
            name: owned(shown.object_ref(RefField::Name)),
            code: event.response_code(),
            outcome: outcome(event),
            is_selected: selectors.matches(event),
        }
    }

    /// What all stages and copies of one request share. A client can choose the ID alone.
    pub fn identity(&self) -> (i64, &str, &str, &str) {
        (self.received, &self.audit_id, &self.user, &self.verb)
    }

    pub fn is_read(&self) -> bool {
        self.verb == "get" || self.verb == "list"
    }

    pub fn is_deletion(&self) -> bool {
        self.verb.starts_with("delete") || self.subresource == "eviction"
    }

    /// Controllers share one user unless each has a service account, but their agents differ. Anyone
    /// can send such an agent, so it counts only for a user of the control plane.
    pub fn is_by_controller(&self, controller: &str) -> bool {
        match self.user.strip_prefix("system:serviceaccount:") {
            Some(account) => account.strip_prefix("kube-system:") == Some(controller),
            None => self.user.starts_with("system:") && self.agent.ends_with(controller),
        }
    }
}

pub fn outcome(event: &Event) -> Outcome {
    let dry_run = event.dry_run();
    let code = event.response_code().filter(|_| event.stage() != Some(Stage::RequestReceived));
    match (code, dry_run) {
        (Some(400..), DryRun::Yes) => Outcome::Failed,
        (Some(code @ 400..), _) if !may_have_been_stored(event, code) => Outcome::Failed,
        (_, DryRun::Yes) => Outcome::DryRun,
        (Some(..400), DryRun::No) => Outcome::Done,
        _ => Outcome::Unknown,
    }
}

/// A server that gives up waiting does not know whether etcd has taken the write.
fn may_have_been_stored(event: &Event, code: i64) -> bool {
    const SIGNS: [&str; 6] = ["timeout", "timed out", "deadline", "cancel", "etcd", "rpc error"];
    let message = status_text(event, &["message"]).to_ascii_lowercase();
    let gave_up = SIGNS.iter().any(|sign| message.contains(sign)) && !message.contains("webhook");
    code == 504 || event.stage() == Some(Stage::Panic) || code >= 500 && gave_up
}

pub fn status_text(event: &Event, keys: &[&str]) -> String {
    text(event.get(Field::ResponseStatus).and_then(|status| at(status, keys))).into_owned()
}

/// The value of a query parameter, unless it is empty.
pub fn parameter(event: &Event, name: &str) -> Option<Vec<u8>> {
    event.query().values(name).next().filter(|value| !value.is_empty())
}

/// An option of a deletion. It is in the body if there is one, and otherwise in the query.
pub fn delete_option(event: &Event, name: &str) -> Option<String> {
    let value = match event.get(Field::RequestObject) {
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
            && (is(RefField::Resource, "replicationcontrollers")
                || is(RefField::Resource, "jobs") && is(RefField::ApiGroup, "batch"))
    };
    match (delete_option(event, "propagationPolicy"), delete_option(event, "orphanDependents")) {
        (Some(policy), _) => policy == "Orphan",
        (None, Some(flag)) => flag == "true",
        (None, None) => is_orphaning_by_default(),
    }
}

/// Whether a `deletecollection` asks for less than all objects.
pub fn is_selective(event: &Event) -> bool {
    ["labelSelector", "fieldSelector", "limit", "continue"]
        .iter()
        .any(|name| parameter(event, name).is_some())
}
