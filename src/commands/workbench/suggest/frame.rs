//! The part of a suggested policy that does not depend on the log.
//!
//! The standard frame has no `group: "*"`, so that servers before 1.36 take it.

use anyhow::Result;

use crate::policy::Policy;

/// A policy without learned rules, both as text and parsed.
pub struct Frame {
    pub header: String,
    pub rules: Vec<FrameRule>,
    /// The learned rules go before the rule at this position.
    pub learned_at: usize,
    pub policy: Policy,
}

pub struct FrameRule {
    pub comment: String,
    /// What a rule of the standard frame is about, in a few words. `None` if it has no say in the
    /// level, because a later rule would give the same.
    pub topic: Option<&'static str>,
    pub text: String,
}

const HEADER: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
# The later stages repeat all that this one says. ResponseStarted must stay: it is the only
# stage of a failed login, and of a shell that is still open.
omitStages: [RequestReceived]
omitManagedFields: true
rules:
";

/// Each rule's topic, comment and text.
const RULES: [(Option<&str>, &str, &str); 6] = [
    (
        Some("credentials"),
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
        Some("ways into a container or a node"),
        "Ways into a container or a node, whoever takes them.",
        r#"  - level: Request
    resources:
      - group: ""
        resources: [pods/exec, pods/attach, pods/portforward, pods/log, "*/proxy"]
"#,
    ),
    (
        None,
        "Changes to RBAC and admission, whoever makes them.",
        "  - level: Request
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - group: rbac.authorization.k8s.io
      - group: admissionregistration.k8s.io
",
    ),
    (
        Some("ConfigMaps"),
        "ConfigMaps often hold credentials too, so their bodies are left out.",
        r#"  - level: Metadata
    resources:
      - group: ""
        resources: [configmaps]
"#,
    ),
    (
        Some("changes"),
        "Every other change, with its request body.",
        "  - level: Request
    verbs: [create, update, patch, delete, deletecollection]
",
    ),
    (Some("reads"), "Every other read.", "  - level: Metadata\n"),
];

/// This many of the standard rules match what no learned rule may drop.
const PROTECTING: usize = 3;

impl Frame {
    pub fn new(header: String, rules: Vec<FrameRule>, learned_at: usize) -> Result<Self> {
        let text = header.clone() + &String::from_iter(rules.iter().map(|rule| rule.text.as_str()));
        let policy = Policy::parse(text)?;
        Ok(Self { header, rules, learned_at, policy })
    }

    pub fn standard() -> Self {
        let rules = RULES.map(|(topic, comment, text)| FrameRule {
            comment: comment.into(),
            topic,
            text: text.into(),
        });
        Self::new(HEADER.into(), rules.into(), PROTECTING)
            .expect("the standard frame is a valid policy")
    }
}
