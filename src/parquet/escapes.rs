//! The columns give strings back with the server's escapes, and without spaces between them.

use wide::u8x16;

use crate::json::{self, Kind, Value};

#[inline]
pub fn needs_no_escape(text: &[u8]) -> bool {
    let Some(last) = text.last_chunk() else {
        let mut padded = [b' '; 16];
        padded[..text.len()].copy_from_slice(text);
        return !may_need_escape(&padded);
    };
    !may_need_escape(last) && !text.as_chunks().0.iter().any(may_need_escape)
}

/// Looks for controls, all but ASCII, and `"&<>\`. Two pairs of those differ in one bit.
#[inline(always)]
fn may_need_escape(part: &[u8; 16]) -> bool {
    let (bytes, each) = (u8x16::from_array(*part), u8x16::splat);
    let is_control = bytes.min(each(0x1f)).simd_eq(bytes);
    let is_markup = (bytes | each(4)).simd_eq(each(b'&')) | (bytes | each(2)).simd_eq(each(b'>'));
    // The mask has the highest bit of each byte, which is set outside ASCII too.
    (is_control | is_markup | bytes.simd_eq(each(b'\\')) | bytes).to_bitmask() != 0
}

/// The length of a value of strings as its columns give it back. They must hold it, so it is not
/// deeply nested.
#[inline]
pub fn written_length(value: Value) -> usize {
    match value.raw() {
        [b'"', text @ .., b'"'] if needs_no_escape(text) => value.raw().len(),
        _ => rewritten_length(value),
    }
}

fn rewritten_length(value: Value) -> usize {
    let may_change = |byte: u8| matches!(byte, 0..=b' ' | b'&' | b'<' | b'>' | b'\\' | 0x7f..);
    // Each item has a comma or the closing bracket after it.
    let enclosed = |items: usize| 1 + items.max(1);
    let raw = value.raw();
    match value.kind() {
        Kind::String if has_only_usual_escapes(&raw[1..raw.len() - 1]) => raw.len(),
        Kind::String => {
            let mut written = Vec::with_capacity(2 * raw.len());
            json::write_string_as_go(&mut written, &value.as_str().unwrap_or_default());
            written.len()
        }
        _ if !raw.iter().fold(false, |any, &byte| any | may_change(byte)) => raw.len(),
        Kind::Array => enclosed(value.items().map(|item| written_length(item) + 1).sum()),
        _ => enclosed(
            value.members().map(|it| written_length(it.key) + written_length(it.value) + 2).sum(),
        ),
    }
}

/// Whether all that is escaped, or should be, is a URL's `&` or a quote, as the server writes them.
fn has_only_usual_escapes(mut text: &[u8]) -> bool {
    while let Some(at) = memchr::memchr(b'\\', text) {
        let rest = text[at..].strip_prefix(br"\u0026").or(text[at..].strip_prefix(br#"\""#));
        match rest.filter(|_| needs_no_escape(&text[..at])) {
            Some(rest) => text = rest,
            None => return false,
        }
    }
    needs_no_escape(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_quick_test_finds_each_byte_that_the_server_escapes_in_each_place() {
        for (byte, length) in (0..0x80).flat_map(|byte| [1, 16, 36].map(|length| (byte, length))) {
            for at in 0..length {
                let mut text = vec![b'a'; length];
                text[at] = byte;
                let mut escaped = Vec::new();
                crate::json::write_string_as_go(&mut escaped, str::from_utf8(&text).unwrap());
                assert_eq!(super::needs_no_escape(&text), escaped.len() == length + 2, "{byte}");
            }
        }
        assert!(!super::needs_no_escape("\u{2028}".as_bytes()));
    }

    #[test]
    fn a_value_has_the_length_that_it_is_written_with() {
        for (value, written) in [
            (r#""a\u0026\"b\"""#, r#""a\u0026\"b\"""#),
            (r#""a\u0026<\/""#, r#""a\u0026\u003c/""#),
            (r#""\\u0026\u00e9""#, r#""\\u0026é""#),
            (r#"{ "a&": [ ], "b": ["c d" , "\u0041"] }"#, r#"{"a\u0026":[],"b":["c d","A"]}"#),
            ("{ }", "{}"),
        ] {
            let value = crate::json::Value::parse(value.as_bytes()).unwrap();
            assert_eq!(super::written_length(value), written.len(), "{written}");
        }
    }
}
