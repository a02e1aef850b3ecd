//! What the baseline remembers of anything: when it was seen. The thing itself is only a hash.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::event::time::MICROS_PER_HOUR;

/// Hours since 1970. The baseline goes by whole hours, so that of the equal requests within one only
/// the first matters.
pub type Hour = u32;

pub const HOURS_PER_DAY: Hour = 24;

/// What was seen this long ago was seen "on an earlier day". Midnight would be too easy to wait for.
pub const EARLIER_DAY: Hour = 12;

/// What was new becomes usual once it has been seen on this many days.
const DAYS_UNTIL_USUAL: u8 = 3;

pub fn hour_of(micros: i64) -> Hour {
    micros.div_euclid(MICROS_PER_HOUR).clamp(0, i32::MAX.into()) as Hour
}

/// A hash that names a fact. State folders store these, so the way to make one must never change.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Key(u64);

impl Key {
    pub fn of(text: impl AsRef<[u8]>) -> Self {
        Self::default().and(text)
    }

    pub fn and(self, text: impl AsRef<[u8]>) -> Self {
        Self(xxh3_64_with_seed(text.as_ref(), self.0))
    }

    pub fn with(self, other: Self) -> Self {
        self.and(other.0.to_le_bytes())
    }
}

/// The moment at which a request is judged.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub hour: Hour,
    /// A fact that was last seen before this is forgotten.
    pub horizon: Hour,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(from = "StoredFact", into = "StoredFact")]
pub struct Fact {
    pub first: Hour,
    pub last: Hour,
    /// The number of days on which it was seen.
    pub days: u8,
    /// Whether the baseline was old enough to be surprised by it.
    pub was_new: bool,
}

type StoredFact = (Hour, Hour, u8, bool);

impl From<StoredFact> for Fact {
    fn from((first, last, days, was_new): StoredFact) -> Self {
        Self { first, last, days, was_new }
    }
}

impl From<Fact> for StoredFact {
    fn from(Fact { first, last, days, was_new }: Fact) -> Self {
        (first, last, days, was_new)
    }
}

impl Fact {
    pub fn age(self, now: Now) -> Hour {
        now.hour.saturating_sub(self.first)
    }

    pub fn is_from_earlier_day(self, now: Now) -> bool {
        self.age(now) >= EARLIER_DAY
    }

    pub fn is_new_today(self, now: Now) -> bool {
        self.was_new && !self.is_from_earlier_day(now)
    }

    /// Whether it was new, and has not yet come often enough to be trusted.
    pub fn is_on_probation(self, now: Now) -> bool {
        self.was_new && (self.days < DAYS_UNTIL_USUAL || self.age(now) < 3 * EARLIER_DAY)
    }
}

/// At most `LIMIT` facts. When there are more, those that were not seen for longest are dropped.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Facts<const LIMIT: usize> {
    by_key: HashMap<Key, Fact>,
    /// The latest hour in which a fact was seen that had to be dropped before its time.
    #[serde(skip)]
    pub dropped_until: Option<Hour>,
}

impl<const LIMIT: usize> Facts<LIMIT> {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn get(&self, key: Key, now: Now) -> Option<Fact> {
        self.by_key.get(&key).copied().filter(|fact| fact.last >= now.horizon)
    }

    /// The fact as it would be if it were seen now. `is_new` applies if it is not there yet.
    pub fn if_seen(&self, key: Key, now: Now, is_new: bool) -> Fact {
        let Some(known) = self.get(key, now) else {
            return Fact { first: now.hour, last: now.hour, days: 1, was_new: is_new };
        };
        let is_later_day = now.hour / HOURS_PER_DAY > known.last / HOURS_PER_DAY;
        let days = known.days.saturating_add(is_later_day.into());
        Fact { first: known.first.min(now.hour), last: known.last.max(now.hour), days, ..known }
    }

    pub fn store(&mut self, key: Key, fact: Fact, now: Now) {
        if self.by_key.len() >= LIMIT && !self.by_key.contains_key(&key) {
            self.make_room(now);
        }
        self.by_key.insert(key, fact);
    }

    pub fn note(&mut self, key: Key, now: Now) {
        self.store(key, self.if_seen(key, now, false), now);
    }

    /// Notes `key` as if it had never been seen before.
    pub fn note_afresh(&mut self, key: Key, now: Now) {
        self.by_key.remove(&key);
        self.note(key, now);
    }

    /// Drops a quarter. Keys break ties, so that the result does not depend on the map's order.
    fn make_room(&mut self, now: Now) {
        let mut ranks = Vec::from_iter(self.by_key.iter().map(|(key, it)| (it.last, *key)));
        let last_dropped = *ranks.select_nth_unstable(LIMIT / 4).1;
        // A new map, since one with many removed entries would double its size.
        self.by_key =
            self.by_key.drain().filter(|(key, it)| (it.last, *key) > last_dropped).collect();
        self.dropped_until = Some(last_dropped.0).filter(|&last| last >= now.horizon);
    }
}
