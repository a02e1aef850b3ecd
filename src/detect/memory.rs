//! All that the alerter needs from earlier events, as it keeps it and as a state folder has it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::baseline::{Baseline, Key};
use super::matched::MatchedEvent;
use super::rule::{RuleSet, Trigger};
use super::windows::{SavedWindows, Windows};
use crate::event::time::MICROS_PER_DAY;

/// The token controller fills in a Secret within moments, unless it is down.
const MAX_WAIT: i64 = 600_000_000;
const MAX_WAITING: usize = 500;

#[derive(Default)]
pub struct AlerterMemory {
    pub(super) windows: Windows,
    pub(super) baseline: Baseline,
    waiting: VecDeque<WaitingSecret>,
    logs: BTreeMap<String, LogTime>,
    /// Changes whenever the result of [`Self::save`] may have changed.
    pub(super) version: u64,
}

/// The creation of a Secret, which raises an alert if the Secret is then filled with a token.
#[derive(Serialize, Deserialize)]
struct WaitingSecret {
    /// The key of the rule, since its place may change with a reload.
    rule: u128,
    created: MatchedEvent,
}

/// How far one live log has been read.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct LogTime {
    time: i64,
    /// The time of the log that was furthest ahead at that moment.
    of_leader: i64,
}

/// State folders store this, so its fields keep their names and meanings.
#[derive(Serialize, Deserialize)]
struct SavedMemory<B, W, L> {
    windows: SavedWindows,
    baseline: B,
    waiting: W,
    logs: L,
}

impl AlerterMemory {
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn save(&self) -> serde_json::Result<Box<RawValue>> {
        let windows = self.windows.save(self.logs.values().map(|log| log.time).min());
        let Self { baseline, waiting, logs, .. } = self;
        to_raw_value(&SavedMemory { windows, baseline, waiting, logs })
    }

    pub fn restore(saved: &RawValue) -> serde_json::Result<Self> {
        // Format 2 of the state has only the list of windows.
        if saved.get().starts_with('[') {
            let windows = Windows::restore(serde_json::from_str(saved.get())?);
            return Ok(Self { windows, ..Self::default() });
        }
        let SavedMemory { windows, baseline, waiting, logs } = serde_json::from_str(saved.get())?;
        Ok(Self { windows: Windows::restore(windows), baseline, waiting, logs, version: 0 })
    }

    /// Notes that the live log `name` has got to `time`. The windows are saved from where the log is
    /// that lags most, unless that has been silent while the others went on for a day.
    pub fn note_log(&mut self, name: &str, time: i64) {
        let of_leader = self.logs.values().map(|log| log.time).fold(time, i64::max);
        self.logs.insert(name.to_owned(), LogTime { time, of_leader });
        self.logs.retain(|_, log| of_leader.saturating_sub(log.of_leader) < MICROS_PER_DAY);
    }

    pub(super) fn let_wait(&mut self, trigger: &Trigger, created: MatchedEvent) {
        let now = created.time.unwrap_or_default();
        let is_over = |it: &WaitingSecret| now - it.created.time.unwrap_or_default() > MAX_WAIT;
        while self.waiting.len() >= MAX_WAITING || self.waiting.front().is_some_and(is_over) {
            self.waiting.pop_front();
        }
        self.waiting.push_back(WaitingSecret { rule: trigger.key, created });
    }

    /// The latest creation of the Secret with the first of `keys` that has one.
    pub(super) fn take_waiting(&mut self, keys: [Key; 2], rules: &RuleSet) -> Option<MatchedEvent> {
        let secret = |it: &WaitingSecret| it.created.behaviour.as_ref()?.unseen_secret();
        let place = |key| self.waiting.iter().rposition(|it| secret(it) == Some(key));
        let WaitingSecret { rule, mut created } =
            self.waiting.remove(keys.into_iter().find_map(place)?)?;
        let rule = rules.rules.iter().position(|it| it.trigger.key == rule)?;
        created.hits.iter_mut().for_each(|hit| hit.rule = rule);
        Some(created)
    }
}
