//! The result of a replay, in the shape of its JSON.

use std::cmp::Reverse;

use serde::Serialize;

use super::blind_spots::{BlindSpot, blind_spots};
use super::describe::describe_rule;
use super::{Amount, LogVolume, PolicyReplay, ReplayNotes};
use crate::commands::resource::resource_name;
use crate::event::time::MICROS_PER_DAY;
use crate::query::aggregator::Aggregator;

#[derive(Serialize)]
pub struct ReplayReport {
    #[serde(flatten)]
    pub(super) total: KeptTotal,
    /// The time from the first event to the last.
    pub(super) seconds: f64,
    pub(super) rules: Vec<RuleVolume>,
    pub(super) unmatched: LogVolume,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) against: Option<PolicyComparison>,
}

#[derive(Serialize)]
pub(super) struct KeptTotal {
    #[serde(flatten)]
    pub volume: LogVolume,
    pub lower_bound: bool,
    /// The rate is `None` for a log that covers less than a second.
    pub kept_per_day: Option<DailyRate>,
}

#[derive(Serialize)]
pub(super) struct DailyRate {
    pub events: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub(super) struct RuleVolume {
    /// The rule's number, counted from 1.
    pub rule: usize,
    pub line: usize,
    pub level: &'static str,
    /// What the rule matches, in words.
    pub description: String,
    #[serde(flatten)]
    pub volume: LogVolume,
}

#[derive(Serialize)]
pub(super) struct PolicyComparison {
    #[serde(flatten)]
    pub total: KeptTotal,
    pub stops: ChangeRows,
    pub starts: ChangeRows,
    pub lowers: ChangeRows,
    pub raises: ChangeRows,
    pub blind_spots: Vec<BlindSpot>,
}

#[derive(Serialize)]
pub(super) struct ChangeRows {
    #[serde(flatten)]
    pub total: Amount,
    /// The rows with the most requests come first.
    pub rows: Vec<ChangeRow>,
    /// What is in the total but in no row, because there were too many.
    pub unlisted: Option<Amount>,
}

#[derive(Serialize)]
pub(super) struct ChangeRow {
    pub user: String,
    pub verb: String,
    /// The resource, or the path of a non-resource request.
    pub resource: String,
    #[serde(flatten)]
    pub amount: Amount,
}

impl ReplayReport {
    pub fn new(replay: &PolicyReplay, notes: &ReplayNotes) -> Self {
        let micros = notes.period.micros();
        let volume_of = |rule| notes.rules.get(&rule).copied().unwrap_or_default();
        let mut all = LogVolume::default();
        notes.rules.values().for_each(|&volume| all += volume);
        let rules = replay.policy.rules().iter().enumerate().map(|(position, rule)| RuleVolume {
            rule: position + 1,
            line: rule.line,
            level: rule.level.name(),
            description: describe_rule(rule),
            volume: volume_of(Some(position)),
        });
        let against = replay.against.as_ref().map(|old| {
            let [stops, starts, lowers, raises] = notes.changes.each_ref().map(ChangeRows::new);
            let blind_spots = blind_spots(old, &replay.policy, &notes.old_rules);
            let total = KeptTotal::new(notes.old, micros);
            PolicyComparison { total, stops, starts, lowers, raises, blind_spots }
        });
        Self {
            total: KeptTotal::new(all, micros),
            seconds: micros as f64 / 1e6,
            rules: rules.collect(),
            unmatched: volume_of(None),
            against,
        }
    }
}

impl KeptTotal {
    fn new(volume: LogVolume, micros: i64) -> Self {
        let daily =
            |count: u64| (count as f64 * MICROS_PER_DAY as f64 / micros as f64).round() as u64;
        let kept_per_day = (micros >= 1_000_000).then(|| DailyRate {
            events: daily(volume.kept_events),
            bytes: daily(volume.kept_bytes),
        });
        Self { volume, lower_bound: volume.lacking_bodies > 0, kept_per_day }
    }
}

impl ChangeRows {
    fn new(breakdown: &Aggregator<Amount>) -> Self {
        let mut total = breakdown.rest.unwrap_or_default();
        let mut rows = Vec::new();
        for ([user, verb, group, resource, subresource], &amount) in breakdown.sorted_rows() {
            let resource = resource_name([group, resource, subresource]);
            rows.push(ChangeRow { user: user.into(), verb: verb.into(), resource, amount });
            total += amount;
        }
        rows.sort_by_key(|row| Reverse((row.amount.requests, row.amount.bytes)));
        Self { total, rows, unlisted: breakdown.rest }
    }
}
