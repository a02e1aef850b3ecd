//! The unit of work: whole records, one to a line, and where they came from.

use std::sync::Arc;

use super::{Frame, PassedOver, Position, Reject, StepsLeft, StoredRows};

/// The usual size of a block. With its output, it fits in a core's own cache.
pub const BLOCK_BYTES: usize = 256 << 10;

/// A buffer above this size is not kept for reuse.
pub const HUGE_BYTES: usize = 8 * BLOCK_BYTES;

#[derive(Debug, Default)]
pub struct Block {
    /// The buffer is initialised to its full length, so that it can be read into again and again.
    buffer: Vec<u8>,
    /// The bytes of `buffer` in use.
    len: usize,
    /// The offsets past the first newlines, if the source has noted them since the last change.
    line_ends: Vec<usize>,
    /// The input's name, for messages.
    pub origin: Arc<str>,
    pub lines: LineNumbers,
    /// How far the input has got at the end of this block.
    pub position: Option<Position>,
    /// What the source itself could not read, such as a record past the size limit.
    pub rejects: Vec<Reject>,
    /// Records of other programs that the source left out.
    pub skipped: u64,
    /// Events that the source left out because they cannot match the selectors.
    pub pruned: u64,
    /// The bytes taken from storage for this block, before any decompression.
    pub stored_bytes: u64,
    /// The cluster that an earlier `convert` noted for these events.
    pub cluster: Option<Arc<str>>,
    /// The steps that the events have yet to pass. Only events from the spool have passed any
    /// already.
    pub steps_left: Option<StepsLeft>,
    /// For some events from the spool, in order: the index of the line, and whether the output's
    /// own selectors matched it before it was redacted.
    pub verdicts: Vec<(usize, bool)>,
    /// Rows of a table, which follow the lines. A source leaves its records in this form only if it
    /// was asked to.
    pub rows: Option<Box<dyn StoredRows>>,
    /// Events as the columns that the sink has asked for. A block that has these has no others.
    pub frame: Option<Box<Frame>>,
    pub passed_over: PassedOver,
}

/// Which line of the input each line of a block came from, counted from 1.
#[derive(Debug)]
pub enum LineNumbers {
    From(u64),
    Each(Vec<u64>),
}

impl Default for LineNumbers {
    fn default() -> Self {
        Self::From(1)
    }
}

impl LineNumbers {
    pub fn of(&self, index: usize) -> u64 {
        match self {
            Self::From(first) => first + index as u64,
            Self::Each(lines) => lines.get(index).or(lines.last()).copied().unwrap_or(1),
        }
    }
}

impl Block {
    /// The records. Each ends in a newline, except perhaps the last of an input.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// The lines of the block, each with its newline if it has one.
    pub fn split_lines(&self) -> impl Iterator<Item = &[u8]> {
        let (bytes, mut noted, mut start) = (self.bytes(), self.line_ends.iter().copied(), 0);
        std::iter::from_fn(move || {
            let rest = Some(&bytes[start..]).filter(|rest| !rest.is_empty())?;
            let searched = || memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1);
            let line = &rest[..noted.next().map_or_else(searched, |end| end - start)];
            start += line.len();
            Some(line)
        })
    }

    /// Saves [`Self::split_lines`] a search. `ends` are the offsets past the first newlines.
    pub fn note_line_ends(&mut self, ends: Vec<usize>) {
        let found = memchr::memchr_iter(b'\n', self.bytes()).map(|at| at + 1);
        debug_assert!(found.take(ends.len()).eq(ends.iter().copied()));
        self.line_ends = ends;
    }

    /// Room for `bytes` more. [`Self::set_len`] then says how much of it was filled.
    pub fn room(&mut self, bytes: usize) -> &mut [u8] {
        let end = self.len + bytes;
        if self.buffer.is_empty() {
            self.buffer = vec![0; end];
        } else if self.buffer.len() < end {
            self.buffer.extend_from_slice(&vec![0; end - self.buffer.len()]);
        }
        &mut self.buffer[self.len..end]
    }

    pub fn set_len(&mut self, len: usize) {
        self.line_ends.clear();
        self.len = len;
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        let (fitting, more) = bytes.split_at(bytes.len().min(self.buffer.len() - self.len));
        self.buffer[self.len..][..fitting.len()].copy_from_slice(fitting);
        self.buffer.extend_from_slice(more);
        self.len += bytes.len();
    }

    /// Takes the bytes out without copying them, and leaves the block without a buffer.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        self.line_ends.clear();
        let mut bytes = std::mem::take(&mut self.buffer);
        bytes.truncate(std::mem::take(&mut self.len));
        bytes
    }

    /// The inverse of [`Self::take_bytes`].
    pub fn put_bytes(&mut self, bytes: Vec<u8>) {
        self.set_len(bytes.len());
        self.buffer = bytes;
    }

    /// Makes the block ready for reuse. The memory that a huge record needed is given back.
    pub fn clear(&mut self) {
        let mut buffer = std::mem::take(&mut self.buffer);
        if buffer.len() > HUGE_BYTES {
            buffer = Vec::new();
        }
        *self = Self { buffer, ..Self::default() };
    }
}
