//! The rights from which an identity can get more rights.

use super::right::Right;
use crate::event::resources::Sensitivity::{self, *};

/// What the holder of `right` can do with it, if that is more than the right says.
pub fn risk(right: &Right) -> Option<&'static str> {
    // A constrained impersonator can do no more than the verb behind the last colon.
    let verb = right.verb.rsplit(':').next().unwrap_or_default();
    let writes = matches!(verb, "create" | "update" | "patch");
    let deletes = verb.starts_with("delete");
    let is_unnamed = right.name.is_empty();
    if right.is_impersonation() {
        return Some("acts as somebody else, with their rights");
    }
    let resource = [right.group, right.resource, right.subresource].map(str::as_bytes);
    Some(match Sensitivity::of(resource)? {
        Secret if is_unnamed && writes => {
            "writes any Secret, and so can have a service account's token issued"
        }
        Secret if is_unnamed && Sensitivity::SECRET_READS.contains(&verb) => {
            "reads all Secrets, and any tokens in them"
        }
        TokenRequest => "issues tokens of a service account",
        PodStream | EphemeralContainer => "enters pods, and reaches their credentials",
        Kubelet => "reaches the kubelet, which runs commands in any of its pods",
        Workload if writes => "runs pods with the namespace's service accounts and Secrets",
        PersistentVolume if writes => "can turn a node's files into a volume",
        Namespace if writes && verb != "create" => {
            "can switch off a namespace's Pod Security labels"
        }
        Rbac if writes || deletes => {
            "changes RBAC; any rights that it hands out it must also hold, and those have no rule"
        }
        Admission if writes || deletes => "changes admission, which sees and alters other requests",
        CertificateApproval if writes => {
            "approves certificates; it also needs approve on their signer, and that has no rule"
        }
        _ => return None,
    })
}

/// Whether `right` reaches credentials or leads to more rights, even if it is for one object alone.
pub fn is_sensitive(right: &Right) -> bool {
    let resource = [right.group, right.resource, right.subresource].map(str::as_bytes);
    Sensitivity::of(resource) == Some(Secret) || risk(&Right { name: "", ..*right }).is_some()
}
