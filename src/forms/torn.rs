//! A write that failed half-way leaves a fragment, and the next record follows on the same line.

use super::foreign::has_audit_marks;
use crate::event::Event;
use crate::json::Value;

/// Splits a broken line into its fragment and the whole records that run from there to its end.
///
/// A line that was cut right behind a body ends in an object too, and the caller wrote that one.
/// So an object that stands where a value could counts only if the line `was_ended` by its writer.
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
        let is_record =
            (was_ended || !could_be_value) && (Event::parse(object).is_ok() || is_envelope());
        if !is_record {
            break;
        }
        records.push(object);
        (fragment, was_ended) = (before, false);
    }
    records.reverse();
    (fragment, records)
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
