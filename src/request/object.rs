//! The object that a request is about, as the server saw it.
//!
//! On a create or an update, the server copies a namespace from the body into `objectRef`, even for
//! a cluster-wide object. So nothing here reads `objectRef.namespace`, which a caller could forge.

use std::borrow::Cow;

use crate::event::{Event, RefKey};
use crate::json::Value;

/// A member of `objectRef`, which is empty if the event lacks it.
#[inline]
fn logged<'a>(event: &Event<'a>, field: RefKey) -> Cow<'a, [u8]> {
    event.object_ref(field).and_then(Value::as_bytes).unwrap_or_default()
}

/// The namespace in which the request was authorised, or nothing. For the server, a request for a
/// Namespace is made in that namespace.
#[inline]
pub fn namespace<'a>(event: &Event<'a>) -> Cow<'a, [u8]> {
    if event.is_resource_request() { event.target().namespace } else { Cow::default() }
}

/// Like [`namespace`], but a Namespace itself lies in none.
pub fn containing_namespace(event: &Event) -> String {
    let is_namespace = *logged(event, RefKey::Resource) == *b"namespaces"
        && logged(event, RefKey::ApiGroup).is_empty();
    if is_namespace { String::new() } else { String::from_utf8_lossy(&namespace(event)).into() }
}

/// Appends the resource as `--resource` takes it: `pods/exec` or `deployments.apps`.
#[inline]
pub fn write_resource(event: &Event, out: &mut Vec<u8>) {
    out.extend_from_slice(&logged(event, RefKey::Resource));
    for (separator, field) in [(b'.', RefKey::ApiGroup), (b'/', RefKey::Subresource)] {
        let part = logged(event, field);
        if !part.is_empty() {
            out.push(separator);
            out.extend_from_slice(&part);
        }
    }
}

/// Appends `pods/exec shop/web`, `deployments.apps shop/`, or the path of a non-resource request.
pub fn write_object(event: &Event, out: &mut Vec<u8>) {
    if !event.is_resource_request() {
        return out.extend_from_slice(&event.path());
    }
    write_resource(event, out);
    let (namespace, name) = (namespace(event), logged(event, RefKey::Name));
    if !(namespace.is_empty() && name.is_empty()) {
        out.push(b' ');
    }
    if !namespace.is_empty() {
        out.extend_from_slice(&namespace);
        out.push(b'/');
    }
    out.extend_from_slice(&name);
}
