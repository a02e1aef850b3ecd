//! Remembers which rule has seen which request, in bounded memory.

use foldhash::HashSet;

/// Each set remembers at least this many, and at most twice as many.
const GENERATION: usize = 110_000;

/// Requests that have not ended are kept apart, so that short ones do not push out a long watch.
#[derive(Default)]
pub struct RecentRequests {
    open: Generations,
    ended: Generations,
}

#[derive(Default)]
struct Generations {
    newer: HashSet<u128>,
    older: HashSet<u128>,
}

impl RecentRequests {
    /// Returns whether `key` is new.
    pub fn note(&mut self, key: u128, has_ended: bool) -> bool {
        let was_open = self.open.newer.remove(&key) || self.open.older.remove(&key);
        if self.ended.newer.contains(&key) || self.ended.older.contains(&key) {
            return false;
        }
        let set = if has_ended { &mut self.ended } else { &mut self.open };
        if set.newer.len() == GENERATION {
            std::mem::swap(&mut set.newer, &mut set.older);
            set.newer.clear();
        }
        set.newer.insert(key);
        !was_open
    }
}
