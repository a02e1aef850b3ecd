//! The checksummed unit of the spool's files.
//!
//! | Bytes | Content |
//! |---|---|
//! | 4 | `\0APS`. JSON holds no NUL, so no event can pose as a frame. |
//! | 4 | CRC-32 of all that follows, little-endian |
//! | 4 | The length of the payload, little-endian |
//! | 16 | The ID of the batch that this frame completes, or zeros |
//! | | The payload |

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

const MAGIC: &[u8; 4] = b"\0APS";
const HEADER_BYTES: usize = 28;

/// The start of the BLAKE3 hash of a request's body, which a resend repeats byte for byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BatchId(pub(super) [u8; 16]);

impl BatchId {
    const NONE: Self = Self([0; 16]);

    pub fn of(body: &blake3::Hasher) -> Self {
        let mut id = Self::NONE;
        body.finalize_xof().fill(&mut id.0);
        id
    }
}

/// The bytes that `payload` takes as a frame.
pub fn size(payload: &[u8]) -> u64 {
    (HEADER_BYTES + payload.len()) as u64
}

fn checksum(header: &[u8; HEADER_BYTES], payload: &[u8]) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&header[8..]);
    crc.update(payload);
    crc.finalize().to_le_bytes()
}

pub fn write(mut out: impl Write, id: Option<BatchId>, payload: &[u8]) -> io::Result<()> {
    let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
    let mut header = [0; HEADER_BYTES];
    header[..4].copy_from_slice(MAGIC);
    header[8..12].copy_from_slice(&length.to_le_bytes());
    header[12..].copy_from_slice(&id.unwrap_or(BatchId::NONE).0);
    let checksum = checksum(&header, payload);
    header[4..8].copy_from_slice(&checksum);
    out.write_all(&header)?;
    out.write_all(payload)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    Frame(Option<BatchId>),
    /// Bytes that are no frame.
    Damaged,
    /// The same, but they look like a write that was cut off: they run to the end, and do not
    /// start with a frame of full length.
    Torn,
}

/// Reads the piece at the start of `rest`, and moves `rest` past it. A frame's payload is
/// appended to `payload`.
pub fn read(file: &File, rest: &mut Range<u64>, payload: &mut Vec<u8>) -> io::Result<Piece> {
    let piece = read_whole(file, rest, payload)?;
    if let Piece::Frame(_) = piece {
        return Ok(piece);
    }
    loop {
        rest.start = find_magic(file, rest.start + 1..rest.end)?;
        if rest.is_empty() {
            return Ok(piece);
        }
        if let Piece::Frame(_) = read_whole(file, &mut rest.clone(), &mut Vec::new())? {
            return Ok(Piece::Damaged);
        }
    }
}

/// Changes `rest` and `payload` only if it finds a frame.
fn read_whole(mut file: &File, rest: &mut Range<u64>, payload: &mut Vec<u8>) -> io::Result<Piece> {
    let payload_start = rest.start + HEADER_BYTES as u64;
    if payload_start > rest.end {
        return Ok(Piece::Torn);
    }
    let mut header = [0; HEADER_BYTES];
    file.read_exact_at(&mut header, rest.start)?;
    let [_, _, _, _, _, _, _, _, a, b, c, d, id @ ..] = header;
    let length = u32::from_le_bytes([a, b, c, d]);
    let end = payload_start + u64::from(length);
    if !header.starts_with(MAGIC) || end > rest.end {
        return Ok(Piece::Torn);
    }

    let before = payload.len();
    // Unlike `read_exact_at`, this needs no zeros written first.
    payload.reserve(length as usize);
    file.seek(SeekFrom::Start(payload_start))?;
    if file.take(length.into()).read_to_end(payload)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    if checksum(&header, &payload[before..]) != header[4..8] {
        payload.truncate(before);
        return Ok(Piece::Damaged);
    }
    rest.start = end;
    Ok(Piece::Frame(Some(BatchId(id)).filter(|&id| id != BatchId::NONE)))
}

/// The offset of the first magic number in `range`, or else its end.
fn find_magic(file: &File, mut range: Range<u64>) -> io::Result<u64> {
    let mut window = Vec::new();
    while range.start + MAGIC.len() as u64 <= range.end {
        window.resize((range.end - range.start).min(64 << 10) as usize, 0);
        file.read_exact_at(&mut window, range.start)?;
        if let Some(at) = memchr::memmem::find(&window, MAGIC) {
            return Ok(range.start + at as u64);
        }
        range.start += (window.len() + 1 - MAGIC.len()) as u64;
    }
    Ok(range.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAYLOADS: [&[u8]; 3] = [b"one\n", b"two\n", b"three\n"];

    fn three_frames() -> Vec<u8> {
        let mut bytes = Vec::new();
        PAYLOADS.iter().for_each(|payload| write(&mut bytes, None, payload).unwrap());
        bytes
    }

    fn read_all(bytes: &[u8]) -> (Vec<Piece>, Vec<u8>) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        let (mut rest, mut pieces, mut payload) = (0..bytes.len() as u64, Vec::new(), Vec::new());
        while !rest.is_empty() {
            pieces.push(read(&file, &mut rest, &mut payload).unwrap());
        }
        (pieces, payload)
    }

    #[test]
    fn a_change_to_any_byte_costs_only_its_own_frame() {
        for at in 32..64 {
            let mut bytes = three_frames();
            bytes[at] ^= 0x10;
            let pieces = vec![Piece::Frame(None), Piece::Damaged, Piece::Frame(None)];
            assert_eq!(read_all(&bytes), (pieces, b"one\nthree\n".to_vec()), "byte {at}");
        }
    }

    #[test]
    fn a_cut_at_any_byte_is_a_torn_frame() {
        for length in 33..64 {
            let pieces = vec![Piece::Frame(None), Piece::Torn];
            assert_eq!(read_all(&three_frames()[..length]), (pieces, b"one\n".to_vec()));
        }
    }
}
