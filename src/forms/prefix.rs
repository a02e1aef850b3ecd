//! Words before the JSON: a node's name, a time, a pod, syslog's header, or CRI's framing.

use super::foreign::is_program_log;
use super::piece::{Piece, cri_piece};
use super::text::opens_list;

const MAX_WORDS: usize = 10;

pub enum Prefixed<'a> {
    Json(&'a [u8]),
    Piece(Piece<'a>),
    ProgramLog,
}

/// A prefix has no quotes, which sets it apart from the remains of an event.
pub fn strip(mut rest: &[u8]) -> Option<Prefixed<'_>> {
    for _ in 0..MAX_WORDS {
        if is_program_log(rest) {
            return Some(Prefixed::ProgramLog);
        }
        let word_end = rest.iter().position(|byte| b" \t{}\"\n".contains(byte))?;
        let (word, after) = rest.split_at(word_end);
        // The second is how `grep` puts a file's name or a line's number.
        if !matches!((word, after), (_, [b' ' | b'\t', ..]) | ([_, .., b':'], [b'{', ..])) {
            return None;
        }
        rest = after.trim_ascii_start();
        if word.first().is_some_and(u8::is_ascii_digit)
            && let Some(piece) = cri_piece(rest)
        {
            return Some(Prefixed::Piece(piece));
        }
        if starts_json(rest) {
            return Some(Prefixed::Json(rest));
        }
    }
    None
}

pub fn starts_json(text: &[u8]) -> bool {
    text.starts_with(b"{") || text.starts_with(b"[") && opens_list(text) == Some(true)
}
