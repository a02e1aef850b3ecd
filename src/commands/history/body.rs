//! A request's or a response's body, and the few fields of an object that steer a history.

use crate::json::{Kind, Value};
use crate::query::survey::text;

/// A body as it was logged, beside what may be shown of it. Differences are found in the first and
/// printed from the second, so a changed Secret is noticed although its values stay hidden.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LoggedBody {
    logged: Box<[u8]>,
    /// The body after redaction, or `None` if redaction left it unchanged.
    redacted: Option<Box<[u8]>>,
}

impl LoggedBody {
    /// `shown` is `None` if redaction has removed the whole body.
    pub fn new(logged: Value, shown: Option<Value>) -> Self {
        let shown = shown.map_or(&b"null"[..], Value::raw);
        let redacted = (shown != logged.raw()).then(|| shown.into());
        Self { logged: logged.raw().into(), redacted }
    }

    pub fn logged(&self) -> Value<'_> {
        Value::scanned(&self.logged)
    }

    pub fn shown(&self) -> Value<'_> {
        Value::scanned(self.redacted.as_ref().unwrap_or(&self.logged))
    }
}

/// The value of the first member with this key, unless it is null. The server repeats no key, so
/// this can stop at the member, whereas [`Value::get`] scans the whole object.
pub fn first<'a>(object: Value<'a>, key: &str) -> Option<Value<'a>> {
    let found = object.members().find(|member| member.key.is(key))?.value;
    (found.kind() != Kind::Null).then_some(found)
}

pub fn at<'a>(object: Value<'a>, keys: &[&str]) -> Option<Value<'a>> {
    keys.iter().try_fold(object, |value, key| first(value, key))
}

pub fn text_at(object: Value, keys: &[&str]) -> String {
    text(at(object, keys)).into_owned()
}

/// An entry of `ownerReferences`.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Debug, Clone, Default)]
pub struct ObjectMetadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: Option<u64>,
    pub generation: Option<i64>,
    pub owners: Vec<Owner>,
    pub is_terminating: bool,
    pub has_grace_period: bool,
    pub has_finalizers: bool,
}

impl ObjectMetadata {
    pub fn of(object: Value) -> Self {
        let mut metadata = Self::default();
        for member in first(object, "metadata").into_iter().flat_map(Value::members) {
            let (value, string) = (member.value, || text(Some(member.value)).into_owned());
            match &*member.key.as_bytes().unwrap_or_default() {
                b"name" => metadata.name = string(),
                b"namespace" => metadata.namespace = string(),
                b"uid" => metadata.uid = string(),
                b"resourceVersion" => metadata.resource_version = string().parse().ok(),
                b"generation" => metadata.generation = value.as_i64(),
                b"ownerReferences" => metadata.owners = value.items().map(owner).collect(),
                b"deletionTimestamp" => metadata.is_terminating = value.kind() == Kind::String,
                b"deletionGracePeriodSeconds" => {
                    metadata.has_grace_period = value.as_i64() > Some(0);
                }
                b"finalizers" => metadata.has_finalizers = value.items().next().is_some(),
                _ => {}
            }
        }
        metadata
    }
}

fn owner(reference: Value) -> Owner {
    let [kind, name, uid] = ["kind", "name", "uid"].map(|key| text_at(reference, &[key]));
    Owner { kind, name, uid }
}
