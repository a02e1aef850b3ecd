//! One value of a field, as text and as a number.

use std::borrow::Cow;

use crate::json::{Kind, Value, write_compact};

#[derive(Debug, Clone, Copy)]
pub enum FieldValue<'a> {
    Json(Value<'a>),
    Text(&'a [u8]),
}

impl<'a> FieldValue<'a> {
    /// A string's content, or else the compact JSON.
    #[inline]
    pub fn text(self) -> Cow<'a, [u8]> {
        match self {
            Self::Text(text) => text.into(),
            Self::Json(value) => value.as_bytes().unwrap_or_else(|| compact(value)),
        }
    }

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Json(value) if value.kind() == Kind::Null)
    }
}

fn compact(value: Value<'_>) -> Cow<'_, [u8]> {
    if !matches!(value.kind(), Kind::Array | Kind::Object) {
        return value.raw().into();
    }
    let mut text = Vec::with_capacity(value.raw().len());
    write_compact(&mut text, value.raw());
    text.into()
}

/// Takes the values of a field until it returns `true`.
pub type Visit<'v> = &'v mut dyn FnMut(FieldValue) -> bool;

/// Letter by letter, so that a piece and the value around it are treated alike.
#[inline]
pub fn lower_case(text: &[u8]) -> Cow<'_, [u8]> {
    // With no early exit this is vectorised.
    if !text.iter().fold(false, |found, byte| found | byte.is_ascii_uppercase() | (*byte > 127)) {
        return text.into();
    }
    if text.is_ascii() {
        return text.to_ascii_lowercase().into();
    }
    let text = String::from_utf8_lossy(text);
    String::from_iter(text.chars().flat_map(char::to_lowercase)).into_bytes().into()
}

pub fn parsed<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// Rust would also take `inf` and `NaN`, which are words here.
pub fn number(text: &[u8]) -> Option<f64> {
    parsed(text).filter(|_| text.iter().any(u8::is_ascii_digit))
}
