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

/// Picks the earliest row of each hour among those that are alike.
pub struct FirstOfEachHour {
    /// All that `class_of` reads.
    pub class_parts: Parts,
    /// Rows of two classes are not alike, and a row without a class is not picked.
    pub class_of: fn(&Event) -> Option<u8>,
    /// Rows that differ in one of these are not alike. Each is read by itself, since there are far
    /// fewer values than combinations. There may be three at most.
    pub distinct: &'static [Parts],
}

/// A way to pick rows by their columns.
#[derive(Clone)]
pub enum RowFilter {
    Test(RowTest),
    Conditions(Arc<Sieve>),
    FirstOfEachHour(&'static FirstOfEachHour),
}
