//! Turns sightings into alerts, in the order of the input.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::alert::Alert;
use super::recent::RecentRequests;
use super::rule::{Correlation, CorrelationSlot, Feed, Measure, RuleSet};
use super::rule_matcher::{Hit, MatchedEvent, MatchedEvents, WatchedValue};
use super::template::Shown;
use super::window::{Met, WindowEntry};
use super::windows::{SavedWindows, Windows};
use crate::event::Stage;
use crate::sys::hash::key_of;

#[derive(Default)]
pub struct Alerter {
    recent: RecentRequests,
    windows: Windows,
    /// Those of the last sightings, by which a reload is noticed.
    rules: Option<Arc<RuleSet>>,
    blind: Reported,
    incomplete: Reported,
}

/// Titles of rules, of which each is handed out once.
#[derive(Default)]
struct Reported {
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

impl Reported {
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

    /// [`Self::save`] gives the same until this changes.
    pub fn version(&self) -> u64 {
        self.windows.version()
    }

    /// The rules that have lacked a body that they need, less those that an earlier call gave.
    pub fn take_blind(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.blind.new)
    }

    /// The correlations that had to forget requests that they later needed, likewise.
    pub fn take_incomplete(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.incomplete.new)
    }

    pub fn alerts(&mut self, sightings: MatchedEvents) -> Vec<Alert> {
        let MatchedEvents { rules, list, blind, .. } = sightings;
        if !self.rules.as_ref().is_some_and(|known| Arc::ptr_eq(known, &rules)) {
            self.windows.keep_those_of(&rules);
            self.rules = Some(rules.clone());
        }
        blind.into_iter().for_each(|rule| self.blind.add(&rules.rules[rule].trigger.about.title));

        let mut alerts = Vec::new();
        for mut sighting in list {
            for Hit { rule, message, fields, watched } in std::mem::take(&mut sighting.hits) {
                let (is_falco, trigger) =
                    (rules.rules[rule].is_falco(), &rules.rules[rule].trigger);
                // Falco's rules fire at each stage. Both keys are hashes, so this one is too.
                let stage = sighting.stage.filter(|_| is_falco).map_or(0, |it| it as u128 + 1);
                let id = (trigger.key ^ sighting.request).wrapping_add(stage);
                if trigger.raises_alerts && (is_falco || self.recent.note(id, has_ended(&sighting)))
                {
                    alerts.push(Alert {
                        id,
                        time: sighting.time,
                        about: trigger.about.clone(),
                        message,
                        user: sighting.user.clone(),
                        audit_ids: vec![sighting.audit_id.clone()],
                        outcome: Some(sighting.outcome),
                        fields,
                    });
                }
                self.correlate(&rules, &trigger.feeds, &sighting, &watched, &mut alerts);
            }
        }
        alerts
    }

    fn correlate(
        &mut self,
        rules: &RuleSet,
        feeds: &[Feed],
        sighting: &MatchedEvent,
        watched: &[WatchedValue],
        alerts: &mut Vec<Alert>,
    ) {
        let Some(time) = sighting.time else { return };
        let mut inputs = VecDeque::from_iter(feeds.iter().map(|&feed| {
            let audit_ids = [sighting.audit_id.clone()].into();
            CorrelationInput { feed, request: sighting.request, time, audit_ids }
        }));
        while let Some(input) = inputs.pop_front() {
            let correlation = &rules.correlations[input.feed.correlation];
            let trigger = &correlation.trigger;
            let Some((group, entry)) = entry_of(correlation, &input, watched) else { continue };
            if !self.recent.note(entry.counted_as, has_ended(sighting)) {
                continue;
            }
            let added = self.windows.add(correlation, group, entry);
            if added.is_incomplete {
                self.incomplete.add(&trigger.about.title);
            }
            for met in added.met {
                inputs.extend(trigger.feeds.iter().map(|&feed| CorrelationInput {
                    feed,
                    request: met.end.counted_as,
                    time: met.end.time,
                    audit_ids: met.audit_ids[..].into(),
                }));
                if met.is_news && trigger.raises_alerts {
                    alerts.push(alert_of(correlation, input.feed.slot, met, sighting, watched));
                }
            }
        }
    }
}

fn has_ended(sighting: &MatchedEvent) -> bool {
    !matches!(sighting.stage, Some(Stage::RequestReceived | Stage::ResponseStarted))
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
    met: Met,
    sighting: &MatchedEvent,
    watched: &[WatchedValue],
) -> Alert {
    let shown = |name: &Arc<str>| Some((name.clone(), find(watched, name)?.shown.clone()));
    let group = Vec::from_iter(correlation.spec.slots[slot].group_by.iter().filter_map(shown));
    let message = correlation.spec.message.render(true, "(unknown)", |(name, _)| match &**name {
        "count" => Some(((met.measured * 1000.0).round() / 1000.0).to_string()),
        "plural" => Some(if met.measured == 1.0 { "" } else { "s" }.to_owned()),
        "group" => {
            let pairs = Vec::from_iter(group.iter().map(|(name, text)| format!("{name}={text}")));
            (!pairs.is_empty()).then(|| pairs.join(", "))
        }
        _ => shown(name).map(|(_, text)| text),
    });
    Alert {
        id: met.end.counted_as,
        time: Some(met.end.time),
        about: correlation.trigger.about.clone(),
        message,
        user: sighting.user.clone(),
        audit_ids: met.audit_ids,
        outcome: None,
        fields: group.into_iter().map(|(name, text)| (name, Shown::One(text))).collect(),
    }
}
