//! A request's resource as three texts: the API group, the resource and the subresource.

use std::borrow::Cow;

use crate::event::{Event, RefKey, resources};
use crate::policy::RequestedResource;
use crate::query::survey::text;

/// Reads the API group, the resource and the subresource of `event`. Absent ones are empty.
#[inline]
pub fn resource_parts<'a>(event: &Event<'a>) -> [Cow<'a, str>; 3] {
    [RefKey::ApiGroup, RefKey::Resource, RefKey::Subresource].map(|key| text(event.object_ref(key)))
}

/// Joins an API group, a resource and a subresource as kubectl does: `deployments.apps/scale`.
pub fn resource_name(parts: [&str; 3]) -> String {
    let [group, resource, subresource] = parts.map(String::from);
    RequestedResource { group, resource, subresource, ..RequestedResource::default() }.kind()
}

/// The resource of the objects of a Kind, as an owner reference names it. Only a server knows that
/// of a custom Kind, so it is guessed by the rules by which definitions are generated.
pub fn plural_of_kind(group: Option<&str>, kind: &str) -> String {
    let is_in_group = |known: &str| group.is_none_or(|group| group == known);
    if let Some(known) = resources::all().find(|it| it.kind == kind && is_in_group(it.group)) {
        return known.plural.to_owned();
    }
    let singular = kind.to_ascii_lowercase();
    let is_sibilant = ["s", "x", "z", "ch", "sh"].iter().any(|end| singular.ends_with(end));
    match singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'i', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if is_sibilant => format!("{singular}es"),
        None => format!("{singular}s"),
    }
}
