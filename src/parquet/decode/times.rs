//! Reads a column of times.

use anyhow::{Result, ensure};
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int64Type;
use parquet::schema::types::ColumnDescPtr;

use super::guard::panic_as_error;
use super::strings::TOO_FEW_ROWS;

pub struct TimeReader(ColumnReaderImpl<Int64Type>);

impl TimeReader {
    pub fn new(pages: Box<dyn PageReader>, column: ColumnDescPtr) -> Self {
        Self(ColumnReaderImpl::new(column, pages))
    }

    /// Passes over up to so many rows, and returns how many there were.
    pub fn skip(&mut self, rows: usize) -> Result<usize> {
        panic_as_error(|| self.0.skip_records(rows))
    }

    /// Adds the next rows to `out`.
    pub fn read(&mut self, rows: usize, out: &mut Vec<Option<i64>>) -> Result<()> {
        let (mut definitions, mut values) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        panic_as_error(|| self.0.read_records(rows, Some(&mut definitions), None, &mut values))?;
        ensure!(definitions.len() == rows, TOO_FEW_ROWS);
        let mut times = values.into_iter();
        if times.len() == rows {
            out.extend(times.map(Some));
        } else {
            out.extend(
                definitions.iter().map(|&level| if level == 1 { times.next() } else { None }),
            );
        }
        Ok(())
    }
}
