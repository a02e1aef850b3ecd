//! The rights from which an identity can get more rights.

use super::right::Right;

/// What the holder of `right` can do with it, if that is more than the right says.
pub fn risk(right: &Right) -> Option<&'static str> {
    // A constrained impersonator can do no more than the verb behind the last colon.
    let verb = right.verb.rsplit(':').next().unwrap_or_default();
    let writes = matches!(verb, "create" | "update" | "patch");
    let deletes = verb.starts_with("delete");
    let is_unnamed = right.name.is_empty();
    Some(match (right.group, right.resource, right.subresource) {
        _ if right.is_impersonation() => "acts as somebody else, with their rights",
        ("", "secrets", "") if is_unnamed && writes => {
            "writes any Secret, and so can have a service account's token issued"
        }
        // The reply to a deletecollection holds the objects.
        ("", "secrets", "") if is_unnamed && verb != "delete" => {
            "reads all Secrets, and any tokens in them"
        }
        ("", "serviceaccounts", "token") => "issues tokens of a service account",
        ("", "pods", "exec" | "attach" | "portforward" | "ephemeralcontainers") => {
            "enters pods, and reaches their credentials"
        }
        ("", "nodes", "proxy") => "reaches the kubelet, which runs commands in any of its pods",
        ("", "pods" | "replicationcontrollers", "")
        | (
            "apps" | "extensions",
            "daemonsets" | "deployments" | "replicasets" | "statefulsets",
            "",
        )
        | ("batch", "cronjobs" | "jobs", "")
            if writes =>
        {
            "runs pods with the namespace's service accounts and Secrets"
        }
        ("", "persistentvolumes", "") if writes => "can turn a node's files into a volume",
        ("", "namespaces", "") if writes && verb != "create" => {
            "can switch off a namespace's Pod Security labels"
        }
        ("rbac.authorization.k8s.io", ..) if writes || deletes => {
            "changes RBAC; any rights that it hands out it must also hold, and those have no rule"
        }
        ("admissionregistration.k8s.io", _, "") if writes || deletes => {
            "changes admission, which sees and alters other requests"
        }
        ("certificates.k8s.io", "certificatesigningrequests", "approval") if writes => {
            "approves certificates; it also needs approve on their signer, and that has no rule"
        }
        _ => return None,
    })
}
