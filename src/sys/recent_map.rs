//! A map that forgets its older entries, so that its memory is bounded.

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;

/// Remembers at least the last `GENERATION` entries that were inserted, and at most twice as many.
pub struct RecentMap<K, V, const GENERATION: usize> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl<K, V, const GENERATION: usize> Default for RecentMap<K, V, GENERATION> {
    fn default() -> Self {
        Self { newer: HashMap::default(), older: HashMap::default() }
    }
}

impl<K: Hash + Eq, V, const GENERATION: usize> RecentMap<K, V, GENERATION> {
    pub fn contains(&self, key: &K) -> bool {
        self.newer.contains_key(key) || self.older.contains_key(key)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.newer.remove(key).or_else(|| self.older.remove(key))
    }

    /// `key` must not be in the map. `forget` gets each value that is dropped to make room.
    pub fn insert(&mut self, key: K, value: V, forget: impl FnMut(V)) {
        if self.newer.len() >= GENERATION {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.drain().map(|(_, value)| value).for_each(forget);
        }
        self.newer.insert(key, value);
    }
}
