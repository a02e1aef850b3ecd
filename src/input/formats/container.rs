//! A container runtime's pieces of a line, in a JSON envelope.

use super::envelope::{Envelope, Inside};
use super::marks::has_audit_marks;
use super::piece::{End, LinePiece, stream, tag};
use super::prefix::{self, Prefixed};
use crate::json::Value;

const DOCKER_PIECE_BYTES: usize = 16 << 10;

/// Opens a record of Docker's `json-file`, or what Fluent Bit or Fluentd make of Docker's or CRI's
/// framing.
pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let stream = stream(&envelope.get("stream")?.as_bytes()?)?;
    let tag = envelope.get("logtag").or(envelope.get("_p")).and_then(|end| tag(&end.as_bytes()?));
    let text = envelope.get("log").or(tag.and(envelope.get("message")))?.as_bytes()?;
    if !has_audit_marks(&text)
        && text.len() < DOCKER_PIECE_BYTES
        && tag.is_none()
        && has_audit_marks(envelope.json.raw())
    {
        // The event is in another member.
        return None;
    }
    let end = tag.unwrap_or_else(|| untagged_end(&text));
    Some(Inside::Piece(LinePiece { stream, end, text }))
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
