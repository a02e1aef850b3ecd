//! Joins the pieces of an entry that Cloud Logging has split for its size.
//!
//! Only three members of `protoPayload` are divided, and all else is repeated in every piece.
//! Within those three, strings are concatenated, objects are merged by key, and lists by position:
//! a piece pads a list with empty items where earlier pieces have the content.

use std::collections::HashMap;

use crate::json::{Kind, Member, Value, write_string};

const DIVIDED: [&str; 3] = ["request", "response", "metadata"];

/// Protobuf allows 100 levels.
const MAX_DEPTH: usize = 128;

/// Takes all pieces in order. `None` if they cannot be joined without a loss.
pub fn join(pieces: &[&[u8]]) -> Option<Vec<u8>> {
    let pieces: Vec<_> =
        pieces.iter().map(|it| Value::parse(it.trim_ascii()).ok()).collect::<Option<_>>()?;
    let mut out = Vec::new();
    write_object(&mut out, &pieces, &["split"], |out, key, values| {
        if key.is("protoPayload") {
            return write_object(out, values, &[], |out, key, values| {
                let is_divided = DIVIDED.iter().any(|name| key.is(name));
                merge(out, if is_divided { values } else { &values[..1] }, 0)
            });
        }
        // Each piece has its index added to the ID.
        let id = values[0].as_bytes().filter(|_| key.is("insertId"));
        match id.as_deref().and_then(|id| id.strip_suffix(b".0")) {
            Some(id) => write_string(out, id),
            None => out.extend_from_slice(values[0].raw()),
        }
        Some(())
    })?;
    Some(out)
}

/// Writes one object with the keys of all `objects`. `write_value` gets the values that a key has.
fn write_object(
    out: &mut Vec<u8>,
    objects: &[Value],
    left_out: &[&str],
    write_value: impl Fn(&mut Vec<u8>, Value, &[Value]) -> Option<()>,
) -> Option<()> {
    let (mut places, mut members) = (HashMap::new(), Vec::<(Value, Vec<Value>)>::new());
    for object in objects {
        (object.kind() == Kind::Object).then_some(())?;
        for Member { key, value } in object.members() {
            let place = *places.entry(key.as_bytes()?).or_insert(members.len());
            if place == members.len() {
                members.push((key, Vec::new()));
            }
            members[place].1.push(value);
        }
    }
    members.retain(|(key, _)| !left_out.iter().any(|name| key.is(name)));
    out.push(b'{');
    for (index, (key, values)) in members.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        out.extend_from_slice(key.raw());
        out.push(b':');
        write_value(out, *key, values)?;
    }
    out.push(b'}');
    Some(())
}

fn merge(out: &mut Vec<u8>, values: &[Value], depth: usize) -> Option<()> {
    let is_padding = |value: &Value| matches!(value.raw(), b"\"\"" | b"{}" | b"[]" | b"null");
    let filled = Vec::from_iter(values.iter().copied().filter(|value| !is_padding(value)));
    let first = *filled.first().or(values.first())?;
    if filled.len() < 2 {
        out.extend_from_slice(first.raw());
        return Some(());
    }
    if depth > MAX_DEPTH || filled.iter().any(|value| value.kind() != first.kind()) {
        return None;
    }
    match first.kind() {
        Kind::String => {
            out.push(b'"');
            filled.iter().for_each(|text| out.extend(&text.raw()[1..text.raw().len() - 1]));
            out.push(b'"');
        }
        Kind::Object => write_object(out, &filled, &[], |out, key, values| {
            // Protobuf's JSON needs the type in every piece of a message.
            let is_type = depth == 0 && key.is("@type");
            merge(out, if is_type { &values[..1] } else { values }, depth + 1)
        })?,
        Kind::Array => {
            let mut lists = Vec::from_iter(filled.iter().map(|list| list.items()));
            out.push(b'[');
            for index in 0.. {
                let mut items = Vec::new();
                lists.retain_mut(|list| list.next().map(|item| items.push(item)).is_some());
                if items.is_empty() {
                    break;
                }
                out.extend((index > 0).then_some(b','));
                merge(out, &items, depth + 1)?;
            }
            out.push(b']');
        }
        _ if filled.iter().all(|value| value.raw() == first.raw()) => out.extend(first.raw()),
        _ => return None,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(requests: &[&str]) -> Option<String> {
        let piece = |(index, request)| {
            format!(
                r#"{{"insertId":"a.{index}","split":{{"index":{index}}},"protoPayload":{{"methodName":"m","request":{request}}}}}"#
            )
        };
        let pieces = Vec::from_iter(requests.iter().enumerate().map(piece));
        let whole = join(&Vec::from_iter(pieces.iter().map(String::as_bytes)))?;
        let start = r#"{"insertId":"a","protoPayload":{"methodName":"m","request":"#;
        let whole = String::from_utf8(whole).unwrap();
        Some(whole.strip_prefix(start).unwrap().strip_suffix("}}").unwrap().to_owned())
    }

    #[test]
    fn strings_are_concatenated_and_lists_merged_by_position() {
        let pieces = [
            r#"{"@type":"t","n":1e999,"s":"ab\ud800","l":[{"v":"x"},"he"]}"#,
            r#"{"@type":"t","s":"cd","l":[{},"llo",7]}"#,
            r#"{"l":[{},"",null,{"v":"y"}],"last":false}"#,
        ];
        let whole = r#"{"@type":"t","n":1e999,"s":"ab\ud800cd","l":[{"v":"x"},"hello",7,{"v":"y"}],"last":false}"#;
        assert_eq!(joined(&pieces).unwrap(), whole);
    }

    #[test]
    fn pieces_that_disagree_or_nest_too_deeply_are_left_apart() {
        assert_eq!(joined(&[r#"{"n":1}"#, r#"{"n":2}"#]), None);
        assert_eq!(joined(&[r#"{"n":"1"}"#, r#"{"n":[2]}"#]), None);
        let deep = format!("{}1{}", "[".repeat(5000), "]".repeat(5000));
        assert_eq!(joined(&[&deep, &deep]), None);
        assert_eq!(joined(&[&deep, "[]"]), Some(deep));
    }
}
