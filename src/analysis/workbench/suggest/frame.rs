//! The part of a suggested policy that is the same for every cluster.
//!
//! It has no `group: "*"`, so that servers before 1.36 take it.

use crate::analysis::workbench::WRITE_VERBS;
use crate::route::policy::Policy;

pub const HEADER: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
# The later stages repeat all that this one says. ResponseStarted must stay: it is the only
# stage of a failed login, and of a shell that is still open.
omitStages: [RequestReceived]
omitManagedFields: true
rules:
";

/// Each rule's comment and text.
pub const RULES: [(&str, &str); 5] = [
    (
        "Credentials: always record the access, never the body.",
        r#"  - level: Metadata
    resources:
      - group: ""
        resources: [secrets, serviceaccounts/token]
      - group: authentication.k8s.io
        resources: [tokenreviews]
      - group: oauth.openshift.io
"#,
    ),
    (
        "Ways into a container or a node, whoever takes them.",
        r#"  - level: Request
    resources:
      - group: ""
        resources: [pods/exec, pods/attach, pods/portforward, pods/log, "*/proxy"]
"#,
    ),
    (
        "Changes to RBAC and admission, whoever makes them.",
        "  - level: Request
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - group: rbac.authorization.k8s.io
      - group: admissionregistration.k8s.io
",
    ),
    (
        "Every other change, with its request body.",
        "  - level: Request
    verbs: [create, update, patch, delete, deletecollection]
",
    ),
    ("Every other read.", "  - level: Metadata\n"),
];

/// This many of the rules come before the learned ones.
pub const PROTECTING: usize = 3;

pub fn policy() -> Policy {
    let text = HEADER.to_owned() + &RULES.map(|(_, rule)| rule).concat();
    Policy::parse(text).expect("the frame is a valid policy")
}

/// The rule that a request with this verb meets when it passes the protecting and learned ones.
pub fn closing_rule(verb: &str) -> usize {
    PROTECTING + usize::from(!WRITE_VERBS.contains(&verb))
}
