//! The spool as an input of the pipeline.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};

use super::frame::{self, Piece};
use super::{NAME, Spool};
use crate::pipeline::{BLOCK_BYTES, Block, Position, Source};
use crate::sys::disk;
use crate::sys::disk::FileMode;
use crate::sys::signals::Stop;

/// A reader that has caught up looks again after this long. Being woken for each batch would make
/// a block of every event in blocking mode.
const POLL: Duration = Duration::from_millis(50);

pub struct Reader {
    spool: Arc<Spool>,
    /// Set once nothing more will be written.
    closed: Stop,
    offset: u64,
    /// The offset at which it last asked for a commit.
    asked_at: u64,
    is_caught_up: bool,
    /// Where the segment starts that was read last.
    cached: Option<u64>,
}

/// What the stream has at some offset.
enum Ahead {
    Segment(Range<u64>),
    /// Nothing, up to this offset.
    Gap(u64),
    End,
}

impl Reader {
    /// Starts at the committed position.
    pub fn new(spool: Arc<Spool>, closed: Stop) -> Result<Self> {
        let offset = spool.committed()?;
        if spool.read.swap(offset, Relaxed) > offset {
            // What an earlier reader passed on was not committed, perhaps for want of disk.
            spool.space.request_early_commit();
        }
        Ok(Self { spool, closed, offset, asked_at: offset, is_caught_up: false, cached: None })
    }

    fn ahead(&self) -> Ahead {
        let synced = self.spool.synced();
        let here = synced.segments.range(..=self.offset).next_back();
        let next = synced.segments.range(self.offset + 1..).next();
        match here.map(|(&start, size)| start..start + size.bytes()) {
            Some(segment) if segment.contains(&self.offset) => Ahead::Segment(segment),
            _ if self.offset >= synced.end => Ahead::End,
            _ => Ahead::Gap(next.map_or(synced.end, |(&start, _)| start)),
        }
    }

    fn read_segment(&mut self, segment: Range<u64>, block: &mut Block) -> Result<()> {
        if let Some(done) = self.cached.replace(segment.start).filter(|&at| at != segment.start) {
            disk::drop_cache(&self.spool.segment_path(done));
        }
        let path = self.spool.segment_path(segment.start);
        let cannot_read = || format!("cannot read {}", path.display());
        let Some(file) = disk::if_found(File::open(&path)).with_context(cannot_read)? else {
            self.skip_gap(segment.end);
            return Ok(());
        };
        let length = file.metadata().with_context(cannot_read)?.len();
        let mut rest = self.offset - segment.start..length.min(segment.end - segment.start);
        if rest.is_empty() {
            self.skip_gap(segment.end);
            return Ok(());
        }

        let mut lines = block.take_bytes();
        while !rest.is_empty() && lines.len() < BLOCK_BYTES {
            let at = rest.start;
            match frame::read(&file, &mut rest, &mut lines).with_context(cannot_read)? {
                Piece::Frame(_) => self.offset = segment.start + rest.start,
                Piece::Damaged | Piece::Torn => self.set_aside(&file, &path, at..rest.start)?,
            }
        }
        block.put_bytes(lines);
        block.origin = path.to_string_lossy().into();
        Ok(())
    }

    fn skip_gap(&mut self, end: u64) {
        tracing::error!(
            "{} is damaged: the {} bytes from offset {} are missing, and their events are lost",
            self.spool.folder.display(),
            end - self.offset,
            self.offset
        );
        self.skip_damage(end - self.offset);
    }

    /// Most events among damaged bytes can still be read, so they outlive their segment.
    fn set_aside(&mut self, mut segment: &File, path: &Path, damaged: Range<u64>) -> Result<()> {
        let (at, bytes) = (damaged.start, damaged.end - damaged.start);
        let kept = self.spool.state.folder().join(format!("damaged-{:020}", self.offset));
        disk::remove(&kept)?;
        let mut copy = disk::create_file(&kept, FileMode::PRIVATE)?;
        // Between two `File`s, `io::copy` takes a shortcut that fails if a signal interrupts it.
        let from: &mut dyn Read = &mut segment.take(bytes);
        segment
            .seek(SeekFrom::Start(at))
            .and_then(|_| io::copy(from, &mut copy))
            .and_then(|_| copy.sync_all())
            .with_context(|| format!("cannot keep damaged bytes in {}", kept.display()))?;
        disk::sync(disk::parent(&kept))?;
        tracing::error!(
            "{} is damaged: the {bytes} bytes from byte {at} fail their checksum. Their events \
             are not in the dataset; the bytes are kept in {}",
            path.display(),
            kept.display()
        );
        self.skip_damage(bytes);
        Ok(())
    }

    fn skip_damage(&mut self, bytes: u64) {
        self.spool.damaged_bytes.fetch_add(bytes, Relaxed);
        self.offset += bytes;
    }
}

impl Source for Reader {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        // This comes before the look at the spool, so that the last batch is not missed.
        let is_closed = self.closed.wait(if self.is_caught_up { POLL } else { Duration::ZERO });
        let before = self.offset;
        match self.ahead() {
            Ahead::Segment(segment) => self.read_segment(segment, block)?,
            Ahead::Gap(end) => self.skip_gap(end),
            Ahead::End if is_closed => return Ok(false),
            Ahead::End => {}
        }
        self.spool.read.store(self.offset, Relaxed);
        self.is_caught_up = matches!(self.ahead(), Ahead::End);

        let uncommitted = self.offset - self.asked_at.max(self.spool.committed()?);
        let commit_now =
            self.spool.space.should_commit_now(uncommitted, self.is_caught_up) && uncommitted > 0;
        if commit_now {
            self.asked_at = self.offset;
        }
        if commit_now || self.offset > before {
            block.position =
                Some(Position { commit_now, ..Position::new(NAME.into(), &self.offset) });
        }
        Ok(true)
    }
}
