//! What the controllers of Kubernetes and the kubelets are there to do.

use super::action::{VerbAndResource, with_verb_and_resource};
use super::caller::{node_name, service_account};
use super::client::general_tool;
use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::json::Value;

/// Without `--use-service-account-credentials`, every controller runs as this user.
pub const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

const WRITES: &[&str] = &["create", "update", "patch", "delete"];
const DELETES: &[&str] = &["delete"];
const ANY_RESOURCE: &[&str] = &[];

/// The accounts in `kube-system` with a sensitive task: their verbs, and on which resources.
const TASKS: [(&str, &[&str], &[&str]); 16] = [
    ("certificate-controller", &["update", "delete"], &["certificatesigningrequests"]),
    ("clusterrole-aggregation-controller", &["update", "patch"], &["clusterroles"]),
    ("cronjob-controller", WRITES, &["jobs"]),
    ("daemon-set-controller", WRITES, &["pods"]),
    ("deployment-controller", WRITES, &["replicasets", "deployments"]),
    ("generic-garbage-collector", &["get", "patch", "update", "delete"], ANY_RESOURCE),
    ("job-controller", WRITES, &["pods"]),
    ("legacy-service-account-token-cleaner", &["patch", "delete"], &["secrets"]),
    ("namespace-controller", &["list", "delete", "deletecollection"], ANY_RESOURCE),
    ("node-controller", DELETES, &["pods"]),
    ("persistent-volume-binder", WRITES, &["persistentvolumes", "pods"]),
    ("pod-garbage-collector", DELETES, &["pods"]),
    ("replicaset-controller", WRITES, &["pods"]),
    ("replication-controller", WRITES, &["pods"]),
    ("statefulset-controller", WRITES, &["pods"]),
    ("ttl-after-finished-controller", DELETES, &["jobs"]),
];

/// The other accounts of kube-controller-manager.
const OTHER_ACCOUNTS: [&str; 23] = [
    "attachdetach-controller",
    "bootstrap-signer",
    "disruption-controller",
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "ephemeral-volume-controller",
    "expand-controller",
    "horizontal-pod-autoscaler",
    "pv-protection-controller",
    "pvc-protection-controller",
    "resource-claim-controller",
    "resourcequota-controller",
    "root-ca-cert-publisher",
    "route-controller",
    "service-account-controller",
    "service-cidrs-controller",
    "service-controller",
    "storage-version-migrator-controller",
    "token-cleaner",
    "ttl-controller",
    "validatingadmissionpolicy-status-controller",
    "volumeattributesclass-protection-controller",
];

/// The name of the account, if `user` is one of `kube-system`.
fn system_account(user: &str) -> Option<&str> {
    service_account(user).filter(|(namespace, _)| *namespace == "kube-system").map(|it| it.1)
}

/// Whether `user` is an account that kube-controller-manager runs a controller as.
pub fn is_controller_account(user: &str) -> bool {
    system_account(user).is_some_and(|name| {
        TASKS.iter().any(|task| task.0 == name) || OTHER_ACCOUNTS.contains(&name)
    })
}

/// Whether a controller or a kubelet does one of its own tasks. These follow other people's changes
/// into any namespace. With kubectl or curl, somebody else has their credential.
pub fn is_controller_task(event: &Event) -> bool {
    is_task_of_caller(event) && general_tool(event).is_none()
}

/// Like [`is_controller_task`], whatever the client.
pub fn is_task_of_caller(event: &Event) -> bool {
    let Some(user) = event.user(UserKey::Username).and_then(Value::as_str) else { return false };
    let is_named = event.object_ref(RefKey::Name).is_some_and(|name| !name.is(""));
    user.starts_with("system:") && with_verb_and_resource(event, |it| is_task(&user, it, is_named))
}

fn is_task(user: &str, request: VerbAndResource, is_named: bool) -> bool {
    let [verb, _, resource, subresource] = request;
    let has = |list: &[&str], text: &[u8]| list.iter().any(|item| item.as_bytes() == text);
    let is_among = |(_, verbs, resources): &(_, &[&str], &[&str])| {
        let takes_any = resources.is_empty() && subresource.is_empty();
        has(verbs, verb) && (takes_any || has(resources, resource))
    };
    let reads = matches!(verb, b"get" | b"list" | b"watch");
    if has(&["exec", "attach", "portforward", "proxy", "ephemeralcontainers"], subresource) {
        false
    } else if node_name(user).is_some() {
        match (verb, resource) {
            (_, b"secrets") => reads && is_named,
            (b"create", b"serviceaccounts") => subresource == b"token",
            (b"create", b"certificatesigningrequests") | (b"create" | b"delete", b"pods") => true,
            _ => false,
        }
    } else if user == CONTROLLER_MANAGER {
        resource == b"secrets" || subresource == b"token" || TASKS.iter().any(is_among)
    } else if user == "system:apiserver" {
        resource == b"secrets" || resource.ends_with(b"roles") || resource.ends_with(b"bindings")
    } else if user == "system:kube-scheduler" {
        (verb, resource) == (b"delete", b"pods")
    } else {
        system_account(user).is_some_and(|name| TASKS.iter().any(|it| it.0 == name && is_among(it)))
    }
}

/// The name of the node whose Node, Lease or CSINode a different node does more to than `get`.
#[inline]
pub fn other_node<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    let user = event.user(UserKey::Username)?.as_str()?;
    let (own, name) = (node_name(&user)?, event.object_ref(RefKey::Name)?);
    let resource = event.object_ref(RefKey::Resource).filter(|_| !name.is(own))?;
    let is_write = || event.get(EventKey::Verb).is_some_and(|verb| !verb.is("get"));
    let is_of_node = resource.is("nodes") || resource.is("csinodes") || resource.is("leases");
    (is_of_node && is_write()).then_some(name)
}
