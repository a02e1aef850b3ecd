//! The verbs and resources of Kubernetes itself.

pub use crate::event::resources::groups;
use crate::event::resources::{BuiltInResource, all};

pub const RESOURCE_VERBS: [&str; 9] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "proxy"];

/// The verb of a non-resource request is its method, in lower case.
pub const HTTP_VERBS: [&str; 9] =
    ["get", "head", "post", "put", "patch", "delete", "options", "connect", "trace"];

/// The subresources of a resource in the core group.
pub fn core_subresources(resource: &str) -> Vec<&'static str> {
    let names = match resource {
        "namespaces" => "finalize status",
        "nodes" | "services" => "proxy status",
        "persistentvolumeclaims" | "persistentvolumes" | "resourcequotas" => "status",
        "pods" => {
            "attach binding ephemeralcontainers eviction exec log portforward proxy resize status"
        }
        "replicationcontrollers" => "scale status",
        "serviceaccounts" => "token",
        _ => "",
    };
    names.split_whitespace().collect()
}

/// The resources of a built-in group, or of all of them for `*`.
pub fn resources(group: &str) -> impl Iterator<Item = &'static str> {
    all().filter(move |known| known.group == group || group == "*").map(|known| known.plural)
}

pub fn group_of(resource: &str) -> Option<&'static str> {
    all().find(|known| known.plural == resource).map(|known| known.group)
}

/// The built-in resource that `word` is the singular of.
pub fn plural_of(word: &str) -> Option<&'static str> {
    // The singular of `endpoints` is `endpoints`, but people write `endpoint`.
    let is_meant = |known: &BuiltInResource| {
        known.plural != word
            && (known.singular() == word || known.plural.strip_suffix('s') == Some(word))
    };
    all().find(is_meant).map(|known| known.plural)
}
