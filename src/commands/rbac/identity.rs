//! What a user's name says about it.

use crate::policy::{is_dns_label, is_dns_subdomain};
use crate::request;

/// The server allows the members of this group everything, without asking RBAC.
pub const MASTERS_GROUP: &str = "system:masters";

/// With the hash and the prefix, an object's name stays under 253 characters.
const MAX_NAME_CHARS: usize = 200;

/// The namespace and the name, if the server takes `identity` for a service account.
pub fn service_account(identity: &str) -> Option<(&str, &str)> {
    let (namespace, name) = request::service_account(identity)?;
    (is_dns_label(namespace) && is_dns_subdomain(name)).then_some((namespace, name))
}

/// The name of the roles and bindings for `identity`. No two identities share one.
pub fn object_name(identity: &str) -> String {
    let is_plain =
        |character: char| character.is_ascii_alphanumeric() || ".:@_-".contains(character);
    let replaced =
        identity.chars().map(|character| if is_plain(character) { character } else { '-' });
    let plain = String::from_iter(replaced.take(MAX_NAME_CHARS));
    if plain == identity {
        return format!("audit-proc:{plain}");
    }
    // No plain name has a plus sign, so none can be chosen to collide with this one.
    format!("audit-proc:{plain}+{}", &blake3::hash(identity.as_bytes()).to_hex()[..24])
}
