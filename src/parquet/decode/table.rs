//! Reads some columns of a row group, a run of rows at a time.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use parquet::file::metadata::RowGroupMetaData;

use super::strings::{StringReader, TOO_FEW_ROWS};
use super::times::TimeReader;
use super::values::{Entries, JsonFormat};
use super::window::Window;
use crate::parquet::schema::{CODE, COLUMNS, ColumnShape, STATUS};

/// One column of a table.
pub enum Cells {
    /// The column was not read, or all its rows are null.
    Absent,
    /// Strings, or lists of them.
    Strings(Entries),
    /// A map, as its keys and its values or their lists.
    Map(Entries, Entries),
    /// Times are in microseconds.
    Numbers(Vec<Option<i64>>),
}

impl Cells {
    /// Takes the one or two leaves of a column of strings.
    pub fn of_leaves(leaves: Vec<Entries>) -> Self {
        let mut leaves = leaves.into_iter();
        match (leaves.next().filter(|first| !first.is_null()), leaves.next()) {
            (None, _) => Self::Absent,
            (Some(keys), Some(values)) => Self::Map(keys, values),
            (Some(strings), None) => Self::Strings(strings),
        }
    }
}

/// Some or all of the columns of some rows.
pub struct Table {
    /// The cells of each column, by its index in [`COLUMNS`].
    pub columns: Vec<Cells>,
}

impl Table {
    pub fn without_columns() -> Self {
        Self { columns: COLUMNS.iter().map(|_| Cells::Absent).collect() }
    }

    /// The string of a flat column.
    #[inline]
    pub fn string(&self, column: usize, row: usize) -> Option<&[u8]> {
        match &self.columns[column] {
            Cells::Strings(entries) => entries.value(row),
            _ => None,
        }
    }

    #[inline]
    pub fn number(&self, column: usize, row: usize) -> Option<i64> {
        *self.numbers(column).get(row)?
    }

    /// Is empty if the column has not been read.
    #[inline]
    pub fn numbers(&self, column: usize) -> &[Option<i64>] {
        match &self.columns[column] {
            Cells::Numbers(numbers) => numbers,
            _ => &[],
        }
    }
}

enum ColumnReader {
    /// A column of strings has one reader for each leaf.
    Strings(Vec<StringReader>),
    Times(Box<TimeReader>),
}

pub struct TableReader {
    /// The reader of each column, with the column's index in [`COLUMNS`].
    columns: Vec<(usize, ColumnReader)>,
    next_row: usize,
    rows_in_group: usize,
}

impl TableReader {
    /// `window` must hold the chunks of `columns`, each of which comes with its leaves.
    /// `json_format` is asked about each leaf of each
    /// column, and `rows_to_write` is how many rows will become events.
    pub fn new(
        window: &Window,
        group: &RowGroupMetaData,
        columns: &[(usize, Range<usize>)],
        json_format: impl Fn(usize, usize) -> JsonFormat,
        rows_to_write: usize,
    ) -> Result<Self> {
        let open = |column: usize, leaves: Range<usize>| {
            let chunks = group.columns().get(leaves).context("it is missing")?;
            if COLUMNS[column].shape == ColumnShape::Time {
                let (pages, leaf) = (window.pages(&chunks[0])?, chunks[0].column_descr_ptr());
                return Ok(ColumnReader::Times(TimeReader::new(pages, leaf).into()));
            }
            let readers = chunks.iter().enumerate().map(|(leaf, chunk)| {
                let (pages, json_format) =
                    (window.pages(chunk)?, json_format(place_of(column), leaf));
                StringReader::new(pages, chunk.column_descr(), json_format, rows_to_write)
            });
            readers.collect::<Result<_>>().map(ColumnReader::Strings)
        };
        let columns = columns.iter().cloned().map(|(column, leaves)| {
            Ok((column, open(column, leaves).with_context(|| cannot_decode(column))?))
        });
        let rows_in_group = group.num_rows().try_into()?;
        Ok(Self { columns: columns.collect::<Result<_>>()?, next_row: 0, rows_in_group })
    }

    /// Makes one table of these rows of the row group. They are in order, after all read before.
    pub fn read(&mut self, runs: &[Range<usize>]) -> Result<Table> {
        let mut table = Table::without_columns();
        let mut steps = Vec::with_capacity(runs.len());
        for run in runs {
            steps.push(SkipAndRead { skipped: run.start - self.next_row, read: run.len() });
            self.next_row = run.end;
        }
        let is_last = self.next_row == self.rows_in_group;
        for (column, reader) in &mut self.columns {
            let cells = reader.read(&steps, is_last);
            table.columns[place_of(*column)] = cells.with_context(|| cannot_decode(*column))?;
        }
        Ok(table)
    }
}

/// The codes are read as statuses that have nothing but a code, and stand in for those.
fn place_of(column: usize) -> usize {
    if column == CODE { STATUS } else { column }
}

pub fn cannot_decode(column: usize) -> String {
    format!("cannot decode the column {}", COLUMNS[column].name)
}

/// One step through a row group: it passes over some rows, and then reads some.
struct SkipAndRead {
    skipped: usize,
    read: usize,
}

const TOO_MANY_ROWS: &str = "it has more rows than its row group";

impl ColumnReader {
    fn read(&mut self, steps: &[SkipAndRead], is_last: bool) -> Result<Cells> {
        match self {
            Self::Strings(leaves) => {
                let leaves = leaves.iter_mut().map(|reader| read_strings(reader, steps, is_last));
                leaves.collect::<Result<_>>().map(Cells::of_leaves)
            }
            Self::Times(reader) => {
                let mut numbers = Vec::new();
                for &SkipAndRead { skipped, read } in steps {
                    ensure!(skipped == 0 || reader.skip(skipped)? == skipped, TOO_FEW_ROWS);
                    reader.read(read, &mut numbers)?;
                }
                ensure!(!is_last || reader.skip(1)? == 0, TOO_MANY_ROWS);
                Ok(Cells::Numbers(numbers))
            }
        }
    }
}

fn read_strings(
    reader: &mut StringReader,
    steps: &[SkipAndRead],
    is_last: bool,
) -> Result<Entries> {
    let mut entries = reader.room_for(steps.iter().map(|step| step.read).sum());
    for step in steps {
        if step.skipped > 0 {
            reader.advance(step.skipped, None)?;
        }
        reader.advance(step.read, Some(&mut entries))?;
    }
    ensure!(!is_last || !reader.has_more()?, TOO_MANY_ROWS);
    if reader.is_nested() {
        entries.find_rows()?;
    }
    Ok(entries)
}
