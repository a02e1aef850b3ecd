//! Finds where a block can end without parting the pieces of one record.

use super::envelope::Inside;
use super::known_forms::open_envelope;
use super::piece::End;
use super::prefix::{self, Prefixed};
use super::text::{MAX_WRAPPERS, without_newline};
use crate::json::Value;

/// How far back from a whole line of stdout a piece of stderr is looked for.
const STDERR_LOOKBACK: usize = 16;

/// How many bytes of `lines` can be cut off without parting the pieces of one record.
pub fn whole_records_len(lines: &[u8]) -> usize {
    let (mut whole, mut end) = (lines.len(), lines.len());
    // For stdout and stderr: whether its last piece before `whole` ends a line.
    let mut is_closed = [false; 2];
    let mut looked_back = 0;
    while end > 0 && !(is_closed[0] && (is_closed[1] || looked_back > STDERR_LOOKBACK)) {
        let start = memchr::memrchr(b'\n', &lines[..end - 1]).map_or(0, |newline| newline + 1);
        let line = &lines[start..end];
        end = start;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let Some((is_stderr, piece_end)) = framing(line, 0) else { break };
        looked_back += 1;
        match piece_end {
            End::More if !is_closed[usize::from(is_stderr)] => {
                (whole, is_closed, looked_back) = (start, [false; 2], 0);
            }
            End::Last => is_closed[usize::from(is_stderr)] = true,
            _ => {}
        }
    }
    whole
}

/// The stream and the end of the piece that `text` is or wraps.
fn framing(text: &[u8], depth: usize) -> Option<(bool, End)> {
    let text = without_newline(text);
    if text.starts_with(br#"{"kind":"Event"#) || depth > MAX_WRAPPERS {
        return None;
    }
    let piece = if text.starts_with(b"{") {
        match open_envelope(Value::parse(text).ok()?)? {
            Inside::Piece(piece) => piece,
            Inside::Payload(payload, _) => {
                return framing(&payload.as_bytes().unwrap_or(payload.raw().into()), depth + 1);
            }
            _ => return None,
        }
    } else {
        match prefix::strip(text)? {
            Prefixed::Piece(piece) => piece,
            Prefixed::Json(json) => return framing(json, depth + 1),
            Prefixed::ProgramLog => return None,
        }
    };
    let inner = (piece.end == End::Last).then(|| framing(&piece.text, depth + 1)).flatten();
    inner.or(Some((piece.is_stderr, piece.end)))
}
