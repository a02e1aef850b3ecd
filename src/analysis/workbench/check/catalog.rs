//! The verbs and resources of Kubernetes itself.

pub const RESOURCE_VERBS: [&str; 9] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "proxy"];

/// The verb of a non-resource request is its method, in lower case.
pub const HTTP_VERBS: [&str; 9] =
    ["get", "head", "post", "put", "patch", "delete", "options", "connect", "trace"];

/// Each built-in group with its resources, past ones included: a policy may be for an old cluster.
const GROUPS: &[(&str, &str)] = &[
    (
        "",
        "bindings componentstatuses configmaps endpoints events limitranges namespaces nodes \
         persistentvolumeclaims persistentvolumes pods podtemplates replicationcontrollers \
         resourcequotas secrets serviceaccounts services",
    ),
    (
        "admissionregistration.k8s.io",
        "mutatingadmissionpolicies mutatingadmissionpolicybindings mutatingwebhookconfigurations \
         validatingadmissionpolicies validatingadmissionpolicybindings \
         validatingwebhookconfigurations",
    ),
    ("apiextensions.k8s.io", "customresourcedefinitions"),
    ("apiregistration.k8s.io", "apiservices"),
    ("apps", "controllerrevisions daemonsets deployments replicasets statefulsets"),
    ("authentication.k8s.io", "selfsubjectreviews tokenreviews"),
    (
        "authorization.k8s.io",
        "localsubjectaccessreviews selfsubjectaccessreviews selfsubjectrulesreviews \
         subjectaccessreviews",
    ),
    ("autoscaling", "horizontalpodautoscalers"),
    ("batch", "cronjobs jobs"),
    (
        "certificates.k8s.io",
        "certificatesigningrequests clustertrustbundles podcertificaterequests",
    ),
    ("coordination.k8s.io", "leasecandidates leases"),
    ("discovery.k8s.io", "endpointslices"),
    ("events.k8s.io", "events"),
    ("flowcontrol.apiserver.k8s.io", "flowschemas prioritylevelconfigurations"),
    ("networking.k8s.io", "ingressclasses ingresses ipaddresses networkpolicies servicecidrs"),
    ("node.k8s.io", "runtimeclasses"),
    ("policy", "poddisruptionbudgets podsecuritypolicies"),
    ("rbac.authorization.k8s.io", "clusterrolebindings clusterroles rolebindings roles"),
    (
        "resource.k8s.io",
        "deviceclasses devicetaintrules resourceclaims resourceclaimtemplates resourceslices",
    ),
    ("scheduling.k8s.io", "priorityclasses"),
    (
        "storage.k8s.io",
        "csidrivers csinodes csistoragecapacities storageclasses volumeattachments \
         volumeattributesclasses",
    ),
    // Last, so that a resource's present group is found first.
    ("metrics.k8s.io", "nodes pods"),
    (
        "extensions",
        "daemonsets deployments ingresses networkpolicies podsecuritypolicies replicasets",
    ),
];

/// The core resources that have subresources, with those.
const CORE_SUBRESOURCES: &[(&str, &str)] = &[
    ("namespaces", "finalize status"),
    ("nodes", "proxy status"),
    ("persistentvolumeclaims", "status"),
    ("persistentvolumes", "status"),
    (
        "pods",
        "attach binding ephemeralcontainers eviction exec log portforward proxy resize status",
    ),
    ("replicationcontrollers", "scale status"),
    ("resourcequotas", "status"),
    ("serviceaccounts", "token"),
    ("services", "proxy status"),
];

pub fn core_subresources(resource: &str) -> impl Iterator<Item = &'static str> {
    let chosen = CORE_SUBRESOURCES.iter().filter(move |&&(known, _)| known == resource);
    chosen.flat_map(|(_, subresources)| subresources.split(' '))
}

pub fn groups() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().map(|&(group, _)| group)
}

/// The resources of a built-in group, or of all of them for `*`.
pub fn resources(group: &str) -> impl Iterator<Item = &'static str> {
    let chosen = GROUPS.iter().filter(move |&&(known, _)| known == group || group == "*");
    chosen.flat_map(|(_, resources)| resources.split(' '))
}

pub fn group_of(resource: &str) -> Option<&'static str> {
    groups().find(|group| resources(group).any(|known| known == resource))
}

/// The built-in resource that `word` is the singular of.
pub fn plural_of(word: &str) -> Option<&'static str> {
    resources("*").find(|known| {
        matches!(known.strip_prefix(word), Some("s"))
            || (word.ends_with('s') && known.strip_prefix(word) == Some("es"))
            || word.strip_suffix('y').is_some_and(|stem| known.strip_prefix(stem) == Some("ies"))
    })
}
