//! How a file starts, which is what it is known by.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::source::Reader;

/// Of a longer first line, only this much counts.
const FIRST_LINE_BYTES: u64 = 1 << 20;

/// This much after the first line tells apart two files that share it.
const FOLLOWING_BYTES: usize = 2048;

/// This much of the first line is kept as it is, to compare with a line that is not whole yet.
const OPENING_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Gzip,
    Zstd,
}

impl Packing {
    fn of(file: &File) -> io::Result<Self> {
        let mut magic = [0; 4];
        file.read_at(&mut magic, 0)?;
        Ok(match magic {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd] => Self::Zstd,
            _ => Self::Plain,
        })
    }

    pub fn unpack(self, stored: impl Read + Send + 'static) -> io::Result<Reader> {
        Ok(match self {
            Self::Plain => Box::new(stored),
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Self::Zstd => Box::new(zstd::Decoder::new(stored)?),
        })
    }

    /// The text from its start, leaving the file's own offset alone.
    pub fn peek(self, file: &Arc<File>) -> io::Result<BufReader<Reader>> {
        self.unpack(ReadAt(file.clone(), 0)).map(BufReader::new)
    }
}

/// Reads a file from an offset of its own.
pub struct ReadAt(pub Arc<File>, pub u64);

impl Read for ReadAt {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(into, self.1).inspect(|read| self.1 += *read as u64)
    }
}

/// Whether an error is a decompressor's, which no retry will cure.
pub fn is_damage(error: &io::Error) -> bool {
    error.raw_os_error().is_none()
}

/// Takes damage for the end of the text.
pub fn up_to_damage<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if is_damage(&error) { Ok(T::default()) } else { Err(error) })
}

pub fn event_time(line: &[u8]) -> Option<i64> {
    Event::parse(line.trim_ascii_end()).ok()?.time()
}

/// Appends the next line, or as much of it as counts.
pub fn read_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    up_to_damage(text.take(FIRST_LINE_BYTES).read_until(b'\n', line)).map(drop)
}

#[derive(Debug)]
pub struct Head {
    pub packing: Packing,
    pub fingerprint: Fingerprint,
    /// Whether the first line has been written to its end.
    pub is_whole: bool,
    /// The length of the run of NULs before it.
    pub hole: u64,
    /// Of the first event.
    pub time: Option<i64>,
    opening: Vec<u8>,
    following: Vec<u8>,
}

impl Head {
    /// `None` if the file has no text yet.
    pub fn read(file: &Arc<File>) -> io::Result<Option<Self>> {
        let packing = Packing::of(file)?;
        let mut text = packing.peek(file)?;
        let hole = up_to_damage(skip_hole(&mut text))?;
        let (mut line, mut following) = (Vec::new(), Vec::new());
        read_line(&mut text, &mut line)?;
        let is_whole = line.ends_with(b"\n") || line.len() as u64 == FIRST_LINE_BYTES;
        if is_whole {
            up_to_damage(text.take(FOLLOWING_BYTES as u64).read_to_end(&mut following))?;
        }
        let fingerprint = Fingerprint {
            first_line: hash(line.strip_suffix(b"\n").unwrap_or(&line)),
            following_len: following.len(),
            following: hash(&following) as u32,
        };
        let (time, opening) = (event_time(&line), line[..line.len().min(OPENING_BYTES)].to_vec());
        let head = Self { packing, fingerprint, is_whole, hole, time, opening, following };
        Ok((!line.is_empty()).then_some(head))
    }

    pub fn has_first_line_of(&self, known: &Fingerprint) -> bool {
        self.fingerprint.first_line == known.first_line
    }

    /// Whether this is the known file, which may have grown since.
    pub fn continues(&self, known: &Fingerprint) -> bool {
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

fn skip_hole(text: &mut impl BufRead) -> io::Result<u64> {
    static NULS: [u8; 8192] = [0; 8192];
    let mut length = 0;
    loop {
        // A hole is as long as all that its writer wrote before, so it is compared in bulk.
        let nuls = match text.fill_buf()? {
            bytes if NULS.starts_with(bytes) => bytes.len(),
            bytes => bytes.iter().take_while(|&&byte| byte == 0).count(),
        };
        if nuls == 0 {
            return Ok(length);
        }
        text.consume(nuls);
        length += nuls as u64;
    }
}

fn hash(bytes: &[u8]) -> u128 {
    let mut start = [0; 16];
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut start);
    u128::from_be_bytes(start)
}

/// Is saved as `<hash of the first line>:<count of bytes after it>:<their hash>`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Fingerprint {
    first_line: u128,
    pub following_len: usize,
    following: u32,
}

impl Fingerprint {
    /// Whether it stays the same however the file grows.
    pub fn is_full(&self) -> bool {
        self.following_len == FOLLOWING_BYTES
    }
}

impl From<Fingerprint> for String {
    fn from(Fingerprint { first_line, following_len, following }: Fingerprint) -> Self {
        format!("{first_line:032x}:{following_len}:{following:08x}")
    }
}

impl TryFrom<String> for Fingerprint {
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
