//! What the [aids](crate::parquet::aids) need of each event.

use std::sync::LazyLock;

use crate::event::{Event, EventKey, MAX_EVENT_BYTES};
use crate::input::formats::reads_as_itself;
use crate::json::{self, Kind, Value};
use crate::pipeline::Kept;
use crate::redact::Redactor;
use crate::request::{Phase, RequestKey, RequestStage};

#[derive(Clone, Copy)]
pub struct RowAid {
    request: u64,
    /// The size of the line that the row gives back, or 0 if the row needs its event.
    pub bytes: u32,
    phase: Phase,
    is_long_running: bool,
}

impl RowAid {
    /// `bytes` is the size of the row's line, if the ordinary columns have all of the event.
    #[inline]
    pub fn of(kept: &Kept, event: &Event, bytes: Option<usize>, received: Option<i64>) -> Self {
        static BUILT_IN: LazyLock<Redactor> = LazyLock::new(Redactor::built_in);
        // A reader would change any other event before a question sees it, or pair it by its text.
        let comes_back_as_it_is = || {
            reads_as_itself(event)
                && received.is_some()
                && event.get(EventKey::AuditId).is_some_and(|id| !id.is(""))
                && (kept.is_clean || !BUILT_IN.changes(event))
        };
        let Some(bytes) = bytes.filter(|&it| it < MAX_EVENT_BYTES && comes_back_as_it_is()) else {
            return Self { request: 0, bytes: 0, phase: Phase::Ended, is_long_running: false };
        };
        let RequestStage { request, phase, is_long_running } =
            RequestStage::of(event, &RequestKey::received_at(event, received));
        Self { request, bytes: bytes as u32, phase, is_long_running }
    }

    #[inline]
    pub fn stage(&self) -> Option<RequestStage> {
        let Self { request, bytes, phase, is_long_running } = *self;
        (bytes > 0).then_some(RequestStage { request, phase, is_long_running })
    }
}

/// The length of a value of strings as its columns give it back: without spaces, and with the
/// server's escapes. The columns must hold it, so it is not deeply nested.
#[inline]
pub fn written_length(value: Value) -> usize {
    let may_change = |byte: u8| matches!(byte, 0..=b' ' | b'&' | b'<' | b'>' | b'\\' | 0x7f..);
    match value.raw().iter().fold(false, |any, &byte| any | may_change(byte)) {
        true => rewritten_length(value),
        false => value.raw().len(),
    }
}

fn rewritten_length(value: Value) -> usize {
    // Each item has a comma or the closing bracket after it.
    let enclosed = |items: usize| 1 + items.max(1);
    match value.kind() {
        Kind::Array => enclosed(value.items().map(|item| written_length(item) + 1).sum()),
        Kind::Object => enclosed(
            value.members().map(|it| written_length(it.key) + written_length(it.value) + 2).sum(),
        ),
        _ => {
            let mut written = Vec::with_capacity(2 * value.raw().len());
            json::write_string_as_go(&mut written, &value.as_str().unwrap_or_default());
            written.len()
        }
    }
}
