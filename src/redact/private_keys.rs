//! PEM private keys. Anyone can type the markers around a script, so each word between them goes
//! only if it looks like a line of a key.

use std::ops::Range;

use super::encoded::{self, is_base64, is_base64_url};
use super::lazy_regex::{LazyRegex, lazy_regex};
use super::ranges::{Ranges, length_of};
use super::word;

/// A word of this length is too long to be a command. All but the last line of a key have 64
/// characters or more.
const LONG_LINE: usize = 32;

/// Matches a BEGIN or END marker, also in a URL's query, where a space is a plus sign.
static MARKER: LazyRegex = lazy_regex!(
    r"(?x-u)
        -{4}[-\ +] (BEGIN|END) [\ +] ([A-Z0-9]{1,12}[\ +]){0,3} PRIVATE[\ +]KEY ([\ +]BLOCK)? [-\ +]-{4}
        ( \s{1,80} Proc-Type:[\ +]4,ENCRYPTED \s{1,80} DEK-Info:[\ +][A-Z0-9-]{1,20},[[:xdigit:]]{1,32} )?"
);

pub fn find(text: &[u8], found: &mut Ranges) {
    let is_begin = |marker: &Range<usize>| text[marker.start + 5] == b'B';
    let mut markers = MARKER.find_iter(text).map(|marker| marker.range()).peekable();
    while let Some(begin) = markers.find(is_begin) {
        let limit = markers.peek().map_or(text.len(), |next| next.start);
        let end = markers.next_if(|next| !is_begin(next));
        let lines = key_lines(&text[..limit], begin.end, end.is_some());
        let joined = Vec::from_iter(lines.iter().flat_map(|line| &text[line.clone()]).copied());
        if lines.is_empty() || encoded::is_program(&joined) {
            continue;
        }
        let mut pieces =
            Vec::from_iter([begin.clone()].into_iter().chain(lines).chain(end.clone()));
        pieces.dedup_by(|next, kept| {
            let is_adjacent = text[kept.end..next.start].iter().all(u8::is_ascii_whitespace);
            if is_adjacent {
                kept.end = next.end;
            }
            is_adjacent
        });
        // A marker that borders on no line of a key stays, and shows what was tried.
        found.extend(pieces.into_iter().filter(|it| *it != begin && Some(it) != end.as_ref()));
    }
}

/// The lines of a key in `text`, from `at` on. Without an end marker, the first other word ends it.
fn key_lines(text: &[u8], mut at: usize, has_end_marker: bool) -> Ranges {
    let is_digit = |byte| is_base64(byte) || is_base64_url(byte) || byte == b'=';
    let mut lines = Ranges::new();
    let (mut starts_line, mut is_unbroken) = (true, true);
    while let Some(&byte) = text.get(at) {
        if !is_digit(byte) {
            starts_line |= byte == b'\n';
            // A comment's sign may stand before each line, but a shell's operator may not.
            starts_line &= byte.is_ascii_whitespace() || matches!(byte, b'#' | b'>');
            is_unbroken &= byte.is_ascii_whitespace();
            at += 1;
            continue;
        }
        let range = at..at + length_of(&text[at..], is_digit);
        let (line, rest) = (&text[range.clone()], &text[range.end..]);
        let next = rest.get(length_of(rest, |byte| matches!(byte, b' ' | b'\t')));
        let ends_line = matches!(next, None | Some(b'\n' | b'\r'));
        let is_key = looks_like_key(line)
            && match is_unbroken {
                true => line.len() >= LONG_LINE || ends_line && (starts_line || !lines.is_empty()),
                false => has_end_marker && starts_line && ends_line,
            };
        at = range.end;
        // A diff has a sign of its own before each line.
        starts_line &= matches!(line, b"+" | b"-");
        is_unbroken &= is_key;
        if is_key {
            lines.push(range);
        }
    }
    lines
}

/// Whether a word looks like a line of a key, and not like a path, an assignment or a command,
/// which would be in lower case.
fn looks_like_key(line: &[u8]) -> bool {
    let is_assignment = line.windows(2).skip(1).any(|pair| pair[0] == b'=' && pair[1] != b'=');
    let has_capitals = line.iter().any(u8::is_ascii_uppercase);
    let is_path = word::is_path(line) && !(has_capitals && line.len() >= 2 * LONG_LINE);
    !is_assignment && !is_path && (has_capitals || line.ends_with(b"=") || line.len() >= LONG_LINE)
}
