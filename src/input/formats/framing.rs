//! Finds where a block can end without parting the pieces of one record.

use super::envelope::Inside;
use super::known_forms::open_envelope;
use super::piece::{End, LogStream};
use super::prefix::{self, Prefixed};
use super::text::{MAX_WRAPPERS, without_newline};
use crate::json::Value;

/// How far back from a whole line of one stream a piece of another is looked for.
const LOOKBACK: usize = 16;

/// How many bytes of `lines` can be cut off without parting the pieces of one record.
pub fn whole_records_len(lines: &[u8]) -> usize {
    let (mut whole, mut end) = (lines.len(), lines.len());
    // The streams whose last piece before `whole` ends a line.
    let mut closed: Vec<LogStream> = Vec::new();
    let mut looked_back = 0;
    let is_settled = |closed: &[LogStream], looked_back| {
        closed.contains(&LogStream::Stdout) && closed.contains(&LogStream::Stderr)
            || looked_back > LOOKBACK && closed.iter().any(|stream| *stream != LogStream::Stderr)
    };
    while end > 0 && !is_settled(&closed, looked_back) {
        let start = memchr::memrchr(b'\n', &lines[..end - 1]).map_or(0, |newline| newline + 1);
        let line = &lines[start..end];
        end = start;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let Some((stream, piece_end)) = framing(line, 0) else { break };
        looked_back += 1;
        match piece_end {
            _ if closed.contains(&stream) => {}
            End::More => {
                closed.clear();
                (whole, looked_back) = (start, 0);
            }
            End::Last => closed.push(stream),
            End::Unmarked => {}
        }
    }
    whole
}

/// The stream and the end of the piece that `text` is or wraps.
fn framing(text: &[u8], depth: usize) -> Option<(LogStream, End)> {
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
            Prefixed::ProgramLog | Prefixed::Quotation | Prefixed::Shared(_) => return None,
        }
    };
    let inner = (piece.end == End::Last).then(|| framing(&piece.text, depth + 1)).flatten();
    inner.or(Some((piece.stream, piece.end)))
}
