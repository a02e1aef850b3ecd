//! Tells the lines of other programs, which are skipped, from damaged events, which are rejected.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::envelope::{Envelope, Inside};

/// Whether `text` has a key that only an audit event has, at any depth of escaping.
pub fn has_audit_marks(text: &[u8]) -> bool {
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        let keys = "auditID|AuditId|stageTimestamp|requestReceivedTimestamp";
        let header = r#"Event[\\" ]*,\s*[\\" ]*apiVersion[\\" ]*:[\\" ]*audit"#;
        Regex::new(&format!(r#"(?-u)"(?:(?:{keys})\\*"|{header})"#)).expect("it is valid")
    });
    MARKS.is_match(text)
}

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

/// klog's traces, flag warnings, logrus, Go's `log`, and the headers of `tail` and `journalctl`.
const STARTS: [&str; 7] =
    ["Trace[", "Flag --", "time=\"", "http: ", "==> ", "-- Logs begin", "-- Boot "];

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

/// `--logging-format=json`, and etcd's client.
pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let has = |key| envelope.get(key).is_some();
    let is_log = has("msg") && (has("ts") || has("time")) && !has_audit_marks(envelope.json.raw());
    is_log.then_some(Inside::Foreign)
}
