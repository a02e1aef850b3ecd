//! What an event says about the cluster's objects: namespaces, templates, roles and accounts.
//! Workers work it out, and [`super::cluster`] remembers it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::activity::{Activity, caller_key, namespace_key};
use super::facts::Key;
use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::field::assumed_identities;
use crate::json::Value;
use crate::request::action::{Action, VerbAndResource, with_verb_and_resource};
use crate::request::controllers::CONTROLLER_MANAGER;
use crate::request::rights::{
    Identity, allowing_grant, bound_identities, bound_role, granted_powers,
    is_powerful_default_role,
};
use crate::request::workload::{WorkloadName, copied_templates, lasting_name, written_workload};
use crate::request::{Outcome, object};

/// A binding with more subjects than this always counts as having a new one.
const MAX_SUBJECTS: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ObjectNote {
    NamespaceCreated(Key),
    /// A service account is there, as the caller with this key, though it may never call.
    AccountExists(Key),
    /// The workload, and the keys of the rules whose conditions its template meets.
    Template(Key, Vec<Key>),
    /// A controller copies the template of one of these workloads. The last key stands for the copy,
    /// and is the same for all pods of one revision.
    Copy(Vec<Key>, Key),
    PowerfulRole(Key),
    Binding(Binding),
    /// RBAC has allowed the request through this binding and role, for this identity.
    AllowedBy(Key, Role, Key),
    Assumes(Assumption),
    SecretCreated(Key),
    /// The token controller has filled in the Secret. The second key stands for any Secret of its
    /// namespace whose name the server has generated.
    SecretFilled(Key, Key),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Role {
    pub key: Key,
    /// Whether its name, or what it has just allowed, tells that without the baseline.
    pub is_plainly_powerful: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Binding {
    pub key: Key,
    pub role: Option<Role>,
    /// Whether it applies to the whole cluster or to `kube-system`.
    pub is_wide: bool,
    /// Is `None` if the event does not show them all.
    pub subjects: Option<Vec<Key>>,
}

/// A pod spec, a token or a certificate is to have the rights of these identities.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Assumption {
    pub identities: Vec<Key>,
    pub is_plainly_powerful: bool,
    /// The workload, for a pod spec, and whether the request changes one that exists.
    pub workload: Option<(Key, bool)>,
}

/// Makes the keys of one cluster's objects.
struct Keys<'a> {
    cluster: Option<&'a str>,
    namespace: String,
}

impl Keys<'_> {
    fn of_cluster(&self, kind: &str, name: &str) -> Key {
        Key::of(self.cluster.unwrap_or_default()).and(kind).and(name)
    }

    fn in_namespace(&self, kind: &str, name: &str) -> Key {
        self.of_cluster(kind, name).and(&self.namespace)
    }

    fn of_workload(&self, (resource, name): &WorkloadName) -> Key {
        self.in_namespace(resource, name)
    }

    fn of_identity(&self, identity: &Identity) -> Key {
        match identity {
            Identity::User(name) => self.of_cluster("user", name),
            Identity::Group(name) => self.of_cluster("group", name),
        }
    }

    fn cluster_role(&self, name: &str) -> Role {
        let is_plainly_powerful = is_powerful_default_role(name);
        Role { key: self.of_cluster("role", name).and(""), is_plainly_powerful }
    }
}

/// Whether a request may have a note although it is no [`Action`]. It looks only at the verb and the
/// resource.
#[inline]
pub fn may_have_note(request @ [.., resource, subresource]: VerbAndResource) -> bool {
    matches!(resource, b"namespaces" | b"serviceaccounts" | b"secrets")
        && is_write(request)
        && subresource.is_empty()
}

#[inline]
fn is_write([verb, ..]: VerbAndResource) -> bool {
    matches!(verb, b"create" | b"update" | b"patch")
}

/// `met_rules` gives the keys of the rules on templates whose conditions the event meets.
pub fn notes_of(
    event: &Event,
    cluster: Option<&str>,
    activity: &Activity,
    met_rules: impl FnOnce() -> Vec<Key>,
) -> Vec<ObjectNote> {
    let mut notes = with_verb_and_resource(event, |request| match is_write(request) {
        true if activity.action.is_some()
            || may_have_note(request)
            || event.get(EventKey::RequestObject).is_some() =>
        {
            notes_of_write(event, cluster, activity, request, met_rules)
        }
        _ => Vec::new(),
    });
    // Under impersonation the reason is about the other identity.
    if activity.action.is_some() && event.get(EventKey::ImpersonatedUser).is_none() {
        notes.extend(allowed_by(event, cluster, activity));
    }
    notes
}

fn allowed_by(event: &Event, cluster: Option<&str>, activity: &Activity) -> Option<ObjectNote> {
    let (binding, role, group) = allowing_grant(event)?;
    let keys = Keys { cluster, namespace: object::containing_namespace(event) };
    let mut role = keys.cluster_role(&role);
    role.is_plainly_powerful |= keys.namespace.is_empty()
        && matches!(activity.action, Some(Action::ListSecrets | Action::ChangeRbac));
    let user = || Identity::User(text(event.user(UserKey::Username)).into_owned());
    let identity = keys.of_identity(&group.map_or_else(user, Identity::Group));
    Some(ObjectNote::AllowedBy(keys.of_cluster("binding", &binding).and(""), role, identity))
}

fn text(value: Option<Value<'_>>) -> Cow<'_, str> {
    value.and_then(Value::as_str).unwrap_or_default()
}

fn notes_of_write(
    event: &Event,
    cluster: Option<&str>,
    activity: &Activity,
    [verb, _, resource, subresource]: VerbAndResource,
    met_rules: impl FnOnce() -> Vec<Key>,
) -> Vec<ObjectNote> {
    let keys = Keys { cluster, namespace: object::containing_namespace(event) };
    let (user, name) = (text(event.user(UserKey::Username)), text(event.object_ref(RefKey::Name)));
    let took_effect = matches!(Outcome::of(event), Outcome::Succeeded | Outcome::Unknown);
    let account = || caller_key(cluster, Identity::of_account(&keys.namespace, &name).name());
    let is_created = took_effect && event.response_code() == Some(201);

    let mut notes = Vec::new();
    match (resource, subresource) {
        (b"namespaces", b"") if is_created => {
            notes.push(ObjectNote::NamespaceCreated(namespace_key(cluster, name.as_bytes())));
        }
        (b"serviceaccounts", _) if is_created => notes.push(ObjectNote::AccountExists(account())),
        (b"secrets", b"") if user == CONTROLLER_MANAGER && verb == b"update" && took_effect => {
            let [named, unnamed] = [&*name, ""].map(|name| keys.in_namespace("secret", name));
            notes.push(ObjectNote::SecretFilled(named, unnamed));
        }
        (b"secrets", b"") if event.get(EventKey::RequestObject).is_none() => {
            notes.push(ObjectNote::SecretCreated(keys.in_namespace("secret", &name)));
        }
        (b"clusterroles" | b"roles", b"") if took_effect => {
            let role = ObjectNote::PowerfulRole(keys.in_namespace("role", &name));
            notes.extend((!granted_powers(event).is_empty()).then_some(role));
        }
        (b"clusterrolebindings" | b"rolebindings", b"") => {
            notes.push(ObjectNote::Binding(binding(event, &keys, &name, verb != b"create")));
        }
        _ => {}
    }
    notes.extend(copy(event, &keys));
    notes.extend(assumption(event, &keys, activity, verb != b"create"));
    let has_template = took_effect && subresource.is_empty() && resource != b"pods";
    if has_template && activity.action == Some(Action::WriteWorkload) {
        let (workload, rules) = (written_workload(event), met_rules());
        let workload = workload.filter(|_| !rules.is_empty());
        notes.extend(workload.map(|it| ObjectNote::Template(keys.of_workload(&it), rules)));
    }
    notes
}

fn binding(event: &Event, keys: &Keys, name: &str, exists: bool) -> Binding {
    let role = match bound_role(event) {
        Some((role, true)) => Some(keys.cluster_role(&role)),
        Some((role, false)) => {
            Some(Role { key: keys.in_namespace("role", &role), is_plainly_powerful: false })
        }
        // The bindings that every cluster has are named after their roles.
        None if keys.namespace.is_empty() && exists && name.starts_with("system:") => {
            Some(keys.cluster_role(name))
        }
        None => None,
    };
    let subjects = bound_identities(event, &keys.namespace);
    let shows_all = event.get(EventKey::RequestObject).is_some() && subjects.len() <= MAX_SUBJECTS;
    Binding {
        key: keys.in_namespace("binding", name),
        role,
        is_wide: matches!(keys.namespace.as_str(), "" | "kube-system"),
        subjects: shows_all.then(|| subjects.iter().map(|it| keys.of_identity(it)).collect()),
    }
}

fn copy(event: &Event, keys: &Keys) -> Option<ObjectNote> {
    let templates = Vec::from_iter(copied_templates(event).iter().map(|it| keys.of_workload(it)));
    let nearest = *templates.first()?;
    let containers =
        event.get(EventKey::RequestObject)?.get("spec").and_then(|it| it.get("containers"));
    Some(ObjectNote::Copy(templates, nearest.and(containers.map_or(&b""[..], Value::raw))))
}

fn assumption(event: &Event, keys: &Keys, activity: &Activity, exists: bool) -> Option<ObjectNote> {
    let identities =
        if activity.is_controller_task { Vec::new() } else { assumed_identities(event) };
    let is_credential = matches!(
        activity.action,
        Some(Action::MintToken | Action::RequestCertificate | Action::ApproveCertificate)
    );
    let is_system_token =
        activity.action == Some(Action::MintToken) && keys.namespace == "kube-system";
    // A request that cannot be decoded here may still be one that the server signs.
    let is_unreadable =
        activity.action == Some(Action::RequestCertificate) && identities.is_empty();
    let workload = || keys.in_namespace("workload", &lasting_name(event).unwrap_or_default());
    (!identities.is_empty() || is_unreadable).then(|| {
        ObjectNote::Assumes(Assumption {
            identities: identities
                .iter()
                .take(MAX_SUBJECTS)
                .map(|it| keys.of_identity(it))
                .collect(),
            is_plainly_powerful: is_system_token
                || is_unreadable
                || identities.iter().any(Identity::is_privileged),
            workload: (!is_credential).then(|| (workload(), exists)),
        })
    })
}
