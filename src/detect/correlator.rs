//! Feeds matched events into the windows of correlations, and makes alerts of the windows that match.

use std::collections::VecDeque;
use std::sync::Arc;

use super::alert::Alert;
use super::matched::{MatchedEvent, WatchedValue};
use super::recent::RecentRequests;
use super::rule::{Correlation, CorrelationSlot, Feed, Measure, RuleSet, Trigger};
use super::template::Shown;
use super::window::{MatchedWindow, WindowEntry};
use super::windows::Windows;
use crate::sys::hash::key_of;

/// A window keeps no more of an audit ID than this, since a caller can choose a very long one.
const MAX_AUDIT_ID_BYTES: usize = 64;

/// A request, or a window of another correlation, on its way into a correlation.
struct CorrelationInput {
    feed: Feed,
    request: u128,
    time: i64,
    audit_ids: Arc<[Arc<str>]>,
}

/// What one event has led to.
#[derive(Default)]
pub struct Correlated<'r> {
    pub alerts: Vec<(&'r Trigger, Alert)>,
    /// The correlations that needed requests which they had dropped.
    pub incomplete: Vec<&'r Trigger>,
}

/// Adds the event to the correlations in `feeds`, and their matches to those that use them.
pub fn correlate<'r>(
    (windows, recent): (&mut Windows, &mut RecentRequests),
    rules: &'r RuleSet,
    feeds: &[Feed],
    matched: &MatchedEvent,
    watched: &[WatchedValue],
) -> Correlated<'r> {
    let mut found = Correlated::default();
    let Some(time) = matched.time else { return found };
    let mut inputs = VecDeque::from_iter(feeds.iter().map(|&feed| {
        let audit_ids = [shortened(&matched.audit_id)].into();
        CorrelationInput { feed, request: matched.request, time, audit_ids }
    }));
    while let Some(input) = inputs.pop_front() {
        let correlation = &rules.correlations[input.feed.correlation];
        let trigger = &correlation.trigger;
        let Some((group, entry)) = entry_of(correlation, &input, watched) else { continue };
        if matched.only_teaches && !trigger.learns
            || !recent.note(entry.counted_as, matched.has_ended)
        {
            continue;
        }
        let added = windows.add(correlation, group, entry);
        found.incomplete.extend(added.is_incomplete.then_some(trigger));
        for window in added.matched {
            inputs.extend(trigger.feeds.iter().map(|&feed| CorrelationInput {
                feed,
                request: window.end.counted_as,
                time: window.end.time,
                audit_ids: window.audit_ids[..].into(),
            }));
            if window.is_new_alert && trigger.raises_alerts {
                let alert = alert_of(correlation, input.feed.slot, window, matched, watched);
                found.alerts.push((trigger, alert));
            }
        }
    }
    found
}

fn shortened(id: &Arc<str>) -> Arc<str> {
    match id.len() {
        ..=MAX_AUDIT_ID_BYTES => id.clone(),
        _ => format!("{}…", &id[..id.floor_char_boundary(MAX_AUDIT_ID_BYTES)]).into(),
    }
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
    let measured = Option::<Vec<_>>::from_iter(measured.iter().map(|name| find(watched, name)))?;
    // A request that meets two of the rules is still one request, unless rules are what is counted.
    let (value, role) = match correlation.spec.measure {
        Measure::Requests => (0, 0),
        Measure::DistinctRules | Measure::RulesInOrder => (slot, slot),
        Measure::DistinctValues => {
            let keys = measured.iter().map(|value| value.key);
            let key = keys.reduce(|one, other| key_of([one, other].map(u128::to_le_bytes)))? as u64;
            (key, key)
        }
        _ => (measured.first()?.number?, 0),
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
        reach: correlation.spec.timespan,
        about: correlation.trigger.about.clone(),
        message,
        severity: correlation.trigger.about.severity,
        is_lowered: false,
        context: Vec::new(),
        requester: matched.requester.clone(),
        audit_ids: window.audit_ids,
        outcome: None,
        fields: group.into_iter().map(|(name, text)| (name, Shown::One(text))).collect(),
    }
}
