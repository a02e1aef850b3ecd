//! All that a policy can know about a request, spelled out. The hot path never builds one.

use std::fmt;

use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::json::Value;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PolicyRequest {
    /// The user, or `None` if authentication failed.
    pub user: Option<User>,
    pub verb: String,
    pub subject: RequestSubject,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RequestSubject {
    Resource(RequestedResource),
    Path(String),
}

/// The resource that a request is for. Absent parts are empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RequestedResource {
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

/// Whether the request was authenticated. A failed login has `"user":{}`.
pub fn has_user(event: &Event) -> bool {
    let fields = [UserKey::Username, UserKey::Uid, UserKey::Groups];
    fields.into_iter().any(|field| event.user(field).is_some())
}

impl PolicyRequest {
    pub fn of(event: &Event) -> Self {
        let text = |value: Option<Value>| -> String {
            value.and_then(Value::as_str).unwrap_or_default().into_owned()
        };
        let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let groups = event.user(UserKey::Groups).into_iter().flat_map(Value::items);
        let user = has_user(event).then(|| User {
            name: text(event.user(UserKey::Username)),
            groups: groups.filter_map(Value::as_str).map(String::from).collect(),
        });
        let subject = if event.is_resource_request() {
            let target = event.target();
            RequestSubject::Resource(RequestedResource {
                group: text(event.object_ref(RefKey::ApiGroup)),
                resource: text(event.object_ref(RefKey::Resource)),
                subresource: text(event.object_ref(RefKey::Subresource)),
                namespace: lossy(&target.namespace),
                name: lossy(&target.name),
            })
        } else {
            RequestSubject::Path(lossy(&event.path()))
        };
        Self { user, verb: text(event.get(EventKey::Verb)), subject }
    }
}

impl User {
    /// A user in `groups`, and in those that the server adds for anyone of that name.
    pub fn authenticated(name: &str, groups: impl IntoIterator<Item = String>) -> Self {
        let mut groups = Vec::from_iter(groups);
        let mut implied = Vec::new();
        let account = name.strip_prefix("system:serviceaccount:");
        if let Some((namespace, _)) = account.and_then(|account| account.split_once(':')) {
            implied.push("system:serviceaccounts".to_owned());
            implied.push(format!("system:serviceaccounts:{namespace}"));
        }
        let anonymous = name == "system:anonymous"
            || groups.iter().any(|group| group == "system:unauthenticated");
        implied
            .push(if anonymous { "system:unauthenticated" } else { "system:authenticated" }.into());
        implied.retain(|group| !groups.contains(group));
        groups.append(&mut implied);
        Self { name: name.to_owned(), groups }
    }
}

impl RequestedResource {
    /// The resource as kubectl spells it, such as `deployments.apps/scale`.
    pub fn kind(&self) -> String {
        let dot = if self.group.is_empty() { "" } else { "." };
        let slash = if self.subresource.is_empty() { "" } else { "/" };
        format!("{}{dot}{}{slash}{}", self.resource, self.group, self.subresource)
    }
}

/// Shows `get pods/log "web" in namespace "shop" by "alice"`. The text is not safe for a terminal.
impl fmt::Display for PolicyRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            RequestSubject::Path(path) => write!(f, "{} {path}", self.verb)?,
            RequestSubject::Resource(resource) => {
                write!(f, "{} {}", self.verb, resource.kind())?;
                if !resource.name.is_empty() {
                    write!(f, " {:?}", resource.name)?;
                }
                if !resource.namespace.is_empty() {
                    write!(f, " in namespace {:?}", resource.namespace)?;
                }
            }
        }
        match &self.user {
            None => f.write_str(" with no user (a failed login)"),
            Some(User { name, groups }) => {
                write!(f, " by {name:?} (groups: {})", groups.join(", "))
            }
        }
    }
}
