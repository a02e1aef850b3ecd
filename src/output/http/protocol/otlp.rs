//! OTLP/HTTP logs in protobuf. A log record's body is the event's JSON, as a string.
//!
//! Requests are written field by field, so that an event is copied once and a batch can be cut
//! between any two records.

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, fixed64, int32, string};

use super::record_time::record_time;
use crate::event::Event;
use crate::json::Value;
use crate::output::http::answer::{Answer, Verdict};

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

/// All of the record that comes before the event's `json_bytes`.
pub fn write_start(out: &mut Vec<u8>, event: &Event, json_bytes: usize) {
    let mut record = Vec::with_capacity(32);
    let micros = record_time(event).and_then(|micros| u64::try_from(micros).ok());
    if let Some(nanos) = micros.and_then(|micros| micros.checked_mul(1000)) {
        fixed64::encode(RECORD_TIME, &nanos, &mut record);
    }
    int32::encode(RECORD_SEVERITY, &SEVERITY_INFO, &mut record);
    let text = open_field(ANY_VALUE_STRING, &[], json_bytes);
    record.extend(open_field(RECORD_BODY, &text, json_bytes));
    out.extend(open_field(SCOPE_LOGS_LOG_RECORDS, &record, json_bytes));
}

/// All of the request that comes before its records.
pub fn envelope(record_bytes: usize) -> Vec<u8> {
    let mut attribute = Vec::new();
    string::encode(KEY_VALUE_KEY, &"service.name".to_owned(), &mut attribute);
    let name = open_field(ANY_VALUE_STRING, SERVICE_NAME.as_bytes(), 0);
    attribute.extend(open_field(KEY_VALUE_VALUE, &name, 0));
    let resource = open_field(RESOURCE_ATTRIBUTES, &attribute, 0);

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

pub fn verdict(answer: &Answer) -> Verdict {
    if !answer.status.is_success() {
        let body = match Status::decode(&answer.body[..]) {
            Ok(status) if !status.message.is_empty() => status.message.into_bytes(),
            _ => answer.body.clone(),
        };
        let readable = Answer { body, ..*answer };
        // OTLP forbids sending a request again that was answered with 500.
        return match answer.status.as_u16() {
            500 => Verdict::Refused(readable.describe()),
            _ => readable.verdict_by_status(),
        };
    }
    match partial_success(&answer.body) {
        None => answer.not_from("OTLP receiver"),
        Some(PartialSuccess { rejected_log_records: count @ 1.., error_message }) => {
            Verdict::PartlyRefused { count: count as u64, cause: error_message }
        }
        Some(_) => Verdict::Accepted,
    }
}
