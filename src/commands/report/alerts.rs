//! The alerts and the incidents of the rules, summed up in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::counts::RequestCounts;
use crate::commands::detect::TimeOrder;
use crate::commands::detect::incidents::{Incident, Incidents};
use crate::detect::{Alert, Alerter, Severity};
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

pub type AlertRow<'a> = (&'a AlertKey, &'a AlertSum);

#[derive(Default)]
pub struct Alerts {
    rows: BTreeMap<AlertKey, AlertSum>,
    rows_of_kind: BTreeMap<(String, CallerKind), usize>,
    /// The worst comes first.
    pub incidents: Vec<Incident>,
    pub raised: u64,
    /// The alerts that were routine or repeats, and so are not among those raised.
    pub lowered: u64,
    pub left_out: u64,
    /// The alerts that are in no incident, because there were too many of those.
    pub without_incident: u64,
    /// The rules that needed a body where the log had none.
    pub lacking_bodies: BTreeSet<String>,
    /// The rules that count requests over time, and had to forget some.
    pub incomplete: BTreeSet<String>,
    /// The time before which the baseline was too young to call anything new, if events were.
    pub too_young_until: Option<i64>,
    pub is_baseline_full: bool,
}

impl Alerts {
    pub fn of(order: &mut TimeOrder) -> Result<Self> {
        let (mut alerts, mut alerter, mut incidents) = <(Self, Alerter, Incidents)>::default();
        order.release(|block| {
            let raised = alerter.raise(block);
            incidents.add(&raised);
            alerts.raised += raised.alerts.len() as u64;
            alerts.lowered += raised.withheld.len() as u64;
            raised.alerts.into_iter().for_each(|alert| alerts.add(alert));
            Ok(())
        })?;
        Ok(Self {
            without_incident: incidents.left_out,
            incidents: incidents.ranked(),
            lacking_bodies: alerter.take_blind(),
            incomplete: alerter.take_incomplete(),
            too_young_until: alerter.too_young_until(),
            is_baseline_full: alerter.is_full(),
            ..alerts
        })
    }

    fn add(&mut self, alert: Alert) {
        let counts = RequestCounts { requests: 1, ..RequestCounts::at(alert.time) };
        let (severity, rule) = (alert.severity, alert.rule().to_owned());
        let audit_id = alert.audit_ids.first().cloned().unwrap_or_default();
        let key = AlertKey { rule, user: alert.requester.user, message: alert.message };
        if let Some(sum) = self.rows.get_mut(&key) {
            sum.severity = severity.max(sum.severity);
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

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The number of rules that have a row.
    pub fn rules(&self) -> usize {
        BTreeSet::from_iter(self.rows.keys().map(|key| &key.rule)).len()
    }

    /// At most `limit` rows, by severity. Within one severity, controllers come last, and otherwise
    /// the earliest alert comes first. Rules take turns for the places, and so do the users of a
    /// rule, so that the many alerts of one never push out the only one of another.
    pub fn chosen(&self, limit: usize) -> Vec<AlertRow<'_>> {
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by_key(|(key, sum)| {
            let is_controller = CallerKind::of(&key.user) == CallerKind::Controller;
            (Reverse(sum.severity), is_controller, sum.counts.first)
        });
        let mut places = Vec::from_iter(0..rows.len());
        take_turns(&mut places, |place| (&rows[place].0.rule, &rows[place].0.user));
        take_turns(&mut places, |place| &rows[place].0.rule);
        places.truncate(limit);
        places.sort_unstable();
        places.into_iter().map(|place| rows[place]).collect()
    }
}

/// Puts the first of each group before the second of any, and so on.
fn take_turns<G: Ord>(places: &mut [usize], group_of: impl Fn(usize) -> G) {
    let mut seen = BTreeMap::<G, usize>::new();
    let turns = BTreeMap::from_iter(places.iter().map(|&place| {
        (place, *seen.entry(group_of(place)).and_modify(|turn| *turn += 1).or_default())
    }));
    places.sort_by_key(|place| turns[place]);
}
