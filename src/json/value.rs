//! A view of one scanned value. Looking inside it scans that part again, so a walk down a fixed
//! path is cheap, and recursion to any depth is neither linear nor safe for the stack.

use std::borrow::Cow;

use super::scan::{Cause, ObjectScan, SyntaxError, skip_space, string_end, value_end};
use super::string::unescape;

/// Exactly one valid JSON value, with no white space around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value<'a>(&'a [u8]);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

#[derive(Debug, Clone, Copy)]
pub struct Member<'a> {
    pub key: Value<'a>,
    pub value: Value<'a>,
}

impl<'a> Value<'a> {
    /// Scans a whole document.
    pub fn parse(text: &'a [u8]) -> Result<Self, SyntaxError> {
        let start = skip_space(text, 0);
        let end = value_end(text, start, 0)?;
        match skip_space(text, end) {
            at if at < text.len() => Err(SyntaxError { at, cause: Cause::Trailing }),
            _ => Ok(Self(&text[start..end])),
        }
    }

    /// Wraps bytes that the scanner has already found to be one value, without checking them.
    #[inline]
    pub fn scanned(raw: &'a [u8]) -> Self {
        Self(raw)
    }

    /// The value as it is written, quotes and escapes included.
    #[inline]
    pub fn raw(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.0.first() {
            Some(b'"') => Kind::String,
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') | None => Kind::Null,
            Some(_) => Kind::Number,
        }
    }

    /// A string's unescaped bytes, which need not be UTF-8.
    #[inline]
    pub fn as_bytes(self) -> Option<Cow<'a, [u8]>> {
        match self.0 {
            [b'"', inside @ .., b'"'] => Some(unescape(inside)),
            _ => None,
        }
    }

    /// A string's text, with U+FFFD for what Unicode cannot hold.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        Some(match self.as_bytes()? {
            Cow::Borrowed(bytes) => match str::from_utf8(bytes) {
                Ok(text) => Cow::Borrowed(text),
                Err(_) => String::from_utf8_lossy(bytes),
            },
            Cow::Owned(bytes) => Cow::Owned(
                String::from_utf8(bytes)
                    .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned()),
            ),
        })
    }

    /// Whether this is the string `text`, however it is escaped. `text` has no backslash.
    #[inline(always)]
    pub fn is(self, text: &str) -> bool {
        match self.0 {
            [b'"', inside @ .., b'"'] => {
                inside == text.as_bytes()
                    || (inside.len() > text.len() && unescapes_to(inside, text))
            }
            _ => false,
        }
    }

    /// A number written as a whole number in range.
    pub fn as_i64(self) -> Option<i64> {
        str::from_utf8(self.0).ok()?.parse().ok()
    }

    /// An object's members in order, repeated keys included. Other values have none.
    pub fn members(self) -> impl Iterator<Item = Member<'a>> + use<'a> {
        let text = self.0;
        let mut object = (self.kind() == Kind::Object).then(|| ObjectScan::open(text, 0));
        std::iter::from_fn(move || {
            let object = object.as_mut()?;
            let key = object.next_key().ok()??;
            let start = object.value_start();
            let end = value_end(text, start, 0).ok()?;
            object.value_ended(end).ok()?;
            Some(Member { key: Self(&text[key]), value: Self(&text[start..end]) })
        })
    }

    /// An array's items. Other values have none.
    pub fn items(self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let text = self.0;
        let mut at = if self.kind() == Kind::Array { 1 } else { text.len() };
        std::iter::from_fn(move || {
            let start = skip_space(text, at);
            if start + 1 >= text.len() {
                return None;
            }
            let end = value_end(text, start, 0).ok()?;
            at = skip_space(text, end) + 1;
            Some(Self(&text[start..end]))
        })
    }

    /// The value of an object's key. As in Go, the last of a repeated key counts.
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.members().filter(|member| member.key.is(key)).last().map(|member| member.value)
    }
}

/// This is a function of its own, so that [`Value::is`] inlines as a comparison with a constant.
fn unescapes_to(inside: &[u8], text: &str) -> bool {
    // This rules out most other strings without a search for backslashes.
    let may_be = inside.starts_with(b"\\") || inside.first() == text.as_bytes().first();
    may_be && *unescape(inside) == *text.as_bytes()
}

impl std::fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.escape_ascii().fmt(f)
    }
}

/// Each string within `root`, at any depth, that is not a key.
pub fn strings(root: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    strings_and_keys(root).filter(|(_, is_key)| !is_key).map(|(string, _)| string)
}

/// Each string within `root`, at any depth, and whether it is a key.
pub fn strings_and_keys(root: Value<'_>) -> impl Iterator<Item = (Value<'_>, bool)> {
    let (text, mut at) = (root.raw(), 0);
    std::iter::from_fn(move || {
        let start = at + text[at..].iter().position(|&byte| byte == b'"')?;
        at = string_end(text, start).ok()?;
        Some((Value::scanned(&text[start..at]), is_key(text, at)))
    })
}

/// Whether the string that ends at `end` is a key.
pub fn is_key(text: &[u8], end: usize) -> bool {
    text.get(skip_space(text, end)) == Some(&b':')
}

/// Appends `json` without the white space between its tokens. From a broken string on, the bytes
/// are copied as they are.
pub fn write_compact(out: &mut Vec<u8>, json: &[u8]) {
    let (mut copied, mut at) = (0, 0);
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => at = string_end(json, at).unwrap_or(json.len()),
            b' ' | b'\t' | b'\n' | b'\r' => {
                out.extend_from_slice(&json[copied..at]);
                at = skip_space(json, at);
                copied = at;
            }
            _ => at += 1,
        }
    }
    out.extend_from_slice(&json[copied..]);
}
