//! Who made a request, and what kind of caller a user's name stands for.

use crate::event::{Event, EventKey};
use crate::json::Value;

pub const ANONYMOUS: &str = "system:anonymous";

/// The variants are in the order in which callers are shown, so that people come first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum CallerKind {
    /// Any name that is not known to be a program's, and callers without a name.
    Person,
    /// A service account outside `kube-system`.
    Workload,
    /// The control plane, nodes, and the service accounts of `kube-system`.
    Controller,
}

/// The users of the control planes that cloud providers run.
const MANAGED_PREFIXES: [&str; 4] = ["eks:", "aksService", "hcpService", "aksProblemDetector"];

impl CallerKind {
    pub fn of(user: &str) -> Self {
        let is_managed = || MANAGED_PREFIXES.iter().any(|prefix| user.starts_with(prefix));
        match service_account(user) {
            Some(("kube-system", _)) => Self::Controller,
            Some(_) => Self::Workload,
            // `system:admin` is whoever installed OpenShift or k3s.
            None if user == "system:admin" || user == ANONYMOUS => Self::Person,
            None if user.starts_with("system:") || is_managed() => Self::Controller,
            None => Self::Person,
        }
    }

    pub fn name(self) -> &'static str {
        ["person", "workload", "controller"][self as usize]
    }
}

/// The namespace and the name of the service account, if `user` is spelled like one.
pub fn service_account(user: &str) -> Option<(&str, &str)> {
    let account = user.strip_prefix("system:serviceaccount:")?;
    Some(account.split_once(':').unwrap_or((account, "")))
}

/// The name of the node, if `user` is a kubelet.
pub fn node_name(user: &str) -> Option<&str> {
    user.strip_prefix("system:node:")
}

/// The address of the client. Only the last of `sourceIPs` is the peer's own, as a client can send
/// the others as headers.
pub fn peer_address<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    event.get(EventKey::SourceIps)?.items().last()
}

/// The name of the user that the caller impersonated.
pub fn impersonated_name<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    event.get(EventKey::ImpersonatedUser)?.get("username")
}
