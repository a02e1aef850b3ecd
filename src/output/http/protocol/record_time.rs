//! The time that a receiver is told of a record.

use crate::event::{Event, time};

/// In microseconds. An alert has it under `time`.
pub fn record_time(record: &Event) -> Option<i64> {
    record.time().or_else(|| time::parse(&record.root().get("time")?.as_bytes()?))
}
