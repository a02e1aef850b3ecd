//! Rewrites the stretches of a stream that are not one record to a line, so that they are.

use std::io::{self, Read};

use crate::event::{MAX_EVENT_BYTES, ParseFault};
use crate::input::formats::split::{RecordSplitter, SplitRecord, starts_document};
use crate::input::formats::{looks_compact, torn, whole_records_len};
use crate::input::lines::LONG_LINE_BYTES;
use crate::json::{self, Cause, Extent};
use crate::pipeline::{BLOCK_BYTES, Block, HUGE_BYTES, LineNumbers, Reject};

/// An unfinished record is scanned again when its size has doubled, which keeps the time linear.
/// So that a slow pipe is not kept waiting, its first few newlines also cause a new try.
const EAGER_TRIES: u32 = 16;

/// How a block came to its end.
#[derive(Debug, PartialEq, Eq)]
pub enum BlockEnd {
    /// More documents follow.
    Full,
    /// The stream has ended, or may go on with ordinary lines.
    AtLine,
}

/// Cuts pretty-printed, joined or very long JSON into blocks with one record to a line.
#[derive(Default)]
pub struct Documents {
    buffer: Vec<u8>,
    /// The buffer for one read. It is kept, because zeroing it costs more than a short read does.
    chunk: Vec<u8>,
    /// How much of `buffer` has been taken.
    taken: usize,
    /// The number of the line at `taken`.
    line: u64,
    ended: bool,
    splitter: RecordSplitter,
    eager_tries: u32,
    refusing: Option<OversizedRecord>,
}

/// How to find the end of a record that is past the limit.
struct OversizedRecord {
    /// Tracks the record's brackets, if it is valid JSON so far.
    extent: Option<Extent>,
    ends_at_newline: bool,
}

/// A block that is being filled, and the line that each of its records came from.
struct BlockBuilder<'a> {
    block: &'a mut Block,
    numbers: Vec<u64>,
    /// The size at which the block was last found to end among the pieces of one record.
    parted_at: usize,
    compacted: Vec<u8>,
}

impl BlockBuilder<'_> {
    /// Whether the block is not empty, and can end here without parting the pieces of a record.
    fn can_end(&mut self) -> bool {
        let len = self.block.bytes().len();
        if len > BLOCK_BYTES && len < self.parted_at + self.parted_at / 8 {
            return false;
        }
        self.parted_at = len;
        (len > 0 || !self.block.rejects.is_empty())
            && (len > MAX_EVENT_BYTES || whole_records_len(self.block.bytes()) == len)
    }

    fn push(&mut self, number: u64, record: &[u8], newline: bool) {
        self.block.extend(record);
        self.block.extend(if newline { b"\n" } else { b"" });
        self.numbers.push(number);
    }

    fn push_compact(&mut self, number: u64, json: &[u8]) {
        let mut compacted = std::mem::take(&mut self.compacted);
        compacted.clear();
        json::write_compact(&mut compacted, json);
        self.push(number, &compacted, true);
        self.compacted = compacted;
    }
}

impl Documents {
    /// `unread` is what has been read of the stream from the start of line number `line`.
    pub fn new(unread: Vec<u8>, line: u64) -> Self {
        Self { buffer: unread, line, ..Self::default() }
    }

    /// The inverse of [`Self::new`], after [`BlockEnd::AtLine`].
    pub fn into_unread(self) -> (Vec<u8>, u64) {
        (self.buffer[self.taken..].to_vec(), self.line)
    }

    /// Fills the empty `block`, and reads only while it has nothing to give.
    pub fn cut(&mut self, from: &mut dyn Read, block: &mut Block) -> io::Result<BlockEnd> {
        let mut out =
            BlockBuilder { block, numbers: Vec::new(), parted_at: 0, compacted: Vec::new() };
        let stop = self.fill(from, &mut out);
        out.block.lines = LineNumbers::Each(out.numbers);
        // A huge record is in the block now, and must not stay here too while that is processed.
        if self.taken > HUGE_BYTES.max(self.buffer.len() / 2) {
            self.buffer = self.buffer[std::mem::take(&mut self.taken)..].to_vec();
        }
        stop
    }

    fn fill(&mut self, from: &mut dyn Read, out: &mut BlockBuilder) -> io::Result<BlockEnd> {
        loop {
            if self.refusing.is_some() {
                self.go_on_refusing(from, out.block)?;
                return Ok(BlockEnd::Full);
            }
            let weight = out.block.bytes().len() + out.block.rejects.len() * size_of::<Reject>();
            if weight >= BLOCK_BYTES && out.can_end() {
                return Ok(BlockEnd::Full);
            }
            let text = &self.buffer[self.taken..];
            if self.splitter.is_between_lines() {
                match memchr::memchr(b'\n', &text[..text.len().min(LONG_LINE_BYTES + 1)]) {
                    Some(end) if !starts_document(&text[..end]) => {
                        out.push(self.line, &text[..end], true);
                        (self.taken, self.line) = (self.taken + end + 1, self.line + 1);
                        continue;
                    }
                    None if text.len() <= LONG_LINE_BYTES => {
                        let is_empty = out.block.bytes().is_empty();
                        if is_empty || out.can_end() {
                            return Ok(BlockEnd::AtLine);
                        }
                        if !self.ended {
                            self.read(from)?;
                            continue;
                        }
                        out.push(self.line, text, false);
                        self.taken = self.buffer.len();
                        return Ok(BlockEnd::AtLine);
                    }
                    _ => {}
                }
            }
            if self.step(out) {
                continue;
            }
            if self.buffer.len() - self.taken > MAX_EVENT_BYTES {
                self.refuse(out.block);
            } else if self.ended {
                return Ok(BlockEnd::AtLine);
            } else if !out.can_end() {
                self.read_for_retry(from)?;
                continue;
            }
            return Ok(BlockEnd::Full);
        }
    }

    /// Returns `false` if the splitter can do nothing with what has been read.
    fn step(&mut self, out: &mut BlockBuilder) -> bool {
        let all = &self.buffer[self.taken..];
        // The splitter sees one byte past the end of a record.
        let text = &all[..all.len().min(MAX_EVENT_BYTES + 1)];
        let ended = self.ended && text.len() == all.len();
        let Some((taken, record)) = self.splitter.step(text, ended) else { return false };
        match record {
            None => {}
            Some(SplitRecord::Value { json, is_line }) if is_line || looks_compact(json) => {
                out.push(self.line, json, true);
            }
            Some(SplitRecord::Value { json, .. }) => out.push_compact(self.line, json),
            Some(SplitRecord::Item(json)) => out.push(self.line, &json, true),
            Some(SplitRecord::Rest(line)) => out.push(self.line, line, false),
            Some(SplitRecord::Broken { record, cause }) => {
                let (fragment, recovered) = torn::recover(record, false);
                out.block.rejects.push(Reject::new(self.line, cause, fragment));
                recovered.into_iter().for_each(|json| out.push_compact(self.line, json));
            }
        }
        self.line += count_lines(&text[..taken]);
        self.taken += taken;
        self.eager_tries = 0;
        true
    }

    fn read_for_retry(&mut self, from: &mut dyn Read) -> io::Result<()> {
        let tried = self.buffer.len() - self.taken;
        loop {
            let has_newline = memchr::memchr(b'\n', self.read(from)?).is_some();
            let len = self.buffer.len();
            if self.ended || tried < BLOCK_BYTES / 4 || len >= 2 * tried || len > MAX_EVENT_BYTES {
                return Ok(());
            }
            if has_newline && self.eager_tries < EAGER_TRIES {
                self.eager_tries += 1;
                return Ok(());
            }
        }
    }

    /// Drops what has been taken, reads once, and returns what is new.
    fn read(&mut self, from: &mut dyn Read) -> io::Result<&[u8]> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        if self.chunk.is_empty() {
            self.chunk = vec![0; BLOCK_BYTES];
        }
        let read = from.read(&mut self.chunk)?;
        self.buffer.extend_from_slice(&self.chunk[..read]);
        self.ended = read == 0;
        Ok(&self.chunk[..read])
    }

    /// Passes on the start of an overlong record as a reject.
    fn refuse(&mut self, block: &mut Block) {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let rest = self.buffer.split_off(MAX_EVENT_BYTES);
        let bytes = std::mem::replace(&mut self.buffer, rest);
        let is_json = json::value_end(&bytes, 0, 0).is_err_and(|e| e.cause == Cause::CutShort);
        let mut extent = is_json.then(Extent::default);
        extent.as_mut().and_then(|extent| extent.feed(&bytes));
        let lines = count_lines(&bytes);
        self.refusing = Some(OversizedRecord { ends_at_newline: lines == 0 || !is_json, extent });
        let cause = Some(ParseFault::TooLong.to_string());
        block.rejects.push(Reject { line: self.line, cause, bytes });
        self.line += lines;
    }

    fn go_on_refusing(&mut self, from: &mut dyn Read, block: &mut Block) -> io::Result<()> {
        if self.taken == self.buffer.len() {
            self.read(from)?;
        }
        let Some(refusal) = &mut self.refusing else { return Ok(()) };
        let text = &self.buffer[self.taken..];
        let newline = memchr::memchr(b'\n', text).filter(|_| refusal.ends_at_newline);
        let text = &text[..newline.unwrap_or(text.len())];
        let closed = refusal.extent.as_mut().and_then(|extent| extent.feed(text));
        let mut bytes = text[..closed.unwrap_or(text.len())].to_vec();
        let line = self.line;
        self.line += count_lines(&bytes);
        self.taken += bytes.len();
        if closed.or(newline).is_some() || self.ended && self.taken == self.buffer.len() {
            self.refusing = None;
            self.splitter.resume_after_refusal();
            bytes.push(b'\n');
        }
        block.rejects.push(Reject { line, cause: None, bytes });
        Ok(())
    }
}

fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
