//! The framing of container runtimes, CRI's and Docker's, which cut a long line into pieces. The
//! pieces of stdout and of stderr interleave.

use std::borrow::Cow;

use super::envelope::{Envelope, Inside};
use super::prefix::{self, Prefixed};
use super::{MAX_WRAPPERS, without_newline};
use crate::json::Value;

/// How far back from a whole line of stdout a piece of stderr is looked for.
const STDERR_LOOKBACK: usize = 16;

const DOCKER_PIECE_BYTES: usize = 16 << 10;

pub struct Piece<'a> {
    is_stderr: bool,
    end: End,
    text: Cow<'a, [u8]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum End {
    Last,
    More,
    /// It goes on a line that is open, and stands alone otherwise.
    Unmarked,
}

/// `text` is what follows the time in `TIME STREAM TAG TEXT`.
pub fn cri_piece(text: &[u8]) -> Option<Piece<'_>> {
    let mut words = text.splitn(3, |&byte| byte == b' ');
    let is_stderr = is_stderr(words.next()?)?;
    let end = tag(words.next()?)?;
    Some(Piece { is_stderr, end, text: words.next().unwrap_or_default().into() })
}

/// Docker's `json-file`, and what Fluent Bit or Fluentd make of either framing.
pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let is_stderr = is_stderr(&envelope.get("stream")?.as_bytes()?)?;
    let tag = envelope.get("logtag").or(envelope.get("_p")).and_then(|end| tag(&end.as_bytes()?));
    let text = envelope.get("log").or(tag.and(envelope.get("message")))?.as_bytes()?;
    let end = tag.unwrap_or_else(|| untagged_end(&text));
    Some(Inside::Piece(Piece { is_stderr, end, text }))
}

/// Docker ends the last piece with a newline, but a shipper may have taken that off.
fn untagged_end(text: &[u8]) -> End {
    if text.ends_with(b"\n") {
        return End::Last;
    }
    let json = match prefix::strip(text) {
        Some(Prefixed::Piece(_)) => return End::More,
        Some(Prefixed::Json(json)) => json,
        _ if prefix::starts_json(text) => text,
        _ => return End::Unmarked,
    };
    match Value::parse(json) {
        Err(_) => End::More,
        Ok(_) if text.len() < DOCKER_PIECE_BYTES => End::Last,
        // A caller can make a body fill one piece exactly.
        Ok(_) => End::Unmarked,
    }
}

fn is_stderr(stream: &[u8]) -> Option<bool> {
    matches!(stream, b"stdout" | b"stderr").then(|| stream == b"stderr")
}

/// CRI allows for more tags behind a colon.
fn tag(tags: &[u8]) -> Option<End> {
    match tags {
        [b'F'] | [b'F', b':', ..] => Some(End::Last),
        [b'P'] | [b'P', b':', ..] => Some(End::More),
        _ => None,
    }
}

/// Puts lines together from their pieces.
#[derive(Default)]
pub struct Joiner {
    /// Each by its stream, and by its depth: the number of framings around its own.
    open: Vec<((bool, usize), Vec<u8>)>,
}

impl Joiner {
    /// The whole line, if `piece` completes one.
    pub fn push<'a>(&mut self, piece: Piece<'a>, depth: usize) -> Option<Cow<'a, [u8]>> {
        let key = (piece.is_stderr, depth);
        let Some(index) = self.open.iter().position(|(open, _)| *open == key) else {
            if piece.end != End::More {
                return Some(piece.text);
            }
            self.open.push((key, piece.text.into_owned()));
            return None;
        };
        self.open[index].1.extend_from_slice(&piece.text);
        (piece.end == End::Last).then(|| self.open.remove(index).1.into())
    }

    /// A line whose last piece has not come, and its depth.
    pub fn take_unfinished(&mut self) -> Option<(Vec<u8>, usize)> {
        let ((_, depth), text) = (!self.open.is_empty()).then(|| self.open.remove(0))?;
        Some((text, depth))
    }
}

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
        match Envelope::new(Value::parse(text).ok()?).open()? {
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
