//! Questions about a policy, answered without an API server.

pub mod check;
mod described;
pub mod explain;
pub mod replay;
pub mod suggest;

pub use described::describe_request;

const READ_VERBS: [&str; 3] = ["get", "list", "watch"];
const WRITE_VERBS: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

/// `part` of `whole`, as in `12.5%`.
fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}
