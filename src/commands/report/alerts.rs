//! The alerts of the built-in rules, summed up in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::counts::RequestCounts;
use crate::detect::{Alert, Alerter, MatchedEvents, Severity};
use crate::request::CallerKind;

/// The limit applies to each rule and kind of caller, so that a flood of one kind hides no other.
const MAX_ROWS_OF_A_KIND: usize = 100;

/// Alerts with the same key share one row.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct AlertKey {
    pub rule: String,
    pub user: Arc<str>,
    pub message: String,
}

pub struct AlertSum {
    pub severity: Severity,
    /// Each alert counts as one of `requests`.
    pub counts: RequestCounts,
    /// The audit ID of the earliest alert.
    pub audit_id: Arc<str>,
}

#[derive(Default)]
pub struct Alerts {
    alerter: Alerter,
    rows: BTreeMap<AlertKey, AlertSum>,
    rows_of_kind: BTreeMap<(String, CallerKind), usize>,
    pub raised: u64,
    pub left_out: u64,
    /// The rules that needed a body where the log had none.
    pub lacking_bodies: BTreeSet<String>,
    /// The rules that count requests over time, and had to forget some.
    pub incomplete: BTreeSet<String>,
}

impl Alerts {
    /// Takes the matched events of each block, in input order.
    pub fn add(&mut self, matched: MatchedEvents) {
        for alert in self.alerter.alerts(matched) {
            self.add_alert(alert);
        }
        self.lacking_bodies.append(&mut self.alerter.take_blind());
        self.incomplete.append(&mut self.alerter.take_incomplete());
    }

    fn add_alert(&mut self, alert: Alert) {
        self.raised += 1;
        let counts = RequestCounts { requests: 1, ..RequestCounts::at(alert.time) };
        let (severity, rule) = (alert.severity(), alert.rule().to_owned());
        let audit_id = alert.audit_ids.first().cloned().unwrap_or_default();
        let key = AlertKey { rule, user: alert.user, message: alert.message };
        if let Some(sum) = self.rows.get_mut(&key) {
            if counts.first < sum.counts.first {
                sum.audit_id = audit_id;
            }
            return sum.counts.add(&counts);
        }
        let rows =
            self.rows_of_kind.entry((key.rule.clone(), CallerKind::of(&key.user))).or_default();
        if *rows == MAX_ROWS_OF_A_KIND {
            self.left_out += 1;
        } else {
            *rows += 1;
            self.rows.insert(key, AlertSum { severity, counts, audit_id });
        }
    }

    /// Sorts the rows by severity. Within one severity, controllers come last, and otherwise the
    /// earliest alert comes first.
    pub fn sorted(&self) -> Vec<(&AlertKey, &AlertSum)> {
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|(key, sum)| {
            let is_controller = CallerKind::of(&key.user) == CallerKind::Controller;
            (Reverse(sum.severity), is_controller, sum.counts.first)
        });
        rows
    }
}
