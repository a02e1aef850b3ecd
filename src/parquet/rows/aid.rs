//! What the [aids](crate::parquet::aids) need of each event, beside its columns.

use std::sync::LazyLock;

use crate::event::{Event, EventKey, MAX_EVENT_BYTES};
use crate::input::formats::reads_as_itself;
use crate::pipeline::Kept;
use crate::redact::Redactor;
use crate::request::{Phase, is_long_running};

/// The size of the row's line, and above that its phase and whether its request is long-running. It
/// is 0 if the row needs its event. Every row of a row group waits with one, so it is small.
#[derive(Clone, Copy)]
pub struct RowAid(u32);

const PHASE_AT: u32 = MAX_EVENT_BYTES.ilog2();
const LONG_RUNNING_AT: u32 = PHASE_AT + 2;

impl RowAid {
    /// `bytes` is the size of the row's line, if the ordinary columns have all of the event, and
    /// that has a receive time.
    #[inline]
    pub fn of(kept: &Kept, event: &Event, bytes: Option<usize>) -> Self {
        static BUILT_IN: LazyLock<Redactor> = LazyLock::new(Redactor::built_in);
        // A reader would change any other event before a question sees it, or pair it by its text.
        let comes_back_as_it_is = || {
            reads_as_itself(event)
                && event.get(EventKey::AuditId).is_some_and(|id| id.raw() != b"\"\"")
                && (kept.is_clean || !BUILT_IN.changes(event))
        };
        let Some(bytes) = bytes.filter(|&it| it < 1 << PHASE_AT && comes_back_as_it_is()) else {
            return Self(0);
        };
        let (phase, is_long_running) = (Phase::of(event) as u32, u32::from(is_long_running(event)));
        Self(bytes as u32 | phase << PHASE_AT | is_long_running << LONG_RUNNING_AT)
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        self.0 % (1 << PHASE_AT)
    }

    /// The phase, and whether the request is long-running. `None` if the row needs its event.
    #[inline]
    pub fn stage(self) -> Option<(Phase, bool)> {
        (self.0 != 0)
            .then(|| (Phase::of_number(self.0 >> PHASE_AT & 0b11), self.0 >> LONG_RUNNING_AT != 0))
    }
}
