//! The `k8s.` fields that are worked out from several others.

use std::borrow::Cow;

use crate::event::{DryRun, Event, Field, RefField, UserField, resources};
use crate::json::{Kind, Value};
use crate::sys::plural::counted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Derived {
    /// `alice`, or `alice as bob`.
    Caller,
    /// `pods/exec`, or the path of a non-resource request.
    Resource,
    /// `Pod`. What is not built in goes by its resource.
    Kind,
    /// `shop/web`, or `web` for what has no namespace.
    Name,
    Outcome,
    Command,
    /// Those of a binding, with a service account as `namespace:name`.
    Subjects,
    /// How long a token was asked to last, in words.
    Lifetime,
}

/// What became of a request, as far as one of its events says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Refused,
    Failed,
    DryRun,
    Unknown,
}

impl Outcome {
    pub fn of(event: &Event) -> Self {
        match (event.response_code(), event.dry_run()) {
            (Some(401 | 403), _) => Self::Refused,
            (Some(400..), _) => Self::Failed,
            (_, DryRun::Yes) => Self::DryRun,
            (None, _) | (_, DryRun::Perhaps) => Self::Unknown,
            (Some(_), DryRun::No) => Self::Succeeded,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::DryRun => "dry-run",
            Self::Unknown => "unknown",
        }
    }
}

impl Derived {
    pub const NAMED: [(&str, Self); 8] = [
        ("k8s.caller", Self::Caller),
        ("k8s.resource", Self::Resource),
        ("k8s.kind", Self::Kind),
        ("k8s.name", Self::Name),
        ("k8s.outcome", Self::Outcome),
        ("k8s.command", Self::Command),
        ("k8s.subjects", Self::Subjects),
        ("k8s.lifetime", Self::Lifetime),
    ];

    pub(super) fn within(self) -> Option<Field> {
        matches!(self, Self::Subjects | Self::Lifetime).then_some(Field::RequestObject)
    }

    pub fn values(self, event: &Event) -> Vec<String> {
        let body = event.get(Field::RequestObject);
        Vec::from_iter(match self {
            Self::Caller => caller(event),
            Self::Resource => Some(resource(event)),
            Self::Kind => kind(event),
            Self::Name => name(event),
            Self::Outcome => Some(Outcome::of(event).name().to_owned()),
            Self::Command => event.exec_command(),
            Self::Subjects => return body.map(subjects).unwrap_or_default(),
            Self::Lifetime => body.and_then(lifetime),
        })
    }
}

fn text(value: Option<Value<'_>>) -> Option<Cow<'_, str>> {
    value?.as_str().filter(|text| !text.is_empty())
}

fn caller(event: &Event) -> Option<String> {
    let user = text(event.user(UserField::Username))?;
    Some(match text(event.get(Field::ImpersonatedUser).and_then(|other| other.get("username"))) {
        Some(other) => format!("{user} as {other}"),
        None => user.into_owned(),
    })
}

fn resource(event: &Event) -> String {
    let [resource, subresource] =
        [RefField::Resource, RefField::Subresource].map(|field| text(event.object_ref(field)));
    match (resource, subresource) {
        (Some(resource), Some(subresource)) => format!("{resource}/{subresource}"),
        (Some(resource), None) => resource.into_owned(),
        (None, _) => String::from_utf8_lossy(&event.path()).into_owned(),
    }
}

fn kind(event: &Event) -> Option<String> {
    let plural = text(event.object_ref(RefField::Resource))?;
    let group = text(event.object_ref(RefField::ApiGroup)).unwrap_or_default();
    let known = resources::all().find(|known| known.plural == plural && known.group == group);
    Some(known.map_or(plural.into_owned(), |known| known.kind.to_owned()))
}

/// A name that the server generates is only in the response. Without that, its prefix is shown.
fn name(event: &Event) -> Option<String> {
    let metadata = |body, key| text(event.get(body)?.get("metadata")?.get(key));
    let is_create = event.get(Field::Verb).is_some_and(|verb| verb.is("create"));
    let generated = || {
        let prefix =
            || Some(format!("{}*", metadata(Field::RequestObject, "generateName")?).into());
        metadata(Field::ResponseObject, "name").or_else(prefix)
    };
    let name = text(event.object_ref(RefField::Name)).or_else(|| is_create.then(generated)?);
    // The server logs a namespace as lying in itself.
    let is_namespace = event.object_ref(RefField::Resource).is_some_and(|it| it.is("namespaces"));
    match (text(event.object_ref(RefField::Namespace)).filter(|_| !is_namespace), name) {
        (Some(namespace), name) => Some(format!("{namespace}/{}", name.unwrap_or_default())),
        (None, name) => name.map(Cow::into_owned),
    }
}

fn subjects(body: Value) -> Vec<String> {
    let mut found = Vec::from_iter(body.get("subjects").into_iter().flat_map(Value::items));
    for operation in body.items() {
        if text(operation.get("path")).is_some_and(|path| path.starts_with("/subjects")) {
            match operation.get("value") {
                Some(list) if list.kind() == Kind::Array => found.extend(list.items()),
                one => found.extend(one),
            }
        }
    }
    let shown = |subject: Value| {
        let name = text(subject.get("name").or(Some(subject)))?;
        Some(match text(subject.get("namespace")) {
            Some(namespace) => format!("{namespace}:{name}"),
            None => name.into_owned(),
        })
    };
    found.into_iter().filter_map(shown).collect()
}

fn lifetime(request: Value) -> Option<String> {
    let seconds = usize::try_from(request.get("spec")?.get("expirationSeconds")?.as_i64()?).ok()?;
    Some(match seconds {
        ..7200 => counted(seconds / 60, "minute"),
        7200..172_800 => counted(seconds / 3600, "hour"),
        _ => counted(seconds / 86_400, "day"),
    })
}
