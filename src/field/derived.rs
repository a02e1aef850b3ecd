//! The `k8s.` fields that are worked out from several others.

use std::borrow::Cow;

use crate::event::{Event, EventKey, RefKey, UserKey, resources};
use crate::json::{Kind, Value};
use crate::request::{impersonated_name, object};
use crate::sys::plural::counted;

fn text(value: Option<Value<'_>>) -> Option<Cow<'_, str>> {
    value?.as_str().filter(|text| !text.is_empty())
}

pub fn caller(event: &Event) -> Option<String> {
    let user = text(event.user(UserKey::Username))?;
    Some(match text(impersonated_name(event)) {
        Some(other) => format!("{user} as {other}"),
        None => user.into_owned(),
    })
}

pub fn resource(event: &Event) -> String {
    let [resource, subresource] =
        [RefKey::Resource, RefKey::Subresource].map(|field| text(event.object_ref(field)));
    match (resource, subresource) {
        (Some(resource), Some(subresource)) => format!("{resource}/{subresource}"),
        (Some(resource), None) => resource.into_owned(),
        (None, _) => String::from_utf8_lossy(&event.path()).into_owned(),
    }
}

pub fn kind(event: &Event) -> Option<String> {
    let plural = text(event.object_ref(RefKey::Resource))?;
    let group = text(event.object_ref(RefKey::ApiGroup)).unwrap_or_default();
    let known = resources::all().find(|known| known.plural == plural && known.group == group);
    Some(known.map_or(plural.into_owned(), |known| known.kind.to_owned()))
}

/// A name that the server generates is only in the response. Without that, its prefix is shown.
pub fn name(event: &Event) -> Option<String> {
    let metadata = |body, key| text(event.get(body)?.get("metadata")?.get(key));
    let is_create = event.get(EventKey::Verb).is_some_and(|verb| verb.is("create"));
    let generated = || {
        let prefix =
            || Some(format!("{}*", metadata(EventKey::RequestObject, "generateName")?).into());
        metadata(EventKey::ResponseObject, "name").or_else(prefix)
    };
    let name = text(event.object_ref(RefKey::Name)).or_else(|| is_create.then(generated)?);
    match (object::containing_namespace(event), name) {
        (namespace, name) if namespace.is_empty() => name.map(Cow::into_owned),
        (namespace, name) => Some(format!("{namespace}/{}", name.unwrap_or_default())),
    }
}

pub fn subjects(event: &Event) -> Vec<String> {
    let Some(body) = event.get(EventKey::RequestObject) else { return Vec::new() };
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

pub fn lifetime(event: &Event) -> Option<String> {
    let request = event.get(EventKey::RequestObject)?;
    let seconds = usize::try_from(request.get("spec")?.get("expirationSeconds")?.as_i64()?).ok()?;
    Some(match seconds {
        ..7200 => counted(seconds / 60, "minute"),
        7200..172_800 => counted(seconds / 3600, "hour"),
        _ => counted(seconds / 86_400, "day"),
    })
}
