//! The spool as an input of the pipeline.

use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::frame::{self, FrameRead};
use super::{Consumer, Spool, WhenBehind, gap_in};
use crate::pipeline::{BLOCK_BYTES, Block, Position, Processor, Receipt, Source};
use crate::sys::disk::{self, FileMode};
use crate::sys::plural::counted;
use crate::sys::signals::Stop;

/// A reader that has caught up looks again after this long. Being woken for each batch would make
/// a block of every event in blocking mode.
const POLL: Duration = Duration::from_millis(50);

/// A reader within this distance of another is about to need the same pages.
const CLOSE_BEHIND_BYTES: u64 = 256 << 20;

pub struct SpoolReader {
    spool: Arc<Spool>,
    /// Which of the spool's consumers it reads for.
    index: usize,
    /// The consumer's processor, which the blocks will go through.
    processor: Arc<Processor>,
    /// Set once nothing more will be written.
    closed: Stop,
    /// The end of the last block. The consumer's own offset is past it after a skip.
    offset: u64,
    /// The offset at which the reader last asked for a commit.
    asked_at: u64,
    is_caught_up: bool,
    /// The segment that was read last.
    cached: Option<Range<u64>>,
}

/// What the stream has at some offset.
enum Ahead {
    Segment(Range<u64>),
    /// There is nothing up to this offset, where the oldest segment starts.
    Freed(u64),
    /// There is nothing up to this offset, although there is an older segment.
    Missing(u64),
    End,
}

impl SpoolReader {
    /// Starts at the committed position of the consumer with this index.
    pub fn new(
        spool: Arc<Spool>,
        index: usize,
        processor: Arc<Processor>,
        closed: Stop,
    ) -> Result<Self> {
        let offset = spool.consumer(index).committed()?;
        if std::mem::replace(&mut *spool.consumer(index).next(), offset) > offset {
            // What an earlier reader passed on was not committed, perhaps for want of disk.
            spool.space.request_early_commit();
        }
        let (asked_at, is_caught_up) = (offset, false);
        Ok(Self { spool, index, processor, closed, offset, asked_at, is_caught_up, cached: None })
    }

    fn consumer(&self) -> &Consumer {
        self.spool.consumer(self.index)
    }

    fn ahead(&self) -> Ahead {
        let synced = self.spool.synced();
        let here = synced.segments.range(..=self.offset).next_back();
        let next = synced.segments.range(self.offset + 1..).next();
        let next = next.map_or(synced.end, |(&start, _)| start);
        match here.map(|(&start, size)| start..start + size.bytes()) {
            Some(segment) if segment.contains(&self.offset) => Ahead::Segment(segment),
            _ if self.offset >= synced.end => Ahead::End,
            Some(_) => Ahead::Missing(next),
            None => Ahead::Freed(next),
        }
    }

    /// Returns `false` if there is nothing to read for now.
    fn advance(&mut self, block: &mut Block) -> Result<bool> {
        match self.ahead() {
            Ahead::Segment(segment) => self.read_segment(segment, block)?,
            // The process that freed them has reported it, but its metrics are gone.
            Ahead::Freed(end) if self.consumer().when_behind == WhenBehind::Skip => {
                self.consumer().report_skip_to(end)?;
                self.offset = end;
            }
            Ahead::Freed(end) | Ahead::Missing(end) => self.pass_missing(end),
            Ahead::End => return Ok(false),
        }
        Ok(true)
    }

    fn read_segment(&mut self, segment: Range<u64>, block: &mut Block) -> Result<()> {
        // If the spool was moved, its path may hold nothing, or another spool. It may yet be put
        // back.
        self.spool.check_in_place()?;
        let path = self.spool.segment_path(segment.start);
        let cannot_read = || format!("cannot read {}", path.display());
        let Some(file) = disk::if_found(File::open(&path)).with_context(cannot_read)? else {
            self.pass_missing(segment.end);
            return Ok(());
        };
        let length = file.metadata().with_context(cannot_read)?.len();
        let mut rest = self.offset - segment.start..length.min(segment.end - segment.start);
        if rest.is_empty() {
            self.pass_missing(segment.end);
            return Ok(());
        }

        let mut lines = block.take_bytes();
        while !rest.is_empty() && lines.len() < BLOCK_BYTES {
            let (at, before) = (rest.start, lines.len());
            match frame::read(&file, &mut rest, &mut lines).with_context(cannot_read)? {
                FrameRead::Frame(_) if let Some(gap) = gap_in(&lines[before..]) => {
                    lines.truncate(before);
                    self.consumer().gaps.note(gap);
                    self.offset = segment.start + rest.start;
                }
                FrameRead::Frame(_) if !self.accept_frame(&mut lines, before, block) => break,
                FrameRead::Frame(_) => self.offset = segment.start + rest.start,
                FrameRead::Damaged | FrameRead::Torn => {
                    self.set_aside(&file, &path, at..rest.start)?
                }
            }
        }
        block.put_bytes(lines);
        block.origin = path.to_string_lossy().into();
        Ok(())
    }

    /// Takes the receipt off the frame that begins at `start` in `lines`, and notes in `block` what
    /// it says. A frame with other steps left than those before it is removed, to begin a block.
    fn accept_frame(&self, lines: &mut Vec<u8>, start: usize, block: &mut Block) -> bool {
        if lines.len() == start {
            return true;
        }
        let receipt = Receipt::take_from(lines, start);
        let left = self.processor.common.as_ref().map(|it| it.steps_left(receipt.as_ref()));
        if start > 0 && left != block.steps_left {
            lines.truncate(start);
            return false;
        }
        block.steps_left = left;
        let verdicts = receipt.as_ref().map_or(&[][..], |it| it.verdicts_of(&self.processor));
        if !verdicts.is_empty() {
            let first = memchr::memchr_iter(b'\n', &lines[..start]).count();
            block.verdicts.extend(verdicts.iter().map(|&(line, verdict)| (first + line, verdict)));
        }
        true
    }

    /// Once the reader has moved on from a segment, its pages are better used for new batches.
    /// That is put off for a reader that is close behind, but not for one that is stuck.
    fn drop_finished_segment_from_cache(&mut self) {
        let Ahead::Segment(segment) = self.ahead() else { return };
        let before = self.cached.replace(segment.clone());
        let Some(finished) = before.filter(|before| before.start != segment.start) else { return };
        let close_behind = finished.start.saturating_sub(CLOSE_BEHIND_BYTES)..finished.end;
        if !self.spool.consumers.iter().any(|other| close_behind.contains(&*other.next())) {
            disk::drop_cache(&self.spool.segment_path(finished.start));
        }
    }

    fn pass_missing(&mut self, end: u64) {
        let (offset, bytes) = (self.offset, end - self.offset);
        if self.spool.damage().insert(offset, bytes).is_none() {
            let (size, are) = (counted(bytes, "byte"), if bytes == 1 { "is" } else { "are" });
            tracing::error!(
                "{} is damaged: the {size} from offset {offset} {are} missing, and their \
                 events are lost",
                self.spool.folder.display(),
            );
        }
        self.consumer().note_gap(bytes, "missing");
        self.offset = end;
    }

    /// Copies damaged bytes to a file that outlives their segment, since most events among them can
    /// still be read.
    fn set_aside(&mut self, segment: &File, path: &Path, damaged: Range<u64>) -> Result<()> {
        let (at, bytes) = (damaged.start, damaged.end - damaged.start);
        let mut reported = self.spool.damage();
        if let Entry::Vacant(unreported) = reported.entry(self.offset) {
            let kept = self.spool.state.folder().join(format!("damaged-{:020}", self.offset));
            copy_range(segment, damaged, &kept)?;
            let (size, fail) =
                (counted(bytes, "byte"), if bytes == 1 { "fails its" } else { "fail their" });
            tracing::error!(
                "{} is damaged: the {size} from byte {at} {fail} checksum. Their events \
                 reach no output; the bytes are kept in {}",
                path.display(),
                kept.display()
            );
            unreported.insert(bytes);
        }
        self.consumer().note_gap(bytes, "damaged");
        self.offset += bytes;
        Ok(())
    }
}

fn copy_range(mut segment: &File, range: Range<u64>, to: &Path) -> Result<()> {
    disk::remove(to)?;
    let mut copy = disk::create_file(to, FileMode::PRIVATE)?;
    // Between two `File`s, `io::copy` takes a shortcut that fails if a signal interrupts it.
    let from: &mut dyn Read = &mut segment.take(range.end - range.start);
    segment
        .seek(SeekFrom::Start(range.start))
        .and_then(|_| io::copy(from, &mut copy))
        .and_then(|_| copy.sync_all())
        .with_context(|| format!("cannot keep damaged bytes in {}", to.display()))?;
    disk::sync(disk::parent(to))
}

impl Source for SpoolReader {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        // This comes before the look at the spool, so that the last batch is not missed.
        let is_closed = self.closed.wait(if self.is_caught_up { POLL } else { Duration::ZERO });
        let (spool, before) = (self.spool.clone(), self.offset);
        let mut next = spool.consumer(self.index).next();
        self.offset = *next;
        let has_advanced = self.advance(block)?;
        *next = self.offset;
        drop(next);
        if is_closed && !has_advanced {
            return Ok(false);
        }
        self.drop_finished_segment_from_cache();
        self.is_caught_up = matches!(self.ahead(), Ahead::End);

        let uncommitted = self.offset - self.asked_at.max(self.consumer().committed()?);
        let commit_now = spool.space.should_commit_now(self.index, uncommitted, self.is_caught_up)
            && uncommitted > 0;
        if commit_now {
            self.asked_at = self.offset;
        }
        if commit_now || self.offset > before {
            block.position = Some(Position { commit_now, ..Consumer::position_at(self.offset) });
        }
        Ok(true)
    }
}
