//! Words before the JSON: a node's name, a time, a pod, syslog's header, Loki's labels, or CRI's
//! framing.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::foreign::is_program_log;
use super::piece::{LinePiece, cri_piece};
use super::text::{BOM, byte_regex, opens_list};

const MAX_WORDS: usize = 10;

pub enum Prefixed<'a> {
    Json(&'a [u8]),
    Piece(LinePiece<'a>),
    ProgramLog,
    /// What follows a header that any program's lines can have, if it is no JSON.
    Shared(&'a [u8]),
}

/// Takes the prefix off a line. A prefix has no quotes, except around the values of labels, which
/// sets it apart from the remains of an event.
pub fn strip(line: &[u8]) -> Option<Prefixed<'_>> {
    let (mut rest, mut message) = (line, None);
    for _ in 0..MAX_WORDS {
        if is_program_log(rest) {
            return Some(Prefixed::ProgramLog);
        }
        let word_end = labels_length(rest)
            .or_else(|| rest.iter().position(|byte| b" \t{}\"\n".contains(byte)));
        let (word, after) = rest.split_at(word_end.unwrap_or(rest.len()));
        // The second is how `grep` puts a file's name or a line's number.
        if !matches!((word, after), (_, [b' ' | b'\t', ..]) | ([_, .., b':'], [b'{', ..])) {
            break;
        }
        // A sentence that a program has logged can go on with a caller's text.
        if message.is_some() && word.iter().all(u8::is_ascii_alphabetic) {
            return Some(Prefixed::ProgramLog);
        }
        rest = after.trim_ascii_start();
        rest = rest.strip_prefix(BOM).unwrap_or(rest);
        if word.first().is_some_and(u8::is_ascii_digit)
            && let Some(piece) = cri_piece(rest)
        {
            return Some(Prefixed::Piece(piece));
        }
        if labels_length(rest).is_none() && starts_json(rest) {
            return Some(Prefixed::Json(without_suffix(rest)));
        }
        message = message.or(is_syslog_tag(word).then_some(rest));
    }
    message.map(Prefixed::Shared).or_else(|| is_header_alone(line).then_some(Prefixed::ProgramLog))
}

/// The length of the labels that `text` starts with: `{node="cp0"}` as in Loki, or
/// `[meta sequenceId="1"]` as in RFC 5424.
fn labels_length(text: &[u8]) -> Option<usize> {
    static LABELS: LazyLock<Regex> = LazyLock::new(|| {
        let pair = r#"[\w.-]+="(?:[^"\\]|\\.)*""#;
        byte_regex(&format!(r"^(?:\{{(?:{pair}(?:, ?)?)*\}}|(?:\[[\w.@-]+(?: {pair})+\])+)[ \t]"))
    });
    text.first().filter(|first| b"{[".contains(first))?;
    LABELS.find(text).map(|labels| labels.end() - 1)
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

/// `aws logs filter-log-events --output text` puts a time behind the JSON.
fn without_suffix(json: &[u8]) -> &[u8] {
    let digits = json.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let before_tab = json[..json.len() - digits].strip_suffix(b"\t");
    before_tab.filter(|json| json.ends_with(b"}")).unwrap_or(json)
}

pub fn starts_json(text: &[u8]) -> bool {
    text.starts_with(b"{") || text.starts_with(b"[") && opens_list(text) == Some(true)
}
