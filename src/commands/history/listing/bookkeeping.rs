//! What programs write all the time, and nobody looks for among the changes.

use crate::commands::history::entry::{HistoryEntry, ObjectEffect};
use crate::request::{CallerKind, Outcome};

/// Whether a write only asks the server a question, and stores nothing.
pub fn is_review(group: &str) -> bool {
    matches!(group, "authentication.k8s.io" | "authorization.k8s.io")
}

/// Whether a request is bookkeeping whatever it changes: a heartbeat, an Event or an update of a
/// Service's addresses. A workload that deletes Events is not keeping books.
pub fn is_routine_write(group: &str, plural: &str, verb: &[u8], user: &str) -> bool {
    let is_workloads_routine = match (group, plural) {
        ("coordination.k8s.io", "leases") => true,
        ("" | "events.k8s.io", "events") => !verb.starts_with(b"delete"),
        ("", "endpoints") | ("discovery.k8s.io", "endpointslices") => false,
        _ => return false,
    };
    match CallerKind::of(user) {
        CallerKind::Controller => true,
        CallerKind::Workload => is_workloads_routine,
        CallerKind::Person => false,
    }
}

/// Whether a program's request has changed nothing but what only `--all` shows. Its failures count
/// only if they are those of a race: a refusal by a quota or a webhook is news.
pub fn is_routine_entry(entry: &HistoryEntry) -> bool {
    let request = &entry.request;
    let is_routine = match (entry.effect, request.outcome) {
        (ObjectEffect::None, Outcome::Succeeded | Outcome::DryRun) => true,
        (ObjectEffect::None, _) if matches!(request.code, Some(404 | 409)) => true,
        (ObjectEffect::None, _) => entry.is_only_noise && request.subresource == "status",
        (ObjectEffect::Changed | ObjectEffect::Unknown, _) => entry.is_only_noise,
        _ => false,
    };
    is_routine && CallerKind::of(&request.user) != CallerKind::Person
}
