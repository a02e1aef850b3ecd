//! A little of a file's start and end, by which its bytes are known under any name.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use crate::input::ByteReader;
use crate::input::compression::{unpack, up_to_damage};
use crate::input::local_file::ReadAt;

/// The size of the sample at the start, which reaches the end of the first event's `auditID`.
const START_BYTES: u64 = 160;

/// The size of the sample at the end. Events end alike, so it takes in a few of them.
const END_BYTES: u64 = 4096;

#[derive(Debug)]
pub struct ContentSample {
    pub start: Vec<u8>,
    end_offset: u64,
    end_length: u64,
    end_crc: u32,
}

/// Where the bytes of a file have been found.
pub enum Located {
    Stored(Arc<File>),
    /// The text of a compressed file, from the offset that was asked for.
    Unpacked(ByteReader),
}

/// What a [`ContentSample`] would keep of the start of `text`.
pub fn read_start(text: impl Read) -> io::Result<Vec<u8>> {
    read_some(text, START_BYTES)
}

fn read_some(text: impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize);
    up_to_damage(text.take(length).read_to_end(&mut bytes))?;
    Ok(bytes)
}

fn unpacked_from(archive: &Arc<File>, offset: u64) -> io::Result<ByteReader> {
    let mut text = unpack(ReadAt(archive.clone(), 0))?.reader;
    up_to_damage(io::copy(&mut text.by_ref().take(offset), &mut io::sink()))?;
    Ok(text)
}

impl ContentSample {
    pub fn of(file: &Arc<File>, size: u64) -> io::Result<Self> {
        let end_offset = size.saturating_sub(END_BYTES);
        let end_length = size - end_offset;
        let start = read_start(ReadAt(file.clone(), 0))?;
        let end_crc = crc32fast::hash(&read_some(ReadAt(file.clone(), end_offset), end_length)?);
        Ok(Self { start, end_offset, end_length, end_crc })
    }

    pub fn is_empty(&self) -> bool {
        self.start.is_empty() && self.end_length == 0
    }

    fn is_start_of(&self, text: impl Read) -> io::Result<bool> {
        Ok(read_start(text)?.starts_with(&self.start))
    }

    fn has_end_next_in(&self, text: impl Read) -> io::Result<bool> {
        let end = read_some(text, self.end_length)?;
        Ok(end.len() as u64 == self.end_length && crc32fast::hash(&end) == self.end_crc)
    }

    /// Whether `file` has the bytes as they were stored. More may follow them.
    pub fn is_in(&self, file: &Arc<File>) -> io::Result<bool> {
        Ok(self.is_start_of(ReadAt(file.clone(), 0))?
            && self.has_end_next_in(ReadAt(file.clone(), self.end_offset))?)
    }

    /// Looks for the bytes in `file`, as it is stored and under its compression.
    pub fn locate_in(&self, file: Arc<File>, offset: u64) -> io::Result<Option<Located>> {
        if self.is_in(&file)? {
            return Ok(Some(Located::Stored(file)));
        }
        if self.is_start_of(unpacked_from(&file, 0)?)?
            && self.has_end_next_in(unpacked_from(&file, self.end_offset)?)?
        {
            return Ok(Some(Located::Unpacked(unpacked_from(&file, offset)?)));
        }
        Ok(None)
    }
}
