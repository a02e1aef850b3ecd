//! Questions about a policy, answered without an API server.

pub mod check;
mod described;
pub mod explain;
pub mod replay;
pub mod suggest;

pub use described::describe_request;

use crate::policy::GroupResources;

const READ_VERBS: [&str; 3] = ["get", "list", "watch"];
const WRITE_VERBS: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

/// The resource patterns of a rule's entry. An entry that lists none matches all, as `*` does.
fn patterns(entry: &GroupResources) -> impl Iterator<Item = &str> {
    let listed = entry.resources.iter().map(|pattern| pattern.value.as_str());
    listed.chain(entry.resources.is_empty().then_some("*"))
}
