//! The kinds of request through which a caller gets at credentials, runs code or gains rights.

use serde::{Deserialize, Serialize};

use super::caller::{CallerKind, impersonated_name};
use crate::event::resources::Sensitivity;
use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::json::Value;

/// A sensitive action. State folders store keys that are made of these numbers, so a new variant
/// goes at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Action {
    ReadSecret,
    ListSecrets,
    ReadHelmReleases,
    EnterPod,
    ForwardPort,
    AddEphemeralContainer,
    ReachKubelet,
    WriteWorkload,
    DeleteWorkload,
    WriteVolume,
    ChangeRbac,
    ChangeAdmission,
    MintToken,
    RequestCertificate,
    ApproveCertificate,
    /// Only a program's review counts, since people ask `kubectl auth can-i` all the time.
    ReviewOwnRights,
    /// Any request under another identity that is no other action.
    Impersonate,
}

/// The verb, the API group, the resource and the subresource of a request.
pub type VerbAndResource<'a> = [&'a [u8]; 4];

/// Calls `look` with the [`VerbAndResource`] of `event`.
#[inline]
pub fn with_verb_and_resource<T>(event: &Event, look: impl FnOnce(VerbAndResource) -> T) -> T {
    let text = |key| event.object_ref(key).and_then(Value::as_bytes).unwrap_or_default();
    let verb = event.text(EventKey::Verb).unwrap_or_default();
    look([&verb, &text(RefKey::ApiGroup), &text(RefKey::Resource), &text(RefKey::Subresource)])
}

impl Action {
    #[inline]
    pub fn of(event: &Event) -> Option<Self> {
        let is_person = || {
            let user = event.user(UserKey::Username).and_then(Value::as_str);
            CallerKind::of(&user.unwrap_or_default()) == CallerKind::Person
        };
        let own = match with_verb_and_resource(event, Self::of_verb_and_resource) {
            Some(Self::ReadSecret | Self::ListSecrets) => Some(Self::of_secret_read(event)),
            Some(Self::ReviewOwnRights) if is_person() => None,
            other => other,
        };
        own.or_else(|| impersonated_name(event).map(|_| Self::Impersonate))
    }

    /// The action as far as these tell it. [`Self::of`] finds one only where this does, or under
    /// impersonation.
    #[inline]
    pub fn of_verb_and_resource(request: VerbAndResource) -> Option<Self> {
        let [verb, group, resource, subresource] = request;
        let reads = matches!(verb, b"get" | b"list" | b"watch");
        if reads && subresource.is_empty() && resource != b"secrets" {
            return None;
        }
        let deletes = verb.starts_with(b"delete");
        let Some(sensitivity) = Sensitivity::of([group, resource, subresource]) else {
            return match (verb, resource) {
                (b"create", b"certificatesigningrequests") => Some(Self::RequestCertificate),
                (b"create", _) if resource.starts_with(b"selfsubject") => {
                    Some(Self::ReviewOwnRights)
                }
                _ => None,
            };
        };
        Some(match sensitivity {
            Sensitivity::Secret if reads || verb == b"deletecollection" => Self::ListSecrets,
            Sensitivity::PodStream if subresource == b"portforward" => Self::ForwardPort,
            Sensitivity::PodStream => Self::EnterPod,
            Sensitivity::Kubelet => Self::ReachKubelet,
            _ if reads => return None,
            Sensitivity::EphemeralContainer => Self::AddEphemeralContainer,
            // To delete one pod is the usual way to restart it.
            Sensitivity::Workload if deletes && (verb, resource) != (b"delete", b"pods") => {
                Self::DeleteWorkload
            }
            Sensitivity::Workload => Self::WriteWorkload,
            Sensitivity::PersistentVolume if verb == b"create" => Self::WriteVolume,
            Sensitivity::Rbac => Self::ChangeRbac,
            Sensitivity::Admission => Self::ChangeAdmission,
            Sensitivity::TokenRequest => Self::MintToken,
            Sensitivity::CertificateApproval => Self::ApproveCertificate,
            _ => return None,
        })
    }

    fn of_secret_read(event: &Event) -> Self {
        let selects_releases = |selector: Vec<u8>| {
            selector.split(|&byte| byte == b',').any(|term| term == b"owner=helm")
        };
        match event.object_ref(RefKey::Name).and_then(Value::as_bytes).unwrap_or_default() {
            name if name.starts_with(b"sh.helm.release.") => Self::ReadHelmReleases,
            name if !name.is_empty() => Self::ReadSecret,
            // Of a repeated parameter the server takes the first.
            _ if event.query().values("labelSelector").next().is_some_and(selects_releases) => {
                Self::ReadHelmReleases
            }
            _ => Self::ListSecrets,
        }
    }

    /// What the caller is doing, as the field `k8s.action` has it.
    pub fn words(self) -> &'static str {
        match self {
            Self::ReadSecret => "reading a Secret",
            Self::ListSecrets => "listing Secrets",
            Self::ReadHelmReleases => "reading Helm releases",
            Self::EnterPod => "entering a pod",
            Self::ForwardPort => "forwarding a port",
            Self::AddEphemeralContainer => "adding an ephemeral container",
            Self::ReachKubelet => "reaching a kubelet",
            Self::WriteWorkload => "writing a workload",
            Self::DeleteWorkload => "deleting a workload",
            Self::WriteVolume => "creating a PersistentVolume",
            Self::ChangeRbac => "changing RBAC",
            Self::ChangeAdmission => "changing admission control",
            Self::MintToken => "minting a token",
            Self::RequestCertificate => "requesting a certificate",
            Self::ApproveCertificate => "approving a certificate",
            Self::ReviewOwnRights => "reviewing its own rights",
            Self::Impersonate => "impersonating",
        }
    }
}

/// The first part of the path that a request through `nodes/proxy` asks the kubelet for, as in
/// `metrics` or `exec`. A path that climbs with `..` is given whole.
pub fn kubelet_path(event: &Event) -> Option<String> {
    event.object_ref(RefKey::Resource).filter(|resource| resource.is("nodes"))?;
    let path = String::from_utf8_lossy(&event.path()).into_owned();
    let mut parts = path.split('/').filter(|part| !part.is_empty());
    // These are `api`, `v1`, `nodes` and the node's name, which may itself be `proxy`.
    parts.nth(4).filter(|&part| part == "proxy")?;
    let rest = Vec::from_iter(parts);
    let shown = if rest.contains(&"..") { &rest[..] } else { &rest[..rest.len().min(1)] };
    Some(format!("/{}", shown.join("/")))
}
