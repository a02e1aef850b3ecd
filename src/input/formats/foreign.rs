//! Tells the lines of other programs, which are skipped, from damaged events, which are rejected.

use super::envelope::{Envelope, Inside};
use super::marks::has_audit_marks;
use crate::json::Value;

/// Whether `text` starts as what kube-apiserver and its neighbours write beside their events.
pub fn is_program_log(text: &[u8]) -> bool {
    match text {
        // klog: `I0102 15:04:05.000000`
        [b'I' | b'W' | b'E' | b'F', _, _, _, _, b' ', _, _, b':', ..] => {
            text[1..5].iter().all(u8::is_ascii_digit)
        }
        _ => STARTS.iter().any(|start| text.starts_with(start.as_bytes())),
    }
}

/// Whether `text` starts with one of the pairs that Go's loggers put first.
pub fn starts_as_logfmt(text: &[u8]) -> bool {
    ["time=\"", "ts=", "level="].iter().any(|start| text.starts_with(start.as_bytes()))
}

/// How other lines start: klog's traces, flag warnings, Go's `log`, and the headers of
/// `tail`, `journalctl` and `aws`.
#[rustfmt::skip]
const STARTS: [&str; 11] = [
    "Trace[", "Flag --", "http: ", "==> ", "-- Logs begin", "-- Boot ",
    "-- Journal begins", "-- No entries", "-- Reboot", "SEARCHEDLOGSTREAMS\t", "NEXTTOKEN\t",
];

/// Whether `line` goes on with a klog message of several lines.
pub fn continues_program_log(line: &[u8]) -> bool {
    let is_json = |first: &u8| b"\"{}[]".contains(first);
    line.starts_with(b" >")
        || line.starts_with(b"\t") && !line.trim_ascii().first().is_some_and(is_json)
}

/// Whether text in an envelope, where any program's lines may be, is what is left of an event.
pub fn may_be_damaged_event(text: &[u8]) -> bool {
    text.starts_with(b"{\"")
        || text.ends_with(b"\"}")
        || text.ends_with(b"}}")
        || has_audit_marks(text)
}

/// Recognises a structured logger's record, as from `--logging-format=json`, etcd or an admission
/// webhook.
pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let has_any = |keys: &[&str]| keys.iter().any(|key| envelope.get(key).is_some());
    let has_marks = has_audit_marks(envelope.json.raw());
    if has_any(&["msg"]) && has_any(&["ts", "time", "level", "caller"]) {
        return Some(if has_marks { Inside::Quotation } else { Inside::Foreign });
    }
    let is_prose = |text: &[u8]| !text.is_empty() && !has_audit_marks(text);
    let has_prose =
        envelope.get("message").and_then(Value::as_bytes).is_some_and(|it| is_prose(&it));
    (has_marks && has_prose && has_any(&["level", "severity", "logger", "caller"]))
        .then_some(Inside::Quotation)
}
