//! Tells people from programs by their user names, so that what people did can be shown first.

/// In the order in which they are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Caller {
    /// Any name that is not known to be a program's, and callers without a name.
    Person,
    /// A service account outside `kube-system`.
    Workload,
    /// The control plane, nodes, and the service accounts of `kube-system`.
    Controller,
}

/// The users of the control planes that cloud providers run.
const MANAGED_PREFIXES: [&str; 4] = ["eks:", "aksService", "hcpService", "aksProblemDetector"];

impl Caller {
    pub fn of(user: &str) -> Self {
        match user.strip_prefix("system:") {
            // `system:admin` is whoever installed OpenShift or k3s.
            Some("admin" | "anonymous") => Self::Person,
            Some(name) => match name.strip_prefix("serviceaccount:") {
                Some(account) if !account.starts_with("kube-system:") => Self::Workload,
                _ => Self::Controller,
            },
            None if MANAGED_PREFIXES.iter().any(|it| user.starts_with(it)) => Self::Controller,
            None => Self::Person,
        }
    }
}
