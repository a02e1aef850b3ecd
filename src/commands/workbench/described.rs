//! The request that the server would make of a user, a verb and a URI typed on the command line.

use anyhow::{Result, ensure};

use super::check::{HTTP_VERBS, RESOURCE_VERBS};
use crate::event::UrlQuery;
use crate::event::target::{ResourcePath, decoded_path};
use crate::policy::{PolicyRequest, RequestSubject, RequestedResource, User};

/// `verb` is Kubernetes's or an HTTP method. With no user, the request is a failed login.
pub fn describe_request(user: Option<User>, verb: &str, uri: &str) -> Result<PolicyRequest> {
    // A whole URL is accepted too, as `kubectl -v=6` prints one.
    let after_scheme = uri.strip_prefix("https://").or(uri.strip_prefix("http://"));
    let uri = after_scheme.map_or(uri, |rest| rest.find('/').map_or("/", |at| &rest[at..]));
    ensure!(
        uri.starts_with('/'),
        "--uri {uri:?} must be a path, such as /api/v1/namespaces/shop/pods"
    );

    let verb = verb.to_lowercase();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let path = decoded_path(uri.as_bytes());
    let Some(parts) = ResourcePath::parse(&path) else {
        ensure!(
            HTTP_VERBS.contains(&verb.as_str()),
            "{uri:?} names no resource, so its verb is an HTTP method, not {verb:?}"
        );
        return Ok(PolicyRequest { user, verb, subject: RequestSubject::Path(text(&path)) });
    };
    let mut resource = RequestedResource {
        group: text(parts.group),
        resource: text(parts.resource),
        subresource: text(parts.subresource),
        namespace: text(parts.namespace),
        name: text(parts.name),
    };
    let verb = match parts.verb {
        b"" => resource_verb(&verb, uri, resource.name.is_empty()).to_owned(),
        in_path => text(in_path),
    };
    ensure!(
        RESOURCE_VERBS.contains(&verb.as_str()),
        "unknown verb {verb:?}; use an HTTP method or one of {}",
        RESOURCE_VERBS.join(", ")
    );
    if resource.name.is_empty() && parts.verb.is_empty() && matches!(&*verb, "list" | "watch") {
        resource.name = selected_name(uri).unwrap_or_default();
    }
    Ok(PolicyRequest { user, verb, subject: RequestSubject::Resource(resource) })
}

fn resource_verb<'a>(given: &'a str, uri: &str, is_nameless: bool) -> &'a str {
    let watches = parameter(uri, "watch")
        .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
    match (given, is_nameless) {
        ("get" | "head" | "list", true) if watches => "watch",
        ("get" | "head", true) => "list",
        ("head", false) => "get",
        ("delete", true) => "deletecollection",
        ("post", _) => "create",
        ("put", _) => "update",
        _ => given,
    }
}

/// A list or watch that selects `metadata.name` has that name.
fn selected_name(uri: &str) -> Option<String> {
    let selector = parameter(uri, "fieldSelector")?;
    let term = selector.split(',').filter_map(|term| term.strip_prefix("metadata.name=")).min()?;
    let name = term.strip_prefix('=').unwrap_or(term);
    (!matches!(name, "." | "..") && !name.contains(['/', '%'])).then(|| name.to_owned())
}

fn parameter(uri: &str, name: &str) -> Option<String> {
    let value = UrlQuery::of(uri.as_bytes()).values(name).next()?;
    Some(String::from_utf8_lossy(&value).into_owned())
}
