//! The text inside JSON strings: unescaping, escaping, and what Unicode cannot hold.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::scan::find_special;

const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

/// Decodes the `\uXXXX` that `text` starts with, and its second half if it is a surrogate pair.
/// Returns the character (`None` for a lone surrogate) and the number of bytes it took.
fn unicode_escape(text: &[u8]) -> (Option<char>, usize) {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    match char::decode_utf16([0, 6].into_iter().map_while(unit)).next() {
        Some(Ok(character)) => (Some(character), 6 * character.len_utf16()),
        _ => (None, 6),
    }
}

/// Unescapes the inside of a scanned string. Invalid UTF-8 stays; a lone surrogate becomes U+FFFD.
#[inline]
pub fn unescape(inside: &[u8]) -> Cow<'_, [u8]> {
    if !has_backslash(inside) {
        return Cow::Borrowed(inside);
    }
    Cow::Owned(unescape_into_new(inside))
}

/// Most strings are too short for a vector, so this takes whole words, of which the last overlaps.
#[inline]
fn has_backslash(text: &[u8]) -> bool {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let in_word = |word: &[u8; 8]| {
        let zero_where_found = u64::from_ne_bytes(*word) ^ (EACH_BYTE * u64::from(b'\\'));
        zero_where_found.wrapping_sub(EACH_BYTE) & !zero_where_found & (EACH_BYTE * 0x80) != 0
    };
    match (text.last_chunk(), text) {
        (Some(last), _) => in_word(last) || text.as_chunks().0.iter().any(in_word),
        (None, &[a, b, c, d, ..]) => {
            let last = text.len() - 1;
            in_word(&[a, b, c, d, text[last - 3], text[last - 2], text[last - 1], text[last]])
        }
        (None, short) => matches!(short, [b'\\', ..] | [_, b'\\', ..] | [_, _, b'\\']),
    }
}

fn unescape_into_new(mut rest: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(rest.len());
    loop {
        let (plain, escape) = rest.split_at(find_special(rest, 0));
        out.extend_from_slice(plain);
        let mut length = 2;
        match escape.get(1) {
            None => return out,
            Some(b'b') => out.push(0x08),
            Some(b'f') => out.push(0x0c),
            Some(b'n') => out.push(b'\n'),
            Some(b'r') => out.push(b'\r'),
            Some(b't') => out.push(b'\t'),
            Some(b'u') => {
                let character;
                (character, length) = unicode_escape(escape);
                let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
            Some(&itself) => out.push(itself),
        }
        rest = &escape[length..];
    }
}

/// The offsets of the escapes in valid JSON that are half a surrogate pair.
fn lone_surrogates(json: &[u8]) -> impl Iterator<Item = usize> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let escape = at + memchr::memchr(b'\\', json.get(at..)?)?;
            at = escape + 2;
            if matches!(json.get(escape + 1..escape + 3), Some(b"ud" | b"uD")) {
                let (character, length) = unicode_escape(&json[escape..]);
                at = escape + length;
                if character.is_none() {
                    return Some(escape);
                }
            }
        }
    })
}

/// Bodies are full of `\"`, and one search for `\u` is quicker than a stop at each backslash.
fn may_have_surrogates(json: &[u8]) -> bool {
    static UNICODE_ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\\u"));
    memchr::memchr(b'\\', json).is_some_and(|first| UNICODE_ESCAPE.find(&json[first..]).is_some())
}

/// Whether valid JSON is free of invalid UTF-8 and lone surrogates, which strict readers refuse.
pub fn is_unicode(json: &[u8]) -> bool {
    let is_utf8 = json.is_ascii() || simdutf8::basic::from_utf8(json).is_ok();
    is_utf8 && !(may_have_surrogates(json) && lone_surrogates(json).next().is_some())
}

/// Valid JSON with U+FFFD in place of invalid UTF-8 and lone surrogates.
pub fn repair(json: &[u8]) -> String {
    let (mut out, mut copied) = (Vec::with_capacity(json.len()), 0);
    for escape in lone_surrogates(json) {
        out.extend_from_slice(&json[copied..escape]);
        out.extend_from_slice(REPLACEMENT);
        copied = escape + 6;
    }
    out.extend_from_slice(&json[copied..]);
    String::from_utf8_lossy(&out).into_owned()
}

/// Appends `text` as a JSON string, escaping only what the grammar demands.
pub fn write_string(out: &mut Vec<u8>, mut text: &[u8]) {
    out.push(b'"');
    loop {
        let (plain, rest) = text.split_at(find_special(text, 0));
        out.extend_from_slice(plain);
        let Some((&special, after)) = rest.split_first() else { break };
        match special {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', special]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => out.extend_from_slice(format!("\\u{special:04x}").as_bytes()),
        }
        text = after;
    }
    out.push(b'"');
}

/// Appends `text` as kube-apiserver would, which also escapes what has a meaning in HTML.
pub fn write_string_as_go(out: &mut Vec<u8>, text: &str) {
    let start = out.len();
    write_string(out, text.as_bytes());
    // 0xe2 starts the line and paragraph separators. With no early exit this is vectorised.
    if !text.bytes().fold(false, |found, byte| found | matches!(byte, b'<' | b'>' | b'&' | 0xe2)) {
        return;
    }
    for character in String::from_utf8_lossy(&out.split_off(start)).chars() {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                out.extend(format!("\\u{:04x}", u32::from(character)).bytes())
            }
            _ => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}
