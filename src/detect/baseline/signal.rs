//! What the baseline can say of a request, and what a rule asks of the baseline.

use super::facts::Key;
use crate::field::Field;
use crate::select::condition::Expr;

/// A rule with a signal fires only if the baseline gives it. The signals of novelty come first, in
/// the order in which one is chosen for a request that has several.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    MovedCredential,
    Dormant,
    NewNetwork,
    NewClient,
    NewAction,
    NewNamespace,
    PowerfulRole,
    PowerfulIdentity,
    FilledWithToken,
}

impl Signal {
    pub const NAMED: [(&str, Self); 9] = [
        ("moved-credential", Self::MovedCredential),
        ("dormant", Self::Dormant),
        ("new-network", Self::NewNetwork),
        ("new-client", Self::NewClient),
        ("new-action", Self::NewAction),
        ("new-namespace", Self::NewNamespace),
        ("powerful-role", Self::PowerfulRole),
        ("powerful-identity", Self::PowerfulIdentity),
        ("filled-with-token", Self::FilledWithToken),
    ];

    /// Whether it says that something is new for the caller.
    pub fn is_novelty(self) -> bool {
        self <= Self::NewNamespace
    }
}

/// A rule's `alert-baseline`. Its alerts are lowered when they repeat.
#[derive(Debug, Clone, Default)]
pub struct BaselineUse {
    pub only_if: Option<Signal>,
    /// Is `None` if the rule's alerts never become routine.
    pub routine: Option<RoutineFields>,
    /// For a rule that excuses a controller's copy of a template: its condition before any filter,
    /// which the template must have met.
    pub template_condition: Option<Expr>,
}

/// What must be as on an earlier day for an alert to be routine, beside caller, network and client.
#[derive(Debug, Clone, Default)]
pub struct RoutineFields {
    /// All young namespaces count as one, so this is no field like the others.
    pub has_namespace: bool,
    pub others: Vec<Field>,
}

/// One thing about a request that is new for its caller.
#[derive(Debug)]
pub struct Novelty {
    pub signal: Signal,
    /// Names the new thing, which is reported once a day.
    pub key: Key,
    /// An alert is a repeat if another of the last day had one of these.
    pub related: Vec<Key>,
    pub sentence: String,
}
