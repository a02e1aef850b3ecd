//! Whether a record that is too large to hold, or is cut short, can be read part by part.

use super::field_names::is_caller_text;
use crate::json::{Cause, ObjectScan, Value, skip_space, value_end};

/// How many objects may lie around a list.
const MAX_DEPTH: usize = 8;

/// Whether the unfinished object at the start of `text` is unfinished because of a list, and
/// neither it nor an object on the way there is an event, a Kubernetes object or a program's line.
pub fn leads_to_list(mut text: &[u8]) -> bool {
    for _ in 0..MAX_DEPTH {
        match text.first() {
            Some(b'[') => return true,
            Some(b'{') => text = unfinished_member(text).unwrap_or_default(),
            _ => break,
        }
    }
    false
}

fn unfinished_member(text: &[u8]) -> Option<&[u8]> {
    let mut object = ObjectScan::open(text, 0);
    loop {
        let key = Value::scanned(&text[object.next_key().ok()??]);
        if key.is("apiVersion") || key.is("msg") || is_caller_text(&key.as_bytes()?) {
            return None;
        }
        let start = object.value_start();
        match value_end(text, start, 0) {
            Ok(end) => object.value_ended(end).ok()?,
            // A reply's `body` is an object. A list there is more likely the copy of a JSON Patch.
            Err(_) if key.is("body") && text.get(start) == Some(&b'[') => return None,
            Err(error) => return text.get(start..).filter(|_| error.cause == Cause::CutShort),
        }
    }
}

/// Whether the list at the start of `text` starts with another container. If not, it is one row.
pub fn holds_containers(text: &[u8]) -> bool {
    matches!(text.get(skip_space(text, 1)), Some(b'{' | b'['))
}
