//! Tests that read only some parts of an event, so that a dataset can run them on a few columns.

use std::sync::Arc;

use super::condition::Sieve;
use crate::event::Event;
use crate::field::Parts;

/// Takes an event and the name of its cluster.
type EventTest = dyn Fn(&Event, Option<&str>) -> bool + Send + Sync;

#[derive(Clone)]
pub struct RowTest {
    pub parts: Parts,
    test: Arc<EventTest>,
}

impl RowTest {
    /// `test` gets events that have nothing but `parts`, and only one of those that are equal.
    pub fn new(
        parts: Parts,
        test: impl Fn(&Event, Option<&str>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { parts, test: Arc::new(test) }
    }

    #[inline]
    pub fn passes(&self, event: &Event, cluster: Option<&str>) -> bool {
        (self.test)(event, cluster)
    }
}

/// A way to pick rows by their columns.
#[derive(Clone)]
pub enum RowFilter {
    Test(RowTest),
    Conditions(Arc<Sieve>),
}
