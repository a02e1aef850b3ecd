//! The keys by which text shows that an event is somewhere in it.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::text::byte_regex;

/// Whether `text` has a key that only an audit event has, at any depth of escaping.
pub fn has_audit_marks(text: &[u8]) -> bool {
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        let keys = "(?i:audit_?id)|stageTimestamp|requestReceivedTimestamp";
        let header = r#"Event[\\" ]*,\s*[\\" ]*apiVersion[\\" ]*:[\\" ]*audit"#;
        byte_regex(&format!(r#"[".](?:(?:{keys})\\*"|{header})"#))
    });
    MARKS.is_match(text)
}

/// Whether `text` has the marks of an event, or a key of the records that GKE and Security Lake
/// make of events.
pub fn may_hold_events(text: &[u8]) -> bool {
    static CONVERTED: LazyLock<Regex> =
        LazyLock::new(|| byte_regex(r#""(?:protoPayload|class_uid)\\*""#));
    has_audit_marks(text) || CONVERTED.is_match(text)
}
