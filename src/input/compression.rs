//! Detects compression by content, never by name, and undoes it.

use std::io::{self, BufReader, Cursor, Read};

use lzma_rust2::XzReader;

use super::ByteReader;

/// Layers are allowed because Firehose gzips what CloudWatch has gzipped. They are limited because
/// an archive can be made to hold itself.
const MAX_LAYERS: usize = 8;

const READ_AHEAD_BYTES: usize = 128 << 10;

/// An xz header may ask for 4 GiB. This admits a dictionary of 256 MiB, and `xz -9` uses 64.
const XZ_MEMORY_KIB: u32 = 257 << 10;

/// How much of a text [`unsupported_format`] and [`is_binary`] want to see.
pub const HEAD_BYTES: usize = 4096;

/// A supported format. Messages show the name of the variant in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', ..] => Some(Self::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }

    /// Every decoder goes on through all members or streams, as parallel compressors write many.
    fn decoder(self, stored: ByteReader) -> io::Result<ByteReader> {
        let stored = BufReader::with_capacity(READ_AHEAD_BYTES, stored);
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stored)?;
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            // The buffer keeps empty reads away, which this decoder takes for the end of a block.
            Self::Xz => {
                Box::new(BufReader::new(XzReader::new_mem_limit(stored, true, XZ_MEMORY_KIB)))
            }
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stored)),
        })
    }

    /// Turns a decoder's error into a message for the user.
    pub fn describe_damage(self, error: &io::Error) -> String {
        let format = format!("{self:?}").to_lowercase();
        match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                format!("the {format} archive is cut short; all before the cut was read")
            }
            io::ErrorKind::OutOfMemory if self == Self::Xz => {
                "the xz archive needs more than 256 MiB of memory; pipe it in through `xz -dc`"
                    .to_owned()
            }
            _ => format!("the {format} archive is damaged ({error}); reading stopped here"),
        }
    }
}

/// A stream with all its layers of compression removed.
pub struct Unpacked {
    pub reader: ByteReader,
    /// The first five bytes that `reader` will give.
    pub start: Vec<u8>,
    /// The layers that were removed, outermost first.
    pub layers: Vec<Compression>,
}

/// Removes every layer of compression. An error in the first bytes is not returned here, but by the
/// reader when it gets to that place.
pub fn unpack(stored: impl Read + Send + 'static) -> io::Result<Unpacked> {
    unpack_with(Box::new(stored), |_, decoder| decoder)
}

/// As [`unpack`], but puts `wrap` around the decoder of each layer.
pub fn unpack_with(
    mut reader: ByteReader,
    wrap: impl Fn(Compression, ByteReader) -> ByteReader,
) -> io::Result<Unpacked> {
    let mut layers = Vec::new();
    loop {
        let mut start = Vec::new();
        if let Err(error) = reader.by_ref().take(5).read_to_end(&mut start) {
            reader = Box::new(FailedReader(error));
        }
        reader = Box::new(Cursor::new(start.clone()).chain(reader));
        match Compression::of(&start) {
            Some(compression) if layers.len() < MAX_LAYERS => {
                reader = wrap(compression, compression.decoder(reader)?);
                layers.push(compression);
            }
            _ => return Ok(Unpacked { reader, start, layers }),
        }
    }
}

/// Gives the same error to every read.
struct FailedReader(io::Error);

impl Read for FailedReader {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        let again = match self.0.raw_os_error() {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(self.0.kind(), self.0.to_string()),
        };
        Err(std::mem::replace(&mut self.0, again))
    }
}

/// Whether an error is a decompressor's, which no retry will cure.
pub fn is_damage(error: &io::Error) -> bool {
    error.raw_os_error().is_none()
}

/// Treats a decompressor's error as the end of the text, and passes on other errors.
pub fn up_to_damage<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if is_damage(&error) { Ok(T::default()) } else { Err(error) })
}

/// How much of a text [`is_tar`] wants to see.
pub const TAR_MAGIC_END: usize = 263;

pub fn is_tar(head: &[u8]) -> bool {
    matches!(head.get(256..TAR_MAGIC_END), Some(b"\0ustar\0" | b"\0ustar "))
}

/// Names a format that may well hold a log but is not read, and says what to do about it.
pub fn unsupported_format(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "a zip archive, which `filter` and `convert` read",
        [b'7', b'z', 0xbc, 0xaf, ..] => "a 7z archive; unpack it and name the folder",
        [b'R', b'a', b'r', b'!', 0x1a, ..] => "a RAR archive; unpack it and name the folder",
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => {
            "compressed with lz4; pipe it in through `lz4 -dc`"
        }
        [0x1f, 0x9d, ..] => "compressed with compress; pipe it in through `gzip -dc`",
        [0x5d, 0, 0, ..] => "compressed with lzma; pipe it in through `xz -dc`",
        [b'L', b'Z', b'I', b'P', 1, ..] => "compressed with lzip; pipe it in through `lzip -dc`",
        [0x89, b'L', b'Z', b'O', ..] => "compressed with lzop; pipe it in through `lzop -dc`",
        [0xff, 6, 0, 0, b's', b'N', ..] => "compressed with Snappy; decompress it first",
        [0xff, 0xfe, 0, 0, ..] | [0xfe, 0xff, 0, 0, ..] => "UTF-32; save it as UTF-8",
        _ if Compression::of(head).is_some() => "compressed too many times over",
        _ if is_tar(head) => "a tar archive, which `filter` and `convert` read",
        _ => return None,
    })
}

/// Whether these bytes look compressed or encrypted: some formats have no signature. One in twelve
/// random bytes is a control character that text does not have.
pub fn is_binary(head: &[u8]) -> bool {
    let controls = head.iter().filter(|byte| matches!(byte, 0x01..=0x08 | 0x0e..=0x1a)).count();
    controls > 1 + head.len() / 40
}
