//! A request's resource as three texts: the API group, the resource and the subresource.

use std::borrow::Cow;

use crate::event::{Event, RefKey};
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
