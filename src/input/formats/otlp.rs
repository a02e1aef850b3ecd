//! OpenTelemetry's log records, in OTLP's JSON encoding.

use simd_json::prelude::*;
use simd_json::{Buffers, tape};

use super::envelope::{Envelope, Inside};
use crate::json::{self, Kind, MAX_DEPTH, Value, write_string};

pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let Some(body) = envelope.get("body") else {
        // An empty list of records is left out of its scope or resource.
        let has_only_headers = envelope.json.members().next().is_some()
            && envelope.json.members().all(|member| {
                ["scope", "resource", "schemaUrl"].iter().any(|key| member.key.is(key))
            });
        return has_only_headers.then_some(Inside::Nothing);
    };
    if body.kind() == Kind::String {
        return Some(Inside::Payload(body, None));
    }
    match body.get("stringValue") {
        Some(text) => Some(Inside::Payload(text, None)),
        None => body.get("kvlistValue").map(|_| Inside::Converted(convert(body), None)),
    }
}

enum Todo<'t> {
    Value(tape::Value<'t, 't>),
    Key(&'t str),
    Byte(u8),
}

/// Plain JSON from a body that a collector has parsed, in which each value is wrapped in its type.
fn convert(body: Value) -> Result<Vec<u8>, String> {
    let mut text = json::repair(body.raw()).into_bytes();
    let mut buffers = Buffers::with_max_depth(text.len(), MAX_DEPTH);
    let tape = simd_json::to_tape_with_buffers(&mut text, &mut buffers)
        .map_err(|error| format!("an OTLP body that cannot be read: {error}"))?;
    let (mut out, mut todo) = (Vec::new(), vec![Todo::Value(tape.as_value())]);
    while let Some(next) = todo.pop() {
        match next {
            Todo::Value(value) => write_value(value, &mut out, &mut todo),
            Todo::Byte(byte) => out.push(byte),
            Todo::Key(key) => {
                write_string(&mut out, key.as_bytes());
                out.push(b':');
            }
        }
    }
    Ok(out)
}

/// Writes a scalar, or opens a container and leaves the rest of it to do.
fn write_value<'t>(value: tape::Value<'t, 't>, out: &mut Vec<u8>, todo: &mut Vec<Todo<'t>>) {
    let Some((kind, inner)) = value.as_object().and_then(|object| object.iter().next()) else {
        return out.extend_from_slice(b"null");
    };
    let (opener, closer) = match (kind, inner.into_string()) {
        ("kvlistValue", _) => (b'{', b'}'),
        ("arrayValue", _) => (b'[', b']'),
        ("intValue", Some(digits)) if let Ok(number) = digits.parse::<i64>() => {
            return out.extend_from_slice(number.to_string().as_bytes());
        }
        (_, Some(text)) => return write_string(out, text.as_bytes()),
        (_, None) => return out.extend_from_slice(scalar(inner).as_bytes()),
    };
    out.push(opener);
    todo.push(Todo::Byte(closer));
    let Some(items) = inner.get("values").and_then(|values| values.as_array()) else { return };
    let first = todo.len();
    for item in items.iter() {
        todo.extend((todo.len() > first).then_some(Todo::Byte(b',')));
        if opener == b'{' {
            let key = item.get("key").and_then(ValueIntoString::into_string);
            todo.push(Todo::Key(key.unwrap_or_default()));
            todo.push(Todo::Value(item.get("value").unwrap_or(tape::Value::null())));
        } else {
            todo.push(Todo::Value(item));
        }
    }
    todo[first..].reverse();
}

/// A collector parses every number as a double, so a whole one is written without a fraction.
fn scalar(value: tape::Value) -> String {
    let text = value.as_bool().map(|flag| flag.to_string());
    let text = text.or_else(|| value.as_i64().map(|number| number.to_string()));
    text.or_else(|| value.cast_f64().map(|number| number.to_string())).unwrap_or("null".into())
}
