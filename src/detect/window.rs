//! The requests of one group of one correlation, and the measure of a window that slides over them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::alert::MAX_AUDIT_IDS;
use super::rule::{Correlation, CorrelationSpec, Measure};

/// A group with fewer entries recomputes its tally each time, which saves the memory to keep it.
const KEEPS_TALLY_FROM: usize = 16;

/// A sum is recomputed when a larger number than this leaves the window. Such a number, which a
/// caller can send, rounds away the smaller summands, and subtracting it does not restore them.
const MAX_EXACT_SUMMAND: f64 = 1e10;

/// One request in a window. State folders store it, so its fields keep their names and meanings.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WindowEntry {
    pub time: i64,
    /// What the measure is of: a value's hash, a rule's slot, or the bits of a number.
    pub value: u64,
    /// The key under which the request was counted.
    pub counted_as: u128,
    pub audit_ids: Arc<[Arc<str>]>,
    /// The entry's sequence number in the input.
    #[serde(skip)]
    pub arrival: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WindowGroup {
    /// The entries are sorted by time.
    pub entries: VecDeque<WindowEntry>,
    /// The times of the group's alerts, in order.
    pub alerted: Vec<i64>,
    #[serde(skip)]
    tally: Option<Box<WindowTally>>,
}

/// A window in which the correlation's condition holds.
pub struct MatchedWindow {
    /// The last entry of the window.
    pub end: WindowEntry,
    pub measured: f64,
    /// Whether the group has no alert yet within one timespan of this window's end.
    pub is_new_alert: bool,
    pub audit_ids: Vec<Arc<str>>,
}

/// The measure of a range of entries. Moving the range by one entry takes one step at any width.
#[derive(Debug, Default)]
struct WindowTally {
    range: Range<usize>,
    sum: f64,
    /// How often each value occurs. Only for rules in order is the time part of the key.
    counts: BTreeMap<(u64, i64), usize>,
    sorted: Vec<f64>,
}

impl WindowGroup {
    /// Adds `entry`, and gives the windows with it in which the condition holds. An entry in order
    /// is in one window, which ends with it. A late one is also in those that end after it.
    pub fn add(&mut self, entry: WindowEntry, correlation: &Correlation) -> Vec<MatchedWindow> {
        let CorrelationSpec { measure, timespan, .. } = correlation.spec;
        let (time, mut tally) = (entry.time, self.tally.take().unwrap_or_default());
        let place = self.count_while(self.entries.len(), |known| known.time <= time);
        if place <= tally.range.start {
            tally.range = tally.range.start + 1..tally.range.end + 1;
        } else if place < tally.range.end {
            tally.change(&entry, measure, true);
            tally.range.end += 1;
        }
        if self.entries.is_empty() {
            self.entries.reserve_exact(1);
        }
        self.entries.insert(place, entry);

        let mut found = Vec::new();
        let mut end = place;
        let (value, counts_values) = (
            self.entries[place].value,
            matches!(measure, Measure::DistinctValues | Measure::DistinctRules),
        );
        while let Some(last) = self.entries.get(end).filter(|last| last.time - time <= timespan) {
            // All windows from the next entry with the same value on have had that value already.
            if counts_values && end > place && last.value == value {
                break;
            }
            let quiet_until = self.quiet_until(last.time, timespan);
            let feeds_others = end == place && !correlation.trigger.feeds.is_empty();
            if let Some(until) = quiet_until.filter(|_| !feeds_others) {
                end = self.count_while(self.entries.len(), |known| known.time <= until);
                continue;
            }
            let start =
                self.count_while(tally.range.start, |known| last.time - known.time > timespan);
            tally.move_to(start..end + 1, &self.entries, measure);
            let measured = tally.measured(measure);
            if correlation.spec.accepts(measured) {
                let is_new_alert = quiet_until.is_none();
                if is_new_alert {
                    let later = self.alerted.partition_point(|&known| known < last.time);
                    self.alerted.insert(later, last.time);
                }
                let audit_ids = self.audit_ids(start..end + 1);
                found.push(MatchedWindow { end: last.clone(), measured, is_new_alert, audit_ids });
            }
            end += 1;
        }
        self.tally = (self.entries.len() >= KEEPS_TALLY_FROM).then_some(tally);
        found
    }

    /// How many leading entries pass `is_early`. For events in order the answer is close to
    /// `guess`, which spares a binary search.
    fn count_while(&self, guess: usize, is_early: impl Fn(&WindowEntry) -> bool) -> usize {
        let is_answer = |&count: &usize| {
            (count == 0 || self.entries.get(count - 1).is_some_and(&is_early))
                && !self.entries.get(count).is_some_and(&is_early)
        };
        let nearby = (guess..guess + 3).find(is_answer);
        nearby.unwrap_or_else(|| self.entries.partition_point(&is_early))
    }

    /// An alert suppresses others for one timespan. Returns when that ends, if it covers `time`.
    fn quiet_until(&self, time: i64, timespan: i64) -> Option<i64> {
        let near = self.alerted.partition_point(|&known| time - known > timespan);
        self.alerted.get(near).filter(|&&known| known - time <= timespan).map(|it| it + timespan)
    }

    fn audit_ids(&self, range: Range<usize>) -> Vec<Arc<str>> {
        let latest = self.entries.range(range).rev().take(MAX_AUDIT_IDS);
        let mut seen = foldhash::HashSet::default();
        let ids = latest.flat_map(|entry| entry.audit_ids.iter().rev());
        let mut ids =
            Vec::from_iter(ids.filter(|id| seen.insert(*id)).take(MAX_AUDIT_IDS).cloned());
        ids.reverse();
        ids
    }

    /// A copy of the entries and alerts from the time `from` on, or `None` if no entry is left.
    pub fn since(&self, from: i64) -> Option<Self> {
        let first = self.entries.partition_point(|entry| entry.time < from);
        (first < self.entries.len()).then(|| Self {
            entries: self.entries.range(first..).cloned().collect(),
            alerted: self.alerted.iter().copied().filter(|&time| time >= from).collect(),
            tally: None,
        })
    }

    pub fn retain(&mut self, timespan: i64, keep: impl FnMut(&WindowEntry) -> bool) {
        self.entries.retain(keep);
        self.entries.shrink_to_fit();
        self.tally = None;
        let first = self.entries.front().map_or(i64::MAX, |first| first.time);
        self.alerted.retain(|&time| first.saturating_sub(time) <= timespan);
    }
}

impl WindowTally {
    fn move_to(&mut self, to: Range<usize>, entries: &VecDeque<WindowEntry>, measure: Measure) {
        if to.start >= self.range.end || to.end <= self.range.start {
            *self = Self { range: to.start..to.start, ..Self::default() };
        }
        let from = std::mem::replace(&mut self.range, to.clone());
        if measure == Measure::Requests {
            return;
        }
        for index in (to.start..from.start).chain(from.end..to.end) {
            self.change(&entries[index], measure, true);
        }
        let mut has_lost_digits = false;
        for index in (from.start..to.start).chain(to.end..from.end) {
            self.change(&entries[index], measure, false);
            has_lost_digits |= f64::from_bits(entries[index].value).abs() > MAX_EXACT_SUMMAND;
        }
        if has_lost_digits && matches!(measure, Measure::Sum | Measure::Average) {
            self.sum = entries.range(to).map(|entry| f64::from_bits(entry.value)).sum();
        }
    }

    fn change(&mut self, entry: &WindowEntry, measure: Measure, is_added: bool) {
        let number = f64::from_bits(entry.value);
        match measure {
            Measure::Requests => {}
            Measure::Sum | Measure::Average => self.sum += if is_added { number } else { -number },
            Measure::Percentile(_) => {
                let place = self.sorted.partition_point(|&known| known < number);
                if is_added {
                    self.sorted.insert(place, number);
                } else {
                    self.sorted.remove(place);
                }
            }
            Measure::DistinctValues | Measure::DistinctRules | Measure::RulesInOrder => {
                let time = if measure == Measure::RulesInOrder { entry.time } else { 0 };
                let count = self.counts.entry((entry.value, time)).or_default();
                *count = if is_added { *count + 1 } else { *count - 1 };
                if *count == 0 {
                    self.counts.remove(&(entry.value, time));
                }
            }
        }
    }

    fn measured(&self, measure: Measure) -> f64 {
        match measure {
            Measure::Requests => self.range.len() as f64,
            Measure::DistinctValues | Measure::DistinctRules => self.counts.len() as f64,
            Measure::Sum => self.sum,
            Measure::Average => self.sum / self.range.len() as f64,
            Measure::Percentile(percent) => {
                let rank = (self.sorted.len() - 1) as f64 * percent / 100.0;
                let (below, above) =
                    (self.sorted[rank as usize], self.sorted[rank.ceil() as usize]);
                below + (above - below) * rank.fract()
            }
            Measure::RulesInOrder => {
                let (mut slot, mut from) = (0, i64::MIN);
                while let Some((&(_, time), _)) =
                    self.counts.range((slot, from)..=(slot, i64::MAX)).next()
                {
                    (slot, from) = (slot + 1, time + 1);
                }
                slot as f64
            }
        }
    }
}

impl CorrelationSpec {
    fn accepts(&self, measured: f64) -> bool {
        self.bounds.iter().all(|&(order, bound)| match (order, measured.partial_cmp(&bound)) {
            (Some(order), Some(found)) => order.allows(found),
            (None, Some(found)) => found.is_ne(),
            (_, None) => false,
        })
    }
}
