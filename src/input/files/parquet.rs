//! Parquet as a source: each row group gives a frame, and rows that become events again.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::reading::Reading;
use super::{Input, Location, cannot_read};
use crate::dataset::{UNDATED, day_of_key, span_of_day};
use crate::input::ByteReader;
use crate::parquet::{
    Found, Numbering, ParquetFile, RandomAccess, SelectedRows, StorageError, UnreadableFile,
};
use crate::pipeline::{
    Block, Cancelled, Frame, LineNumbers, Reject, Source, StoredRows, UnnumberedEnds,
};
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
    span_of_folder(folder).is_none_or(|(first, last)| selectors.may_match_times(first, last))
}

/// The first and the last microsecond of the day that a dataset's folder of this name holds.
pub fn span_of_folder(folder: &str) -> Option<(i64, i64)> {
    day_of_key(folder).filter(|&day| day != UNDATED).map(span_of_day)
}

pub struct ParquetSource {
    input: Input,
    reading: Arc<Reading>,
    share: RowGroupShare,
    unopened: Option<Box<dyn RandomAccess>>,
    has_damaged_magic: bool,
    /// Whether the file is read where it is stored, and not from a temporary copy.
    is_in_place: bool,
    file: Option<ParquetFile>,
    /// The row groups that are still to be started, once the first block has been given.
    groups: Option<Range<usize>>,
    rows: Option<SelectedRows>,
    /// The number of the next row, which messages show in place of a line number.
    row_number: u64,
}

impl ParquetSource {
    pub fn new(
        input: Input,
        mut content: ByteReader,
        reading: Arc<Reading>,
        share: RowGroupShare,
    ) -> Result<Self> {
        let mut magic = [0; 4];
        content.read_exact(&mut magic)?;
        let (stored, is_in_place) = input.stored_or_copy(&magic, magic.chain(content))?;
        let has_damaged_magic = magic != *b"PAR1";
        Ok(Self {
            unopened: Some(stored),
            has_damaged_magic,
            is_in_place,
            ..Self::empty(input, reading, share)
        })
    }

    pub fn of_file(
        input: Input,
        file: ParquetFile,
        reading: Arc<Reading>,
        share: RowGroupShare,
    ) -> Self {
        input.version().into_iter().for_each(|version| reading.footers.keep(version, &file.footer));
        Self { file: Some(file), ..Self::empty(input, reading, share) }
    }

    fn empty(input: Input, reading: Arc<Reading>, share: RowGroupShare) -> Self {
        let (unopened, file, groups, rows) = Default::default();
        let (has_damaged_magic, is_in_place, row_number) = (false, true, 1);
        Self {
            input,
            reading,
            share,
            unopened,
            has_damaged_magic,
            is_in_place,
            file,
            groups,
            rows,
            row_number,
        }
    }

    fn step(&mut self, block: &mut Block) -> Result<bool> {
        if let Some(stored) = self.unopened.take() {
            self.file = Some(open(&self.input, stored, &self.reading, self.is_in_place)?);
        }
        if self.groups.is_none()
            && let Some(mut file) = self.file.take()
        {
            file.complete_from(&self.input.name)?;
            file.kept = self
                .reading
                .columns
                .clone()
                .filter(|_| self.is_in_place && self.input.version().is_some());
            self.file = Some(file);
        }
        let Some(file) = &self.file else { return Ok(false) };
        let Some(groups) = &mut self.groups else {
            let edge = |index| file.footer.row_groups() * index / self.share.count;
            self.groups = Some(edge(self.share.index)..edge(self.share.index + 1));
            block.stored_bytes = self.input.size.unwrap_or(0) / self.share.count as u64;
            if self.has_damaged_magic && self.share.index == 0 {
                let cause = "the Parquet file's first bytes are damaged; its events are still read";
                block.rejects.push(Reject::new(self.row_number, cause.to_owned(), b""));
            }
            // An early first block tells the scheduler that the next source is worth starting.
            return Ok(true);
        };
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
        let scan = &self.reading.scan;
        let next = if scan.needs.newest.is_some() { groups.next_back() } else { groups.next() };
        let Some(group) = next else { return Ok(false) };
        self.row_number = 1 + (0..group).map(|before| file.footer.rows_in(before)).sum::<u64>();
        let can_revisit = self.is_in_place && self.input.version().is_some();
        let numbering = if can_revisit { Numbering::Stored } else { Numbering::All };
        let Found { pruned, passed_over, frame, lacking, events, has_damaged_aids } =
            file.search(group, scan, numbering)?;
        (block.pruned, block.passed_over, self.rows) = (pruned, passed_over, Some(events));
        if has_damaged_aids {
            let cause =
                "the Parquet file is damaged in this row group's aids; its events are still read";
            block.rejects.push(Reject::new(self.row_number, cause.to_owned(), b""));
        }
        let unnumbered = (lacking != 0).then(|| self.unnumbered_ends(group, lacking));
        block.frame = frame.map(|frame| Box::new(Frame { unnumbered, ..frame }));
        Ok(true)
    }

    fn unnumbered_ends(&self, group: usize, lacking: u32) -> UnnumberedEnds {
        let (input, reading) = (self.input.without_read_ahead(), self.reading.clone());
        let revisit = move || {
            let read = || -> Result<Frame> {
                let stored = input.stored()?.context("it cannot be opened again")?;
                let file = open(&input, stored, &reading, true)?;
                let found = (group < file.footer.row_groups())
                    .then(|| file.search(group, &reading.scan, Numbering::Rest));
                found
                    .transpose()?
                    .and_then(|it| it.frame)
                    .context("it has changed while it was read")
            };
            read().with_context(|| cannot_read(&input.name))
        };
        UnnumberedEnds { lacking, revisit: Box::new(revisit) }
    }

    /// Reports damage and goes on after it. Damage costs one row group, or the whole file if it is
    /// in the footer.
    fn skip_damage(&mut self, error: anyhow::Error, block: &mut Block) -> Result<bool> {
        let is_foreign = matches!(error.downcast_ref(), Some(UnreadableFile::Foreign));
        let is_incomplete = matches!(error.downcast_ref(), Some(UnreadableFile::Incomplete(_)));
        if self.file.is_none() && self.share.index > 0 && !error.is::<StorageError>() {
            return Ok(false);
        } else if is_foreign && self.input.in_folder {
            tracing::info!("skipped {}: {error}", printable(&self.input.name));
            return Ok(false);
        } else if is_incomplete && self.input.in_folder {
            block.rejects.push(Reject::new(self.row_number, format!("skipped, as {error}"), b""));
            return Ok(true);
        } else if error.is::<UnreadableFile>()
            || error.is::<StorageError>()
            || error.is::<Cancelled>()
        {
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

/// Opens a file with its kept footer, or keeps the one that it reads. A copy is not known again.
fn open(
    input: &Input,
    stored: Box<dyn RandomAccess>,
    reading: &Reading,
    is_in_place: bool,
) -> Result<ParquetFile> {
    let Some(version) = input.version().filter(|_| is_in_place) else {
        return ParquetFile::open(stored);
    };
    if let Some(footer) = reading.footers.get(&version) {
        return Ok(ParquetFile::with_footer(stored, footer));
    }
    ParquetFile::open(stored).inspect(|file| reading.footers.keep(version, &file.footer))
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
