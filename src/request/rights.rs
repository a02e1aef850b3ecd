//! What a role allows, whom a binding names, and which names are privileged in every cluster.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::caller::node_name;
use super::controllers::is_controller_account;
use crate::event::{Event, EventKey, RefKey};
use crate::json::{Kind, Value};

/// A user or a group, as RBAC knows them. A service account is a user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Identity {
    User(String),
    Group(String),
}

const ADMINISTRATORS: [&str; 6] = [
    "admin",
    "cluster-admin",
    "kubernetes-admin",
    "kubernetes-super-admin",
    "system:admin",
    "system:apiserver",
];

const PRIVILEGED_GROUPS: [&str; 5] = [
    "kubeadm:cluster-admins",
    "system:cluster-admins",
    "system:masters",
    "system:nodes",
    "system:serviceaccounts:kube-system",
];

impl Identity {
    pub fn of_account(namespace: &str, name: &str) -> Self {
        Self::User(format!("system:serviceaccount:{namespace}:{name}"))
    }

    pub fn name(&self) -> &str {
        let (Self::User(name) | Self::Group(name)) = self;
        name
    }

    /// Whether it is an administrator, a node or a part of the control plane.
    pub fn is_privileged(&self) -> bool {
        match self {
            Self::Group(name) => PRIVILEGED_GROUPS.contains(&name.as_str()),
            Self::User(name) => {
                ADMINISTRATORS.contains(&name.as_str())
                    || name.starts_with("system:kube-")
                    || node_name(name).is_some()
                    || is_controller_account(name)
            }
        }
    }
}

/// Whether one of the ClusterRoles that every cluster has lets its holder take over others.
pub fn is_powerful_default_role(name: &str) -> bool {
    const ROLES: [&str; 9] = [
        "admin",
        "cluster-admin",
        "edit",
        "system:aggregate-to-admin",
        "system:aggregate-to-edit",
        "system:kube-controller-manager",
        "system:kube-scheduler",
        "system:kubelet-api-admin",
        "system:node",
    ];
    ROLES.contains(&name) || name.starts_with("system:controller:")
}

fn text(value: Option<Value<'_>>) -> Cow<'_, str> {
    value.and_then(Value::as_str).unwrap_or_default()
}

/// The items that a request puts into the list `key` of its object, each with the key within it if a
/// JSON patch writes only that.
fn written_items<'a>(event: &Event<'a>, key: &str) -> Vec<(Option<String>, Value<'a>)> {
    let Some(body) = event.get(EventKey::RequestObject) else { return Vec::new() };
    let all_of = |list: Value<'a>| list.items().map(|item| (None, item));
    let mut found = Vec::from_iter(body.get(key).into_iter().flat_map(all_of));
    for operation in body.items() {
        let (path, Some(value)) = (text(operation.get("path")), operation.get("value")) else {
            continue;
        };
        match Vec::from_iter(path.split('/').skip(1))[..] {
            [] => found.extend(value.get(key).into_iter().flat_map(all_of)),
            [list] if list == key => found.extend(all_of(value)),
            [list, _] if list == key => found.push((None, value)),
            [list, _, inner, ..] if list == key => found.push((Some(inner.to_owned()), value)),
            _ => {}
        }
    }
    found
}

/// What a binding's request names as subjects. `namespace` is the binding's own. Where a JSON patch
/// changes only a part of a subject, that part stands for it.
pub fn bound_identities(event: &Event, namespace: &str) -> Vec<Identity> {
    let identity = |(part, subject): (Option<String>, Value)| {
        let name = text(if part.is_some() { Some(subject) } else { subject.get("name") });
        match (&*text(subject.get("kind")), text(subject.get("namespace"))) {
            ("Group", _) => Identity::Group(name.into_owned()),
            ("ServiceAccount", own) if own.is_empty() => Identity::of_account(namespace, &name),
            ("ServiceAccount", own) => Identity::of_account(&own, &name),
            _ => Identity::User(name.into_owned()),
        }
    };
    written_items(event, "subjects").into_iter().map(identity).collect()
}

/// The name of the role that a binding refers to, and whether that is a ClusterRole. A patch does
/// not say, and so the server's answer comes first.
pub fn bound_role(event: &Event) -> Option<(String, bool)> {
    let bodies = [EventKey::ResponseObject, EventKey::RequestObject];
    let role = bodies.into_iter().find_map(|body| event.get(body)?.get("roleRef"))?;
    Some((text(role.get("name")).into_owned(), text(role.get("kind")) != "Role"))
}

/// The binding and the ClusterRole through which RBAC says that it allowed a request, if they apply
/// to the whole cluster, and then the group to which they apply unless that is the caller itself.
pub fn allowing_grant(event: &Event) -> Option<(String, String, Option<String>)> {
    let reason = event.get(EventKey::Annotations)?.get("authorization.k8s.io/reason")?.as_str()?;
    let rest = reason.strip_prefix("RBAC: allowed by ClusterRoleBinding \"")?;
    let (binding, rest) = rest.split_once("\" of ClusterRole \"")?;
    let (role, subject) = rest.split_once("\" to ")?;
    let group = subject.strip_prefix("Group \"").and_then(|name| name.strip_suffix('"'));
    Some((binding.to_owned(), role.to_owned(), group.map(String::from)))
}

/// Each power with the resources and the verbs that give it.
const POWERS: [(&str, &[&str], &[&str]); 4] = [
    ("read all Secrets", &["secrets"], &["get", "list", "watch"]),
    ("enter pods", &["pods/exec", "pods/attach", "*/exec", "*/attach"], &["get", "create"]),
    ("reach kubelets", &["nodes/proxy", "*/proxy"], &["get", "create"]),
    ("mint tokens", &["serviceaccounts/token", "*/token"], &["create"]),
];

/// What the rules that a request writes into a role allow, of all that leads to further rights.
pub fn granted_powers(event: &Event) -> BTreeSet<&'static str> {
    let mut powers = BTreeSet::new();
    if !event.object_ref(RefKey::Resource).is_some_and(|it| it.is("clusterroles") || it.is("roles"))
    {
        return powers;
    }
    for (part, rule) in written_items(event, "rules") {
        let list = |key: &str| -> Vec<Cow<str>> {
            let value = part.as_ref().map_or(rule.get(key), |it| (it == key).then_some(rule));
            match value {
                Some(list) if list.kind() == Kind::Array => {
                    list.items().filter_map(Value::as_str).collect()
                }
                one => Vec::from_iter(one.and_then(Value::as_str)),
            }
        };
        let (verbs, resources, names) = (list("verbs"), list("resources"), list("resourceNames"));
        let has =
            |list: &[Cow<str>], wanted: &[&str]| list.iter().any(|it| wanted.contains(&&**it));
        // A JSON patch may add a resource to a rule whose verbs the request does not show.
        let allows = |wanted| part.is_some() || has(&verbs, wanted) || has(&verbs, &["*"]);
        let is_core = has(&list("apiGroups"), &["", "*"]) || list("apiGroups").is_empty();
        let is_unlimited = is_core && names.is_empty();
        for (power, on, verbs) in POWERS {
            powers.extend((is_unlimited && has(&resources, on) && allows(verbs)).then_some(power));
        }
        powers.extend((is_unlimited && has(&resources, &["*"])).then_some("use any resource"));
        powers.extend(has(&verbs, &["escalate", "bind"]).then_some("escalate"));
        let is_privileged = |name: &Cow<str>| {
            [Identity::User, Identity::Group].iter().any(|it| it(name.to_string()).is_privileged())
        };
        let is_for_ordinary_users = !names.is_empty()
            && !names.iter().any(is_privileged)
            && !has(&resources, &["serviceaccounts", "*"]);
        let impersonates = verbs.iter().any(|it| it.split(':').next() == Some("impersonate"));
        powers.extend((impersonates && !is_for_ordinary_users).then_some("impersonate"));
    }
    powers
}
