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
pub enum FrameRead {
    Frame(Option<BatchId>),
    /// Bytes that are no frame.
    Damaged,
    /// Bytes that are no frame, run to the end, and look like a write that was cut off.
    Torn,
}

/// Reads the piece at the start of `rest`, and moves `rest` past it. A frame's payload is
/// appended to `payload`.
pub fn read(file: &File, rest: &mut Range<u64>, payload: &mut Vec<u8>) -> io::Result<FrameRead> {
    if let Some(id) = read_whole(file, rest, payload)? {
        return Ok(FrameRead::Frame(id));
    }
    let (unread, mut has_magic) = (rest.clone(), false);
    loop {
        rest.start = find_magic(file, rest.start + 1..rest.end)?;
        if rest.is_empty() {
            let is_torn = !has_magic && is_cut_off_write(file, unread)?;
            return Ok(if is_torn { FrameRead::Torn } else { FrameRead::Damaged });
        }
        has_magic = true;
        if read_whole(file, &mut rest.clone(), &mut Vec::new())?.is_some() {
            return Ok(FrameRead::Damaged);
        }
    }
}

fn declared_length(header: &[u8; HEADER_BYTES]) -> u32 {
    u32::from_le_bytes([header[8], header[9], header[10], header[11]])
}

/// Whether `range`, which holds no frame, is surely not a whole one with a damaged header. That
/// may have been acknowledged, so any doubt counts as damage.
fn is_cut_off_write(file: &File, range: Range<u64>) -> io::Result<bool> {
    let Some(payload_bytes) = (range.end - range.start).checked_sub(HEADER_BYTES as u64) else {
        return Ok(true);
    };
    let (mut header, mut last) = ([0; HEADER_BYTES], [0]);
    file.read_exact_at(&mut header, range.start)?;
    file.read_exact_at(&mut last, range.end - 1)?;
    // After a power loss, a file may have grown by bytes that were never written.
    if header == [0; HEADER_BYTES] {
        return Ok(last == [0]);
    }
    if !header.starts_with(MAGIC) || u64::from(declared_length(&header)) <= payload_bytes {
        return Ok(false);
    }
    // The length may be what is damaged. A whole payload is empty, or ends in a newline.
    if payload_bytes > 0 {
        return Ok(last != *b"\n");
    }
    header[8..12].fill(0);
    Ok(checksum(&header, &[]) != header[4..8])
}

/// If `rest` starts with a frame, returns its ID. Only then are `rest` and `payload` changed.
fn read_whole(
    mut file: &File,
    rest: &mut Range<u64>,
    payload: &mut Vec<u8>,
) -> io::Result<Option<Option<BatchId>>> {
    let payload_start = rest.start + HEADER_BYTES as u64;
    if payload_start > rest.end {
        return Ok(None);
    }
    let mut header = [0; HEADER_BYTES];
    file.read_exact_at(&mut header, rest.start)?;
    let length = declared_length(&header);
    let end = payload_start + u64::from(length);
    if !header.starts_with(MAGIC) || end > rest.end {
        return Ok(None);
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
        return Ok(None);
    }
    rest.start = end;
    Ok(Some(header.last_chunk().copied().map(BatchId).filter(|&id| id != BatchId::NONE)))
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

    fn read_all(bytes: &[u8]) -> (Vec<FrameRead>, Vec<u8>) {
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
            let pieces = vec![FrameRead::Frame(None), FrameRead::Damaged, FrameRead::Frame(None)];
            assert_eq!(read_all(&bytes), (pieces, b"one\nthree\n".to_vec()), "byte {at}");
        }
    }

    #[test]
    fn a_change_to_any_bit_of_the_last_frame_is_damage_and_no_tear() {
        for last_payload in [&b"two\n"[..], b""] {
            let mut whole = three_frames()[..32].to_vec();
            write(&mut whole, Some(BatchId([7; 16])), last_payload).unwrap();
            for bit in 32 * 8..whole.len() * 8 {
                let mut bytes = whole.clone();
                bytes[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(
                    read_all(&bytes).0,
                    [FrameRead::Frame(None), FrameRead::Damaged],
                    "bit {bit}"
                );
            }
        }
    }

    #[test]
    fn a_cut_at_any_byte_is_a_torn_frame() {
        for length in 33..64 {
            let pieces = vec![FrameRead::Frame(None), FrameRead::Torn];
            assert_eq!(read_all(&three_frames()[..length]), (pieces, b"one\n".to_vec()));
        }
    }
}
