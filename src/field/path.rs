//! A dotted path into an event, as in `requestObject.spec.volumes.hostPath.path`.

use crate::json::Value;

/// A key with dots stands in brackets: `annotations[authorization.k8s.io/decision]`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DottedPath {
    pub keys: Vec<String>,
}

/// Following a path recurses once for each key.
const MAX_KEYS: usize = 64;

impl DottedPath {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut keys = Vec::new();
        let mut rest = text;
        loop {
            let (key, after) = match rest.strip_prefix('[') {
                Some(inside) => inside.split_once(']').ok_or("a [ has no ]")?,
                None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
            };
            if key.is_empty() {
                return Err("a key of the path is empty".to_owned());
            }
            if keys.len() == MAX_KEYS {
                return Err(format!("a path has at most {MAX_KEYS} keys"));
            }
            keys.push(key.to_owned());
            rest = match after.as_bytes().first() {
                None => return Ok(Self { keys }),
                Some(b'.') => &after[1..],
                Some(b'[') => after,
                Some(_) => return Err("expected a dot after ]".to_owned()),
            };
        }
    }
}

/// The key of a label or an annotation as a shipper writes it that replaces dots. Only a key with a
/// dot before its slash has such a spelling, and the server refuses that, so no caller can forge it.
pub fn without_dots(key: &str) -> Option<String> {
    key.split_once('/').filter(|(prefix, _)| prefix.contains('.')).map(|_| key.replace('.', "_"))
}

/// Unlike [`Value::get`], this takes a key with a backslash.
pub fn member<'a>(object: Value<'a>, key: &str) -> Option<Value<'a>> {
    let is_key = |found: Value| found.as_bytes().is_some_and(|found| *found == *key.as_bytes());
    object.members().filter(|member| is_key(member.key)).last().map(|member| member.value)
}
