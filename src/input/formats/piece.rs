//! The framing of container runtimes, CRI's and Docker's, and journald's, which cut a long line
//! into pieces. The pieces of different streams interleave.

use std::borrow::Cow;

pub struct LinePiece<'a> {
    pub stream: LogStream,
    pub end: End,
    pub text: Cow<'a, [u8]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogStream {
    Stdout,
    Stderr,
    /// A stream of journald, with a hash of its ID.
    Journal(u32),
}

/// Whether a piece is the last of its line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Last,
    More,
    /// The piece continues a line that is open, and stands alone otherwise.
    Unmarked,
}

/// Parses CRI's `TIME STREAM TAG TEXT`. `text` is what follows the time.
pub fn cri_piece(text: &[u8]) -> Option<LinePiece<'_>> {
    let mut words = text.splitn(3, |&byte| byte == b' ');
    let stream = stream(words.next()?)?;
    let end = tag(words.next()?)?;
    Some(LinePiece { stream, end, text: words.next().unwrap_or_default().into() })
}

pub fn stream(name: &[u8]) -> Option<LogStream> {
    match name {
        b"stdout" => Some(LogStream::Stdout),
        b"stderr" => Some(LogStream::Stderr),
        _ => None,
    }
}

/// Parses CRI's tag for a full or a partial line. More tags may follow behind a colon.
pub fn tag(tags: &[u8]) -> Option<End> {
    match tags {
        [b'F'] | [b'F', b':', ..] => Some(End::Last),
        [b'P'] | [b'P', b':', ..] => Some(End::More),
        _ => None,
    }
}

/// Puts lines together from their pieces.
#[derive(Default)]
pub struct PieceJoiner {
    /// The unfinished lines, each by its stream and its depth: the number of framings around its
    /// own.
    open: Vec<((LogStream, usize), Vec<u8>)>,
}

impl PieceJoiner {
    /// The whole line, if `piece` completes one.
    pub fn push<'a>(&mut self, piece: LinePiece<'a>, depth: usize) -> Option<Cow<'a, [u8]>> {
        let key = (piece.stream, depth);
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
