//! The time that a receiver is told of a record.

use crate::event::{Event, time};

/// The time of an event in microseconds, or of an alert, which has it under the key `time`.
pub fn record_time(record: &Event) -> Option<i64> {
    record.time().or_else(|| time::parse(&record.root().get("time")?.as_bytes()?))
}
