//! Rules as they are run, whichever language they were written in.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::problems::RulePlace;
use super::template::Template;
use crate::field::Field;
use crate::select::RowFilter;
use crate::select::condition::{Comparison, Conditions, Sieve};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Info,
    Low,
    Medium,
    High,
    Critical,
}

/// One of Falco's priorities, as Falco prints it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Priority(pub &'static str);

/// Falco's priorities with their severities. A Sigma rule gets the last priority of its severity.
const PRIORITIES: [(&str, Severity); 8] = [
    ("Emergency", Severity::Critical),
    ("Alert", Severity::Critical),
    ("Critical", Severity::Critical),
    ("Error", Severity::High),
    ("Warning", Severity::Medium),
    ("Notice", Severity::Low),
    ("Debug", Severity::Info),
    ("Informational", Severity::Info),
];

impl Severity {
    pub const ALL: [Self; 5] = [Self::Info, Self::Low, Self::Medium, Self::High, Self::Critical];

    pub fn name(self) -> &'static str {
        ["info", "low", "medium", "high", "critical"][self as usize]
    }

    /// Parses the name of a severity in any case, or Sigma's `informational`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let name = if text == "informational" { "info" } else { &text };
        Self::ALL.into_iter().find(|severity| severity.name() == name)
    }

    pub fn priority(self) -> Priority {
        Priority(PRIORITIES.iter().rfind(|row| row.1 == self).map_or("", |row| row.0))
    }
}

impl Priority {
    pub fn parse(text: &str) -> Option<(Self, Severity)> {
        let name = if text.eq_ignore_ascii_case("info") { "Informational" } else { text };
        let row = PRIORITIES.iter().find(|row| row.0.eq_ignore_ascii_case(name))?;
        Some((Self(row.0), row.1))
    }
}

/// Which rules are run.
#[derive(Debug, Clone)]
pub struct RuleConfig {
    /// Each source is `builtin`, a file or a folder.
    pub sources: Vec<PathBuf>,
    /// The titles, names or IDs of the rules to turn off, with `*` as a wildcard.
    pub disabled: Vec<String>,
    pub min_severity: Severity,
    pub first_match: bool,
}

/// The default is to run all built-in rules.
impl Default for RuleConfig {
    fn default() -> Self {
        let (sources, disabled) = (vec!["builtin".into()], Vec::new());
        Self { sources, disabled, min_severity: Severity::Info, first_match: false }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RuleOrigin {
    /// The built-in rules are written in Sigma.
    Builtin,
    Sigma,
    #[default]
    Falco,
}

/// What an alert says of its rule.
#[derive(Debug, Clone, Default)]
pub struct RuleInfo {
    pub title: String,
    /// Only Sigma has an ID, and a name beside the title.
    pub id: Option<String>,
    pub name: Option<String>,
    pub severity: Severity,
    pub priority: Priority,
    pub tags: Vec<String>,
    pub author: String,
    pub origin: RuleOrigin,
    pub place: RulePlace,
}

impl RuleInfo {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.id.iter().chain(&self.name).chain([&self.title]).map(String::as_str)
    }
}

/// What rules and correlations have in common.
#[derive(Debug)]
pub struct Trigger {
    pub about: Arc<RuleInfo>,
    /// A hash that identifies the rule, and is the same in every run.
    pub key: u128,
    /// A rule that raises no alerts only feeds correlations.
    pub raises_alerts: bool,
    pub feeds: Vec<Feed>,
}

/// The place of a rule in a correlation's list of rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Feed {
    pub correlation: usize,
    pub slot: usize,
}

/// A rule on single events.
#[derive(Debug)]
pub struct EventRule {
    pub trigger: Trigger,
    pub message: Template,
    /// The fields that correlations need from this rule's events, each with its name.
    pub watched: Vec<(Arc<str>, Field)>,
}

#[derive(Debug)]
pub struct Correlation {
    pub trigger: Trigger,
    pub spec: CorrelationSpec,
}

/// What a correlation measures, and when that raises an alert.
#[derive(Debug)]
pub struct CorrelationSpec {
    pub message: Template,
    pub measure: Measure,
    /// The width of a window in microseconds.
    pub timespan: i64,
    pub bounds: Bounds,
    /// There is one slot for each rule that the correlation uses.
    pub slots: Vec<CorrelationSlot>,
}

/// The comparisons that a correlation's measure must all pass. `None` stands for "not equal".
pub type Bounds = Vec<(Option<Comparison>, f64)>;

/// The names of the fields that a correlation takes from the events of one of its rules.
#[derive(Debug)]
pub struct CorrelationSlot {
    pub group_by: Vec<Arc<str>>,
    pub measured: Option<Arc<str>>,
}

/// What a correlation works out over a window.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Measure {
    Requests,
    DistinctValues,
    DistinctRules,
    /// How many of its rules, from the first on, have matched one after the other.
    RulesInOrder,
    Sum,
    Average,
    /// The percentile is from 0 to 100.
    Percentile(f64),
}

#[derive(Debug)]
pub struct RuleSet {
    /// The rule at each index has the condition at that index of `conditions`.
    pub(super) rules: Vec<EventRule>,
    pub(super) conditions: Arc<Conditions>,
    pub(super) correlations: Vec<Correlation>,
    /// Whether only the first of Falco's rules that matches an event fires.
    pub(super) first_match: bool,
}

impl EventRule {
    pub fn is_falco(&self) -> bool {
        self.trigger.about.origin == RuleOrigin::Falco
    }
}

impl RuleSet {
    /// Lets a row pass if a rule may match it.
    pub fn row_filter(&self) -> RowFilter {
        RowFilter::Conditions(Sieve::new(self.conditions.clone()).into())
    }

    /// The title and severity of each rule that raises alerts.
    pub fn alerting(&self) -> impl Iterator<Item = (&str, Severity)> {
        let triggers = self.rules.iter().map(|rule| &rule.trigger);
        let triggers = triggers.chain(self.correlations.iter().map(|it| &it.trigger));
        let alerting = triggers.filter(|trigger| trigger.raises_alerts);
        alerting.map(|trigger| (trigger.about.title.as_str(), trigger.about.severity))
    }
}
