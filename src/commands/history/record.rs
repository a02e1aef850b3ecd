//! What one event says about the object.

use std::sync::Arc;

use super::body::{Body, Metadata, at, first, text_at};
use super::request::{self, Request, delete_option, status_text};
use crate::event::{Event, Field, RefField};
use crate::json::Value;
use crate::query::survey::text;
use crate::request::Outcome;

/// Objects of one name are different objects if any of this differs.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub cluster: Option<Arc<str>>,
    pub namespace: String,
    /// The plural. That of a custom resource is followed by a dot and its group.
    pub resource: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    /// The log does not have the object as the request left it.
    Missing,
    NotFound,
    /// The Status that says that the object has been removed.
    Removed,
    Scale(Body),
    /// The client has asked for the object's metadata alone.
    Metadata(Body),
    /// The object as a `deletecollection` found it, before deleting it.
    Listed(Body),
    Object(Body),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    Named,
    /// A `deletecollection` of all objects, of which the log has no list.
    AmongAll,
    /// A `deletecollection` that had a selector or failed, of which the log has no list.
    Perhaps,
    /// A `deletecollection` that left the object alone. It overrules its request's first stage.
    NotAmong,
}

#[derive(Debug, Clone)]
pub struct Record {
    pub request: Request,
    pub place: Place,
    pub naming: Naming,

    pub is_answered: bool,
    /// Whether credentials were removed before the log was written.
    pub was_redacted: bool,
    pub api_version: String,
    /// The `apiVersion` and `kind` for an item of a list, which has none of its own.
    pub type_names: [String; 2],
    pub sent: Option<Body>,
    pub answer: Answer,
    /// From the answer. It is empty where that tells nothing.
    pub metadata: Metadata,
    /// Whether the answer shows that the object is no longer stored.
    pub is_gone: bool,
    /// The server's reason for a failure.
    pub message: String,
}

/// An event that is about the object, before and after redaction.
pub struct Source<'a> {
    pub event: &'a Event<'a>,
    pub shown: &'a Event<'a>,
    /// The object's place in the list that the answer holds.
    pub item: Option<usize>,
}

impl Source<'_> {
    fn body(&self, field: Field) -> Option<Body> {
        Some(Body::new(self.event.get(field)?, self.shown.get(field)))
    }

    fn answer(&self, request: &Request) -> Answer {
        if let Some(index) = self.item {
            let [logged, shown] = [self.event, self.shown]
                .map(|event| first(event.get(Field::ResponseObject)?, "items")?.items().nth(index));
            let item = logged.map(|logged| Body::new(logged, shown));
            let answer = if request.is_read() { Answer::Object } else { Answer::Listed };
            return item.map_or(Answer::Missing, answer);
        }
        // A 404 can also be for a namespace, a subresource or a version that does not exist.
        let is_own = |key, field| {
            status_text(self.event, &["details", key]) == text(self.event.object_ref(field))
        };
        match request.code {
            Some(404) if is_own("name", RefField::Name) && is_own("kind", RefField::Resource) => {
                return Answer::NotFound;
            }
            Some(..400) => {}
            _ => return Answer::Missing,
        }
        if request.verb == "delete" && status_text(self.event, &["status"]) == "Success" {
            return Answer::Removed;
        }
        let Some(body) = self.body(Field::ResponseObject) else { return Answer::Missing };
        if body.logged().members().next().is_none() {
            Answer::Missing
        } else if text_at(body.logged(), &["kind"]) == "PartialObjectMetadata" {
            if request.subresource.is_empty() { Answer::Metadata(body) } else { Answer::Missing }
        } else if request.subresource == "scale" && text_at(body.logged(), &["kind"]) == "Scale" {
            Answer::Scale(body)
        } else if is_of_resource(self.event, body.logged()) {
            Answer::Object(body)
        } else {
            Answer::Missing
        }
    }
}

/// Whether an answer is an object of the resource that was asked for, or a list of such, rather
/// than a Status, a Table or metadata alone.
pub fn is_of_resource(event: &Event, answer: Value) -> bool {
    let version = text_at(answer, &["apiVersion"]);
    let group = version.rsplit_once('/').map_or("", |(group, _)| group);
    !version.is_empty()
        && group == text(event.object_ref(RefField::ApiGroup))
        && !(group.is_empty() && text_at(answer, &["kind"]) == "Status")
}

impl Record {
    pub fn new(source: &Source, request: Request, place: Place, naming: Naming) -> Self {
        let Source { event, shown, .. } = source;

        let answer = source.answer(&request);
        let metadata = match &answer {
            Answer::Missing | Answer::NotFound => Metadata::default(),
            Answer::Removed => {
                Metadata { uid: status_text(event, &["details", "uid"]), ..Metadata::default() }
            }
            Answer::Scale(body)
            | Answer::Metadata(body)
            | Answer::Listed(body)
            | Answer::Object(body) => Metadata::of(body.logged()),
        };
        let annotations = event.get(Field::Annotations);
        Self {
            place,
            naming,

            is_answered: request.code.is_some(),
            was_redacted: annotations.is_some_and(|all| all.get("audit-proc/redacted").is_some()),
            api_version: text(event.object_ref(RefField::ApiVersion)).into_owned(),
            type_names: match event.get(Field::ResponseObject).filter(|_| source.item.is_some()) {
                Some(list) => ["apiVersion", "kind"].map(|key| {
                    let name = text_at(list, &[key]);
                    name.strip_suffix("List").unwrap_or(&name).to_owned()
                }),
                None => Default::default(),
            },
            sent: source.body(Field::RequestObject),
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
        let Request { verb, resource, subresource, code, .. } = &self.request;
        subresource.is_empty() && resource != "bindings" && (verb == "create" || *code == Some(201))
    }

    pub fn is_stored_write(&self) -> bool {
        self.request.outcome == Outcome::Succeeded && !self.request.is_read()
    }
}

/// The server removes an object once no finalizer and no grace period holds it.
fn is_gone(event: &Event, request: &Request, answer: &Answer, metadata: &Metadata) -> bool {
    let is_namespace = request.resource == "namespaces";
    let is_held_by_spec = |object| {
        is_namespace && at(object, &["spec", "finalizers"]).is_some_and(|it| it.items().count() > 0)
    };
    match answer {
        Answer::Removed => true,
        Answer::Metadata(_) if is_namespace => false,
        Answer::Object(body) | Answer::Metadata(body) if !request.is_read() => {
            let is_held = metadata.has_finalizers
                || metadata.has_grace_period
                || is_held_by_spec(body.logged());
            if metadata.is_terminating { !is_held } else { request.verb == "delete" }
        }
        Answer::Listed(body) => {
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
