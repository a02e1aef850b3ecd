//! Selectors.

use crate::event::Event;

#[derive(Debug, Default, Clone)]
pub struct Selectors {}

impl Selectors {
    #[inline]
    pub fn matches(&self, _event: &Event) -> bool {
        true
    }
}
