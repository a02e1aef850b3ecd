//! Rules as they are run, whichever language they were written in.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::baseline::{self, BaselineUse, Key};
use super::problems::RulePlace;
use super::template::Template;
use crate::field::Field;
use crate::select::RowFilter;
use crate::select::condition::{Comparison, Conditions, Expr, Sieve};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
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
    /// Without one, all alerts are raised but those that the baseline has lowered.
    pub min_severity: Option<Severity>,
    pub first_match: bool,
    /// Whether alerts will be joined into incidents, which needs requests that match no rule.
    pub finds_handovers: bool,
}

/// The default is to run all built-in rules.
impl Default for RuleConfig {
    fn default() -> Self {
        let (sources, disabled) = (vec!["builtin".into()], Vec::new());
        Self { sources, disabled, min_severity: None, first_match: false, finds_handovers: false }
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
    /// An alert has the severity of the first of these conditions that holds, and else `severity`.
    pub levels: Vec<(Expr, Severity)>,
    pub baseline: Option<BaselineUse>,
}

impl RuleInfo {
    pub fn severities(&self) -> impl Iterator<Item = Severity> {
        self.levels.iter().map(|&(_, severity)| severity).chain([self.severity])
    }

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
    /// Whether it uses the baseline, or feeds a correlation that does.
    pub learns: bool,
}

impl Trigger {
    pub fn baseline_key(&self) -> Key {
        Key::of(self.key.to_le_bytes())
    }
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
    /// The condition of a rule of novelty. Nearly any event meets that, so it is evaluated only for
    /// the first sightings, and the rule's place among the other conditions is empty.
    pub for_sightings: Option<Expr>,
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
    /// Only distinct values can be of several fields.
    pub measured: Vec<Arc<str>>,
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
    pub(super) min_severity: Option<Severity>,
    /// Whether a rule uses the baseline.
    pub(super) learns: bool,
    pub(super) finds_handovers: bool,
}

impl EventRule {
    pub fn is_falco(&self) -> bool {
        self.trigger.about.origin == RuleOrigin::Falco
    }
}

impl RuleSet {
    /// A row is needed if it may pass one of these.
    pub fn row_filters(&self) -> Vec<RowFilter> {
        let for_rules = RowFilter::Conditions(Sieve::new(self.conditions.clone()).into());
        let for_baseline = self.needs_sightings().then(baseline::row_filters);
        for_baseline.into_iter().flatten().chain([for_rules]).collect()
    }

    pub fn learns(&self) -> bool {
        self.learns
    }

    pub(super) fn needs_sightings(&self) -> bool {
        self.learns || self.finds_handovers
    }

    /// Whether an alert can depend on the events before it.
    pub fn depends_on_order(&self) -> bool {
        self.needs_sightings() || !self.correlations.is_empty()
    }

    /// Whether an alert is to be passed on.
    pub fn shows(&self, severity: Severity, is_lowered: bool) -> bool {
        self.min_severity.map_or(!is_lowered, |least| severity >= least)
    }

    /// What is known of each rule that raises alerts.
    pub fn alerting(&self) -> impl Iterator<Item = &RuleInfo> {
        let triggers = self.rules.iter().map(|rule| &rule.trigger);
        let triggers = triggers.chain(self.correlations.iter().map(|it| &it.trigger));
        triggers.filter(|trigger| trigger.raises_alerts).map(|trigger| &*trigger.about)
    }
}
