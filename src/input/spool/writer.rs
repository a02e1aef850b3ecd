//! Appends batches to the spool, and frees what has been committed.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::frame::{self, BatchId};
use super::{Claim, Consumer, Overflow, RecentBatches, Spool, WhenBehind};
use crate::sys::disk::{FileMode, HeldFile};
use crate::sys::{disk, failpoint};

pub struct SpoolWriter {
    spool: Arc<Spool>,
    /// The last segment and where it starts, while more may be appended to it.
    open: Option<(u64, HeldFile)>,
    /// The IDs of the batches before this offset are on disk outside the spool.
    ids_saved_to: u64,
}

/// A batch that has room in the spool.
pub struct Admitted {
    id: BatchId,
    lines: Vec<u8>,
    claim: Claim,
}

impl SpoolWriter {
    pub fn new(spool: Arc<Spool>) -> Self {
        Self { spool, open: None, ids_saved_to: 0 }
    }

    pub fn admit(&self, id: BatchId, lines: Vec<u8>) -> Result<Admitted> {
        let mut claim = self.spool.space.claim(0);
        claim.grow(frame::size(&lines))?;
        Ok(Admitted { id, lines, claim })
    }

    /// Stores all of the batches with one sync, or none of them.
    pub fn append(&mut self, batches: Vec<Admitted>) -> Result<()> {
        let (end, open) = (self.spool.synced().end, self.open.take());
        let has_room =
            |(start, _): &(u64, HeldFile)| end - start < self.spool.space.segment_bytes();
        let create = || self.create_segment(end).map(|file| (end, file));
        let opened = open.filter(has_room).map_or_else(create, Ok);
        let (start, file) = opened.inspect_err(|_| self.spool.space.request_early_commit())?;
        let path = self.spool.segment_path(start);
        if let Err(error) = write_and_sync(file.file(), &batches) {
            // After a failed sync the file's cache cannot be trusted, so it is never written again.
            // If it cannot even be cut, the next segment's name says where it ends.
            file.file().set_len(end - start).ok();
            self.spool.space.request_early_commit();
            return Err(error).with_context(|| format!("cannot write {}", path.display()));
        }
        // A write to a file that has been removed succeeds, and nobody can ever read it.
        ensure!(file.is_in_place(), "{} was removed or moved", path.display());
        self.open = Some((start, file));
        self.publish(start, batches.into_iter().map(|batch| batch.claim));
        Ok(())
    }

    /// Makes a finished overflow file the next segment.
    pub fn adopt(&mut self, Overflow { path, claim, .. }: Overflow) -> Result<()> {
        self.open = None;
        let start = self.spool.synced().end;
        let segment = self.spool.segment_path(start);
        let renamed = path.context("the batch was not staged for the spool")?.persist(&segment);
        renamed.with_context(|| format!("cannot create {}", segment.display()))?;
        failpoint::reach("overflow-renamed");
        disk::sync(&self.spool.folder).inspect_err(|_| drop(disk::remove(&segment)))?;
        self.spool.check_in_place()?;
        self.publish(start, [claim]);
        Ok(())
    }

    fn create_segment(&self, start: u64) -> Result<HeldFile> {
        let path = self.spool.segment_path(start);
        // A failed write may have left one of this name.
        disk::remove(&path)?;
        let file = disk::create_file(&path, FileMode::PRIVATE)?;
        failpoint::reach("segment-created");
        disk::sync(&self.spool.folder)?;
        HeldFile::new(path, file)
    }

    /// Makes newly synced bytes of the segment at `start` visible to the readers.
    fn publish(&self, start: u64, claims: impl IntoIterator<Item = Claim>) {
        failpoint::reach("spool-synced");
        let mut synced = self.spool.synced();
        let segment = synced.segments.entry(start).or_insert_with(|| self.spool.space.claim(0));
        claims.into_iter().for_each(|claim| segment.absorb(claim));
        synced.end = start + segment.bytes();
    }

    pub fn is_short_of_room(&self) -> bool {
        self.spool.space.is_short()
    }

    pub fn check_in_place(&self) -> Result<()> {
        self.spool.check_in_place()
    }

    /// Removes the oldest segment if every output has committed it, and says whether it did. One
    /// at a time, because requests wait meanwhile.
    pub fn free_segment(&mut self, recent: &mut RecentBatches) -> Result<bool> {
        let committed = self.spool.committed_by(|_| true)?;
        let Some(oldest) = self.oldest_segment().filter(|oldest| oldest.end <= committed) else {
            return Ok(false);
        };
        self.remove(oldest, recent).map(|()| true)
    }

    /// While the spool is nearly full, removes segments that only outputs which may skip still
    /// need. Those that remain are no reason to refuse a sender.
    pub fn skip_if_full(&mut self, recent: &mut RecentBatches) -> Result<()> {
        let spool = self.spool.clone();
        let may_skip = |consumer: &&Consumer| consumer.when_behind == WhenBehind::Skip;
        let skipping: Vec<_> = spool.consumers.iter().filter(may_skip).collect();
        if skipping.is_empty() {
            return Ok(());
        }
        let needed_from =
            spool.committed_by(|consumer| consumer.when_behind == WhenBehind::Block)?;
        while let Some(oldest) = self.oldest_segment()
            && oldest.end <= needed_from
            // The newest segment stays, so that a batch larger than the spool gets its chance.
            && oldest.end < spool.synced().end
            && spool.space.is_nearly_full()
        {
            skipping.iter().try_for_each(|consumer| consumer.skip_to(oldest.end))?;
            self.remove(oldest, recent)?;
        }
        skipping.iter().try_for_each(|consumer| consumer.report_overdue_skip())?;
        let synced = spool.synced();
        let unneeded =
            synced.segments.iter().take_while(|(start, size)| *start + size.bytes() <= needed_from);
        spool.space.set_reclaimable(unneeded.map(|(_, size)| size.bytes()).sum());
        Ok(())
    }

    fn oldest_segment(&self) -> Option<Range<u64>> {
        let synced = self.spool.synced();
        synced.segments.first_key_value().map(|(&start, size)| start..start + size.bytes())
    }

    fn remove(&mut self, segment: Range<u64>, recent: &mut RecentBatches) -> Result<()> {
        self.spool.check_in_place()?;
        // The segment may be the only place on disk that has its batches' IDs.
        if segment.end > self.ids_saved_to && recent.save_durably() {
            self.ids_saved_to = self.spool.synced().end;
        }
        self.open.take_if(|(start, _)| *start == segment.start);
        disk::remove(&self.spool.segment_path(segment.start))?;
        failpoint::reach("segment-removed");
        self.spool.synced().segments.remove(&segment.start);
        Ok(())
    }
}

fn write_and_sync(file: &File, batches: &[Admitted]) -> std::io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, file);
    batches.iter().try_for_each(|batch| frame::write(&mut out, Some(batch.id), &batch.lines))?;
    out.flush()?;
    failpoint::reach("spool-written");
    file.sync_data()
}
