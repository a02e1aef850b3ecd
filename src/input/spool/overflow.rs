//! A batch too large for memory waits in a file of its own until its last byte has come.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tempfile::TempPath;

use super::frame::{self, BatchId, FrameRead};
use super::{Claim, Space};
use crate::sys::failpoint;

/// How the names of such files start. A crash leaves them behind.
pub(super) const PREFIX: &str = "incoming-";

/// Where overflow files are made.
pub struct Staging {
    pub(super) space: Arc<Space>,
    /// Whether the files are to become segments, for which they need a name and a sync.
    pub(super) is_spool: bool,
}

impl Staging {
    /// Makes files that need not outlast the process.
    pub fn scratch(space: Arc<Space>) -> Self {
        Self { space, is_spool: false }
    }

    pub fn create(&self) -> Result<Overflow> {
        let folder = &self.space.folder;
        let created = if self.is_spool {
            let named = tempfile::Builder::new().prefix(PREFIX).tempfile_in(folder);
            named.map(|named| named.into_parts()).map(|(file, path)| (file, Some(path)))
        } else {
            tempfile::tempfile_in(folder).map(|file| (file, None))
        };
        let (file, path) =
            created.with_context(|| format!("cannot create a file in {}", folder.display()))?;
        Ok(Overflow { file, path, claim: self.space.claim(0) })
    }
}

/// The file of one large batch, which is removed when this is dropped.
pub struct Overflow {
    file: File,
    pub(super) path: Option<TempPath>,
    pub(super) claim: Claim,
}

impl Overflow {
    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        self.write(None, lines)
    }

    /// Marks the batch as complete. It is synced here, so that other batches do not wait for that.
    pub fn finish(&mut self, id: BatchId) -> Result<()> {
        self.write(Some(id), &[])?;
        if self.path.is_some() {
            self.file.sync_data().context("cannot sync a large batch")?;
            failpoint::reach("overflow-synced");
        }
        Ok(())
    }

    fn write(&mut self, id: Option<BatchId>, lines: &[u8]) -> Result<()> {
        self.claim.grow(frame::size(lines))?;
        frame::write(&self.file, id, lines).context("cannot write a large batch to disk")?;
        failpoint::reach("overflow-written");
        Ok(())
    }

    /// Gives back what was appended, part by part.
    pub fn replay(self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (mut rest, mut lines) = (0..self.claim.bytes(), Vec::new());
        while !rest.is_empty() {
            lines.clear();
            let piece = frame::read(&self.file, &mut rest, &mut lines);
            let piece = piece.context("cannot read a large batch back from disk")?;
            ensure!(matches!(piece, FrameRead::Frame(_)), "a large batch was damaged on disk");
            take(&lines)?;
        }
        Ok(())
    }
}
