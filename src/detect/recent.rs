//! Remembers which rule has seen which request, in bounded memory.
//!
//! An alert is raised at the first stage that matches, so it cannot wait for the stages to be paired.

use crate::sys::recent_map::RecentMap;

type RecentKeys = RecentMap<u128, (), 110_000>;

/// Requests that have not ended are kept apart, so that short ones do not push out a long watch.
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
