//! Requests that tell a receiver which refuses everything from a caller's run of bad events.
//!
//! Trials are needed only when no ordinary event has shown the difference. An accepted one stays in
//! the receiver, so the least harmful is tried first.

use serde_json::{Value as Json, json};

use super::config::{HttpConfig, Payload, Protocol};
use super::encoder::RecordEncoder;
use super::records::{OutgoingRecords, RecordLayout};
use super::shorten::{CUT_MARK, TRUNCATED_ANNOTATION};
use crate::json::Value;

/// This annotation of an outline holds the hash by which the whole event is found in the rejects.
const REFUSED_ANNOTATION: &str = "audit-proc/refused";

/// An outline, which is a small stand-in for a refused event, leaves out any longer value.
const MAX_VALUE_BYTES: usize = 200;

pub struct Trial {
    /// What is sent, for the log.
    pub name: &'static str,
    /// The request's single record, or none for an empty request.
    pub records: OutgoingRecords,
}

/// The trials to make, in order. `refused` is an event that the receiver has refused when it was
/// sent alone, and `accepted` the last record that the receiver took.
pub fn trials(
    config: &HttpConfig,
    refused: &[u8],
    accepted: Option<&OutgoingRecords>,
) -> Vec<Trial> {
    let is_bulk = config.protocol == Protocol::OpenSearch;
    // An index answers a known `_id` with 409, even if it can take no new document.
    let repeat = accepted.filter(|_| !is_bulk).map(|records| Trial {
        name: "a repeat of the last that it took",
        records: records.clone(),
    });
    if config.verbatim {
        let empty = Trial { name: "an empty request", records: OutgoingRecords::default() };
        return repeat.into_iter().chain([empty]).collect();
    }

    let layouts = [Some(RecordLayout::Json), is_bulk.then_some(RecordLayout::AsText)];
    let encode = |name, outline: Json| {
        layouts.into_iter().flatten().map(move |layout| {
            let text = outline.to_string();
            Trial { name, records: RecordEncoder::encode_one(config, text.as_bytes(), 0, layout) }
        })
    };
    let root = Value::scanned(refused);
    match config.payload {
        Payload::Alerts => encode("its outline", alert_outline(root)).chain(repeat).collect(),
        Payload::Events => encode("its outline", event_outline(root))
            .chain(repeat)
            .chain(encode("its blank outline", blank_outline(root)))
            .collect(),
    }
}

/// Copies the short strings and the numbers at `paths`, whose keys are joined by dots.
fn copy(from: Value, to: &mut Json, paths: &[&str]) {
    for path in paths {
        let value = path.split('.').try_fold(from, |value, key| value.get(key));
        let value = value.filter(|value| value.raw().len() <= MAX_VALUE_BYTES);
        if let Some(scalar) = value.and_then(string_or_integer) {
            *path.split('.').fold(&mut *to, |place, key| &mut place[key]) = scalar;
        }
    }
}

fn string_or_integer(value: Value) -> Option<Json> {
    value.as_i64().map(Json::from).or_else(|| Some(value.as_str()?.into()))
}

/// An outline with nothing that a caller can choose. It still has the usual fields, so that a
/// receiver which refuses every event for one of those refuses this too.
fn blank_outline(event: Value) -> Json {
    let hash = blake3::hash(event.raw()).to_hex();
    let mut outline = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata",
        "auditID": hash[..32], "stage": "ResponseComplete", "requestURI": CUT_MARK, "verb": CUT_MARK,
        "user": {"username": CUT_MARK}, "userAgent": CUT_MARK, "objectRef": {"resource": CUT_MARK},
        "annotations": {TRUNCATED_ANNOTATION: "true", REFUSED_ANNOTATION: hash.as_str()},
    });
    copy(event, &mut outline, &["requestReceivedTimestamp", "stageTimestamp"]);
    outline
}

/// An outline that says who did what, without the values that a caller can most easily fill freely.
fn event_outline(event: Value) -> Json {
    let mut outline = blank_outline(event);
    copy(event, &mut outline, &["level", "auditID", "stage", "verb"]);
    copy(event, &mut outline, &["user.username", "impersonatedUser.username"]);
    copy(event, &mut outline, &["objectRef.resource", "objectRef.subresource"]);
    copy(event, &mut outline, &["responseStatus.code"]);
    outline
}

/// An outline with only what comes from the rule, in either of the JSON formats of an alert.
fn alert_outline(alert: Value) -> Json {
    let mut outline = match alert.get("output_fields") {
        Some(_) => json!({"output": CUT_MARK, "output_fields": {"truncated": true}}),
        None => json!({"message": CUT_MARK, "user": CUT_MARK}),
    };
    outline["truncated"] = true.into();
    copy(
        alert,
        &mut outline,
        &["id", "time", "rule", "severity", "priority", "source", "hostname"],
    );
    outline
}
