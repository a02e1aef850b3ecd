//! A write that failed half-way leaves a fragment, and the next record follows on the same line.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::marks::has_audit_marks;
use super::text::byte_regex;
use crate::event::Event;
use crate::json::Value;

/// Splits a broken line into its fragment and the whole records that run from there to its end.
///
/// A line that was cut right behind a body ends in an object too, and the caller wrote that one.
/// So an object that stands where a value could counts only if the line `was_ended` by its writer,
/// and not even then where a body can hold the very bytes of an event.
pub fn recover(line: &[u8], mut was_ended: bool) -> (&[u8], Vec<&[u8]>) {
    let (mut fragment, mut records) = (line, Vec::new());
    while let Some(start @ 1..) = last_object_start(fragment) {
        let (before, object) = fragment.split_at(start);
        let could_be_value = matches!(before.trim_ascii_end().last(), Some(b':' | b',' | b'['));
        // Any object may be a value of the torn record, so one that is no event must be its like.
        let is_envelope = || {
            Value::parse(object).is_ok()
                && (!could_be_value || line.get(..6) == object.get(..6) && has_audit_marks(object))
        };
        let is_apart = !could_be_value || was_ended && !could_be_in_body(before, object);
        let is_record = is_apart && (Event::parse(object).is_ok() || is_envelope());
        if !is_record {
            break;
        }
        records.push(object);
        (fragment, was_ended) = (before, false);
    }
    records.reverse();
    (fragment, records)
}

/// Whether `object` could be a caller's text in a body of the torn event `before`. The server
/// writes bodies anew, with sorted keys where it does not know them. Only a patch and a few fields
/// keep a caller's bytes, and so can start as the server's own line does.
fn could_be_in_body(before: &[u8], object: &[u8]) -> bool {
    static BODY: LazyLock<Regex> = LazyLock::new(|| byte_regex(r"(?i)re(quest|sponse)_?object"));
    static CALLERS_BYTES: LazyLock<Regex> =
        LazyLock::new(|| byte_regex(r#""verb": ?"patch"|([oO]bject|"data|"parameters)": ?$"#));
    let is_as_server = |text: &[u8]| text.starts_with(br#"{"kind":"Event","apiVersion":"audit"#);
    BODY.is_match(before)
        && (CALLERS_BYTES.is_match(before) || !is_as_server(before) || !is_as_server(object))
}

/// The cause for a reject, if `text` ends in the mark of a message that CloudWatch has cut.
pub fn cause_of_cut(text: &[u8]) -> Option<&'static str> {
    text.ends_with(b"[Truncated...]")
        .then_some("the event was cut by CloudWatch's limit on the size of a log message")
}

/// Matches the last brace backwards, which takes one pass however many braces there are to try.
fn last_object_start(text: &[u8]) -> Option<usize> {
    if !text.ends_with(b"}") {
        return None;
    }
    let (mut depth, mut in_string) = (0usize, false);
    for (at, &byte) in text.iter().enumerate().rev() {
        match byte {
            b'"' => {
                let backslashes = text[..at].iter().rev().take_while(|&&byte| byte == b'\\');
                in_string ^= !in_string || backslashes.count() % 2 == 0;
            }
            _ if in_string => {}
            b'}' | b']' => depth += 1,
            b'{' | b'[' if depth == 1 => return Some(at),
            b'{' | b'[' => depth -= 1,
            _ => {}
        }
    }
    None
}
