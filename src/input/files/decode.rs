//! Turns stored bytes into UTF-8 text, going by their content alone.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::expansion::Expansion;
use crate::input::ByteReader;
use crate::input::compression::{Compression, TAR_MAGIC_END, Unpacked, is_tar, unpack_with};
use crate::parquet::starts_like_parquet;

const READ_AHEAD_BYTES: usize = 128 << 10;

/// What an input turned out to be under its compression.
pub enum DecodedContent {
    Text(DecodedText),
    /// The bytes, from their start.
    Parquet(ByteReader),
    Archive(Archive),
}

/// A tar or a zip.
pub struct Archive {
    pub is_zip: bool,
    pub is_compressed: bool,
    /// The bytes, from their start.
    pub reader: ByteReader,
    pub expansion: Arc<Expansion>,
}

pub struct DecodedText {
    pub reader: ByteReader,
    /// Whether reading it decompresses or transcodes.
    pub is_slow: bool,
    pub status: Arc<DecodeStatus>,
}

/// What the readers below a text report to its source.
#[derive(Debug, Default)]
pub struct DecodeStatus {
    /// The bytes taken from storage since the source last reset this.
    pub stored_bytes: AtomicU64,
    /// Whether the storage has failed, which ends the run. A decompressor's error only ends its own
    /// input.
    storage_failed: AtomicBool,
    /// Why the text ended early, if it did.
    pub damage: OnceLock<String>,
}

/// Decompresses an input and finds out what it is. `outer` is the expansion of the archive that the
/// input is a member of.
pub fn decode(stored: ByteReader, outer: Option<&Arc<Expansion>>) -> io::Result<DecodedContent> {
    let (status, expansion) =
        (Arc::new(DecodeStatus::default()), outer.cloned().unwrap_or_default());
    let counted_in = outer.is_none().then(|| expansion.clone());
    let stored = Box::new(StoredBytes { reader: stored, status: status.clone(), counted_in });
    let Unpacked { mut reader, start, layers } = unpack_with(stored, |compression, decoder| {
        Box::new(Decompressed { decoder, compression, status: status.clone() })
    })?;
    if outer.is_some() || layers.len() > 1 {
        reader = expansion.limit(reader);
    }
    if starts_like_parquet(&start) {
        return Ok(DecodedContent::Parquet(reader));
    }
    let is_compressed = !layers.is_empty();
    let (is_zip, head) = (start.starts_with(b"PK\x03\x04"), read_tar_header(&mut reader)?);
    let is_archive = is_zip || is_tar(&head);
    let reader = Box::new(io::Cursor::new(head).chain(reader));
    if is_archive {
        let reader = Box::new(reader.chain(FailIfDamaged(status)));
        return Ok(DecodedContent::Archive(Archive { is_zip, is_compressed, reader, expansion }));
    }
    Ok(DecodedContent::Text(text(reader, &start, is_compressed, status)))
}

/// Stops early at the start of JSON or the end of a line, so that a slow pipe is not kept waiting.
fn read_tar_header(reader: &mut ByteReader) -> io::Result<Vec<u8>> {
    let (mut head, mut length) = (vec![0; TAR_MAGIC_END], 0);
    while length < head.len() && !head[..length].contains(&b'\n') && !head.starts_with(b"{\"") {
        match reader.read(&mut head[length..])? {
            0 => break,
            read => length += read,
        }
    }
    head.truncate(length);
    Ok(head)
}

/// UTF-8 is never passed through a decoder, which would repair what must stay as it is.
fn text(reader: ByteReader, magic: &[u8], is_slow: bool, status: Arc<DecodeStatus>) -> DecodedText {
    let encoding: &Encoding = match magic[..magic.len().min(4)] {
        [0xff, 0xfe, 1..=255, _] | [0xff, 0xfe] | [1..=255, 0, 1..=255, 0] => UTF_16LE,
        [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255] => UTF_16BE,
        _ => return DecodedText { reader, is_slow, status },
    };
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding))
        .build_with_buffer(reader, vec![0; READ_AHEAD_BYTES])
        .expect("the buffer is large enough");
    DecodedText { reader: Box::new(decoder), is_slow: true, status }
}

/// Counts the bytes that come from storage, and notes its failures.
struct StoredBytes {
    reader: ByteReader,
    status: Arc<DecodeStatus>,
    counted_in: Option<Arc<Expansion>>,
}

impl Read for StoredBytes {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.reader.read(into) {
                // A terminal would wait for a second end of input.
                Ok(0) if !into.is_empty() => self.reader = Box::new(io::empty()),
                Ok(read) => {
                    self.status.stored_bytes.fetch_add(read as u64, Ordering::Relaxed);
                    self.counted_in.iter().for_each(|expansion| expansion.add_stored(read as u64));
                    return Ok(read);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => {
                    self.status.storage_failed.store(true, Ordering::Relaxed);
                    return Err(error);
                }
            }
            return Ok(0);
        }
    }
}

/// A decoder that ends its text at an error, so that all before the damage is still read.
struct Decompressed {
    decoder: ByteReader,
    compression: Compression,
    status: Arc<DecodeStatus>,
}

impl Read for Decompressed {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let error = match self.decoder.read(into) {
            Err(error) if !self.status.storage_failed.load(Ordering::Relaxed) => error,
            other => return other,
        };
        self.status.damage.get_or_init(|| self.compression.describe_damage(&error));
        self.decoder = Box::new(io::empty());
        Ok(0)
    }
}

/// Is chained after an archive's bytes, and fails if decompression did. Otherwise the archive's
/// last file could look whole in spite of the damage.
struct FailIfDamaged(Arc<DecodeStatus>);

impl Read for FailIfDamaged {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.damage.get().map_or(Ok(0), |damage| Err(io::Error::other(damage.as_str())))
    }
}
