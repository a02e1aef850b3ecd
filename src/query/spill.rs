//! Rows that wait, compressed, in a temporary file.
//!
//! The file has no name, so no other user can open it and no crash leaves it behind.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

/// A merge has dozens of readers, and each holds a window of two to the power of this many bytes.
const WINDOW_LOG: u32 = 17;

/// All of a row but its bytes.
#[derive(Debug, Clone, Copy)]
pub struct RowHead<const N: usize> {
    pub key: [i64; N],
    /// A number whose meaning is up to the caller.
    pub tag: u32,
}

pub struct SpillWriter<const N: usize>(BufWriter<zstd::Encoder<'static, SpooledTempFile>>);

/// A finished file of rows. It holds no buffers, so that many can wait.
pub struct SpillFile<const N: usize>(SpooledTempFile);

pub struct SpillReader<const N: usize> {
    reader: BufReader<zstd::Decoder<'static, BufReader<SpooledTempFile>>>,
}

fn cannot_spill() -> String {
    let folder = std::env::temp_dir();
    format!("cannot use a temporary file in {}; set TMPDIR to a folder with room", folder.display())
}

impl<const N: usize> SpillWriter<N> {
    /// The disk is used only once the compressed rows take more than `memory`.
    pub fn new(memory: usize) -> Result<Self> {
        crate::sys::signals::survive_file_size_limit();
        let encoder = zstd::Encoder::new(SpooledTempFile::new(memory), 1);
        let encoder = encoder.and_then(|mut it| it.window_log(WINDOW_LOG).map(|()| it));
        Ok(Self(BufWriter::with_capacity(128 << 10, encoder.with_context(cannot_spill)?)))
    }

    pub fn push(&mut self, head: RowHead<N>, bytes: &[u8]) -> Result<()> {
        let mut write = || {
            self.0.write_all(head.key.map(i64::to_le_bytes).as_flattened())?;
            self.0.write_all(&head.tag.to_le_bytes())?;
            self.0.write_all(&(bytes.len() as u64).to_le_bytes())?;
            self.0.write_all(bytes)
        };
        write().with_context(cannot_spill)
    }

    pub fn finish(self) -> Result<SpillFile<N>> {
        let finish = || {
            let mut file = self.0.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
            file.rewind().map(|()| SpillFile(file))
        };
        finish().with_context(cannot_spill)
    }
}

impl<const N: usize> SpillFile<N> {
    pub fn read(self) -> Result<SpillReader<N>> {
        let decoder = zstd::Decoder::new(self.0).with_context(cannot_spill)?;
        Ok(SpillReader { reader: BufReader::new(decoder) })
    }
}

impl<const N: usize> SpillReader<N> {
    /// Gives the next row's head, or `None` at the end. [`Self::read_bytes`] must follow.
    pub fn read_head(&mut self) -> Result<Option<RowHead<N>>> {
        let mut read = || -> io::Result<_> {
            if self.reader.fill_buf()?.is_empty() {
                return Ok(None);
            }
            let (mut key, mut tag) = ([[0; 8]; N], [0; 4]);
            self.reader.read_exact(key.as_flattened_mut())?;
            self.reader.read_exact(&mut tag)?;
            Ok(Some(RowHead { key: key.map(i64::from_le_bytes), tag: u32::from_le_bytes(tag) }))
        };
        read().with_context(cannot_spill)
    }

    /// Replaces the content of `bytes`.
    pub fn read_bytes(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        let mut read = || {
            let mut length = [0; 8];
            self.reader.read_exact(&mut length)?;
            bytes.resize(u64::from_le_bytes(length) as usize, 0);
            self.reader.read_exact(bytes)
        };
        read().with_context(cannot_spill)
    }
}
