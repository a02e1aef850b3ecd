//! Private keys and JWTs. Their own form gives them away, so they go wherever they stand.
//!
//! The search takes any bytes. No result holds a quote or splits an escape, so JSON stays valid,
//! and so does JSON within its strings.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};

use super::encoded::{self, is_base64, is_base64_url};
use super::escapes::Escapes;
use super::private_keys;
use super::ranges::{self, Ranges, length_of, shifted};
use crate::json::{Kind, Value, strings};

/// No shorter base64 holds a key with its markers, or a JWT.
const MIN_ENCODED_BYTES: usize = 96;

/// The keys and JWTs in `text`, in order.
pub fn find(text: &[u8]) -> Ranges {
    let mut found = Ranges::new();
    for (start, part) in ranges::split(text, |byte| byte == b'"') {
        find_in_part(text, start..start + part.len(), &mut found);
    }
    found
}

/// Does what [`find`] does, but much faster, for text in which no letter is escaped.
#[inline]
pub fn find_unescaped(text: &[u8]) -> Ranges {
    // Both letters are rare in events. A JWT starts with `eyJ`, a key's marker has `KEY`, and in
    // base64 the marker starts with `LS0tLS1CRUdJ`.
    let (mut found, mut at) = (Ranges::new(), 0);
    while let Some(letter) = memchr::memchr2(b'J', b'Y', &text[at..]) {
        at += letter + 1;
        let has_marker = matches!(text[..at], [.., b'e', b'y', b'J'] | [.., b'K', b'E', b'Y']);
        if has_marker || is_within_base64(text, at) {
            let start = memchr::memrchr(b'"', &text[..at]).map_or(0, |quote| quote + 1);
            at = memchr::memchr(b'"', &text[at..]).map_or(text.len(), |quote| at + quote);
            // A JWT may be shorter, but its first such letter is that of its marker.
            if has_marker || at - start >= MIN_ENCODED_BYTES || at == text.len() {
                find_in_part(text, start..at, &mut found);
            }
        }
    }
    found
}

#[inline]
fn is_within_base64(text: &[u8], at: usize) -> bool {
    let is_encoded = |bytes: &[u8; 12]| bytes.iter().all(|&byte| is_base64(byte));
    text[at..].first_chunk().is_some_and(is_encoded)
        || text[..at].last_chunk().is_some_and(is_encoded)
}

/// Searches `part`, which is a range of `text` without quotes.
fn find_in_part(text: &[u8], part: Range<usize>, found: &mut Ranges) {
    let may_be_cut = part.end == text.len();
    let within = Escapes::Nested.find(&text[part.clone()], |it| find_in_decoded(it, may_be_cut));
    found.extend(within.into_iter().map(|range| shifted(range, part.start)));
}

fn find_in_decoded(text: &[u8], may_be_cut: bool) -> Ranges {
    let mut found = Ranges::new();
    private_keys::find(text, &mut found);
    find_jwts(text, may_be_cut, &mut found);
    find_under_base64(text, &mut found);
    ranges::merged(found)
}

fn find_jwts(text: &[u8], may_be_cut: bool, found: &mut Ranges) {
    static OPENING: LazyLock<Finder> = LazyLock::new(|| Finder::new("eyJ"));
    let part_end = |start: usize| start + length_of(&text[start..], is_base64_url);
    let next_part_end = |end: usize| match text.get(end) {
        Some(b'.') => part_end(end + 1),
        _ => end,
    };
    let mut at = 0;
    while let Some(start) = OPENING.find(&text[at..]).map(|offset| at + offset) {
        at = part_end(start);
        let claims_end = next_part_end(at);
        let end = next_part_end(claims_end);
        let (header, claims) = (&text[start..at], &text[at..claims_end]);
        let is_jwt = if may_be_cut && claims_end == text.len() {
            memmem::find(&encoded::decode(header), br#""alg""#).is_some()
        } else {
            is_jwt_part(header) && is_jwt_part(claims)
        };
        if is_jwt && !encoded::is_program(&text[claims_end..end]) {
            found.push(start..end);
            at = end;
        }
    }
}

/// Whether this is the base64 of a JSON object, none of whose strings is a script.
fn is_jwt_part(part: &[u8]) -> bool {
    let is_script = |string: Value| string.as_bytes().is_some_and(|it| encoded::is_script(&it));
    Value::parse(&encoded::decode(part))
        .is_ok_and(|json| json.kind() == Kind::Object && !strings(json).any(is_script))
}

/// Finds keys and JWTs within base64, as in a kubeconfig's `client-key-data`. Whatever else is
/// encoded along with them stays.
fn find_under_base64(text: &[u8], found: &mut Ranges) {
    let mut at = 0;
    while at + MIN_ENCODED_BYTES <= text.len() {
        let start = at;
        at += wrapped_length(&text[start..]).max(1);
        let digits = &text[start..at];
        // Certificates and archives are turned away by their first bytes.
        if digits.len() < MIN_ENCODED_BYTES || !encoded::is_text(&encoded::decode(&digits[..12])) {
            continue;
        }
        let decoded = encoded::decode(digits);
        let mut offsets = (start..at).filter(|&offset| is_base64(text[offset])).enumerate();
        let mut offset_of = |digit| offsets.find(|it| it.0 == digit).map_or(at, |it| it.1);
        // Each level of base64 is a quarter shorter, so this recursion takes linear time.
        for inner in find_unescaped(&decoded) {
            // Only whole groups of four digits go, so that the rest can still be decoded.
            let (first, last) = (inner.start.div_ceil(3) * 4, inner.end / 3 * 4);
            if first >= last {
                continue;
            }
            let from = offset_of(first);
            let is_last = decoded[inner.end..].iter().all(u8::is_ascii_whitespace);
            let to = match is_last {
                true => at + length_of(&text[at..], |byte| byte == b'='),
                false => (offset_of(last - 1) + 1).min(at),
            };
            found.push(from..to);
        }
    }
}

/// The length of the base64 that `text` starts with, over the lines that `base64` breaks it into.
fn wrapped_length(text: &[u8]) -> usize {
    let mut start = 0;
    loop {
        let line = length_of(&text[start..], is_base64);
        let end = start + line;
        let next = end + length_of(&text[end..], |byte| byte.is_ascii_whitespace());
        if !matches!(line, 64 | 76) || !text.get(next).is_some_and(|&byte| is_base64(byte)) {
            return end;
        }
        start = next;
    }
}
