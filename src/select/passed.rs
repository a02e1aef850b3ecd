//! Tests an event again that has passed some selectors before, and has been changed since.

use super::{Selector, Selectors};
use crate::event::Event;
use crate::sys::hash::short_hash;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct SelectorSet(u16);

impl SelectorSet {
    fn contains(self, selector: Selector) -> bool {
        self.0 & 1 << selector as u16 != 0
    }
}

impl FromIterator<Selector> for SelectorSet {
    fn from_iter<T: IntoIterator<Item = Selector>>(selectors: T) -> Self {
        Self(selectors.into_iter().fold(0, |set, selector| set | 1 << selector as u16))
    }
}

impl Selectors {
    /// Each selector that is given, with a hash of its flag and its values.
    pub fn hashes(&self) -> Vec<(Selector, String)> {
        let lists = self.values.lists().into_iter().filter(|(_, values)| !values.is_empty());
        let lists = lists.map(|(selector, values)| (selector, values.join("\0")));
        let period = self.time.as_ref().map(|period| (Selector::Time, format!("{period:?}")));
        let hashed = |(selector, values): (Selector, String)| {
            (selector, short_hash(format!("{}={values}", selector.flag())))
        };
        lists.chain(period).map(hashed).collect()
    }

    /// Whether all of `selectors` match.
    pub fn matches_each(
        &self,
        event: &Event,
        cluster: Option<&str>,
        selectors: SelectorSet,
    ) -> bool {
        Selector::ALL.into_iter().filter(|&it| selectors.contains(it)).all(
            |selector| match selector {
                Selector::Grep => self.passes_grep(event),
                Selector::Where => self.passes_conditions(event, cluster),
                _ => self.passes(selector, event),
            },
        )
    }
}
