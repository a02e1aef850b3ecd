//! Byte ranges of a text that are to be replaced with the placeholder.

use std::borrow::Cow;
use std::ops::Range;

use super::rewrite::PLACEHOLDER;
use crate::json::{Edits, Value};

pub type Ranges = Vec<Range<usize>>;

/// Puts the ranges in order, and joins those that overlap.
pub fn merged(mut ranges: Ranges) -> Ranges {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}

pub fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

/// Puts a placeholder in place of each of the ordered ranges. Returns whether there were any.
pub fn replace(text: &mut Cow<[u8]>, ranges: &[Range<usize>]) -> bool {
    if ranges.is_empty() {
        return false;
    }
    let (mut out, mut copied) = (Vec::with_capacity(text.len()), 0);
    for range in ranges {
        out.extend_from_slice(&text[copied..range.start]);
        out.extend_from_slice(PLACEHOLDER);
        copied = range.end;
    }
    out.extend_from_slice(&text[copied..]);
    *text = Cow::Owned(out);
    true
}

/// Plans [`replace`] on a value as it is written. The ranges lie within its strings.
pub fn plan(value: Value, ranges: &[Range<usize>], edits: &mut Edits) {
    let mut written = Cow::Borrowed(value.raw());
    if replace(&mut written, ranges) {
        edits.replace(value, &written);
    }
}

/// The pieces of `text` between separators, each with its offset.
pub fn split(
    text: &[u8],
    is_separator: impl Fn(u8) -> bool,
) -> impl Iterator<Item = (usize, &[u8])> {
    text.split(move |&byte| is_separator(byte)).scan(0, |next, piece| {
        let start = std::mem::replace(next, *next + piece.len() + 1);
        Some((start, piece))
    })
}

/// The number of bytes at the start of `text` that pass the test.
pub fn length_of(text: &[u8], test: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|&&byte| test(byte)).count()
}

/// The number of bytes at the end of `text` that pass the test.
pub fn length_at_end(text: &[u8], test: impl Fn(u8) -> bool) -> usize {
    text.iter().rev().take_while(|&&byte| test(byte)).count()
}
