//! Finds what the server would refuse in a policy, and what does not do what it seems to say.
//!
//! A finding must be true. Where that cannot be known, as for a custom resource, there is none.

mod catalog;
mod order;
mod spelling;
mod witness;

pub use catalog::{HTTP_VERBS, RESOURCE_VERBS};
pub use spelling::is_spelled_right;
pub use witness::Witnesses;

use crate::diagnostic::{Diagnostic, DiagnosticCode, DiagnosticLevel};
use crate::policy::Policy;

/// The minor version of Kubernetes that a policy is checked for, unless another is asked for.
pub const LATEST_MINOR: u32 = 36;

const ANY_GROUP_SINCE: u32 = 36;
const ONLY_V1_SINCE: u32 = 24;

/// All that there is to say about the policy in `text`: errors first, then by line.
pub fn check(text: &[u8], minor: u32) -> Vec<Diagnostic> {
    let mut found = match Policy::parse(text) {
        Err(error) => error.diagnostics,
        Ok(policy) => [
            policy.diagnostics().to_vec(),
            too_new(&policy, minor),
            policy.rules().iter().flat_map(spelling::check).collect(),
            order::check(&policy),
        ]
        .concat(),
    };
    for diagnostic in &mut found {
        if diagnostic.code == DiagnosticCode::OldVersion && minor >= ONLY_V1_SINCE {
            diagnostic.severity = DiagnosticLevel::Error;
        }
    }
    found.sort();
    found.dedup();
    found
}

fn too_new(policy: &Policy, minor: u32) -> Vec<Diagnostic> {
    let groups = policy.rules().iter().flat_map(|rule| &rule.resources).map(|entry| &entry.group);
    let refused = groups.filter(|group| group.value == "*" && minor < ANY_GROUP_SINCE);
    let cause =
        format!("Kubernetes 1.{minor} refuses group: \"*\", which came in 1.{ANY_GROUP_SINCE}");
    let fix = "list each group in an entry of its own";
    let error = |line| Diagnostic::error(DiagnosticCode::NewerFeature, line, &cause, fix);
    refused.map(|group| error(group.line)).collect()
}
