//! Small facts about a line of text that several forms need.

use regex::bytes::Regex;

use crate::json::skip_space;

pub const BOM: &[u8] = "\u{feff}".as_bytes();

/// Bounds the recursion over wrappers, and the number of passes over a line.
pub const MAX_WRAPPERS: usize = 16;

/// Compiles a built-in pattern that matches bytes, whether or not they are UTF-8.
pub fn byte_regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("it is valid")
}

pub fn without_newline(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Tells a list of records from `[pod/name]` or `[1,2]`. `None` if `text` ends too soon to say.
pub fn opens_list(text: &[u8]) -> Option<bool> {
    let mut at = 0;
    for _ in 0..4 {
        at = skip_space(text, at + 1);
        match text.get(at)? {
            b'[' => {}
            b'"' => return Some(true),
            byte => return Some(matches!(byte, b'{' | b']')),
        }
    }
    Some(false)
}
