//! Visits all of a scanned value in one pass, however deep it is.

use crate::json::{Member, Value, is_key, value_end};

/// Looking into a member scans it again. Beyond this depth callers replace it whole instead, since
/// nested objects would take quadratic time.
pub const MAX_RESCAN_DEPTH: usize = 32;

pub struct WalkedObject<'a, 'm> {
    /// The key that the object stands under, directly or within arrays.
    pub key: Option<Value<'a>>,
    /// The key of the object that this one is a member of.
    pub parent_key: Option<Value<'a>>,
    pub members: &'m [Member<'a>],
    /// The number of objects and arrays around this object.
    pub depth: usize,
}

struct UnclosedValue<'a> {
    start: usize,
    key: Option<Value<'a>>,
    /// Where its members begin among those of all open objects. `None` for an array.
    first_member: Option<usize>,
}

/// Calls `visit` with each object, inner ones first.
pub fn objects<'a>(root: Value<'a>, mut visit: impl FnMut(WalkedObject<'a, '_>)) {
    let text = root.raw();
    let (mut open, mut members) = (Vec::<UnclosedValue>::new(), Vec::new());
    let (mut at, mut key) = (0, None);
    while let Some(&byte) = text.get(at) {
        let mut start = at;
        at += 1;
        match byte {
            b',' | b':' | ..=b' ' => continue,
            b'{' | b'[' => {
                let first_member = (byte == b'{').then_some(members.len());
                open.push(UnclosedValue { start, key, first_member });
                continue;
            }
            b'}' | b']' => {
                let Some(closed) = open.pop() else { return };
                (start, key) = (closed.start, closed.key);
                if let Some(first) = closed.first_member {
                    let parent = open.last().filter(|parent| parent.first_member.is_some());
                    let parent_key = parent.and_then(|parent| parent.key);
                    let depth = open.len();
                    visit(WalkedObject { key, parent_key, members: &members[first..], depth });
                    members.truncate(first);
                }
            }
            _ => at = value_end(text, start, 0).unwrap_or(text.len()),
        }
        let value = Value::scanned(&text[start..at]);
        if is_key(text, at) {
            key = Some(value);
        } else if let (Some(UnclosedValue { first_member: Some(_), .. }), Some(key)) =
            (open.last(), key)
        {
            members.push(Member { key, value });
        }
    }
}

/// The value of `key`, and its repeats.
pub fn values_of<'a>(members: &[Member<'a>], key: &str) -> impl Iterator<Item = Value<'a>> {
    members.iter().filter(move |member| member.key.is(key)).map(|member| member.value)
}
