//! What one event says about the object.

use std::sync::Arc;

use super::body::{LoggedBody, ObjectMetadata, at, first, text_at};
use super::request::{self, HistoryRequest, delete_option, status_text};
use crate::event::{Event, EventKey, RefKey};
use crate::json::Value;
use crate::query::survey::text;
use crate::request::Outcome;

/// Where an object is stored. Objects of one name are different objects if their places differ.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectPlace {
    pub cluster: Option<Arc<str>>,
    pub namespace: String,
    /// The resource's plural. For a custom resource, a dot and the API group follow.
    pub resource: String,
}

/// What the server's answer shows of the object.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectAnswer {
    /// The log does not have the object as the request left it.
    Missing,
    NotFound,
    /// The answer is a Status which says that the object has been removed.
    Removed,
    Scale(LoggedBody),
    /// The client has asked for the object's metadata alone.
    Metadata(LoggedBody),
    /// The object as a `deletecollection` found it, before deleting it.
    Listed(LoggedBody),
    Object(LoggedBody),
}

/// How certain it is that a request is about the object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectMention {
    Named,
    /// A `deletecollection` of all objects, of which the log has no list.
    AmongAll,
    /// A `deletecollection` that had a selector or failed, of which the log has no list.
    Perhaps,
    /// A `deletecollection` that left the object alone. It overrules its request's first stage.
    NotAmong,
}

#[derive(Debug, Clone)]
pub struct ObjectRecord {
    pub request: HistoryRequest,
    pub place: ObjectPlace,
    pub mention: ObjectMention,
    /// Whether credentials were removed before the log was written.
    pub was_redacted: bool,
    pub api_version: String,
    /// The `apiVersion` and `kind` for an item of a list, which has none of its own.
    pub type_names: [String; 2],
    pub sent: Option<LoggedBody>,
    pub answer: ObjectAnswer,
    /// The metadata in the answer. It is empty if the answer has none.
    pub metadata: ObjectMetadata,
    /// Whether the answer shows that the object is no longer stored.
    pub is_gone: bool,
    /// The server's reason for a failure.
    pub message: String,
}

/// An event that is about the object, before and after redaction.
pub struct ObjectEvent<'a> {
    pub event: &'a Event<'a>,
    pub shown: &'a Event<'a>,
    /// The object's index in the answer, if that is a list.
    pub item: Option<usize>,
}

impl ObjectEvent<'_> {
    fn body(&self, field: EventKey) -> Option<LoggedBody> {
        Some(LoggedBody::new(self.event.get(field)?, self.shown.get(field)))
    }

    fn answer(&self, request: &HistoryRequest) -> ObjectAnswer {
        if let Some(index) = self.item {
            let [logged, shown] = [self.event, self.shown].map(|event| {
                first(event.get(EventKey::ResponseObject)?, "items")?.items().nth(index)
            });
            let item = logged.map(|logged| LoggedBody::new(logged, shown));
            let answer =
                if request.is_read() { ObjectAnswer::Object } else { ObjectAnswer::Listed };
            return item.map_or(ObjectAnswer::Missing, answer);
        }
        // A 404 can also be for a namespace, a subresource or a version that does not exist.
        let is_own = |key, field| {
            status_text(self.event, &["details", key]) == text(self.event.object_ref(field))
        };
        match request.code {
            Some(404) if is_own("name", RefKey::Name) && is_own("kind", RefKey::Resource) => {
                return ObjectAnswer::NotFound;
            }
            Some(..400) => {}
            _ => return ObjectAnswer::Missing,
        }
        if request.verb == "delete" && status_text(self.event, &["status"]) == "Success" {
            return ObjectAnswer::Removed;
        }
        let Some(body) = self.body(EventKey::ResponseObject) else { return ObjectAnswer::Missing };
        let kind = text_at(body.logged(), &["kind"]);
        match (&*kind, &*request.subresource) {
            ("PartialObjectMetadata", "") => ObjectAnswer::Metadata(body),
            ("PartialObjectMetadata", _) => ObjectAnswer::Missing,
            ("Scale", "scale") => ObjectAnswer::Scale(body),
            _ if is_of_resource(self.event, body.logged()) => ObjectAnswer::Object(body),
            _ => ObjectAnswer::Missing,
        }
    }
}

/// Whether an answer is an object of the resource that was asked for, or a list of such, rather
/// than a Status, a Table or metadata alone.
pub fn is_of_resource(event: &Event, answer: Value) -> bool {
    let version = text_at(answer, &["apiVersion"]);
    let group = version.rsplit_once('/').map_or("", |(group, _)| group);
    !version.is_empty()
        && group == text(event.object_ref(RefKey::ApiGroup))
        && !(group.is_empty() && text_at(answer, &["kind"]) == "Status")
}

impl ObjectRecord {
    pub fn new(
        source: &ObjectEvent,
        request: HistoryRequest,
        place: ObjectPlace,
        mention: ObjectMention,
    ) -> Self {
        let ObjectEvent { event, shown, .. } = source;

        let answer = source.answer(&request);
        let metadata = match &answer {
            ObjectAnswer::Missing | ObjectAnswer::NotFound => ObjectMetadata::default(),
            ObjectAnswer::Removed => ObjectMetadata {
                uid: status_text(event, &["details", "uid"]),
                ..ObjectMetadata::default()
            },
            ObjectAnswer::Scale(body)
            | ObjectAnswer::Metadata(body)
            | ObjectAnswer::Listed(body)
            | ObjectAnswer::Object(body) => ObjectMetadata::of(body.logged()),
        };
        let annotations = event.get(EventKey::Annotations);
        let list = event.get(EventKey::ResponseObject).filter(|_| source.item.is_some());
        let type_name = |key| {
            let name = list.map(|list| text_at(list, &[key])).unwrap_or_default();
            name.strip_suffix("List").unwrap_or(&name).to_owned()
        };
        Self {
            place,
            mention,
            was_redacted: annotations.is_some_and(|all| all.get(crate::redact::MARK).is_some()),
            api_version: text(event.object_ref(RefKey::ApiVersion)).into_owned(),
            type_names: ["apiVersion", "kind"].map(type_name),
            sent: source.body(EventKey::RequestObject),
            is_gone: request.outcome == Outcome::Succeeded
                && is_gone(event, &request, &answer, &metadata),
            message: match request.code {
                Some(400..) => status_text(shown, &["message"]),
                _ => String::new(),
            },
            request,
            answer,
            metadata,
        }
    }

    /// An apply, and the update of some resources, creates an object that is missing.
    pub fn is_creation(&self) -> bool {
        let HistoryRequest { verb, resource, subresource, code, .. } = &self.request;
        subresource.is_empty() && resource != "bindings" && (verb == "create" || *code == Some(201))
    }

    /// A read is of use only if it found the object, or found it missing.
    pub fn tells_of_object(&self) -> bool {
        !self.request.is_read()
            || matches!(self.answer, ObjectAnswer::Object(_) | ObjectAnswer::NotFound)
    }

    pub fn is_stored_write(&self) -> bool {
        self.request.outcome == Outcome::Succeeded && !self.request.is_read()
    }
}

/// The server removes an object once no finalizer and no grace period holds it.
fn is_gone(
    event: &Event,
    request: &HistoryRequest,
    answer: &ObjectAnswer,
    metadata: &ObjectMetadata,
) -> bool {
    let is_namespace = request.resource == "namespaces";
    let is_held_by_spec = |object| {
        is_namespace && at(object, &["spec", "finalizers"]).is_some_and(|it| it.items().count() > 0)
    };
    match answer {
        ObjectAnswer::Removed => true,
        ObjectAnswer::Metadata(_) if is_namespace => false,
        ObjectAnswer::Object(body) | ObjectAnswer::Metadata(body) if !request.is_read() => {
            let is_held = metadata.has_finalizers
                || metadata.has_grace_period
                || is_held_by_spec(body.logged());
            if metadata.is_terminating { !is_held } else { request.verb == "delete" }
        }
        ObjectAnswer::Listed(body) => {
            let policy = delete_option(event, "propagationPolicy");
            let gets_finalizer =
                request::leaves_orphans(event) || policy.as_deref() == Some("Foreground");
            let is_held = metadata.has_finalizers
                || gets_finalizer
                || request.resource == "customresourcedefinitions"
                || request.resource == "pods" && gets_grace_period(event, body.logged());
            !is_held
        }
        _ => false,
    }
}

/// Only a Pod that runs on a node is given time to stop.
fn gets_grace_period(event: &Event, pod: Value) -> bool {
    let own = at(pod, &["spec", "terminationGracePeriodSeconds"]).and_then(Value::as_i64);
    let asked = delete_option(event, "gracePeriodSeconds").and_then(|text| text.parse().ok());
    let has_ended = matches!(&*text_at(pod, &["status", "phase"]), "Succeeded" | "Failed");
    asked.or(own) != Some(0) && !has_ended && at(pod, &["spec", "nodeName"]).is_some()
}
