//! The authorisation checks that a request passed, those without an event of their own included.

use std::borrow::Cow;

use super::identity::service_account;
use super::right::Right;
use crate::commands::resource::resource_parts;
use crate::event::{Event, EventKey};
use crate::json::Value;
use crate::query::survey::text;
use crate::request::{ANONYMOUS, node_name};

const AUTHENTICATION_GROUP: &str = "authentication.k8s.io";

/// A request that the server authorised, reduced to what RBAC looks at.
#[derive(Default)]
pub struct AllowedRequest<'a> {
    verb: Cow<'a, str>,
    namespace: Cow<'a, str>,
    group: Cow<'a, str>,
    resource: Cow<'a, str>,
    subresource: Cow<'a, str>,
    /// The object's name, or the path of a non-resource request.
    name: Cow<'a, str>,
    second_verb: Option<&'static str>,
}

impl<'a> AllowedRequest<'a> {
    pub fn of(event: &Event<'a>) -> Option<Self> {
        if !was_allowed(event) {
            return None;
        }
        let verb = text(event.get(EventKey::Verb));
        let [group, resource, subresource] = resource_parts(event);
        if resource.is_empty() {
            return Some(Self { verb, name: lossy(event.path()), ..Self::default() });
        }

        let is_stream = group.is_empty()
            && resource == "pods"
            && matches!(&*subresource, "exec" | "attach" | "portforward");
        let second_verb = match &*verb {
            // A client picks WebSocket (get) or SPDY (create), and from 1.35 the first needs both.
            // After a 403 the identity may never have had the other verb.
            "get" if is_stream && event.response_code() != Some(403) => Some("create"),
            "create" if is_stream && event.response_code() != Some(403) => Some("get"),
            "patch" | "update" if event.response_code() == Some(201) => Some("create"),
            _ => None,
        };
        let target = event.target();
        let name = if verb == "deletecollection" { "".into() } else { lossy(target.name) };
        let namespace = lossy(target.namespace);
        Some(Self { verb, namespace, group, resource, subresource, name, second_verb })
    }

    /// The right that the request needed of the identity that it was made as.
    pub fn right(&self) -> Right<'_> {
        let Self { verb, namespace, group, resource, subresource, name, .. } = self;
        Right { verb, namespace, group, resource, subresource, name }
    }

    /// The same right with another verb, if the request needs that one as well.
    pub fn implied_right(&self) -> Option<Right<'_>> {
        Some(Right { verb: self.second_verb?, ..self.right() })
    }

    /// Calls `need` with each right that the caller needed to make the request as somebody else.
    pub fn each_impersonation_right(&self, event: &Event, mut need: impl FnMut(Right)) {
        let Some(user) = event.get(EventKey::ImpersonatedUser) else { return };
        let metadata = event.get(EventKey::AuthenticationMetadata);
        let constraint =
            text(metadata.and_then(|metadata| metadata.get("impersonationConstraint")));
        let mode = constraint.strip_prefix("impersonate:");
        let identity = match mode {
            Some(mode) => {
                let verb = format!("impersonate-on:{mode}:{}", self.verb);
                need(Right { verb: &verb, ..self.right() });
                Right { verb: &constraint, group: AUTHENTICATION_GROUP, ..Right::default() }
            }
            None => Right { verb: "impersonate", ..Right::default() },
        };

        let username = text(user.get("username"));
        match (mode, service_account(&username), node_name(&username)) {
            (Some("associated-node"), ..) => return need(Right { resource: "nodes", ..identity }),
            (Some("arbitrary-node"), _, Some(name)) => {
                return need(Right { resource: "nodes", name, ..identity });
            }
            (_, Some((namespace, name)), _) => {
                need(Right { resource: "serviceaccounts", namespace, name, ..identity });
            }
            _ => need(Right { resource: "users", name: &username, ..identity }),
        }
        // An empty value gets no rule, since a rule without a name would allow every value.
        let mut need_value = |right: Right| {
            if !right.name.is_empty() {
                need(right);
            }
        };
        for name in &sent_groups(&username, user) {
            need_value(Right { resource: "groups", name, ..identity });
        }
        let detail = Right { group: AUTHENTICATION_GROUP, ..identity };
        need_value(Right { resource: "uids", name: &text(user.get("uid")), ..detail });
        for extra in user.get("extra").into_iter().flat_map(Value::members) {
            let subresource = &text(Some(extra.key));
            for name in extra.value.items().filter_map(Value::as_str) {
                need_value(Right { resource: "userextras", subresource, name: &name, ..detail });
            }
        }
    }
}

/// The groups of an impersonated user, without those that the server appends by itself.
fn sent_groups<'a>(username: &str, user: Value<'a>) -> Vec<Cow<'a, str>> {
    let groups = user.get("groups").into_iter().flat_map(Value::items);
    let mut groups = Vec::from_iter(groups.filter_map(Value::as_str));
    let appended =
        if username == ANONYMOUS { "system:unauthenticated" } else { "system:authenticated" };
    groups.pop_if(|last| last == appended);
    if let (Some((namespace, _)), [all, own]) = (service_account(username), &groups[..])
        && all == "system:serviceaccounts"
        && own.strip_prefix("system:serviceaccounts:") == Some(namespace)
    {
        groups.clear();
    }
    groups
}

fn was_allowed(event: &Event) -> bool {
    let annotations = event.get(EventKey::Annotations);
    let usual = br#"{"authorization.k8s.io/decision":"allow""#;
    if annotations.is_some_and(|annotations| annotations.raw().starts_with(usual)) {
        return true;
    }
    match annotations.and_then(|annotations| annotations.get("authorization.k8s.io/decision")) {
        Some(decision) => decision.is("allow"),
        // Old servers and some shippers give no decision. These codes come only after an allow.
        None => matches!(event.response_code(), Some(100..400 | 404 | 409 | 410 | 422)),
    }
}

fn lossy(bytes: Cow<'_, [u8]>) -> Cow<'_, str> {
    if let Cow::Borrowed(bytes) = bytes
        && let Ok(text) = str::from_utf8(bytes)
    {
        return Cow::Borrowed(text);
    }
    Cow::Owned(String::from_utf8_lossy(&bytes).into_owned())
}
