//! Turns matched events into alerts, in the order of the input.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::alert::Alert;
use super::recent::RecentRequests;
use super::rule::{Correlation, CorrelationSlot, Feed, Measure, RuleSet};
use super::rule_matcher::{Hit, MatchedEvent, MatchedEvents, WatchedValue};
use super::template::Shown;
use super::window::{MatchedWindow, WindowEntry};
use super::windows::{SavedWindows, Windows};
use crate::event::Stage;
use crate::sys::hash::key_of;

/// Raises one alert for each request and rule, and keeps the windows of correlations.
#[derive(Default)]
pub struct Alerter {
    recent: RecentRequests,
    windows: Windows,
    /// The rules that the last block was matched against. Other rules mean that they were reloaded.
    rules: Option<Arc<RuleSet>>,
    blind: ReportedTitles,
    incomplete: ReportedTitles,
}

/// Titles of rules to warn about. Each title is reported only once.
#[derive(Default)]
struct ReportedTitles {
    all: BTreeSet<String>,
    new: BTreeSet<String>,
}

/// A request, or a window of another correlation, on its way into a correlation.
struct CorrelationInput {
    feed: Feed,
    request: u128,
    time: i64,
    audit_ids: Arc<[Arc<str>]>,
}

impl ReportedTitles {
    fn add(&mut self, title: &str) {
        if !self.all.contains(title) {
            self.all.insert(title.to_owned());
            self.new.insert(title.to_owned());
        }
    }
}

impl Alerter {
    pub fn restore(saved: SavedWindows) -> Self {
        let mut alerter = Self { windows: Windows::restore(saved), ..Self::default() };
        for entry in alerter.windows.entries() {
            alerter.recent.note(entry.counted_as, false);
        }
        alerter
    }

    pub fn save(&self) -> SavedWindows {
        self.windows.save()
    }

    /// A number that changes whenever the result of [`Self::save`] may have changed.
    pub fn version(&self) -> u64 {
        self.windows.version()
    }

    /// The titles of the rules that needed a body that an event lacked. Each is returned once.
    pub fn take_blind(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.blind.new)
    }

    /// The titles of the correlations that needed requests they had dropped. Each is returned once.
    pub fn take_incomplete(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.incomplete.new)
    }

    pub fn alerts(&mut self, block: MatchedEvents) -> Vec<Alert> {
        let MatchedEvents { rules, list, blind, .. } = block;
        if !self.rules.as_ref().is_some_and(|known| Arc::ptr_eq(known, &rules)) {
            self.windows.retain_correlations_of(&rules);
            self.rules = Some(rules.clone());
        }
        blind.into_iter().for_each(|rule| self.blind.add(&rules.rules[rule].trigger.about.title));

        let mut alerts = Vec::new();
        for mut matched in list {
            for Hit { rule, message, fields, watched } in std::mem::take(&mut matched.hits) {
                let (is_falco, trigger) =
                    (rules.rules[rule].is_falco(), &rules.rules[rule].trigger);
                // Falco's rules fire at each stage, so the stage is part of their alerts' IDs. Both
                // keys are hashes already, so an XOR is enough to combine them.
                let stage = matched.stage.filter(|_| is_falco).map_or(0, |it| it as u128 + 1);
                let id = (trigger.key ^ matched.request).wrapping_add(stage);
                if trigger.raises_alerts && (is_falco || self.recent.note(id, has_ended(&matched)))
                {
                    alerts.push(Alert {
                        id,
                        time: matched.time,
                        about: trigger.about.clone(),
                        message,
                        user: matched.user.clone(),
                        audit_ids: vec![matched.audit_id.clone()],
                        outcome: Some(matched.outcome),
                        fields,
                    });
                }
                self.correlate(&rules, &trigger.feeds, &matched, &watched, &mut alerts);
            }
        }
        alerts
    }

    /// Adds the event to the correlations in `feeds`, and their matches to those that use them.
    fn correlate(
        &mut self,
        rules: &RuleSet,
        feeds: &[Feed],
        matched: &MatchedEvent,
        watched: &[WatchedValue],
        alerts: &mut Vec<Alert>,
    ) {
        let Some(time) = matched.time else { return };
        let mut inputs = VecDeque::from_iter(feeds.iter().map(|&feed| {
            let audit_ids = [matched.audit_id.clone()].into();
            CorrelationInput { feed, request: matched.request, time, audit_ids }
        }));
        while let Some(input) = inputs.pop_front() {
            let correlation = &rules.correlations[input.feed.correlation];
            let trigger = &correlation.trigger;
            let Some((group, entry)) = entry_of(correlation, &input, watched) else { continue };
            if !self.recent.note(entry.counted_as, has_ended(matched)) {
                continue;
            }
            let added = self.windows.add(correlation, group, entry);
            if added.is_incomplete {
                self.incomplete.add(&trigger.about.title);
            }
            for window in added.matched {
                inputs.extend(trigger.feeds.iter().map(|&feed| CorrelationInput {
                    feed,
                    request: window.end.counted_as,
                    time: window.end.time,
                    audit_ids: window.audit_ids[..].into(),
                }));
                if window.is_new_alert && trigger.raises_alerts {
                    alerts.push(alert_of(correlation, input.feed.slot, window, matched, watched));
                }
            }
        }
    }
}

fn has_ended(matched: &MatchedEvent) -> bool {
    !matches!(matched.stage, Some(Stage::RequestReceived | Stage::ResponseStarted))
}

fn find<'w>(watched: &'w [WatchedValue], name: &str) -> Option<&'w WatchedValue> {
    watched.iter().find(|each| *each.name == *name)
}

/// The key of the group, and the entry. `None` if the event lacks a field, which a later stage of
/// its request may still have.
fn entry_of(
    correlation: &Correlation,
    input: &CorrelationInput,
    watched: &[WatchedValue],
) -> Option<(u128, WindowEntry)> {
    let slot = input.feed.slot as u64;
    let CorrelationSlot { group_by, measured } = &correlation.spec.slots[input.feed.slot];
    let keys = group_by.iter().map(|name| Some(find(watched, name)?.key.to_le_bytes()));
    let group = key_of(Option::<Vec<_>>::from_iter(keys)?);
    let measured = || find(watched, measured.as_ref()?);
    // A request that meets two of the rules is still one request, unless rules are what is counted.
    let (value, role) = match correlation.spec.measure {
        Measure::Requests => (0, 0),
        Measure::DistinctRules | Measure::RulesInOrder => (slot, slot),
        Measure::DistinctValues => (measured()?.key as u64, measured()?.key as u64),
        _ => (measured()?.number?.to_bits(), 0),
    };
    let parts = [correlation.trigger.key, input.request, group, role.into()];
    let counted_as = key_of(parts.map(u128::to_le_bytes));
    let audit_ids = input.audit_ids.clone();
    Some((group, WindowEntry { time: input.time, value, counted_as, audit_ids, arrival: 0 }))
}

fn alert_of(
    correlation: &Correlation,
    slot: usize,
    window: MatchedWindow,
    matched: &MatchedEvent,
    watched: &[WatchedValue],
) -> Alert {
    let shown = |name: &Arc<str>| Some((name.clone(), find(watched, name)?.shown.clone()));
    let group = Vec::from_iter(correlation.spec.slots[slot].group_by.iter().filter_map(shown));
    let message = correlation.spec.message.render(true, "(unknown)", |(name, _)| match &**name {
        "count" => Some(((window.measured * 1000.0).round() / 1000.0).to_string()),
        "plural" => Some(if window.measured == 1.0 { "" } else { "s" }.to_owned()),
        "group" => {
            let pairs = Vec::from_iter(group.iter().map(|(name, text)| format!("{name}={text}")));
            (!pairs.is_empty()).then(|| pairs.join(", "))
        }
        _ => shown(name).map(|(_, text)| text),
    });
    Alert {
        id: window.end.counted_as,
        time: Some(window.end.time),
        about: correlation.trigger.about.clone(),
        message,
        user: matched.user.clone(),
        audit_ids: window.audit_ids,
        outcome: None,
        fields: group.into_iter().map(|(name, text)| (name, Shown::One(text))).collect(),
    }
}
