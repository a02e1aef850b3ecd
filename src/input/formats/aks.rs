//! Azure: diagnostic records. A row of the table `AKSAudit` is a reshaped event like any other.

use super::envelope::{Envelope, Inside, Provider};
use crate::json::Value;

pub const CAUSE_OF_CUT: &str =
    "the event was cut by AKS's limit of 16 or 32 KiB on a diagnostic log record";

pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let properties = envelope.get("properties");
    if let Some(log) = envelope.get("log_s").or_else(|| properties?.get("log")) {
        return Some(Inside::Payload(log, Some(Provider::Aks)));
    }
    // Some exports write `properties` as a string of JSON.
    let properties = properties?.as_bytes()?;
    let log = Value::parse(&properties).ok()?.get("log")?.as_bytes()?;
    Some(Inside::Converted(Ok(log.into_owned()), Some(Provider::Aks)))
}
