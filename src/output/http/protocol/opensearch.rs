//! The bulk API of OpenSearch and Elasticsearch.

use anyhow::{Result, ensure};

use super::record_time::record_time;
use crate::event::{Event, EventKey, Keys, UserKey, time};
use crate::json::{self, Value};
use crate::output::http::answer::{FailureKind, HttpAnswer, RecordFate, RequestVerdict};
use crate::output::http::records::{RecordChanges, RecordLayout};

/// The length of the hash that is a document's `_id`. At 160 bits, nobody can craft a collision.
const ID_HEX_DIGITS: usize = 40;

const NEEDS_DOCUMENT_IDS: &str = "takes no `_id`, by which a resend is stored once; for OpenSearch \
                                  Serverless, give --aws-sigv4 aoss";

/// The types of error that say that a document does not fit the index's mapping.
const MAPPING_ERRORS: [&str; 3] =
    ["mapper_parsing_exception", "document_parsing_exception", "illegal_argument_exception"];

pub fn bulk_path(path: &str) -> Result<String> {
    let path = path.trim_end_matches('/');
    let index = path.strip_suffix("/_bulk").unwrap_or(path);
    ensure!(
        !index.is_empty(),
        "--protocol opensearch needs the index or data stream in the URL, as in \
         https://search.example.com:9200/k8s-audit"
    );
    Ok(format!("{index}/_bulk"))
}

/// Appends the action's line and the start of the document, which the event's members follow.
pub fn write_start(out: &mut Vec<u8>, event: &Event, changes: RecordChanges, takes_ids: bool) {
    match takes_ids {
        true => write_action(out, event, changes),
        false => out.extend_from_slice(b"{\"create\":{}}\n"),
    }
    out.push(b'{');
    let has_timestamp = event.has_unknown_keys() && event.root().get("@timestamp").is_some();
    if !has_timestamp || changes.layout == RecordLayout::AsText {
        write_timestamp(out, event);
    }
}

/// Appends a `create` action, which fails if the `_id` is taken, so a resend is stored once. The
/// `_id` is a hash of the event before its rewrite as strict JSON, which may make two events equal.
fn write_action(out: &mut Vec<u8>, event: &Event, changes: RecordChanges) {
    let mut hasher = blake3::Hasher::new();
    hasher.update(event.root().raw());
    // A shortened event needs its own `_id`, or the whole one, sent later, would count as a resend.
    if changes.is_shortened {
        hasher.update(b" shortened");
    }
    out.extend_from_slice(br#"{"create":{"_id":""#);
    out.extend_from_slice(&hasher.finalize().to_hex().as_bytes()[..ID_HEX_DIGITS]);
    out.extend_from_slice(b"\"}}\n");
}

/// Appends `@timestamp`, without which a data stream refuses a document.
fn write_timestamp(out: &mut Vec<u8>, event: &Event) {
    out.extend_from_slice(br#""@timestamp":""#);
    time::write(out, record_time(event).unwrap_or_else(|| jiff::Timestamp::now().as_microsecond()));
    out.extend_from_slice(b"\",");
}

/// Appends the rest of the document for an event that does not fit the index's mapping: the fields
/// whose shape no caller can choose, and the whole event as one string.
pub fn write_as_text(out: &mut Vec<u8>, mended: &[u8]) {
    const OF_FIXED_SHAPE: [EventKey; 8] = [
        EventKey::Level,
        EventKey::AuditId,
        EventKey::Stage,
        EventKey::RequestUri,
        EventKey::Verb,
        EventKey::SourceIps,
        EventKey::UserAgent,
        EventKey::ObjectRef,
    ];
    let event = Event::parse_edited(mended);
    for field in OF_FIXED_SHAPE {
        if let Some(value) = event.get(field) {
            out.extend([b"\"", field.name().as_bytes(), b"\":", value.raw(), b","].concat());
        }
    }
    if let Some(name) = event.user(UserKey::Username) {
        out.extend([br#""user":{"username":"#, name.raw(), b"},"].concat());
    }
    if let Some(code) = event.response_code() {
        out.extend(format!(r#""responseStatus":{{"code":{code}}},"#).bytes());
    }
    out.extend_from_slice(br#""eventText":"#);
    json::write_string(out, mended);
    out.push(b'}');
}

pub fn verdict(answer: &HttpAnswer, count: usize) -> RequestVerdict {
    let reply = Value::parse(&answer.body).ok();
    let field = |key| reply.and_then(|reply| reply.get(key));
    if !answer.status.is_success() {
        // The server judges documents one by one, so its own 400 for all of them blames the URL.
        let is_from_server = field("error").is_some_and(|error| {
            let has_no_handler = error.as_str().is_some_and(|text| text.starts_with("no handler"));
            has_no_handler || error.get("root_cause").is_some()
        });
        return match answer.status.as_u16() {
            400 if is_from_server => answer.failure(FailureKind::Setup),
            _ => answer.verdict_by_status(),
        };
    }
    if answer.is_cut && memchr::memmem::find(&answer.body, br#""errors":true"#).is_some() {
        return RequestVerdict::Refused("answered with errors that are too long to read".into());
    }
    // A document that went to the failure store does not count among the errors.
    let may_have_failed = memchr::memmem::find(&answer.body, b"failure_store").is_some();
    if !may_have_failed && field("errors").is_some_and(|errors| errors.raw() == b"false") {
        return RequestVerdict::Accepted;
    }
    match field("items").and_then(|all| all.items().map(fate).collect::<Option<Vec<_>>>()) {
        Some(fates) if fates.len() == count => RequestVerdict::Each(fates),
        _ => answer.not_from("bulk API"),
    }
}

fn fate(item: Value) -> Option<RecordFate> {
    let result = item.members().next()?.value;
    let status = result.get("status")?.as_i64()?;
    if result.get("failure_store").is_some_and(|store| store.is("used")) {
        return Some(RecordFate::Unmappable("put an event into its failure store".into()));
    }
    // A 409 says that an earlier request has stored this event.
    if matches!(status, 200..=299 | 409) {
        return Some(RecordFate::Accepted);
    }
    let error = |key| result.get("error").and_then(|error| error.get(key)?.as_str());
    let (kind, reason) = (error("type").unwrap_or_default(), error("reason").unwrap_or_default());
    let mut cause = format!("answered {status} for an event: {kind}: {reason}");
    let failure = match (status, &*kind) {
        (408 | 429 | 500.., _) | (_, "cluster_block_exception") => FailureKind::Outage,
        (401 | 403, _) => FailureKind::Credentials,
        (400, _) if reason.starts_with("Document ID is not supported") => {
            cause = format!("{NEEDS_DOCUMENT_IDS}. It {cause}");
            FailureKind::Setup
        }
        (400, _) if blames_the_index(&kind, &reason) => FailureKind::Setup,
        (400, _) if MAPPING_ERRORS.contains(&&*kind) => return Some(RecordFate::Unmappable(cause)),
        (400 | 413 | 422, _) => return Some(RecordFate::Refused(cause)),
        _ => FailureKind::Setup,
    };
    Some(RecordFate::Failed(failure.because(cause)))
}

/// Whether every other event would get this 400 too. Only the start of a reason is looked at,
/// because the rest can quote the event.
fn blames_the_index(kind: &str, reason: &str) -> bool {
    match kind {
        "index_closed_exception" | "invalid_index_name_exception" | "validation_exception" => true,
        "illegal_argument_exception" => ["no write index", "pipeline with id", "Validation Failed"]
            .iter()
            .any(|start| reason.starts_with(start)),
        _ => false,
    }
}
