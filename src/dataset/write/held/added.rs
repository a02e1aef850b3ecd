//! The fingerprints of the events that this run has added. They are only appended to a temporary
//! file, since most are never looked at again.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use tempfile::SpooledTempFile;

use super::{TimeSpan, by_day};
use crate::parquet::Fingerprint;

const CHUNK_EVENTS: usize = 16 << 10;
const MEMORY_BYTES: usize = 2 << 20;

/// Events of one input and one day.
#[derive(Debug, Clone, Copy)]
pub struct AddedChunk {
    pub span: TimeSpan,
    offset: u64,
    length: usize,
}

pub struct AddedEvents {
    gathered: Vec<Fingerprint>,
    file: SpooledTempFile,
    pub chunks: Vec<AddedChunk>,
}

impl AddedEvents {
    pub fn new(folder: &Path) -> Self {
        let file = tempfile::spooled_tempfile_in(MEMORY_BYTES, folder);
        Self { gathered: Vec::new(), file, chunks: Vec::new() }
    }

    pub fn extend(&mut self, fingerprints: impl Iterator<Item = Fingerprint>) -> io::Result<()> {
        self.gathered.extend(fingerprints);
        if self.gathered.len() >= CHUNK_EVENTS { self.flush() } else { Ok(()) }
    }

    /// Makes [`Self::chunks`] cover all events so far.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(self.gathered.len() * Fingerprint::BYTES);
        let start = self.file.seek(SeekFrom::End(0))?;
        for (span, events) in by_day(&mut self.gathered) {
            let offset = start + bytes.len() as u64;
            self.chunks.push(AddedChunk { span, offset, length: events.len() });
            events.iter().for_each(|event| event.write(&mut bytes));
        }
        self.gathered.clear();
        self.file.write_all(&bytes)
    }

    pub fn read(&mut self, chunk: AddedChunk) -> io::Result<Vec<Fingerprint>> {
        let mut bytes = vec![0; chunk.length * Fingerprint::BYTES];
        self.file.seek(SeekFrom::Start(chunk.offset))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(Fingerprint::read).collect())
    }
}
