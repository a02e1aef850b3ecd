//! The built-in resources of Kubernetes, under every name that kubectl takes for them.

mod sensitive;

use ResourceScope::{Cluster, Namespaced};
pub use sensitive::Sensitivity;

/// A built-in resource in one API group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BuiltInResource {
    /// The API group, which is empty for the core group.
    pub group: &'static str,
    /// The name in URLs and in an event's `objectRef`.
    pub plural: &'static str,
    pub kind: &'static str,
    pub short_names: &'static [&'static str],
    pub namespaced: bool,
}

impl BuiltInResource {
    /// Every built-in resource has its Kind in lower case as its singular.
    pub fn singular(&self) -> String {
        self.kind.to_ascii_lowercase()
    }

    /// Whether well-known custom resources, such as Kueue's and Volcano's, had this name first.
    pub fn has_shared_name(&self) -> bool {
        matches!(self.plural, "workloads" | "podgroups")
    }

    fn is_called(&self, name: &str) -> bool {
        let mut names = [&self.plural, &self.kind].into_iter().chain(self.short_names);
        names.any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// Every built-in resource, past ones included, since a log or a policy may be an old cluster's.
pub fn all() -> impl Iterator<Item = BuiltInResource> {
    GROUPS.iter().flat_map(|&(group, rows)| {
        rows.iter().map(move |&(plural, kind, short_names, scope)| BuiltInResource {
            group,
            plural,
            kind,
            short_names,
            namespaced: scope == Namespaced,
        })
    })
}

pub fn groups() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().map(|&(group, _)| group)
}

/// The resource that kubectl means by a plural, singular, Kind or short name in any case, which
/// may be followed by `.GROUP` or `.VERSION.GROUP`.
pub fn find(typed: &str) -> Option<BuiltInResource> {
    let typed = typed.to_ascii_lowercase();
    let (name, group) = split_group(&typed);
    let mut named = all().filter(|resource| resource.is_called(name));
    let Some(group) = group else { return named.next() };
    // kubectl also takes the first labels of a group, as in `roles.rbac`.
    named.find(|resource| {
        let rest = resource.group.strip_prefix(group);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}

/// Takes `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP` apart into the name and the group. The core
/// group is empty, as in `pods.v1.` and `pods.v1`.
pub fn split_group(typed: &str) -> (&str, Option<&str>) {
    let Some((name, rest)) = typed.split_once('.') else { return (typed, None) };
    let (first, after_first) = rest.split_once('.').unwrap_or((rest, ""));
    (name, Some(if is_version(first) { after_first } else { rest }))
}

/// Whether `label` is like `v1` or `v2beta3`.
fn is_version(label: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let Some(numbers) = label.strip_prefix('v') else { return false };
    match numbers.split_once("alpha").or_else(|| numbers.split_once("beta")) {
        Some((major, minor)) => is_number(major) && is_number(minor),
        None => is_number(numbers),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ResourceScope {
    Namespaced,
    Cluster,
}

/// The plural, the Kind, the short names and the scope.
type ResourceRow = (&'static str, &'static str, &'static [&'static str], ResourceScope);

/// `tests/real/test_resources.py` compares this with what kube-apiserver says of itself. The kinds
/// that are newer than that server are from the discovery documents in Kubernetes' source.
#[rustfmt::skip]
const GROUPS: &[(&str, &[ResourceRow])] = &[
    ("", &[
        ("bindings", "Binding", &[], Namespaced),
        ("componentstatuses", "ComponentStatus", &["cs"], Cluster),
        ("configmaps", "ConfigMap", &["cm"], Namespaced),
        ("endpoints", "Endpoints", &["ep"], Namespaced),
        ("events", "Event", &["ev"], Namespaced),
        ("limitranges", "LimitRange", &["limits"], Namespaced),
        ("namespaces", "Namespace", &["ns"], Cluster),
        ("nodes", "Node", &["no"], Cluster),
        ("persistentvolumeclaims", "PersistentVolumeClaim", &["pvc"], Namespaced),
        ("persistentvolumes", "PersistentVolume", &["pv"], Cluster),
        ("pods", "Pod", &["po"], Namespaced),
        ("podtemplates", "PodTemplate", &[], Namespaced),
        ("replicationcontrollers", "ReplicationController", &["rc"], Namespaced),
        ("resourcequotas", "ResourceQuota", &["quota"], Namespaced),
        ("secrets", "Secret", &[], Namespaced),
        ("serviceaccounts", "ServiceAccount", &["sa"], Namespaced),
        ("services", "Service", &["svc"], Namespaced),
    ]),
    ("admissionregistration.k8s.io", &[
        ("mutatingadmissionpolicies", "MutatingAdmissionPolicy", &[], Cluster),
        ("mutatingadmissionpolicybindings", "MutatingAdmissionPolicyBinding", &[], Cluster),
        ("mutatingwebhookconfigurations", "MutatingWebhookConfiguration", &[], Cluster),
        ("validatingadmissionpolicies", "ValidatingAdmissionPolicy", &[], Cluster),
        ("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", &[], Cluster),
        ("validatingwebhookconfigurations", "ValidatingWebhookConfiguration", &[], Cluster),
    ]),
    ("apiextensions.k8s.io", &[
        ("customresourcedefinitions", "CustomResourceDefinition", &["crd", "crds"], Cluster),
    ]),
    ("apiregistration.k8s.io", &[
        ("apiservices", "APIService", &[], Cluster),
    ]),
    ("apps", &[
        ("controllerrevisions", "ControllerRevision", &[], Namespaced),
        ("daemonsets", "DaemonSet", &["ds"], Namespaced),
        ("deployments", "Deployment", &["deploy"], Namespaced),
        ("replicasets", "ReplicaSet", &["rs"], Namespaced),
        ("statefulsets", "StatefulSet", &["sts"], Namespaced),
    ]),
    ("authentication.k8s.io", &[
        ("selfsubjectreviews", "SelfSubjectReview", &[], Cluster),
        ("tokenreviews", "TokenReview", &[], Cluster),
    ]),
    ("authorization.k8s.io", &[
        ("localsubjectaccessreviews", "LocalSubjectAccessReview", &[], Namespaced),
        ("selfsubjectaccessreviews", "SelfSubjectAccessReview", &[], Cluster),
        ("selfsubjectrulesreviews", "SelfSubjectRulesReview", &[], Cluster),
        ("subjectaccessreviews", "SubjectAccessReview", &[], Cluster),
    ]),
    ("autoscaling", &[
        ("horizontalpodautoscalers", "HorizontalPodAutoscaler", &["hpa"], Namespaced),
    ]),
    ("batch", &[
        ("cronjobs", "CronJob", &["cj"], Namespaced),
        ("jobs", "Job", &[], Namespaced),
    ]),
    ("certificates.k8s.io", &[
        ("certificatesigningrequests", "CertificateSigningRequest", &["csr"], Cluster),
        ("clustertrustbundles", "ClusterTrustBundle", &[], Cluster),
        ("podcertificaterequests", "PodCertificateRequest", &[], Namespaced),
    ]),
    ("checkpoint.k8s.io", &[
        ("podcheckpoints", "PodCheckpoint", &[], Namespaced),
    ]),
    ("coordination.k8s.io", &[
        ("leasecandidates", "LeaseCandidate", &[], Namespaced),
        ("leases", "Lease", &[], Namespaced),
    ]),
    ("discovery.k8s.io", &[
        ("endpointslices", "EndpointSlice", &[], Namespaced),
    ]),
    ("events.k8s.io", &[
        ("events", "Event", &["ev"], Namespaced),
    ]),
    ("flowcontrol.apiserver.k8s.io", &[
        ("flowschemas", "FlowSchema", &[], Cluster),
        ("prioritylevelconfigurations", "PriorityLevelConfiguration", &[], Cluster),
    ]),
    ("internal.apiserver.k8s.io", &[
        ("storageversions", "StorageVersion", &[], Cluster),
    ]),
    ("lifecycle.k8s.io", &[
        ("evictionrequests", "EvictionRequest", &[], Namespaced),
        ("evictions", "Eviction", &[], Namespaced),
    ]),
    ("networking.k8s.io", &[
        ("ingressclasses", "IngressClass", &[], Cluster),
        ("ingresses", "Ingress", &["ing"], Namespaced),
        ("ipaddresses", "IPAddress", &["ip"], Cluster),
        ("networkpolicies", "NetworkPolicy", &["netpol"], Namespaced),
        ("servicecidrs", "ServiceCIDR", &[], Cluster),
    ]),
    ("node.k8s.io", &[
        ("runtimeclasses", "RuntimeClass", &[], Cluster),
    ]),
    ("policy", &[
        ("poddisruptionbudgets", "PodDisruptionBudget", &["pdb"], Namespaced),
        ("podsecuritypolicies", "PodSecurityPolicy", &["psp"], Cluster),
    ]),
    ("rbac.authorization.k8s.io", &[
        ("clusterrolebindings", "ClusterRoleBinding", &[], Cluster),
        ("clusterroles", "ClusterRole", &[], Cluster),
        ("rolebindings", "RoleBinding", &[], Namespaced),
        ("roles", "Role", &[], Namespaced),
    ]),
    ("resource.k8s.io", &[
        ("deviceclasses", "DeviceClass", &[], Cluster),
        ("devicetaintrules", "DeviceTaintRule", &[], Cluster),
        ("resourceclaims", "ResourceClaim", &[], Namespaced),
        ("resourceclaimtemplates", "ResourceClaimTemplate", &[], Namespaced),
        ("resourcepoolstatusrequests", "ResourcePoolStatusRequest", &[], Cluster),
        ("resourceslices", "ResourceSlice", &[], Cluster),
    ]),
    ("scheduling.k8s.io", &[
        ("compositepodgroups", "CompositePodGroup", &[], Namespaced),
        ("podgroups", "PodGroup", &[], Namespaced),
        ("priorityclasses", "PriorityClass", &["pc"], Cluster),
        ("workloads", "Workload", &[], Namespaced),
    ]),
    ("storage.k8s.io", &[
        ("csidrivers", "CSIDriver", &[], Cluster),
        ("csinodes", "CSINode", &[], Cluster),
        ("csistoragecapacities", "CSIStorageCapacity", &[], Namespaced),
        ("storageclasses", "StorageClass", &["sc"], Cluster),
        ("volumeattachments", "VolumeAttachment", &[], Cluster),
        ("volumeattributesclasses", "VolumeAttributesClass", &["vac"], Cluster),
    ]),
    ("storagemigration.k8s.io", &[
        ("storageversionmigrations", "StorageVersionMigration", &[], Cluster),
    ]),
    // These are last, so that a name means the resource in its present and usual group.
    ("metrics.k8s.io", &[
        ("nodes", "NodeMetrics", &[], Cluster),
        ("pods", "PodMetrics", &[], Namespaced),
    ]),
    ("extensions", &[
        ("daemonsets", "DaemonSet", &["ds"], Namespaced),
        ("deployments", "Deployment", &["deploy"], Namespaced),
        ("ingresses", "Ingress", &["ing"], Namespaced),
        ("networkpolicies", "NetworkPolicy", &["netpol"], Namespaced),
        ("podsecuritypolicies", "PodSecurityPolicy", &["psp"], Cluster),
        ("replicasets", "ReplicaSet", &["rs"], Namespaced),
    ]),
];

#[cfg(test)]
mod tests {
    use super::*;

    fn found(typed: &str) -> Option<(&'static str, &'static str)> {
        find(typed).map(|resource| (resource.group, resource.plural))
    }

    #[test]
    fn a_resource_is_found_by_every_name_that_kubectl_takes() {
        for typed in ["deploy", "Deployment", "DEPLOYMENTS", "deploy.apps", "deployment.v1.apps"] {
            assert_eq!(found(typed), Some(("apps", "deployments")), "{typed}");
        }
        for typed in ["po", "pods.", "pods.v1.", "Pod.v1"] {
            assert_eq!(found(typed), Some(("", "pods")), "{typed}");
        }
        assert_eq!(found("roles.rbac"), Some(("rbac.authorization.k8s.io", "roles")));
    }

    #[test]
    fn a_name_in_two_groups_means_the_usual_one_unless_a_group_is_given() {
        assert_eq!(found("ev"), Some(("", "events")));
        assert_eq!(found("ev.events.k8s.io"), Some(("events.k8s.io", "events")));
        assert_eq!(found("ing.v1beta1.extensions"), Some(("extensions", "ingresses")));
    }

    #[test]
    fn a_custom_resource_is_not_taken_for_a_built_in_one() {
        for typed in ["", ".", "widgets", "services.serving.knative.dev", "deploy.ap", "deploy."] {
            assert_eq!(found(typed), None, "{typed}");
        }
        assert_eq!(split_group("backups.velero.io"), ("backups", Some("velero.io")));
        assert_eq!(split_group("backups.v1.velero.io"), ("backups", Some("velero.io")));
    }
}
