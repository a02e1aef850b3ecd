//! The profile of each caller, within one limit on memory.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::calendar::LEARNING_HOURS;
use super::facts::{Facts, Hour, Key};

const MAX_CALLERS: usize = 50_000;
const MAX_FACTS: usize = 400_000;

/// A caller that makes up clients or namespaces evicts only its own facts, and so gets more alerts.
const MAX_FACTS_OF_CALLER: usize = 7_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    /// When the caller was first known to exist.
    pub since: Hour,
    /// Its first and its last request. An account that has never called has neither.
    pub active: Option<(Hour, Hour)>,
    /// When it last woke, and after how many days.
    pub woke: Option<(Hour, u32)>,
    /// The longest pause so far, in days.
    pub longest_pause: u32,
    pub facts: Facts<MAX_FACTS_OF_CALLER>,
}

impl Profile {
    pub fn is_known(&self, hour: Hour) -> bool {
        hour >= self.since + LEARNING_HOURS
    }

    /// Whether it has been calling for a day, so that its networks and clients are known.
    pub fn has_habits(&self, hour: Hour) -> bool {
        self.active.is_some_and(|(first, _)| hour >= first + LEARNING_HOURS)
    }

    /// The lowest are evicted first: those that came and went within a day, which anyone who may
    /// create accounts can make in any number, and then those that were not seen for longest.
    fn rank(&self) -> (bool, Hour) {
        let last = self.active.map_or(self.since, |(_, last)| last);
        (self.has_habits(last), last)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Callers {
    by_key: HashMap<Key, Profile>,
    facts: usize,
    /// The latest hour in which a caller was seen that had to be dropped.
    #[serde(skip)]
    pub dropped_until: Option<Hour>,
}

impl Callers {
    /// Runs `change` on the caller's profile. A new one is kept only if `may_add`.
    pub fn with<T>(
        &mut self,
        caller: Key,
        hour: Hour,
        may_add: bool,
        change: impl FnOnce(&mut Profile) -> T,
    ) -> T {
        if self.by_key.len() >= MAX_CALLERS || self.facts >= MAX_FACTS {
            self.make_room();
        }
        let unknown = || Profile { since: hour, ..Profile::default() };
        if !may_add && !self.by_key.contains_key(&caller) {
            return change(&mut unknown());
        }
        let profile = self.by_key.entry(caller).or_insert_with(unknown);
        self.facts = self.facts.saturating_sub(profile.facts.len());
        let result = change(profile);
        self.facts += profile.facts.len();
        result
    }

    /// Drops callers until a quarter of both limits is free.
    fn make_room(&mut self) {
        let mut ranks = Vec::from_iter(self.by_key.iter().map(|(&key, it)| (it.rank(), key)));
        ranks.sort_unstable();
        self.facts = self.by_key.values().map(|profile| profile.facts.len()).sum();
        for ((_, last), key) in ranks {
            if self.by_key.len() <= MAX_CALLERS / 4 * 3 && self.facts <= MAX_FACTS / 4 * 3 {
                break;
            }
            self.facts -= self.by_key.remove(&key).map_or(0, |profile| profile.facts.len());
            self.dropped_until = self.dropped_until.max(Some(last));
        }
        self.by_key.shrink_to_fit();
    }
}
