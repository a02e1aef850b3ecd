//! Reads one object from where it was left, a block at a time.

use std::sync::Arc;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::Xxh3Default;

use super::position::ObjectProgress;
use crate::event::MAX_EVENT_BYTES;
use crate::input::ByteReader;
use crate::input::backup_names::without_compression;
use crate::input::files::{FollowedObject, Reading};
use crate::input::lines::{AtEnd, LineCutter};
use crate::json::Value;
use crate::pipeline::{Block, LineNumbers, Source};
use crate::storage::bucket::{BucketObject, ObjectVersion};
use crate::untrusted::printable;

pub trait ObjectReader {
    /// Fills the cleared `block`, or returns `false` at the end.
    fn read(&mut self, block: &mut Block) -> Result<bool>;

    /// How far the blocks so far reach.
    fn progress(&self) -> ObjectProgress;

    /// Whether the object has turned out not to start with what was read of it before. It says so
    /// once, after the first block.
    fn take_was_replaced(&mut self) -> bool;
}

fn is_read_by_offset(object: &BucketObject) -> bool {
    matches!(object.version, ObjectVersion::AppendBlob(_))
        && without_compression(&object.key) == object.key
}

/// The progress of an object that is left out as it is now.
pub fn progress_at_end(object: &BucketObject) -> ObjectProgress {
    match is_read_by_offset(object) {
        true => ObjectProgress::Bytes { offset: object.size, line: 1 },
        false => RecordHash::default().progress(),
    }
}

/// Readers are made ahead of their turn, so that their first requests overlap. `before` is what has
/// been read under this key, and `at_end` says what half a line at the end of an append blob means.
pub fn reader(
    followed: FollowedObject,
    before: Option<(&ObjectVersion, &ObjectProgress)>,
    at_end: AtEnd,
    reading: &Arc<Reading>,
) -> Box<dyn ObjectReader> {
    let object = followed.object();
    if is_read_by_offset(object) {
        let resumed = match before {
            Some((version, &ObjectProgress::Bytes { offset, line }))
                if *version == object.version && offset <= object.size =>
            {
                Some((offset, line))
            }
            _ => None,
        };
        let (reached @ (offset, line), was_replaced) =
            (resumed.unwrap_or((0, 1)), before.is_some() && resumed.is_none());
        let (bytes, cutter) = (followed.bytes_from(offset), LineCutter::resume(offset, line));
        return Box::new(AppendBlobReader {
            followed,
            bytes,
            cutter,
            at_end,
            reached,
            was_replaced,
        });
    }
    let to_skip = match before {
        Some((_, &ObjectProgress::Records { count, hash })) if count > 0 => Some((count, hash)),
        _ => None,
    };
    let source = followed.source(reading);
    Box::new(RecordReader {
        followed,
        source,
        to_skip,
        hash: RecordHash::default(),
        was_replaced: false,
    })
}

struct AppendBlobReader {
    followed: FollowedObject,
    bytes: ByteReader,
    cutter: LineCutter,
    at_end: AtEnd,
    /// The offset and the number of the next line.
    reached: (u64, u64),
    was_replaced: bool,
}

impl ObjectReader for AppendBlobReader {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let (name, size) = (self.followed.name(), self.followed.object().size);
        let cannot_read = || format!("cannot read {}", printable(&name));
        if self.reached.0 == size {
            return Ok(false);
        }
        block.origin = name.clone();
        if self.cutter.cut(&mut self.bytes, block, self.at_end).with_context(cannot_read)? {
            self.reached = self.cutter.boundary().unwrap_or(self.reached);
            return Ok(true);
        }
        // Azure may write the line break only with the next record.
        let (offset, line) = self.reached;
        let mut rest = Vec::new();
        if size - offset <= MAX_EVENT_BYTES as u64 {
            self.followed.bytes_from(offset).read_to_end(&mut rest).with_context(cannot_read)?;
        }
        if !is_whole_record(&rest) {
            return Ok(false);
        }
        block.put_bytes(rest);
        (block.lines, self.reached) = (LineNumbers::From(line), (size, line));
        Ok(true)
    }

    fn take_was_replaced(&mut self) -> bool {
        std::mem::take(&mut self.was_replaced)
    }

    fn progress(&self) -> ObjectProgress {
        ObjectProgress::Bytes { offset: self.reached.0, line: self.reached.1 }
    }
}

fn is_whole_record(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"{") && Value::parse(line.trim_ascii()).is_ok()
}

#[derive(Default)]
struct RecordHash {
    count: u64,
    hasher: Xxh3Default,
}

impl RecordHash {
    /// Adds the records of `block` until there are `limit`, and returns their lines and bytes.
    fn add(&mut self, block: &Block, limit: u64) -> (usize, usize) {
        let (mut lines, mut bytes) = (0, 0);
        for line in block.split_lines() {
            if self.count == limit {
                break;
            }
            (lines, bytes) = (lines + 1, bytes + line.len());
            // Half a line at the end is rejected now, and read again if a later upload has it
            // whole.
            let record = line.trim_ascii();
            if !record.is_empty() && (line.ends_with(b"\n") || is_whole_record(record)) {
                self.hasher.update(record);
                self.hasher.update(b"\n");
                self.count += 1;
            }
        }
        (lines, bytes)
    }

    fn progress(&self) -> ObjectProgress {
        ObjectProgress::Records { count: self.count, hash: self.hasher.digest() }
    }
}

struct RecordReader {
    followed: FollowedObject,
    source: Box<dyn Source>,
    /// The count and the hash of the records that were read before, until they have been passed.
    to_skip: Option<(u64, u64)>,
    hash: RecordHash,
    was_replaced: bool,
}

impl RecordReader {
    /// Leaves in `block` what follows the known records. `false` if the object does not start so.
    fn skip(&mut self, block: &mut Block, count: u64, hash: u64) -> Result<bool> {
        while self.source.read(block)? {
            let (lines, bytes) = self.hash.add(block, count);
            if self.hash.count == count {
                let numbers = (lines..block.split_lines().count()).map(|it| block.lines.of(it));
                block.lines = LineNumbers::Each(numbers.collect());
                let rest = block.take_bytes().split_off(bytes);
                block.put_bytes(rest);
                return Ok(self.hash.hasher.digest() == hash);
            }
            block.clear();
        }
        Ok(false)
    }
}

impl ObjectReader for RecordReader {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let mut has_block = false;
        if let Some((count, hash)) = self.to_skip {
            has_block = self.skip(block, count, hash)?;
            self.to_skip = None;
            if !has_block {
                self.was_replaced = true;
                block.clear();
                (self.source, self.hash) =
                    (self.followed.source(&Arc::default()), RecordHash::default());
            }
        }
        has_block = has_block || self.source.read(block)?;
        self.hash.add(block, u64::MAX);
        Ok(has_block)
    }

    fn take_was_replaced(&mut self) -> bool {
        std::mem::take(&mut self.was_replaced)
    }

    fn progress(&self) -> ObjectProgress {
        match self.to_skip {
            Some((count, hash)) => ObjectProgress::Records { count, hash },
            None => self.hash.progress(),
        }
    }
}
