//! Text before and after the JSON: a node's name, a time, a tag, syslog's header, labels, `key=value`
//! pairs, or CRI's framing.
//!
//! One rule covers every shipper. A line's record is its first JSON, if the text around that is
//! *plain*: its brackets match, and it has quotes only around the values of pairs. What is left of a
//! cut event is never plain, so an object in a body cannot pass for a record. Nor does one count that
//! a program's message quotes, as a caller may have chosen it.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::field_names::is_caller_text;
use super::foreign::{is_program_log, starts_as_logfmt};
use super::marks::{has_audit_marks, may_hold_events};
use super::piece::{LinePiece, cri_piece};
use super::text::{BOM, byte_regex, opens_list};
use crate::json::value_end;

const MAX_WORDS: usize = 256;

/// CRI's framing starts within so many words. Further on, it would be part of a message.
const MAX_WORDS_BEFORE_PIECE: usize = 10;

/// Matches `{node="cp0"}`, as Loki writes its labels, and `{}`.
const LABELS: &str = r#"\{(?:[\w.-]+="(?:[^"\\\n]|\\.)*"(?:, ?)?)*\}"#;
const QUOTED_VALUE: &str = r#"="(?:[^"\\\n]|\\.)*""#;

pub enum Prefixed<'a> {
    Json(&'a [u8]),
    Piece(LinePiece<'a>),
    ProgramLog,
    /// A message that goes on with the marks of an event.
    Quotation,
    /// What follows a header that any program's lines can have, if it is no JSON.
    Shared(&'a [u8]),
}

/// Takes the prefix off a line. Text behind the JSON stays, unless it closes a bracket of the prefix.
pub fn strip(line: &[u8]) -> Option<Prefixed<'_>> {
    let (mut rest, mut header, mut message) = (line, Header::default(), None);
    for index in 0..MAX_WORDS {
        // A shipper's pairs can start as a program's do.
        header.is_logfmt = header.is_logfmt || starts_as_logfmt(rest);
        if is_program_log(rest) {
            return Some(Prefixed::ProgramLog);
        }
        let (word, after) = rest.split_at(word_length(rest));
        if word.is_empty() || !matches!(after, [b' ' | b'\t' | b'{', ..]) {
            break;
        }
        if header.is_message_with(word) {
            if header.is_logfmt || message.is_some() {
                return Some(Prefixed::ProgramLog);
            }
            return has_audit_marks(rest).then_some(Prefixed::Quotation);
        }
        rest = after.trim_ascii_start();
        rest = rest.strip_prefix(BOM).unwrap_or(rest);
        if index < MAX_WORDS_BEFORE_PIECE
            && word.first().is_some_and(u8::is_ascii_digit)
            && let Some(piece) = cri_piece(rest)
        {
            return Some(Prefixed::Piece(piece));
        }
        if starts_json(rest) && !starts_with_labels(rest) {
            if header.is_logfmt && !may_hold_events(rest) || names_callers_text(word) {
                return Some(Prefixed::ProgramLog);
            }
            match record_behind(&line[..line.len() - rest.len()], rest) {
                Some(json) => return Some(Prefixed::Json(json)),
                None => break,
            }
        }
        message = message.or(is_syslog_tag(word).then_some(rest));
    }
    let is_programs = header.is_logfmt || is_header_alone(line);
    is_programs.then_some(Prefixed::ProgramLog).or(message.map(Prefixed::Shared))
}

/// The object that `text` starts with, if it is whole and only plain text follows it.
pub fn without_suffix(text: &[u8]) -> Option<&[u8]> {
    whole_object(text, 0).filter(|object| object.len() < text.len())
}

pub fn starts_with_labels(text: &[u8]) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| byte_regex(&format!(r"^{LABELS}[ \t\]]")));
    !text.starts_with(b"{\"") && START.is_match(text)
}

fn word_length(text: &[u8]) -> usize {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        byte_regex(&format!(r#"^(?:{LABELS})?(?:{QUOTED_VALUE}|[^ \t\n{{}}"])*"#))
    });
    match text.iter().position(|byte| b" \t\n{}\"".contains(byte)) {
        Some(end) if text[end] != b'"' && end > 0 => end,
        _ => WORD.find(text).map_or(0, |word| word.end()),
    }
}

/// What the words so far have shown of who wrote the line.
#[derive(Default)]
struct Header {
    is_logfmt: bool,
    /// Once a tag such as `sshd:` has been passed, how many plain words in a row make a sentence.
    words_of_sentence: Option<usize>,
    plain_words: usize,
}

impl Header {
    /// Whether `word` shows that a program's own message has begun, which can go on with a caller's
    /// text. That is a sentence behind a tag, or a pair with a message or with a part of a request.
    fn is_message_with(&mut self, word: &[u8]) -> bool {
        let is_plain =
            word.iter().all(u8::is_ascii_alphabetic) && word.iter().any(u8::is_ascii_lowercase);
        self.plain_words = if is_plain { self.plain_words + 1 } else { 0 };
        if word.ends_with(b":") && self.words_of_sentence != Some(1) {
            self.words_of_sentence = Some(if is_syslog_tag(word) { 1 } else { 2 });
        }
        let pair = memchr::memchr(b'=', word).map(|at| (&word[..at], &word[at + 1..]));
        self.words_of_sentence.is_some_and(|enough| self.plain_words >= enough)
            || pair.is_some_and(|(key, value)| match key {
                b"msg" | b"message" => !value.is_empty(),
                _ => !value.starts_with(b"\"") && is_caller_text(key),
            })
    }
}

/// Whether `word` is a key such as `agent=`, so that the JSON behind it is what a caller has sent.
fn names_callers_text(word: &[u8]) -> bool {
    word.to_ascii_lowercase().ends_with(b"agent=")
}

/// The JSON at the start of `rest`, which may be broken, unless `prefix` shows that it is no record.
fn record_behind<'a>(prefix: &[u8], rest: &'a [u8]) -> Option<&'a [u8]> {
    // A transport that splits a long line puts its header before each piece.
    let adjacent = prefix.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
    let is_within_json =
        !adjacent.is_empty() && !adjacent.starts_with(b"[") && may_be_part_of_json(adjacent);
    if is_within_json || prefix.contains(&b'"') && has_audit_marks(prefix) {
        return None;
    }
    match open_brackets(prefix, 0)? {
        0 => Some(rest),
        open => whole_object(rest, open),
    }
}

/// The object that `text` starts with, if the text behind it is plain and closes `open` brackets.
fn whole_object(text: &[u8], open: usize) -> Option<&[u8]> {
    static PLAIN: LazyLock<Regex> =
        LazyLock::new(|| byte_regex(&format!(r#"^(?:{QUOTED_VALUE}|{LABELS}|[^\n{{}}"])*$"#)));
    // In a row of an event's fields, the object may be a caller's.
    static STAGE_CELL: LazyLock<Regex> =
        LazyLock::new(|| byte_regex(r"[\t,;](?:RequestReceived|Response(?:Started|Complete))\b"));
    let end = text.starts_with(b"{").then(|| value_end(text, 0, 0).ok())??;
    let (object, suffix) = (&text[..end], text[end..].trim_ascii_end());
    let is_apart = open > 0 || !may_be_part_of_json(suffix);
    let is_plain = PLAIN.is_match(suffix) && open_brackets(suffix, open) == Some(0);
    (is_apart && is_plain && !has_audit_marks(suffix) && !STAGE_CELL.is_match(suffix))
        .then_some(object)
}

/// Whether `text` could stand between two values in a list of a cut event. The server writes no
/// spaces there.
fn may_be_part_of_json(text: &[u8]) -> bool {
    let is_token = |part: &[u8]| {
        part.iter().all(|byte| b"0123456789+-.eE".contains(byte))
            || ["true", "false", "null"].iter().any(|word| word.as_bytes().ends_with(part))
    };
    text.strip_prefix(b":").unwrap_or(text).split(|byte| b",[]{}".contains(byte)).all(is_token)
}

/// How many brackets are open behind plain `text`, or `None` if it closes too many.
fn open_brackets(text: &[u8], open: usize) -> Option<usize> {
    static BRACKET: LazyLock<Regex> =
        LazyLock::new(|| byte_regex(&format!(r"{QUOTED_VALUE}|\x1b\[|[\[\]]")));
    if memchr::memchr2(b'[', b']', text).is_none() {
        return Some(open);
    }
    BRACKET.find_iter(text).try_fold(open, |open, found| match found.as_bytes() {
        b"[" => Some(open + 1),
        b"]" => open.checked_sub(1),
        _ => Some(open),
    })
}

/// Whether `word` is a syslog tag, such as `systemd[1]:`.
fn is_syslog_tag(word: &[u8]) -> bool {
    static TAG: LazyLock<Regex> = LazyLock::new(|| byte_regex(r"^(?:\S+\[\d+\]|kernel):$"));
    word.ends_with(b":") && TAG.is_match(word)
}

/// `aws logs tail --format json` gives the time and the stream on a line of their own.
fn is_header_alone(line: &[u8]) -> bool {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        byte_regex(r"^\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+][\d:]+)?(?: [\w./-]+){0,2} ?$")
    });
    HEADER.is_match(line)
}

pub fn starts_json(text: &[u8]) -> bool {
    text.starts_with(b"{") || text.starts_with(b"[") && opens_list(text) == Some(true)
}
