//! Envelopes that hold a line under one key: CloudWatch, Fluent Bit, Vector and their like.

use super::envelope::{Envelope, Inside};
use super::foreign::has_audit_marks;
use crate::json::Kind;

const PAYLOAD_KEYS: [&str; 11] = [
    "log",
    "message",
    // CloudWatch Logs Insights, journald, Loki, Splunk, Elasticsearch, Cloud Logging.
    "@message",
    "MESSAGE",
    "line",
    "_raw",
    "event",
    "result",
    "_source",
    "textPayload",
    "jsonPayload",
];

/// What CloudWatch puts at the end of a message that it has cut.
const CLOUDWATCH_CUT: &[u8] = b"[Truncated...]";

pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    // A Kubernetes object, such as a Status, has a `message` of its own.
    if envelope.get("kind").is_some() && envelope.get("apiVersion").is_some() {
        return None;
    }
    let values = PAYLOAD_KEYS.iter().filter_map(|key| envelope.get(key));
    let mut payloads = values.filter(|value| matches!(value.kind(), Kind::String | Kind::Object));
    let payload = match payloads.clone().find(|value| has_audit_marks(value.raw())) {
        Some(payload) => payload,
        // The event is somewhere else, and must not be skipped as another program's line.
        None if has_audit_marks(envelope.json.raw()) => return None,
        None => payloads.find(|value| value.kind() == Kind::String)?,
    };
    Some(Inside::Payload(payload, None))
}

pub fn cause_of_cut(text: &[u8]) -> Option<&'static str> {
    text.ends_with(CLOUDWATCH_CUT)
        .then_some("the event was cut by CloudWatch's limit on the size of a log message")
}
