//! Reads files that another program has written, in any encoding, with the parquet crate's Arrow
//! reader. Their rows become the same [`Table`]s as those of our own files.

mod cells;
mod delta_counts;

use std::ops::Range;

use anyhow::{Context, Result};
use arrow_array::{Array, BinaryArray};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use self::delta_counts::CheckedPages;
use super::decode::{Table, Window, cannot_decode, panic_as_error};
use super::partition::PartitionValues;
use super::schema::COLUMNS;

/// One row group of a file, as the Arrow reader asks for it.
pub struct FetchedGroup<'a> {
    pub metadata: &'a ParquetMetaData,
    pub group: usize,
    pub window: Window,
}

impl RowGroups for FetchedGroup<'_> {
    fn num_rows(&self) -> usize {
        self.metadata.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let chunk = self.metadata.row_group(self.group).column(leaf);
        let pages =
            self.window.pages(chunk).map_err(|error| ParquetError::External(error.into()))?;
        Ok(Box::new(OneChunk(Some(Box::new(CheckedPages::new(pages, chunk.column_descr()))))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

pub struct ForeignTables {
    batches: ParquetRecordBatchReader,
    /// The indexes in [`COLUMNS`] of those that are read.
    columns: Vec<usize>,
    /// Those of them that the file lacks, each with the value that all rows have.
    constants: Vec<(usize, Option<Vec<u8>>)>,
    rows_left: usize,
}

impl ForeignTables {
    /// Reads the rows of `runs`, up to `table_rows` at a time. Each column comes with its leaves.
    pub fn new(
        group: &FetchedGroup,
        columns: &[(usize, Range<usize>)],
        partition: &PartitionValues,
        runs: &[Range<usize>],
        table_rows: usize,
    ) -> Result<Self> {
        let schema = group.metadata.file_metadata().schema_descr();
        let mask = ProjectionMask::leaves(schema, columns.iter().flat_map(|it| it.1.clone()));
        let rows = RowSelection::from_consecutive_ranges(runs.iter().cloned(), group.num_rows());
        // Without the hints that an Arrow writer leaves in the footer, each type has one layout.
        let batches = panic_as_error(|| {
            let levels = parquet_to_arrow_field_levels(schema, mask, None)?;
            ParquetRecordBatchReader::try_new_with_row_groups(
                &levels,
                group,
                table_rows,
                Some(rows),
            )
        })?;
        let lacked = columns.iter().filter(|(_, leaves)| leaves.is_empty());
        let constant =
            |&(it, _): &(usize, _)| (it, partition.get(it).flatten().map(<[u8]>::to_vec));
        let (constants, columns) =
            (lacked.map(constant).collect(), columns.iter().map(|it| it.0).collect());
        Ok(Self { batches, columns, constants, rows_left: runs.iter().map(Range::len).sum() })
    }

    /// The next table, and the number of its rows.
    pub fn next_table(&mut self) -> Result<Option<(Table, usize)>> {
        if self.rows_left == 0 {
            return Ok(None);
        }
        let batch = panic_as_error(|| self.batches.next().transpose())?;
        let batch = batch.context("its columns have fewer rows than their row group")?;
        self.rows_left = self.rows_left.saturating_sub(batch.num_rows());
        let mut table = Table::without_columns();
        for &column in &self.columns {
            let repeated = self.constants.iter().find(|it| it.0 == column).map(|(_, value)| {
                BinaryArray::from_iter(std::iter::repeat_n(value.as_ref(), batch.num_rows()))
            });
            let stored = || Some(&**batch.column_by_name(COLUMNS[column].name)?);
            let array = repeated.as_ref().map(|it| it as &dyn Array).or_else(stored);
            let array = array.context("it is missing");
            let cells = array.and_then(|array| panic_as_error(|| cells::of_array(column, array)));
            table.columns[column] = cells.with_context(|| cannot_decode(column))?;
        }
        Ok(Some((table, batch.num_rows())))
    }
}
