//! Reads one open file from its cursor on, and notices if it is no longer the file that was read.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use super::head::{LogHead, Packing};
use super::listing::FoundLog;
use super::position::FilePosition;
use super::trail::{RecordCrc, skip};
use crate::input::ByteReader;
use crate::input::compression::is_damage;
use crate::input::first_event::{event_time, read_line};
use crate::input::lines::{AtEnd, LineCutter};
use crate::input::local_file::{FileStamp, ReadAt};
use crate::pipeline::Block;

/// An unfinished line up to this size is read again from its start, in case it was taken back.
const REREAD_BYTES: u64 = 1 << 20;

pub enum ReadStep {
    /// The block has records, and the cursor is past them.
    Records,
    /// There is no more for now.
    End,
    /// An archive ends before it should.
    Damaged(io::Error),
    /// The text before the cursor is not what was read.
    Differs,
    /// The file has been truncated. Whatever was read from it just now does not count.
    Replaced,
}

pub struct FileReader {
    pub found: FoundLog,
    pub file: Arc<File>,
    /// The index of its cursor, once it has one.
    pub cursor: Option<usize>,
    /// A later file has text, so the writer has moved on from this one.
    pub is_superseded: bool,
    /// The file's text and its cutter, from the first read on.
    text: Option<(ByteReader, LineCutter)>,
    /// If the last read reached the end of the file: the file's stamp just before that read.
    pub exhausted: Option<FileStamp>,
}

impl FileReader {
    pub fn new(found: FoundLog, file: Arc<File>, cursor: Option<usize>) -> Self {
        Self { found, file, cursor, is_superseded: false, text: None, exhausted: None }
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Whether the file, as it was listed, is known to end at the cursor. It saves decompressing
    /// every backup once more.
    pub fn ends_at(&self, cursor: &FilePosition) -> io::Result<bool> {
        let size = self.found.stamp.size;
        let mut length = [0; 4];
        Ok(match self.found.head.packing {
            Packing::Plain => size <= cursor.offset,
            Packing::Gzip => {
                self.file.read_at(&mut length, size.saturating_sub(4))?;
                u32::from_le_bytes(length) == cursor.offset as u32
            }
            Packing::Other => false,
        })
    }

    pub fn read(&mut self, cursor: &mut FilePosition, block: &mut Block) -> io::Result<ReadStep> {
        let step = self.try_read(cursor, block);
        if matches!(step, Err(_) | Ok(ReadStep::Replaced)) {
            // The cursor has not moved, so the text must be opened there again.
            block.clear();
            (self.text, self.exhausted) = (None, None);
        }
        step
    }

    fn try_read(&mut self, cursor: &mut FilePosition, block: &mut Block) -> io::Result<ReadStep> {
        let stamp = FileStamp::of(&self.file.metadata()?);
        if !self.is_superseded && self.exhausted == Some(stamp) {
            return Ok(ReadStep::End);
        }
        if self.text.is_none() {
            self.text = self.open_at(cursor)?;
        }
        let is_plain = self.found.is_plain();
        let Some((text, cutter)) = &mut self.text else {
            let is_same_file = self.head_of(cursor)?.is_some();
            return Ok(if is_same_file { ReadStep::Differs } else { ReadStep::Replaced });
        };
        // A file that is written to after its time may be in the middle of a line again.
        let is_complete = !is_plain || self.is_superseded && !cursor.finished;
        let cut = cutter.cut(text, block, if is_complete { AtEnd::Finish } else { AtEnd::Wait });
        let (boundary, bytes_read) = (cutter.boundary(), cutter.bytes_read());
        let has_records = match cut {
            Err(error) if !is_plain && is_damage(&error) => {
                self.exhausted = Some(stamp);
                return Ok(ReadStep::Damaged(error));
            }
            other => other?,
        };

        // The check comes after the read, so that no truncation can slip in between.
        if is_plain && (self.file.metadata()?.len() < bytes_read || !self.holds(cursor)?) {
            return Ok(ReadStep::Replaced);
        }
        self.exhausted = (!has_records || is_plain && bytes_read >= stamp.size).then_some(stamp);
        if let Some((offset, line)) = boundary {
            if is_plain && (1..=REREAD_BYTES).contains(&(bytes_read - offset)) {
                self.text = Some(self.plain_text_at(offset, line)?);
            }
            if has_records {
                self.advance(cursor, block, (offset, line))?;
            }
        }
        Ok(if has_records { ReadStep::Records } else { ReadStep::End })
    }

    /// Moves the cursor past the records of `block`, to this offset and line.
    fn advance(&self, cursor: &mut FilePosition, block: &Block, to: (u64, u64)) -> io::Result<()> {
        if !cursor.file.is_full()
            && let Some(head) = self.head_of(cursor)?
        {
            cursor.file = head.fingerprint;
        }
        (cursor.offset, cursor.line) = to;
        cursor.trail.extend(block.bytes(), cursor.offset);
        let mut latest = block.bytes().rsplit(|&byte| byte == b'\n').take(4);
        cursor.time = latest.find_map(event_time).or(cursor.time);
        Ok(())
    }

    /// The file's head as it is now, unless it has become another file.
    fn head_of(&self, cursor: &FilePosition) -> io::Result<Option<LogHead>> {
        let is_own = |head: &LogHead| {
            let was_unfinished = !self.found.head.is_whole && cursor.trail.last().is_none();
            head.has_first_line_of(&cursor.file) || was_unfinished
        };
        Ok(LogHead::read(&self.file)?.filter(is_own))
    }

    /// Whether the file still has the record before the cursor.
    pub fn holds(&self, cursor: &FilePosition) -> io::Result<bool> {
        match cursor.trail.last().filter(|_| self.found.is_plain()) {
            Some(last) => last.is_next_in(&mut ReadAt(self.file.clone(), last.start)),
            None => Ok(self.head_of(cursor)?.is_some()),
        }
    }

    /// Opens the text at the cursor. `None` if the record before the cursor is not there.
    fn open_at(&mut self, cursor: &FilePosition) -> io::Result<Option<(ByteReader, LineCutter)>> {
        if self.found.is_plain() {
            let fits = self.file.metadata()?.len() >= cursor.offset && self.holds(cursor)?;
            return fits.then(|| self.plain_text_at(cursor.offset, cursor.line)).transpose();
        }
        self.file.rewind()?;
        let mut text = self.found.head.packing.unpack(self.file.clone())?;
        let fits = match cursor.trail.last() {
            Some(last) => skip(&mut text, last.start)? && last.is_next_in(&mut text)?,
            None => true,
        };
        let checked = cursor.trail.last().map_or(0, RecordCrc::end);
        let fits = fits && skip(&mut text, cursor.offset.saturating_sub(checked))?;
        Ok(fits.then(|| (text, LineCutter::resume(cursor.offset, cursor.line))))
    }

    fn plain_text_at(&mut self, offset: u64, line: u64) -> io::Result<(ByteReader, LineCutter)> {
        self.file.seek(SeekFrom::Start(offset))?;
        Ok((Box::new(self.file.clone()), LineCutter::resume(offset, line)))
    }

    /// After [`ReadStep::Differs`], the cursor at the last record that is known to be unchanged,
    /// and the time of the event there. `None` if the file has been replaced meanwhile.
    pub fn rewound(
        &self,
        cursor: &FilePosition,
    ) -> io::Result<Option<(FilePosition, Option<i64>)>> {
        let packing = self.found.head.packing;
        let trail = cursor.trail.shared_with(&mut packing.peek(&self.file)?)?;
        let offset = trail.last().map_or(0, RecordCrc::end);
        let mut text = packing.peek(&self.file)?;
        let (mut before, mut line) = (text.by_ref().take(offset), 1);
        while before.skip_until(b'\n')? > 0 {
            line += 1;
        }
        let mut next = Vec::new();
        read_line(&mut text, &mut next)?;
        Ok(self.head_of(cursor)?.map(|head| {
            let cursor =
                FilePosition { file: head.fingerprint, offset, line, trail, ..cursor.clone() };
            (cursor, event_time(&next))
        }))
    }

    /// A cursor after the last whole line that the file had when it was listed.
    pub fn cursor_at_end(mut self) -> io::Result<FilePosition> {
        let (mut cursor, mut block) = (FilePosition::at_start_of(&self.found), Block::default());
        let stored = self.file.clone().take(self.found.stamp.size);
        self.text = Some((self.found.head.packing.unpack(stored)?, LineCutter::default()));
        while let Some((text, cutter)) = &mut self.text
            && cutter.cut(text, &mut block, AtEnd::Wait)?
        {
            if let Some(boundary) = cutter.boundary() {
                self.advance(&mut cursor, &block, boundary)?;
            }
            block.clear();
        }
        Ok(cursor)
    }
}
