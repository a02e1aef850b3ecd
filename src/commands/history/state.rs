//! What is known of the object between two requests.

use std::rc::Rc;

use super::body::{ObjectMetadata, at, first, text_at};
use super::record::{ObjectAnswer, ObjectRecord};
use super::tree::BodyNode;
use crate::json::Value;

/// The whole object, as the server had it at one time.
#[derive(Debug, Clone)]
pub struct ObjectSnapshot {
    pub object: BodyNode,
    pub metadata: ObjectMetadata,
    pub api_version: String,
    pub type_names: [String; 2],
    /// When the server last returned the whole object. Later changes are worked out from partial
    /// answers.
    pub whole_at: i64,
}

#[derive(Debug, Clone)]
pub enum ObjectState {
    /// The state is not known. The text is a clause that says why.
    Unknown(String),
    /// The object does not exist. The text is a clause that says what shows this.
    Absent(String),
    Known(Rc<ObjectSnapshot>),
}

impl ObjectSnapshot {
    /// The object as the answer has it. `current` is the state before, if that is known.
    pub fn after(record: &ObjectRecord, current: Option<&Self>, is_built_in: bool) -> Option<Self> {
        let current = current.filter(|current| current.metadata.uid == record.metadata.uid);
        match &record.answer {
            ObjectAnswer::Object(body) | ObjectAnswer::Listed(body) => Some(Self {
                object: BodyNode::of(body),
                metadata: record.metadata.clone(),
                api_version: record.api_version.clone(),
                type_names: record.type_names.clone(),
                whole_at: record.request.time,
            }),
            // The definition of a custom resource says in which field it keeps its replicas.
            ObjectAnswer::Scale(scale) if is_built_in => Some(current?.scaled(scale.logged())),
            ObjectAnswer::Metadata(body) if leaves_all_but_metadata(record) => {
                let mut next = current?.clone();
                next.object.set(&["metadata"], BodyNode::of(body).get("metadata").cloned());
                next.metadata = record.metadata.clone();
                Some(next)
            }
            _ => None,
        }
    }

    fn scaled(&self, scale: Value) -> Self {
        let mut next = self.clone();
        let replicas = replicas_of(scale);
        let before = self.object.get("spec").and_then(|spec| spec.get("replicas")?.as_i64());
        if before != Some(replicas) {
            next.object.set(&["spec", "replicas"], Some(BodyNode::number(replicas)));
            next.metadata.generation = self.metadata.generation.map(|it| it.saturating_add(1));
            next.object
                .set(&["metadata", "generation"], next.metadata.generation.map(BodyNode::number));
            // A Scale does not show how the change has altered `managedFields`.
            next.object.set(&["metadata", "managedFields"], None);
        }
        let version = text_at(scale, &["metadata", "resourceVersion"]);
        next.metadata.resource_version = version.parse().ok();
        next.object.set(&["metadata", "resourceVersion"], Some(BodyNode::string(&version)));
        next
    }
}

/// The replicas that a Scale asks for. It leaves the field out if they are zero.
pub fn replicas_of(scale: Value) -> i64 {
    at(scale, &["spec", "replicas"]).and_then(Value::as_i64).unwrap_or(0)
}

/// Whether the request can have changed only the object's metadata. The garbage collector's
/// requests are of this kind, and it asks for no more than metadata back.
fn leaves_all_but_metadata(record: &ObjectRecord) -> bool {
    let is_in_metadata = |operation| {
        first(operation, "from").is_none()
            && text_at(operation, &["path"]).starts_with("/metadata/")
    };
    match (&*record.request.verb, record.sent.as_ref().map(|sent| sent.logged())) {
        ("delete", _) => true,
        ("patch", Some(patch)) => {
            patch.members().all(|member| member.key.is("metadata"))
                && patch.items().all(is_in_metadata)
        }
        _ => false,
    }
}
