//! The groups of all correlations, within one limit on memory.
//!
//! Entries are not forgotten as time passes, since the log of a second API server goes back in
//! time. They are forgotten when there are too many, those that came first before the others.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::rule::{Correlation, RuleSet};
use super::window::{MatchedWindow, WindowEntry, WindowGroup};

/// The limit on the entries of all windows. An entry counts once for each request that it names.
pub const MAX_ENTRIES: usize = 120_000;

/// A restart keeps entries for this long beyond their timespan, for events that come late.
const SAVED_LATENESS: i64 = 600_000_000;

#[derive(Default)]
pub struct Windows {
    /// The groups by their correlation's key, which stays the same when the rules are reloaded.
    of_correlation: BTreeMap<u128, Groups>,
    arrivals: u64,
    /// The time of the entry that came last.
    latest: i64,
}

#[derive(Default)]
struct Groups {
    by_key: HashMap<u128, WindowGroup>,
    weight: usize,
    timespan: i64,
    /// The range of the times of all entries that were dropped.
    forgotten: Option<RangeInclusive<i64>>,
}

/// The windows as a state folder has them.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedWindows(Vec<SavedGroups>);

#[derive(Serialize, Deserialize)]
struct SavedGroups {
    correlation: u128,
    timespan: i64,
    groups: Vec<(u128, WindowGroup)>,
}

pub struct AddedEntry {
    pub matched: Vec<MatchedWindow>,
    /// Entries near this one in time have been forgotten, so an alert may be missing.
    pub is_incomplete: bool,
}

impl Windows {
    pub fn add(
        &mut self,
        correlation: &Correlation,
        group: u128,
        mut entry: WindowEntry,
    ) -> AddedEntry {
        if self.weight() >= MAX_ENTRIES {
            // The largest correlation loses entries, so that it cannot evict those of a quiet one.
            let largest = self.of_correlation.values_mut().max_by_key(|groups| groups.weight);
            largest.into_iter().for_each(Groups::forget_older_half);
        }
        self.arrivals += 1;
        (entry.arrival, self.latest) = (self.arrivals, entry.time);

        let groups = self.of_correlation.entry(correlation.trigger.key).or_default();
        groups.timespan = correlation.spec.timespan;
        groups.weight += entry.audit_ids.len();
        let is_incomplete = groups.forgotten.as_ref().is_some_and(|times| {
            (times.start() - groups.timespan..=times.end() + groups.timespan).contains(&entry.time)
        });
        let matched = groups.by_key.entry(group).or_default().add(entry, correlation);
        AddedEntry { matched, is_incomplete }
    }

    pub fn weight(&self) -> usize {
        self.of_correlation.values().map(|groups| groups.weight).sum()
    }

    /// Drops the groups of the correlations that `rules` does not have.
    pub fn retain_correlations_of(&mut self, rules: &RuleSet) {
        let is_known = |key: &u128| rules.correlations.iter().any(|it| it.trigger.key == *key);
        self.of_correlation.retain(|key, _| is_known(key));
    }

    /// `lagging` is the time that the slowest log has got to, if that is known.
    pub fn save(&self, lagging: Option<i64>) -> SavedWindows {
        let next = lagging.map_or(self.latest, |time| time.min(self.latest));
        let mut saved = Vec::new();
        for (&correlation, Groups { by_key, timespan, .. }) in &self.of_correlation {
            let from = next - timespan - SAVED_LATENESS;
            let recent = by_key.iter().filter_map(|(&key, group)| Some((key, group.since(from)?)));
            let groups = Vec::from_iter(recent);
            if !groups.is_empty() {
                saved.push(SavedGroups { correlation, timespan: *timespan, groups });
            }
        }
        SavedWindows(saved)
    }

    pub fn restore(saved: SavedWindows) -> Self {
        let mut windows = Self::default();
        for SavedGroups { correlation, timespan, groups } in saved.0 {
            let by_key = HashMap::from_iter(groups);
            let mut groups = Groups { by_key, timespan, ..Groups::default() };
            let mut entries =
                Vec::from_iter(groups.by_key.values_mut().flat_map(|it| &mut it.entries));
            entries.sort_by_key(|entry| entry.time);
            for entry in entries {
                windows.arrivals += 1;
                (entry.arrival, windows.latest) =
                    (windows.arrivals, entry.time.max(windows.latest));
                groups.weight += entry.audit_ids.len();
            }
            windows.of_correlation.insert(correlation, groups);
        }
        windows
    }

    pub fn entries(&self) -> impl Iterator<Item = &WindowEntry> {
        self.of_correlation.values().flat_map(Groups::entries)
    }
}

impl Groups {
    fn entries(&self) -> impl Iterator<Item = &WindowEntry> {
        self.by_key.values().flat_map(|group| &group.entries)
    }

    fn forget_older_half(&mut self) {
        let mut arrivals = Vec::from_iter(self.entries().map(|entry| entry.arrival));
        let middle = arrivals.len() / 2;
        let last_forgotten = *arrivals.select_nth_unstable(middle).1;
        let Self { by_key, weight, timespan, forgotten } = self;
        by_key.retain(|_, group| {
            group.retain(*timespan, |&WindowEntry { time, arrival, ref audit_ids, .. }| {
                if arrival <= last_forgotten {
                    let (start, end) = forgotten.take().unwrap_or(time..=time).into_inner();
                    *forgotten = Some(start.min(time)..=end.max(time));
                    *weight -= audit_ids.len();
                }
                arrival > last_forgotten
            });
            !group.entries.is_empty()
        });
        by_key.shrink_to_fit();
    }
}
