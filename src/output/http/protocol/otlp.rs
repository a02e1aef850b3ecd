//! OTLP/HTTP logs in protobuf. A log record's body is the event's JSON, as a string.
//!
//! Requests are written field by field, so that an event is copied once and a batch can be cut
//! between any two records.
//!
//! Loki makes a stream of each resource, and refuses an entry that is an hour behind its stream's
//! newest. So the resource names the hour of its events. No sender can then be too late, in
//! whatever order it reads, and a resend meets its first copy, by which Loki knows it.

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, fixed64, int32, string};

use super::record_time::record_time;
use crate::event::time::MICROS_PER_HOUR;
use crate::event::{Event, time};
use crate::json::Value;
use crate::output::http::answer::{HttpAnswer, RequestVerdict};
use crate::output::http::records::RecordStream;

const SERVICE_NAME: &str = "kube-apiserver-audit";
const SEVERITY_INFO: i32 = 9;

const REQUEST_RESOURCE_LOGS: u32 = 1;
const RESOURCE_LOGS_RESOURCE: u32 = 1;
const RESOURCE_LOGS_SCOPE_LOGS: u32 = 2;
const RESOURCE_ATTRIBUTES: u32 = 1;
const SCOPE_LOGS_LOG_RECORDS: u32 = 2;
const RECORD_TIME: u32 = 1;
const RECORD_SEVERITY: u32 = 2;
const RECORD_BODY: u32 = 5;
const KEY_VALUE_KEY: u32 = 1;
const KEY_VALUE_VALUE: u32 = 2;
const ANY_VALUE_STRING: u32 = 1;

/// The start of a field whose content is `start` and then `more_bytes` that are written later.
fn open_field(number: u32, start: &[u8], more_bytes: usize) -> Vec<u8> {
    let mut field = Vec::with_capacity(start.len() + 8);
    encode_key(number, WireType::LengthDelimited, &mut field);
    encode_varint((start.len() + more_bytes) as u64, &mut field);
    field.extend_from_slice(start);
    field
}

/// Appends the part of a log record that comes before the event's `json_bytes`. Returns the
/// record's stream, which is the start of its hour.
pub fn write_start(out: &mut Vec<u8>, event: &Event, json_bytes: usize) -> RecordStream {
    let mut record = Vec::with_capacity(32);
    let micros = record_time(event);
    if let Some(nanos) = micros.and_then(|micros| u64::try_from(micros).ok()?.checked_mul(1000)) {
        fixed64::encode(RECORD_TIME, &nanos, &mut record);
    }
    int32::encode(RECORD_SEVERITY, &SEVERITY_INFO, &mut record);
    let text = open_field(ANY_VALUE_STRING, &[], json_bytes);
    record.extend(open_field(RECORD_BODY, &text, json_bytes));
    out.extend(open_field(SCOPE_LOGS_LOG_RECORDS, &record, json_bytes));
    micros.map(|micros| micros - micros % MICROS_PER_HOUR)
}

fn resource_attribute(key: &str, value: &str) -> Vec<u8> {
    let mut attribute = Vec::new();
    string::encode(KEY_VALUE_KEY, &key.to_owned(), &mut attribute);
    let value = open_field(ANY_VALUE_STRING, value.as_bytes(), 0);
    attribute.extend(open_field(KEY_VALUE_VALUE, &value, 0));
    open_field(RESOURCE_ATTRIBUTES, &attribute, 0)
}

/// The bytes of a request that come before the `records` of one stream.
pub fn envelope(stream: RecordStream, records: &[u8]) -> Vec<u8> {
    let mut resource = resource_attribute("service.name", SERVICE_NAME);
    if let Some(hour) = stream {
        // Loki makes labels of only a few attributes by default, and this is one.
        let hour = time::timestamp(hour).strftime("%Y-%m-%dT%H").to_string();
        resource.extend(resource_attribute("service.instance.id", &hour));
    }

    let record_bytes = records.len();
    let mut resource_logs = open_field(RESOURCE_LOGS_RESOURCE, &resource, 0);
    resource_logs.extend(open_field(RESOURCE_LOGS_SCOPE_LOGS, &[], record_bytes));
    open_field(REQUEST_RESOURCE_LOGS, &resource_logs, record_bytes)
}

#[derive(Message)]
struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_log_records: i64,
    #[prost(string, tag = "2")]
    error_message: String,
}

/// `google.rpc.Status`, the body of an error.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

/// A receiver must answer in the request's encoding, but some always answer in JSON.
fn partial_success(body: &[u8]) -> Option<PartialSuccess> {
    if !body.starts_with(b"{") {
        return Some(ExportResponse::decode(body).ok()?.partial_success.unwrap_or_default());
    }
    let Some(partial) = Value::parse(body).ok()?.get("partialSuccess") else {
        return Some(PartialSuccess::default());
    };
    let rejected_log_records = match partial.get("rejectedLogRecords") {
        Some(count) => count.as_i64().or_else(|| count.as_str()?.parse().ok())?,
        None => 0,
    };
    let message = partial.get("errorMessage").and_then(Value::as_str).unwrap_or_default();
    Some(PartialSuccess { rejected_log_records, error_message: message.into_owned() })
}

pub fn verdict(answer: &HttpAnswer, count: usize) -> RequestVerdict {
    if !answer.status.is_success() {
        let body = match Status::decode(&answer.body[..]) {
            Ok(status) if !status.message.is_empty() => status.message.into_bytes(),
            _ => answer.body.clone(),
        };
        let readable = HttpAnswer { body, ..*answer };
        // OTLP makes a 500 as final as a 400.
        return match answer.status.as_u16() {
            500 => RequestVerdict::Refused(readable.describe()),
            _ => readable.verdict_by_status(),
        };
    }
    let Some(partial) = partial_success(&answer.body) else {
        return answer.not_from("OTLP receiver");
    };
    let cause = partial.error_message;
    match partial.rejected_log_records.max(0) as u64 {
        0 => RequestVerdict::Accepted,
        some if some < count as u64 => RequestVerdict::PartlyRefused { count: some, cause },
        // Nothing was stored, so a resend repeats nothing.
        _ => RequestVerdict::Refused(format!("rejected every log record: {cause}")),
    }
}
