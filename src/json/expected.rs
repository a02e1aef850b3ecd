//! Shortcuts through values that have the shape that is usual in their place.
//!
//! Each returns the offset past the value, as [`value_end`] does, or `None` for anything else,
//! white space included. The caller then leaves the value to [`value_end`], which also words the
//! errors. They are inlined, so the processor learns the branches of each place on its own.
//!
//! [`value_end`]: super::value_end

use super::scan::{self, peek};

/// A value that is spelled exactly so. `json` must be valid, and no number.
#[inline(always)]
pub fn literal(text: &[u8], at: usize, json: &[u8]) -> Option<usize> {
    text.get(at..)?.starts_with(json).then_some(at + json.len())
}

#[inline(always)]
fn string(text: &[u8], at: usize) -> Option<usize> {
    if peek(text, at) == b'"' { scan::string_end(text, at).ok() } else { None }
}

/// A list of one string or more.
#[inline(always)]
pub fn strings(text: &[u8], mut at: usize) -> Option<usize> {
    let mut separator = b'[';
    while peek(text, at) == separator {
        at = string(text, at + 1)?;
        if peek(text, at) == b']' {
            return Some(at + 1);
        }
        separator = b',';
    }
    None
}

#[derive(Clone, Copy)]
pub enum ExpectedValues {
    Strings,
    ListsOfStrings,
}

/// An object of one member or more.
#[inline(always)]
pub fn map(text: &[u8], mut at: usize, values: ExpectedValues) -> Option<usize> {
    let mut separator = b'{';
    while peek(text, at) == separator {
        let value = literal(text, string(text, at + 1)?, b":")?;
        at = match values {
            ExpectedValues::Strings => string(text, value)?,
            ExpectedValues::ListsOfStrings => strings(text, value)?,
        };
        if peek(text, at) == b'}' {
            return Some(at + 1);
        }
        separator = b',';
    }
    None
}
