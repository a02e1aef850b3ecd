//! The one list of the resources that hold credentials, or through which a caller gains rights.

use Sensitivity::*;

use crate::event::{Event, RefKey};
use crate::json::Value;

/// Why a resource is sensitive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sensitivity {
    Secret,
    TokenRequest,
    TokenReview,
    /// One of OpenShift's tokens, whose very name is a credential.
    OAuthToken,
    OAuthClient,
    /// A stream into a running pod.
    PodStream,
    EphemeralContainer,
    Kubelet,
    /// A pod, or what makes pods.
    Workload,
    PersistentVolume,
    Namespace,
    Rbac,
    Admission,
    CertificateApproval,
}

/// The API group, the resource and the subresource. The resource `*` is any of its group.
pub type ResourceName = [&'static str; 3];

const OAUTH: &str = "oauth.openshift.io";
const RBAC: &str = "rbac.authorization.k8s.io";

/// The resources whose bodies are credentials.
const CREDENTIALS: [(Sensitivity, ResourceName); 7] = [
    (Secret, ["", "secrets", ""]),
    (TokenRequest, ["", "serviceaccounts", "token"]),
    (TokenReview, ["authentication.k8s.io", "tokenreviews", ""]),
    (OAuthToken, [OAUTH, "oauthaccesstokens", ""]),
    (OAuthToken, [OAUTH, "oauthauthorizetokens", ""]),
    (OAuthToken, [OAUTH, "useroauthaccesstokens", ""]),
    (OAuthClient, [OAUTH, "oauthclients", ""]),
];

/// The resources through which a caller can gain rights.
const POWERS: [(Sensitivity, ResourceName); 24] = [
    (PodStream, ["", "pods", "exec"]),
    (PodStream, ["", "pods", "attach"]),
    (PodStream, ["", "pods", "portforward"]),
    (EphemeralContainer, ["", "pods", "ephemeralcontainers"]),
    (Kubelet, ["", "nodes", "proxy"]),
    (Workload, ["", "pods", ""]),
    (Workload, ["", "replicationcontrollers", ""]),
    (Workload, ["apps", "daemonsets", ""]),
    (Workload, ["apps", "deployments", ""]),
    (Workload, ["apps", "replicasets", ""]),
    (Workload, ["apps", "statefulsets", ""]),
    (Workload, ["extensions", "daemonsets", ""]),
    (Workload, ["extensions", "deployments", ""]),
    (Workload, ["extensions", "replicasets", ""]),
    (Workload, ["batch", "cronjobs", ""]),
    (Workload, ["batch", "jobs", ""]),
    (PersistentVolume, ["", "persistentvolumes", ""]),
    (Namespace, ["", "namespaces", ""]),
    (Rbac, [RBAC, "clusterrolebindings", ""]),
    (Rbac, [RBAC, "clusterroles", ""]),
    (Rbac, [RBAC, "rolebindings", ""]),
    (Rbac, [RBAC, "roles", ""]),
    (Admission, ["admissionregistration.k8s.io", "*", ""]),
    (CertificateApproval, ["certificates.k8s.io", "certificatesigningrequests", "approval"]),
];

impl Sensitivity {
    #[inline]
    pub fn of([group, resource, subresource]: [&[u8]; 3]) -> Option<Self> {
        // Most groups and subresources are empty, and `memcmp` takes a slow path for those.
        let is = |own: &str, text: &[u8]| own.bytes().eq(text.iter().copied());
        let is_it = |(_, [own_group, own, own_subresource]): &&(_, ResourceName)| {
            (own.as_bytes() == resource || *own == "*")
                && is(own_group, group)
                && is(own_subresource, subresource)
        };
        CREDENTIALS.iter().find(is_it).or_else(|| POWERS.iter().find(is_it)).map(|row| row.0)
    }

    /// Which credentials the bodies of `event` are. This errs on the safe side: an exporter may
    /// have dropped the API group, and a caller may have made up a subresource.
    #[inline]
    pub fn credentials_in(event: &Event) -> Option<Self> {
        let text = |field| event.object_ref(field).and_then(Value::as_bytes).unwrap_or_default();
        let resource = text(RefKey::Resource);
        let &(sensitivity, [.., subresource]) =
            CREDENTIALS.iter().find(|(_, [_, own, _])| *own.as_bytes() == *resource)?;
        let is_custom = sensitivity == Secret && !text(RefKey::ApiGroup).is_empty();
        let is_whole = subresource.is_empty();
        (!is_custom && (is_whole || *subresource.as_bytes() == *text(RefKey::Subresource)))
            .then_some(sensitivity)
    }

    /// The resources that are sensitive in this way.
    pub fn resources(self) -> impl Iterator<Item = ResourceName> {
        CREDENTIALS.into_iter().chain(POWERS).filter(move |row| row.0 == self).map(|row| row.1)
    }

    /// The verbs whose answer holds a Secret's values. That to a `deletecollection` lists what was
    /// deleted.
    pub const SECRET_READS: [&str; 4] = ["get", "list", "watch", "deletecollection"];
}
