//! Our own Parquet as a source: its rows become JSON lines again.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::{Input, Location, cannot_read};
use crate::dataset::{UNDATED, day_of_key, span_of_day};
use crate::input::ByteReader;
use crate::parquet::{ParquetFile, RandomAccess, SelectedRows, StorageError, UnreadableFile};
use crate::pipeline::{Block, BodyUse, LineNumbers, Reject, Source, StoredRows};
use crate::select::Selectors;
use crate::untrusted::printable;

/// A part of a file's row groups. The parts of one file are sources of their own, so that they are
/// decoded in parallel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RowGroupShare {
    pub index: usize,
    pub count: usize,
    /// Whether the blocks go straight to a worker, so that they may hold rows instead of lines.
    pub feeds_workers: bool,
}

impl RowGroupShare {
    pub const WHOLE: Self = Self { index: 0, count: 1, feeds_workers: false };

    /// Divides an input into shares by its name and size alone, as no file is opened ahead of its
    /// turn.
    pub fn all_of(input: &Input) -> impl Iterator<Item = Self> + use<> {
        let is_local = matches!(input.location, Location::File(_));
        let size = input.size.filter(|_| is_local && input.name.ends_with(".parquet")).unwrap_or(0);
        let count = (size >> 20).clamp(1, 128) as usize;
        (0..count).map(move |index| Self { index, count, feeds_workers: true })
    }
}

/// Whether a dataset's folder of this name may hold an event that the selectors want.
pub fn day_may_match(folder: &str, selectors: &Selectors) -> bool {
    day_of_key(folder).filter(|&day| day != UNDATED).is_none_or(|day| {
        let (first, last) = span_of_day(day);
        selectors.may_match_times(first, last)
    })
}

pub struct ParquetSource {
    input: Input,
    selectors: Arc<Selectors>,
    share: RowGroupShare,
    unopened: Option<Box<dyn RandomAccess>>,
    has_damaged_magic: bool,
    file: Option<ParquetFile>,
    /// The row groups that are still to be started.
    groups: Range<usize>,
    rows: Option<SelectedRows>,
    /// The number of the next row, which messages show in place of a line number.
    row_number: u64,
}

impl ParquetSource {
    pub fn new(
        input: Input,
        mut content: ByteReader,
        selectors: Arc<Selectors>,
        share: RowGroupShare,
    ) -> Result<Self> {
        let mut magic = [0; 4];
        content.read_exact(&mut magic)?;
        let stored = input.stored_or_copy(&magic, magic.chain(content))?;
        Ok(Self {
            input,
            selectors,
            share,
            unopened: Some(stored),
            has_damaged_magic: magic != *b"PAR1",
            file: None,
            groups: 0..0,
            rows: None,
            row_number: 1,
        })
    }

    fn step(&mut self, block: &mut Block) -> Result<bool> {
        if let Some(stored) = self.unopened.take() {
            let file = ParquetFile::open(stored)?;
            let edge = |index| file.row_groups() * index / self.share.count;
            self.groups = edge(self.share.index)..edge(self.share.index + 1);
            block.stored_bytes = self.input.size.unwrap_or(0) / self.share.count as u64;
            self.file = Some(file);
            if self.has_damaged_magic && self.share.index == 0 {
                let cause = "the Parquet file's first bytes are damaged; its events are still read";
                block.rejects.push(Reject::new(self.row_number, cause.to_owned(), b""));
            }
            // An early first block tells the scheduler that the next source is worth starting.
            return Ok(true);
        }
        if let Some(rows) = self.rows.as_mut().map(SelectedRows::next_rows).transpose()?.flatten() {
            block.cluster = rows.cluster.clone();
            block.lines = LineNumbers::From(self.row_number);
            self.row_number += rows.len() as u64;
            if self.share.feeds_workers {
                block.rows = Some(Box::new(rows));
            } else {
                write_lines(&rows, block);
            }
            return Ok(true);
        }
        self.rows = None;
        let Some((file, group)) = self.file.as_ref().zip(self.groups.next()) else {
            return Ok(false);
        };
        self.row_number = 1 + (0..group).map(|before| file.rows_in(before)).sum::<u64>();
        let body_use = if self.share.feeds_workers { block.body_use } else { BodyUse::Copied };
        block.pruned = self.rows.insert(file.read(group, &self.selectors, body_use)?).pruned;
        Ok(true)
    }

    /// Reports damage and goes on after it. Damage costs one row group, or the whole file if it is
    /// in the footer.
    fn skip_damage(&mut self, error: anyhow::Error, block: &mut Block) -> Result<bool> {
        let is_foreign = matches!(error.downcast_ref(), Some(UnreadableFile::Foreign));
        if self.file.is_none() && self.share.index > 0 && !error.is::<StorageError>() {
            return Ok(false);
        } else if is_foreign && self.input.in_folder {
            tracing::info!("skipped {}: {error}", printable(&self.input.name));
            return Ok(false);
        } else if error.is::<UnreadableFile>() || error.is::<StorageError>() {
            return Err(error.context(cannot_read(&self.input.name)));
        }
        let lost = if self.file.is_some() { "the rest of this row group" } else { "all of it" };
        let cause =
            format!("the Parquet file is damaged or cut short, and {lost} is left out: {error:#}");
        block.rejects.push(Reject::new(self.row_number, cause, b""));
        self.rows = None;
        Ok(true)
    }
}

fn write_lines(rows: &impl StoredRows, block: &mut Block) {
    let mut index = 0;
    rows.for_each(&mut |row| {
        match row {
            Ok((line, _)) => block.extend(line),
            Err(damage) => {
                block.rejects.push(Reject::new(block.lines.of(index), format!("{damage:#}"), b""));
            }
        }
        index += 1;
    });
}

impl Source for ParquetSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        block.origin = self.input.name.clone();
        self.step(block).or_else(|error| self.skip_damage(error, block))
    }

    fn is_slow(&self) -> bool {
        true
    }
}
