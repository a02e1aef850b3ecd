//! Makes an event fit a receiver's size limit, so that no caller can hide behind padding.

use super::config::Payload;
use crate::event::{EventKey, Keys};
use crate::json::{Edits, Kind, Value};

/// kube-apiserver ends a user agent that it has cut with this.
pub const CUT_MARK: &str = "...TRUNCATED";

/// kube-apiserver sets this annotation to "true" when it drops an event's bodies for their size.
pub const TRUNCATED_ANNOTATION: &str = "audit.k8s.io/truncated";

/// Marking an event or an alert as truncated adds at most this many bytes.
const MARK_BYTES: usize = 50;

/// A value that is kept gets at least this much room, which holds a time or a UUID whole.
const MIN_VALUE_BYTES: usize = 40;

/// Takes an event in strict JSON, and returns it without its bodies and marked as truncated, in at
/// most `limit` bytes. If dropping the bodies is not enough, the longest other values are cut.
pub fn shorten(event: &[u8], limit: usize, payload: Payload) -> Vec<u8> {
    let is_body = |key: Value| {
        [EventKey::RequestObject, EventKey::ResponseObject].iter().any(|body| key.is(body.name()))
    };
    let mut edits = Edits::default();
    let bodies = Value::scanned(event).members().filter(|member| is_body(member.key));
    bodies.for_each(|body| edits.remove(body));
    let mut without_bodies = Vec::new();
    edits.apply(event, &mut without_bodies);

    let mut fitted = Vec::new();
    let room = limit.saturating_sub(MARK_BYTES).max(MIN_VALUE_BYTES);
    write_within(&mut fitted, Value::scanned(&without_bodies), room);
    mark(&fitted, payload)
}

fn mark(json: &[u8], payload: Payload) -> Vec<u8> {
    let (root, mut edits) = (Value::scanned(json), Edits::default());
    let annotation = format!(r#""{TRUNCATED_ANNOTATION}":"true""#);
    match (payload, root.get(EventKey::Annotations.name())) {
        (Payload::Alerts, _) => edits.append(root, br#""truncated":true"#),
        (_, None) => edits.append(root, format!(r#""annotations":{{{annotation}}}"#).as_bytes()),
        (_, Some(map)) if map.kind() == Kind::Object => match map.get(TRUNCATED_ANNOTATION) {
            Some(earlier) => edits.replace(earlier, br#""true""#),
            None => edits.append(map, annotation.as_bytes()),
        },
        (_, Some(other)) => edits.replace(other, format!("{{{annotation}}}").as_bytes()),
    }
    let mut marked = Vec::with_capacity(json.len() + MARK_BYTES);
    edits.apply(json, &mut marked);
    marked
}

/// A member of an object, or an item of an array, with the bytes that its value may take.
struct ValuePart<'a> {
    key: Option<Value<'a>>,
    value: Value<'a>,
    room: usize,
}

/// Appends `value` in at most `room` bytes. `room` is at least [`MIN_VALUE_BYTES`], or else enough
/// for the whole value. The rewrite as strict JSON has bounded the depth of the recursion.
fn write_within(out: &mut Vec<u8>, value: Value, room: usize) {
    let part = |key, value| ValuePart { key, value, room: 0 };
    match value.kind() {
        _ if value.raw().len() <= room => out.extend_from_slice(value.raw()),
        Kind::Object => {
            // An event's own fields get their room before any that a shipper has added.
            let is_field = |key: Value| {
                key.as_bytes().is_some_and(|name| EventKey::from_name(&name).is_some())
            };
            let fields = value.members().filter(|member| is_field(member.key));
            let others = value.members().filter(|member| !is_field(member.key));
            let parts = fields.chain(others).map(|member| part(Some(member.key), member.value));
            write_parts(out, *b"{}", parts, room);
        }
        Kind::Array => {
            // The last of `sourceIPs` is the only one that the caller cannot choose.
            let last = value.items().enumerate().last();
            let before_last = value.items().take(last.map_or(0, |(index, _)| index));
            let items = last.map(|(_, item)| item).into_iter().chain(before_last);
            write_parts(out, *b"[]", items.map(|item| part(None, item)), room);
        }
        Kind::String => write_cut_string(out, value.raw(), room),
        _ => out.extend_from_slice(b"null"),
    }
}

/// Keeps as many of `parts` as fit, the first ones first, and writes them in their original order.
/// The spare room is shared evenly, so that padding in one value costs the short ones nothing.
fn write_parts<'a>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    parts: impl Iterator<Item = ValuePart<'a>>,
    room: usize,
) {
    let mut spare = room - 2;
    let mut kept = Vec::new();
    for part in parts {
        let room = part.value.raw().len().min(MIN_VALUE_BYTES);
        let with_key_and_comma = room + part.key.map_or(0, |key| key.raw().len() + 1) + 1;
        if let Some(left) = spare.checked_sub(with_key_and_comma) {
            spare = left;
            kept.push(ValuePart { room, ..part });
        }
    }
    kept.sort_by_key(|part| part.value.raw().len());
    for (parts_left, part) in (1..=kept.len()).rev().zip(&mut kept) {
        let more = (part.value.raw().len() - part.room).min(spare / parts_left);
        part.room += more;
        spare -= more;
    }
    kept.sort_by_key(|part| part.value.raw().as_ptr());

    out.push(open);
    for (index, part) in kept.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        if let Some(key) = part.key {
            out.extend_from_slice(key.raw());
            out.push(b':');
        }
        write_within(out, part.value, part.room);
    }
    out.push(close);
}

/// Cuts between two characters, and so never within an escape, a surrogate pair or UTF-8.
fn write_cut_string(out: &mut Vec<u8>, quoted: &[u8], room: usize) {
    let limit = room - CUT_MARK.len() - 1;
    let mut end = 1;
    loop {
        let character_bytes = match quoted[end..] {
            [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => quoted[end].leading_ones().max(1) as usize,
        };
        if end + character_bytes > limit {
            break;
        }
        end += character_bytes;
    }
    out.extend([&quoted[..end], CUT_MARK.as_bytes(), b"\""].concat());
}
