//! Remembers which rule has seen which request, in bounded memory.
//!
//! An alert is raised at the first stage that matches, and cannot wait for the later stages.

use crate::sys::recent_map::RecentMap;

type RecentKeys = RecentMap<u128, (), 110_000>;

/// Keeps open requests apart from ended ones, so that short requests do not evict a long watch.
#[derive(Default)]
pub struct RecentRequests {
    open: RecentKeys,
    ended: RecentKeys,
}

impl RecentRequests {
    /// Returns whether `key` is new.
    pub fn note(&mut self, key: u128, has_ended: bool) -> bool {
        let was_open = self.open.remove(&key).is_some();
        if self.ended.contains(&key) {
            return false;
        }
        if has_ended { &mut self.ended } else { &mut self.open }.insert(key, (), drop);
        !was_open
    }
}
