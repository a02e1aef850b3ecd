//! The start of a log file, by which the file is recognised under any name.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::input::ByteReader;
use crate::input::compression::{self, Compression, HEAD_BYTES, Unpacked, is_damage, up_to_damage};
use crate::input::first_event::{FIRST_LINE_BYTES, event_time, read_line, skip_hole};
use crate::input::formats::has_audit_marks;
use crate::input::local_file::ReadAt;

/// This much after the first line tells apart two files that share it.
const FOLLOWING_BYTES: usize = 2048;

/// This much of the first line is kept as it is, to compare with a line that is not whole yet.
const OPENING_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Plain,
    /// One layer of gzip, which ends with the length of its text.
    Gzip,
    Other,
}

impl Packing {
    pub fn unpack(self, stored: impl Read + Send + 'static) -> io::Result<ByteReader> {
        match self {
            Self::Plain => Ok(Box::new(stored)),
            Self::Gzip | Self::Other => Ok(compression::unpack(stored)?.reader),
        }
    }

    /// Reads the text from its start, without moving the file's own offset.
    pub fn peek(self, file: &Arc<File>) -> io::Result<BufReader<ByteReader>> {
        self.unpack(ReadAt(file.clone(), 0)).map(BufReader::new)
    }
}

/// Says why a file has no [`LogHead`]. `None` if it is simply empty.
pub fn why_unreadable(file: &Arc<File>) -> io::Result<Option<String>> {
    let Unpacked { reader, layers, .. } = compression::unpack(ReadAt(file.clone(), 0))?;
    match (skip_hole(&mut BufReader::new(reader)), layers.last()) {
        (Ok(_), _) => Ok(None),
        (Err(error), Some(layer)) if is_damage(&error) => Ok(Some(layer.describe_damage(&error))),
        (Err(error), _) => Err(error),
    }
}

#[derive(Debug)]
pub struct LogHead {
    pub packing: Packing,
    pub fingerprint: LogFingerprint,
    /// Whether the first line has been written to its end.
    pub is_whole: bool,
    /// The length of the run of NULs before the first line.
    pub hole: u64,
    /// The time of the first event, in microseconds.
    pub time: Option<i64>,
    /// What the file seems to be, if it is packed in a way that cannot be undone.
    pub foreign_format: Option<&'static str>,
    opening: Vec<u8>,
    following: Vec<u8>,
}

impl LogHead {
    /// `None` if the file has no text yet.
    pub fn read(file: &Arc<File>) -> io::Result<Option<Self>> {
        let Unpacked { reader, layers, .. } = compression::unpack(ReadAt(file.clone(), 0))?;
        let packing = match layers[..] {
            [] => Packing::Plain,
            [Compression::Gzip] => Packing::Gzip,
            _ => Packing::Other,
        };
        let mut text = BufReader::new(reader);
        let hole = up_to_damage(skip_hole(&mut text))?;
        let (mut line, mut following) = (Vec::new(), Vec::new());
        read_line(&mut text, &mut line)?;
        let is_whole = line.ends_with(b"\n") || line.len() as u64 == FIRST_LINE_BYTES;
        if is_whole {
            up_to_damage(text.take(FOLLOWING_BYTES as u64).read_to_end(&mut following))?;
        }
        let fingerprint = LogFingerprint {
            first_line: hash(line.strip_suffix(b"\n").unwrap_or(&line)),
            following_len: following.len(),
            following: hash(&following) as u32,
        };
        let (time, opening) = (event_time(&line), line[..line.len().min(OPENING_BYTES)].to_vec());
        let foreign_format =
            foreign_format(&[&line[..line.len().min(HEAD_BYTES)], &following].concat());
        let head =
            Self { packing, fingerprint, is_whole, hole, time, foreign_format, opening, following };
        Ok((!line.is_empty()).then_some(head))
    }

    pub fn has_first_line_of(&self, known: &LogFingerprint) -> bool {
        self.fingerprint.first_line == known.first_line
    }

    /// Whether this is the known file, which may have grown since.
    pub fn continues(&self, known: &LogFingerprint) -> bool {
        let following = self.following.get(..known.following_len);
        self.has_first_line_of(known)
            && following.is_some_and(|following| hash(following) as u32 == known.following)
    }

    /// Whether this can be a copy, perhaps an unfinished one, of `original`.
    pub fn is_copy_of(&self, original: &Self) -> bool {
        original.continues(&self.fingerprint)
            || !self.is_whole && original.opening.starts_with(&self.opening)
    }
}

fn foreign_format(start: &[u8]) -> Option<&'static str> {
    let is_binary = || compression::is_binary(start) && !has_audit_marks(start);
    compression::unsupported_format(start)
        .or_else(|| is_binary().then_some("binary data, perhaps compressed or encrypted"))
}

fn hash(bytes: &[u8]) -> u128 {
    let mut start = [0; 16];
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut start);
    u128::from_be_bytes(start)
}

/// Identifies a file by its start. It is saved as `<hash of the first line>:<count of bytes after
/// it>:<their hash>`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct LogFingerprint {
    pub first_line: u128,
    pub following_len: usize,
    following: u32,
}

impl LogFingerprint {
    /// Whether the fingerprint stays the same however the file grows.
    pub fn is_full(&self) -> bool {
        self.following_len == FOLLOWING_BYTES
    }
}

impl From<LogFingerprint> for String {
    fn from(LogFingerprint { first_line, following_len, following }: LogFingerprint) -> Self {
        format!("{first_line:032x}:{following_len}:{following:08x}")
    }
}

impl TryFrom<String> for LogFingerprint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parts = text.splitn(3, ':');
        let mut parse = || {
            Some(Self {
                first_line: u128::from_str_radix(parts.next()?, 16).ok()?,
                following_len: parts.next()?.parse().ok()?,
                following: u32::from_str_radix(parts.next()?, 16).ok()?,
            })
        };
        parse().ok_or_else(|| format!("{text:?} is no fingerprint"))
    }
}
