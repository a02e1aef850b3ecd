//! Reads some columns of a row group, a run of rows at a time.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use parquet::file::metadata::RowGroupMetaData;

use super::numbers::NumberReader;
use super::placement::{Placement, Storage};
use super::strings::StringReader;
use super::values::{Dictionary, Entries, Spelling};
use super::window::Window;
use crate::event::time;
use crate::parquet::schema::{COLUMNS, Shape};

/// One column of a table.
pub enum Cells {
    /// The column was not read, or all its rows are null.
    Absent,
    /// Strings, or lists of them.
    Strings(Entries),
    /// Holds the keys, and the values or their lists.
    Map(Entries, Entries),
    /// Times are in microseconds.
    Numbers(Vec<Option<i64>>),
}

/// Some or all of the columns of some rows.
pub struct Table {
    /// By their index in [`COLUMNS`].
    pub columns: Vec<Cells>,
}

impl Table {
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
        match &self.columns[column] {
            Cells::Numbers(numbers) => numbers[row],
            _ => None,
        }
    }
}

enum ColumnReader {
    /// Holds one reader for each leaf.
    Strings(Vec<StringReader>),
    /// The spelling is for numbers that stand where strings belong.
    Numbers(Box<NumberReader>, Spelling),
}

pub struct TableReader {
    /// Each with its index in [`COLUMNS`].
    columns: Vec<(usize, ColumnReader)>,
    next_row: usize,
    rows_in_group: usize,
}

impl TableReader {
    /// `window` must hold the chunks of `columns`. `spelling` is asked about each leaf of each
    /// column, and `rows_to_write` is how many rows will become events.
    pub fn new(
        window: &Window,
        group: &RowGroupMetaData,
        columns: &[(usize, &Placement)],
        spelling: impl Fn(usize, usize) -> Spelling,
        rows_to_write: usize,
    ) -> Result<Self> {
        let open = |column: usize, Placement { leaves, storage }: &Placement| {
            let chunks = group.columns().get(leaves.clone()).context("it is missing")?;
            if let Storage::Numbers(unit) = storage {
                let (pages, leaf) = (window.pages(&chunks[0])?, chunks[0].column_descr_ptr());
                let reader = NumberReader::new(pages, leaf, *unit)?;
                return Ok(ColumnReader::Numbers(reader.into(), spelling(column, 0)));
            }
            let readers = chunks.iter().enumerate().map(|(leaf, chunk)| {
                let levels = match storage {
                    Storage::Strings(levels) => levels.get(leaf).copied(),
                    _ => None,
                };
                let (pages, spelling) = (window.pages(chunk)?, spelling(column, leaf));
                StringReader::new(pages, chunk.column_descr(), levels, spelling, rows_to_write)
            });
            readers.collect::<Result<_>>().map(ColumnReader::Strings)
        };
        let columns = columns.iter().map(|&(column, placement)| {
            Ok((column, open(column, placement).with_context(|| cannot_decode(column))?))
        });
        let rows_in_group = group.num_rows().try_into()?;
        Ok(Self { columns: columns.collect::<Result<_>>()?, next_row: 0, rows_in_group })
    }

    /// Makes one table of these rows of the row group. They are in order, after all read before.
    pub fn read(&mut self, runs: &[Range<usize>]) -> Result<Table> {
        let mut table = Table { columns: COLUMNS.iter().map(|_| Cells::Absent).collect() };
        let mut steps = Vec::with_capacity(runs.len());
        for run in runs {
            steps.push(Step { skipped: run.start - self.next_row, read: run.len() });
            self.next_row = run.end;
        }
        let is_last = self.next_row == self.rows_in_group;
        for (column, reader) in &mut self.columns {
            let cells = reader.read(COLUMNS[*column].shape, &steps, is_last);
            table.columns[*column] = cells.with_context(|| cannot_decode(*column))?;
        }
        Ok(table)
    }
}

fn cannot_decode(column: usize) -> String {
    format!("cannot decode the column {}", COLUMNS[column].name)
}

/// So many rows are passed over, and then so many read.
struct Step {
    skipped: usize,
    read: usize,
}

const TOO_MANY_ROWS: &str = "it has more rows than its row group";

impl ColumnReader {
    fn read(&mut self, shape: Shape, steps: &[Step], is_last: bool) -> Result<Cells> {
        let leaves = match self {
            Self::Strings(leaves) => leaves,
            Self::Numbers(reader, spelling) => {
                let mut numbers = Vec::new();
                for step in steps {
                    if step.skipped > 0 {
                        reader.advance(step.skipped, None)?;
                    }
                    reader.advance(step.read, Some(&mut numbers))?;
                }
                ensure!(!is_last || !reader.has_more()?, TOO_MANY_ROWS);
                return match shape {
                    Shape::Int | Shape::Time => Ok(Cells::Numbers(numbers)),
                    _ => as_strings(&numbers, spelling.clone()).map(Cells::Strings),
                };
            }
        };
        let leaves = leaves.iter_mut().map(|reader| read_strings(reader, steps, is_last));
        let mut leaves = leaves.collect::<Result<Vec<_>>>()?.into_iter();
        Ok(match (leaves.next().filter(|first| !first.is_null()), leaves.next()) {
            (None, _) => Cells::Absent,
            (Some(keys), Some(values)) => Cells::Map(keys, values),
            (Some(times), None) if shape == Shape::Time => Cells::Numbers(as_times(&times)?),
            (Some(strings), None) => Cells::Strings(strings),
        })
    }
}

fn read_strings(reader: &mut StringReader, steps: &[Step], is_last: bool) -> Result<Entries> {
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

fn as_strings(numbers: &[Option<i64>], spelling: Spelling) -> Result<Entries> {
    let mut entries =
        Entries::new(Arc::new(Dictionary::new(Bytes::new(), 0, spelling, 0)?), [0; 2]);
    for number in numbers {
        let key = number.map(|number| entries.add_copy(number.to_string().as_bytes()));
        entries.keys.push(key.transpose()?.unwrap_or(0));
    }
    Ok(entries)
}

/// A time without a zone is in UTC.
fn as_times(strings: &Entries) -> Result<Vec<Option<i64>>> {
    let without_zone = |text: &[u8]| {
        let time: DateTime = str::from_utf8(text).ok()?.parse().ok()?;
        Some(Offset::UTC.to_timestamp(time).ok()?.as_microsecond())
    };
    let parse =
        |text| time::parse(text).or_else(|| without_zone(text)).context("it holds no times");
    (0..strings.keys.len()).map(|row| strings.value(row).map(parse).transpose()).collect()
}
