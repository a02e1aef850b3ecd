//! Cuts a byte stream into blocks of whole lines.

use std::io::{self, Read};

use super::formats;
use super::formats::split::starts_document;
use crate::event::{MAX_EVENT_BYTES, ParseFault};
use crate::pipeline::{BLOCK_BYTES, Block, LineNumbers, Reject};

/// A longer line may be a whole list, which is better not held in memory.
pub const LONG_LINE_BYTES: usize = 4 << 20;

/// What the end of the stream means for a line that has no newline yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AtEnd {
    /// The line is the last record.
    Finish,
    /// The rest of the line is still to be written.
    Wait,
}

#[derive(Debug)]
pub struct LineCutter {
    /// The start of a record that has been read, but is not whole yet.
    unfinished: Vec<u8>,
    /// The bytes of the stream that come before `unfinished`.
    offset: u64,
    /// The number of the line at `offset`.
    pub line: u64,
    /// The stream is in the middle of a line that was refused as too long.
    refusing: bool,
    limit: usize,
    stops_at_document: bool,
    /// `unfinished` starts with a line that may be more or less than one record.
    at_document: bool,
}

/// How much of a block has been gone through, line by line.
#[derive(Default)]
struct CountedLines {
    bytes: usize,
    /// The offset past each newline.
    line_ends: Vec<usize>,
}

impl Default for LineCutter {
    fn default() -> Self {
        Self::resume(0, 1)
    }
}

impl LineCutter {
    /// Makes a cutter for a stream that is at the start of line number `line`, `offset` bytes in.
    pub fn resume(offset: u64, line: u64) -> Self {
        Self {
            unfinished: Vec::new(),
            offset,
            line,
            refusing: false,
            limit: MAX_EVENT_BYTES,
            stops_at_document: false,
            at_document: false,
        }
    }

    /// For a stream of which `unread` has been read, from the start of line number `line`. The
    /// cutter stops before a line that is not simply one record: see [`Self::take_document`].
    pub(super) fn until_document(unread: Vec<u8>, line: u64) -> Self {
        Self { unfinished: unread, stops_at_document: true, ..Self::resume(0, line) }
    }

    /// If the last cut stopped at a document: what has been read from there, and its line number.
    pub(super) fn take_document(&mut self) -> Option<(Vec<u8>, u64)> {
        self.at_document.then(|| (std::mem::take(&mut self.unfinished), self.line))
    }

    /// Where the next block starts, and its line number. `None` in the middle of a refused line.
    pub fn boundary(&self) -> Option<(u64, u64)> {
        (!self.refusing).then_some((self.offset, self.line))
    }

    /// How many bytes have been taken from the stream.
    pub fn bytes_read(&self) -> u64 {
        self.offset + self.unfinished.len() as u64
    }

    /// Fills the empty `block` with what is there, reading only until a record is whole, so that a
    /// slow pipe is not kept waiting. Returns `false` if the stream has ended without one. After
    /// an error, nothing read so far is lost.
    pub fn cut(&mut self, from: &mut dyn Read, block: &mut Block, end: AtEnd) -> io::Result<bool> {
        if self.unfinished.len() > BLOCK_BYTES {
            block.put_bytes(std::mem::take(&mut self.unfinished));
        } else {
            block.extend(&self.unfinished);
            self.unfinished.clear();
        }
        let mut counted = CountedLines::default();
        let whole = self.fill(from, block, end, &mut counted);
        match whole {
            Ok(0) | Err(_) if block.bytes().len() > BLOCK_BYTES => {
                self.unfinished = block.take_bytes()
            }
            _ => {
                let whole = *whole.as_ref().unwrap_or(&0);
                self.unfinished.extend_from_slice(&block.bytes()[whole..]);
                block.set_len(whole);
            }
        }
        block.lines = LineNumbers::From(self.line);
        self.offset += block.bytes().len() as u64;
        // Some lines that were counted may be left for the next block.
        let mut ends = counted.line_ends;
        ends.truncate(ends.partition_point(|&end| end <= block.bytes().len()));
        self.line += ends.len() as u64;
        block.note_line_ends(ends);
        Ok(whole? > 0 || !block.rejects.is_empty())
    }

    /// Reads into `block`, and returns how many of its bytes are whole records.
    fn fill(
        &mut self,
        from: &mut dyn Read,
        block: &mut Block,
        end: AtEnd,
        counted: &mut CountedLines,
    ) -> io::Result<usize> {
        let (mut searched, mut parted_at) = (0, 0);
        loop {
            if self.refusing && !block.bytes().is_empty() {
                self.refuse(block, None);
                return Ok(0);
            }
            self.skip_hole(block, &mut searched);
            let bytes = block.bytes();
            self.count_lines(bytes, searched, counted);
            let lines = &bytes[..counted.bytes];
            // Parts of a record that never ends must not pile up.
            if self.at_document || lines.len() > self.limit {
                return Ok(lines.len());
            }
            // The search for the end of such parts is spaced out, so that it does not take
            // quadratic time.
            if lines.len() > parted_at + if parted_at > BLOCK_BYTES { parted_at / 8 } else { 0 } {
                match formats::whole_records_len(lines) {
                    0 => parted_at = lines.len(),
                    whole => return Ok(whole),
                }
            }
            if bytes.len() - lines.len() > self.limit {
                if lines.is_empty() {
                    self.refuse(block, Some(ParseFault::TooLong.to_string()));
                }
                return Ok(counted.bytes);
            }
            searched = bytes.len();

            let read = match from.read(block.room(BLOCK_BYTES)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read?,
            };
            block.set_len(searched + read);
            match (read, end) {
                (1.., _) => {}
                (0, AtEnd::Wait) => return Ok(0),
                (0, AtEnd::Finish) if self.refusing => block.extend(b"\n"),
                (0, AtEnd::Finish) => return Ok(searched),
            }
        }
    }

    /// Counts the lines that end from `from` on, up to the first document. Looking at each line's
    /// ends takes no pass of its own.
    fn count_lines(&mut self, bytes: &[u8], from: usize, counted: &mut CountedLines) {
        for newline in memchr::memchr_iter(b'\n', &bytes[from..]).map(|at| from + at) {
            let line = &bytes[counted.bytes..newline];
            if self.stops_at_document && (line.len() > LONG_LINE_BYTES || starts_document(line)) {
                self.at_document = true;
                return;
            }
            counted.bytes = newline + 1;
            counted.line_ends.push(counted.bytes);
        }
        self.at_document = self.stops_at_document && bytes.len() - counted.bytes > LONG_LINE_BYTES;
    }

    /// Copy-and-truncate leaves a run of NULs as long as the old file, which is no record.
    fn skip_hole(&mut self, block: &mut Block, searched: &mut usize) {
        let hole = block.bytes().iter().take_while(|&&byte| byte == 0).count();
        if hole > 0 {
            let mut bytes = block.take_bytes();
            bytes.drain(..hole);
            block.put_bytes(bytes);
            self.offset += hole as u64;
            *searched = 0;
        }
    }

    /// Moves what the block holds of an overlong line to its rejects.
    fn refuse(&mut self, block: &mut Block, cause: Option<String>) {
        let mut bytes = block.take_bytes();
        let newline = memchr::memchr(b'\n', &bytes);
        block.put_bytes(bytes.split_off(newline.map_or(bytes.len(), |at| at + 1)));
        self.offset += bytes.len() as u64;
        block.rejects.push(Reject { line: self.line, cause, bytes });
        self.line += u64::from(newline.is_some());
        self.refusing = newline.is_none();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::files::tests::Trickle;

    fn cut_all(cutter: &mut LineCutter, mut from: impl Read, end: AtEnd) -> (Vec<u8>, Vec<Reject>) {
        let (mut block, mut records, mut rejects) = (Block::default(), Vec::new(), Vec::new());
        while cutter.cut(&mut from, &mut block, end).unwrap() {
            records.extend_from_slice(block.bytes());
            rejects.append(&mut block.rejects);
            block.clear();
        }
        (records, rejects)
    }

    #[test]
    fn half_a_line_waits_for_its_rest() {
        let mut cutter = LineCutter::default();
        assert_eq!(
            cut_all(&mut cutter, Trickle(&b"\0\0\0one\ntw"[..], 2), AtEnd::Wait).0,
            b"one\n"
        );
        assert_eq!((cutter.boundary(), cutter.bytes_read()), (Some((7, 2)), 9));
        assert_eq!(cut_all(&mut cutter, &b"o\nend"[..], AtEnd::Finish).0, b"two\nend");
    }

    #[test]
    fn an_overlong_line_is_one_reject_and_costs_no_other_line() {
        let long = "x".repeat(50);
        let text = format!("a\n{long}\nb\n{long}");
        for size in 1..=10 {
            let mut cutter = LineCutter { limit: 20, ..LineCutter::default() };
            let (records, rejects) =
                cut_all(&mut cutter, Trickle(text.as_bytes(), size), AtEnd::Finish);
            assert_eq!(records, b"a\nb\n");
            let lines: Vec<_> =
                rejects.iter().filter(|r| r.cause.is_some()).map(|r| r.line).collect();
            assert_eq!(lines, [2, 4]);
            assert!(rejects.iter().all(|reject| reject.bytes.len() <= 30));
            let kept: Vec<u8> = rejects.into_iter().flat_map(|reject| reject.bytes).collect();
            assert_eq!(kept, format!("{long}\n{long}\n").as_bytes());
        }
    }
}
