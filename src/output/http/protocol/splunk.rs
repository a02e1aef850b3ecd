//! Splunk's HTTP Event Collector.

use std::cmp::Ordering;

use serde::Deserialize;

use super::record_time::record_time;
use crate::event::Event;
use crate::output::http::answer::{FailureKind, HttpAnswer, RecordFate, RequestVerdict};

/// Appends the part of a record that comes before the event. It names no index or source type,
/// since the token's settings decide those.
pub fn write_start(out: &mut Vec<u8>, event: &Event) {
    out.push(b'{');
    if let Some(micros @ 0..) = record_time(event) {
        let time = format!(r#""time":{}.{:06},"#, micros / 1_000_000, micros % 1_000_000);
        out.extend_from_slice(time.as_bytes());
    }
    out.extend_from_slice(br#""event":"#);
}

#[derive(Deserialize)]
struct Reply {
    code: i64,
    /// The index of the first event that was not taken, counted from 0.
    #[serde(rename = "invalid-event-number")]
    invalid_event: Option<usize>,
}

pub fn verdict(answer: &HttpAnswer, count: usize) -> RequestVerdict {
    let Ok(reply) = serde_json::from_slice::<Reply>(&answer.body) else {
        if answer.status.is_success() && !answer.body.is_empty() {
            return answer.not_from("HTTP Event Collector");
        }
        return answer.verdict_by_status();
    };
    match (answer.status.as_u16(), reply.code) {
        // 24 and 25 warn that a queue is nearly full, but the events were taken.
        (200..=299, 0 | 24 | 25) => RequestVerdict::Accepted,
        (200..=299 | 400, 1..=4 | 21 | 22) => answer.failure(FailureKind::Credentials),
        (200..=299 | 400, 8 | 9 | 18..=20 | 23 | 26 | 27) => answer.failure(FailureKind::Outage),
        (400, 5 | 6 | 12 | 13 | 15) => match reply.invalid_event {
            Some(invalid) if invalid < count => {
                let fate = |index: usize| match index.cmp(&invalid) {
                    Ordering::Less => RecordFate::Accepted,
                    Ordering::Equal => RecordFate::Refused(answer.describe()),
                    Ordering::Greater => RecordFate::Unread,
                };
                RequestVerdict::Each((0..count).map(fate).collect())
            }
            _ => RequestVerdict::Refused(answer.describe()),
        },
        // All other codes blame the index, the channel or the URL.
        (200..=299 | 400, _) => answer.failure(FailureKind::Setup),
        _ => answer.verdict_by_status(),
    }
}
