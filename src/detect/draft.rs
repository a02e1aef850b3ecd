//! Rules that have been read and compiled, but still refer to each other by name.

use std::sync::Arc;

use super::problems::RulePlace;
use super::rule::{CorrelationSpec, RuleInfo};
use super::template::Template;
use crate::field::Field;
use crate::select::condition::Expr;

/// A rule or a correlation of either language, as the linker takes it.
pub struct RuleDraft {
    pub about: RuleInfo,
    pub logic: Logic,
    pub is_enabled: bool,
}

pub enum Logic {
    /// The condition on single events, and the message of the alert.
    Events(Expr, Template),
    Correlation(CorrelationDraft),
    /// The rule is for another log. It is kept so that a correlation that names it is skipped with
    /// a warning, and does not fail.
    Skipped,
}

pub struct CorrelationDraft {
    pub spec: CorrelationSpec,
    /// A hash of the correlation's type, rules and fields.
    pub definition: u128,
    /// Whether its rules raise alerts of their own too.
    pub generates: bool,
    pub rules: Vec<String>,
    pub rules_place: RulePlace,
    /// For each of its rules, all the fields that it needs of that rule's events.
    pub watched: Vec<Vec<(Arc<str>, Field)>>,
}

/// A further condition for other rules.
pub struct SigmaFilter {
    pub place: RulePlace,
    /// The names of the rules that it applies to. `None` stands for all Sigma rules.
    pub rules: Option<Vec<String>>,
    pub condition: Expr,
}

/// The name of a rule, whether to turn it on or off, and the place that says so.
pub type Switch = (String, bool, RulePlace);
