//! What the baseline needs of one event. Workers work it out, and it holds hashes but no text.

use std::borrow::Cow;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::facts::Key;
use crate::event::{Event, UserKey};
use crate::field::parsed;
use crate::json::Value;
use crate::request::action::{Action, kubelet_path};
use crate::request::client::{client_program, client_system};
use crate::request::controllers::is_controller_task;
use crate::request::{
    ANONYMOUS, CallerKind, bound_pod, credentials_used, impersonated_name, node_name, object,
    peer_address, service_account,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Activity {
    /// Is `None` for anonymous requests and failed logins, which anyone can make.
    pub caller: Option<Key>,
    pub kind: CallerKind,
    pub origin: Origin,
    pub action: Option<Action>,
    /// What tells requests of one action apart: a kubelet's path, and any impersonation.
    pub variant: Key,
    pub namespace: Key,
    pub is_controller_task: bool,
}

/// Where a request comes from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    pub address: Key,
    /// Is `None` if the event has no address.
    pub network: Option<Key>,
    pub is_ipv6: bool,
    pub program: Key,
    pub system: Key,
    /// The pod or the node that the credential belongs to, or else the credential.
    pub holder: Option<Key>,
    /// Whether the credential is made for one machine. The control plane's hosts may share theirs.
    pub has_one_home: bool,
}

fn bytes(value: Option<Value<'_>>) -> Cow<'_, [u8]> {
    value.and_then(Value::as_bytes).unwrap_or_default()
}

/// Nodes come and go and all do the same, so they are one caller. So are the tokens they join with.
pub fn caller_key(cluster: Option<&str>, user: &str) -> Key {
    let shared = ["system:node:", "system:bootstrap:"].into_iter().find(|it| user.starts_with(it));
    Key::of(cluster.unwrap_or_default()).and(shared.unwrap_or(user))
}

/// Namespaces of two clusters differ, even if they have one name. `kube-system` and the empty name
/// are special in all, and so are not told apart.
pub fn namespace_key(cluster: Option<&str>, name: &[u8]) -> Key {
    let is_special = matches!(name, b"" | b"kube-system");
    Key::of(cluster.filter(|_| !is_special).unwrap_or_default()).and(name)
}

impl Activity {
    pub fn of(event: &Event, cluster: Option<&str>) -> Self {
        let user = event.user(UserKey::Username).and_then(Value::as_str).unwrap_or_default();
        let action = Action::of(event);
        let path =
            action.filter(|&it| it == Action::ReachKubelet).and_then(|_| kubelet_path(event));
        let impersonates = impersonated_name(event).is_some();
        Self {
            caller: (!user.is_empty() && user != ANONYMOUS).then(|| caller_key(cluster, &user)),
            kind: CallerKind::of(&user),
            origin: Origin::of(event, &user),
            action,
            variant: Key::of(path.unwrap_or_default()).and([u8::from(impersonates)]),
            namespace: namespace_key(cluster, &object::namespace(event)),
            is_controller_task: action.is_some() && is_controller_task(event),
        }
    }

    /// Whether the request is in `kube-system` or for the whole cluster, where no habit excuses it.
    pub fn is_in_special_namespace(&self) -> bool {
        [&b""[..], b"kube-system"].iter().any(|name| namespace_key(None, name) == self.namespace)
    }
}

impl Origin {
    fn of(event: &Event, user: &str) -> Self {
        let text = bytes(peer_address(event));
        let address = parsed::<IpAddr>(&text).map(|address| address.to_canonical());
        // A pod's token changes every hour, and its address does not.
        let holder = bound_pod(event).or_else(|| credentials_used(event).next());
        let holder = holder.map(|id| Key::of(bytes(Some(id))));
        Self {
            address: address.map_or_else(|| Key::of(&text), address_key),
            network: address.map(|address| address_key(network(address))),
            is_ipv6: address.is_some_and(|address| address.is_ipv6()),
            program: Key::of(client_program(event)),
            system: Key::of(client_system(event)),
            holder: holder.or_else(|| node_name(user).map(Key::of)),
            has_one_home: node_name(user).is_some() || service_account(user).is_some(),
        }
    }
}

fn address_key(address: IpAddr) -> Key {
    match address {
        IpAddr::V4(address) => Key::of(address.octets()),
        IpAddr::V6(address) => Key::of(address.octets()),
    }
}

/// Pods and nodes get any address of a large private range, and an office one of a small public one.
fn network(address: IpAddr) -> IpAddr {
    let prefix = match address {
        IpAddr::V4(address) => {
            let is_shared = matches!(address.octets(), [100, 64..128, ..] | [240..=255, ..]);
            if address.is_private() || address.is_loopback() || is_shared { 16 } else { 24 }
        }
        IpAddr::V6(_) => 48,
    };
    IpNet::new_assert(address, prefix).network()
}
