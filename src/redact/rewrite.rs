//! What takes the place of a credential, and the edits that every kind of redaction makes.

use std::borrow::Cow;

use crate::json::{self, Edits, Kind, Value};

pub const PLACEHOLDER: &[u8] = b"[REDACTED]";
pub const QUOTED_PLACEHOLDER: &[u8] = br#""[REDACTED]""#;

/// The annotation that a changed event gains.
pub const MARK: &str = "audit-proc/redacted";

/// How deep we follow JSON within a string within JSON. What lies deeper is replaced whole.
pub const MAX_NESTING: usize = 3;

/// Applies `edits` to `text`, and returns whether there were any.
pub fn apply(edits: &mut Edits, text: &mut Cow<[u8]>) -> bool {
    let any = !edits.is_empty();
    if any {
        let mut changed = Vec::with_capacity(text.len());
        edits.apply(text, &mut changed);
        *text = Cow::Owned(changed);
    }
    any
}

/// A document does not have the shape that tells us where its credentials are.
pub struct Unsure;

pub fn is_any(string: Value, names: &[&str]) -> bool {
    string.as_bytes().is_some_and(|text| names.iter().any(|name| name.as_bytes() == &*text))
}

/// Replaces a value of any type. A null, which deletes in a patch, and an empty string stay.
pub fn blank(value: Value, edits: &mut Edits) {
    if !matches!(value.raw(), b"null" | b"\"\"" | QUOTED_PLACEHOLDER) {
        edits.replace(value, QUOTED_PLACEHOLDER);
    }
}

/// Blanks each value of an object and keeps its keys. Any other value is blanked whole.
pub fn blank_values(value: Value, edits: &mut Edits) {
    match value.kind() {
        Kind::Object => value.members().for_each(|member| blank(member.value, edits)),
        _ => blank(value, edits),
    }
}

/// What is to become of a string.
pub enum Rewrite {
    Keep,
    Text(Vec<u8>),
    Blank,
}

impl Rewrite {
    pub fn plan(self, string: Value, edits: &mut Edits) {
        match self {
            Self::Keep => {}
            Self::Blank => blank(string, edits),
            Self::Text(text) => {
                let mut quoted = Vec::with_capacity(string.raw().len());
                json::write_string(&mut quoted, &text);
                edits.replace(string, &quoted);
            }
        }
    }
}

/// Whether a string may hold a JSON document, judging by its first byte.
pub fn may_hold_json(string: Value) -> bool {
    matches!(string.raw(), [_, b'{' | b'[' | b' ' | b'\\', ..])
}

/// Lets `plan` edit the JSON document that `string` holds. If it holds none, nothing of it stays.
pub fn rewrite_embedded(
    string: Value,
    plan: impl FnOnce(Value, &mut Edits) -> Result<(), Unsure>,
) -> Rewrite {
    let Some(mut text) = string.as_bytes() else { return Rewrite::Blank };
    let mut edits = Edits::default();
    match Value::parse(&text).map(|document| plan(document, &mut edits)) {
        Ok(Ok(())) if apply(&mut edits, &mut text) => Rewrite::Text(text.into_owned()),
        Ok(Ok(())) => Rewrite::Keep,
        _ => Rewrite::Blank,
    }
}
