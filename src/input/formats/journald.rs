//! `journalctl --output json`, which gives a line of over 48 KiB in pieces.

use std::borrow::Cow;

use super::envelope::{Envelope, Inside};
use super::piece::{End, LinePiece, LogStream};
use crate::json::Kind;

const CAUSE_OF_NULL: &str = "journalctl has left out a long message; pass --all to it";

pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let message = envelope.get("MESSAGE")?;
    let text: Cow<[u8]> = match message.kind() {
        Kind::Null => return Some(Inside::Converted(Err(CAUSE_OF_NULL.to_owned()), None)),
        // A piece that ends within a character is no UTF-8, and is given as numbers.
        Kind::Array => {
            message.items().map(|byte| byte.as_i64()?.try_into().ok()).collect::<Option<_>>()?
        }
        _ => message.as_bytes()?,
    };
    let id = envelope.get("_STREAM_ID").or(envelope.get("_PID")).map_or(&b""[..], |id| id.raw());
    let goes_on = envelope.get("_LINE_BREAK").is_some_and(|cause| cause.is("line-max"));
    let end = if goes_on { End::More } else { End::Last };
    Some(Inside::Piece(LinePiece { stream: LogStream::Journal(crc32fast::hash(id)), end, text }))
}
