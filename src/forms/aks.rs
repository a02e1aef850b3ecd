//! Azure: diagnostic records, and rows of the Log Analytics tables.

use super::envelope::{Envelope, Inside, Provider};
use super::object::Object;
use crate::json::{Kind, Value};

pub const CAUSE_OF_CUT: &str =
    "the event was cut by AKS's limit of 16 or 32 KiB on a diagnostic log record";

enum Type {
    Text,
    /// Exported as JSON or, by `az monitor log-analytics query`, as a string of JSON.
    Dynamic,
    Time,
}

/// The columns of AKSAudit and AKSAuditAdmin, and the event's keys.
const COLUMNS: [(&str, &str, Type); 16] = [
    ("Level", "level", Type::Text),
    ("AuditId", "auditID", Type::Text),
    ("Stage", "stage", Type::Text),
    ("RequestUri", "requestURI", Type::Text),
    ("Verb", "verb", Type::Text),
    ("User", "user", Type::Dynamic),
    ("ImpersonatedUser", "impersonatedUser", Type::Dynamic),
    ("SourceIps", "sourceIPs", Type::Dynamic),
    ("UserAgent", "userAgent", Type::Text),
    ("ObjectRef", "objectRef", Type::Dynamic),
    ("ResponseStatus", "responseStatus", Type::Dynamic),
    ("RequestObject", "requestObject", Type::Dynamic),
    ("ResponseObject", "responseObject", Type::Dynamic),
    ("RequestReceivedTime", "requestReceivedTimestamp", Type::Time),
    ("StageReceivedTime", "stageTimestamp", Type::Time),
    ("Annotations", "annotations", Type::Dynamic),
];

pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    if envelope.get("AuditId").is_some() {
        return Some(Inside::Converted(Ok(convert_row(envelope)), None));
    }
    let properties = envelope.get("properties");
    if let Some(log) = envelope.get("log_s").or_else(|| properties?.get("log")) {
        return Some(Inside::Payload(log, Some(Provider::Aks)));
    }
    // Some exports write `properties` as a string of JSON.
    let properties = properties?.as_bytes()?;
    let log = Value::parse(&properties).ok()?.get("log")?.as_bytes()?;
    Some(Inside::Converted(Ok(log.into_owned()), Some(Provider::Aks)))
}

fn convert_row(row: &Envelope) -> Vec<u8> {
    let mut event = Object::default();
    for (column, key, kind) in COLUMNS {
        let Some(value) = row.get(column).filter(|value| value.kind() != Kind::Null) else {
            continue;
        };
        match (kind, value.as_bytes().as_deref()) {
            (Type::Time, Some(_)) => event.time(key, value.as_str().as_deref()),
            (Type::Dynamic, Some(b"" | b"None" | b"null")) => {}
            (Type::Text, Some(b"")) if key == "userAgent" => {}
            (Type::Dynamic, Some(json @ [b'{' | b'[', ..])) if Value::parse(json).is_ok() => {
                event.json(key, json);
            }
            _ => event.json(key, value.raw()),
        }
    }
    event.finish()
}
