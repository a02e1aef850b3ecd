//! What a sink needs of the events, so that a dataset can leave the rest unread.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use super::{BodyUse, Processor};
use crate::event::Event;
use crate::field::Parts;
use crate::select::{RowFilter, RowTest, SelectorTests, Selectors};
use crate::sys::signals::Stop;

/// Takes an event and the name of its cluster, and appends a value.
type WriteValue = dyn Fn(&Event, Option<&str>, &mut Vec<u8>) + Send + Sync;

/// A value that a question wants of every event. On columns it is worked out once for each distinct
/// combination of its parts.
#[derive(Clone)]
pub struct Facet {
    pub parts: Parts,
    /// A test on fewer parts, which fails only where the value is empty.
    pub only_if: Option<RowTest>,
    pub write: Arc<WriteValue>,
    /// If this is set, its column may be kept for later queries, which know it by this name.
    pub kept_as: Option<&'static str>,
}

impl Facet {
    pub fn new(
        parts: Parts,
        write: impl Fn(&Event, Option<&str>, &mut Vec<u8>) + Send + Sync + 'static,
    ) -> Self {
        Self { parts, only_if: None, write: Arc::new(write), kept_as: None }
    }

    pub fn only_if(self, test: RowTest) -> Self {
        Self { only_if: Some(test), ..self }
    }
}

/// The default asks for every event whole.
#[derive(Clone, Default)]
pub struct Needs {
    /// If this is set, a row must become an event only if it may pass one of these.
    pub events: Option<Vec<RowFilter>>,
    /// If this is set, the other rows come as a [`Frame`](super::Frame) with these facets.
    /// Otherwise they are passed over.
    pub facets: Option<Arc<[Facet]>>,
    /// Whether the times of those other rows are needed.
    pub times: bool,
    /// Whether a frame needs its [`durations`](super::Frame::durations).
    pub durations: bool,
    /// Whether an end in a frame may stand for its earlier stages too, and have their bytes.
    pub folds_stages: bool,
    pub newest: Option<Arc<NewestRows>>,
    /// If this is set, only so many events are wanted: those with the longest durations.
    pub slowest: Option<u64>,
}

impl Needs {
    /// Whether a row that the selectors have matched may still not become an event.
    pub fn may_skip_events(&self) -> bool {
        self.events.is_some() || self.newest.is_some() || self.slowest.is_some()
    }

    /// Asks only for the events that may pass `filter`.
    pub fn events_that_pass(filter: RowFilter) -> Self {
        Self { events: Some(vec![filter]), ..Self::default() }
    }
}

/// Asks only for the latest events up to some time.
pub struct NewestRows {
    /// How many are wanted of those before `until`. Events at `until` itself are wanted too.
    pub count: usize,
    pub until: i64,
    /// The sink raises this as it finds events, and then wants none that is earlier.
    pub from: AtomicI64,
}

impl NewestRows {
    pub fn from(&self) -> i64 {
        self.from.load(Ordering::Relaxed)
    }
}

/// How stored inputs are to be read for one run.
#[derive(Default)]
pub struct Scan {
    pub selectors: Arc<Selectors>,
    pub tests: SelectorTests,
    pub needs: Needs,
    pub body_use: BodyUse,
    /// Whether the built-in redaction applies.
    pub redacts: bool,
    /// Cancels the run.
    pub stop: Option<Stop>,
}

/// The error of a run whose stop has been set.
#[derive(Debug, thiserror::Error)]
#[error("the query was cancelled")]
pub struct Cancelled;

impl Scan {
    /// Asks for all events that may match `selectors`.
    pub fn of_selectors(selectors: Selectors) -> Self {
        let selectors = Arc::new(selectors);
        Self { tests: SelectorTests::of(&selectors), selectors, ..Self::default() }
    }

    /// For events that go through `processor` into a sink that does `by_sink` with their bodies.
    pub fn new(processor: &Processor, needs: Needs, by_sink: BodyUse) -> Self {
        let scan = Self::of_selectors(processor.selectors.clone());
        let redacts = processor.redactor.is_some();
        // A row can skip the processor only if that would not change it. A frame's aids say so for
        // the built-in redaction, and nothing says so for a row that is passed over.
        let passes_over = needs.events.is_some() && needs.facets.is_none();
        let edits = processor.common.is_some()
            || processor.policy().is_some()
            || redacts && (processor.redact_patterns > 0 || passes_over);
        let mut facets = needs.facets.iter().flat_map(|facets| facets.iter());
        let can_skip =
            scan.tests.is_exact && !edits && !facets.any(|facet| facet.parts.need_whole_event());
        let needs = if can_skip { needs } else { Needs::default() };
        Self { needs, redacts, body_use: processor.body_use(by_sink), ..scan }
    }

    /// All that is read, if that is little, and no row must become an event unless its aids say so.
    pub fn parts_without_events(&self) -> Option<Parts> {
        let Needs { events, facets, times, durations, .. } = &self.needs;
        let facets = facets.as_ref().filter(|_| events.as_ref().is_some_and(Vec::is_empty))?;
        let tests = facets.iter().filter_map(|facet| Some(facet.only_if.as_ref()?.parts));
        let times = (*times || *durations).then_some(Parts::TIMES);
        let all = facets.iter().map(|facet| facet.parts).chain(tests).chain(times);
        // The audit IDs are half of a file.
        Some(Parts::from_iter(all).and(self.tests.parts()))
            .filter(|it| !it.overlap(Parts::AUDIT_ID))
    }

    pub fn check_stop(&self) -> Result<(), Cancelled> {
        if self.stop.as_ref().is_some_and(Stop::is_set) { Err(Cancelled) } else { Ok(()) }
    }

    /// Whether an event from between these two times, both included, could be wanted.
    pub fn wants_times(&self, earliest: i64, latest: i64) -> bool {
        let is_new = |newest: &Arc<NewestRows>| earliest <= newest.until && latest >= newest.from();
        self.selectors.may_match_times(earliest, latest)
            && self.needs.newest.as_ref().is_none_or(is_new)
    }
}
