//! The rules that are built into the program.

macro_rules! embedded {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../rules/detect/", $name))),)*]
    };
}

/// The name and text of each file of `rules/detect/`.
pub const FILES: &[(&str, &str)] = embedded![
    "admission-changed.yml",
    "all-secrets-listed.yml",
    "anonymous-allowed.yml",
    "aws-auth-changed.yml",
    "certificate-approved.yml",
    "cluster-admin-granted.yml",
    "copied-value.yml",
    "coredns-changed.yml",
    "dangerous-capability.yml",
    "default-rbac.yml",
    "ephemeral-container.yml",
    "escalating-role.yml",
    "events-deleted.yml",
    "forbidden-burst.yml",
    "grant-to-everyone.yml",
    "host-namespace.yml",
    "host-path.yml",
    "impersonated-change.yml",
    "long-lived-token.yml",
    "many-secrets-read.yml",
    "namespace-deleted.yml",
    "node-proxy.yml",
    "pod-attach.yml",
    "pod-exec.yml",
    "pod-security-changed.yml",
    "pod-spec-writes.yml",
    "port-forward.yml",
    "privileged-container.yml",
    "privileged-impersonation.yml",
    "role-aggregation.yml",
    "secrets-deleted.yml",
    "token-secret.yml",
    "wildcard-role.yml",
];
