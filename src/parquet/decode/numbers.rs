//! Reads the columns of status codes and of times.

use anyhow::{Result, ensure};
use parquet::basic::Type;
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{DataType, Int32Type, Int64Type};
use parquet::schema::types::ColumnDescPtr;

use super::guard::panic_as_error;
use super::strings::TOO_FEW_ROWS;

pub enum NumberReader {
    Codes(ColumnReaderImpl<Int32Type>),
    Times(ColumnReaderImpl<Int64Type>),
}

impl NumberReader {
    pub fn new(pages: Box<dyn PageReader>, column: ColumnDescPtr) -> Self {
        match column.physical_type() {
            Type::INT32 => Self::Codes(ColumnReaderImpl::new(column, pages)),
            _ => Self::Times(ColumnReaderImpl::new(column, pages)),
        }
    }

    /// Passes over up to so many rows, and returns how many there were.
    pub fn skip(&mut self, rows: usize) -> Result<usize> {
        panic_as_error(|| match self {
            Self::Codes(reader) => reader.skip_records(rows),
            Self::Times(reader) => reader.skip_records(rows),
        })
    }

    /// Adds the next rows to `out`.
    pub fn read(&mut self, rows: usize, out: &mut Vec<Option<i64>>) -> Result<()> {
        match self {
            Self::Codes(reader) => read(reader, rows, out),
            Self::Times(reader) => read(reader, rows, out),
        }
    }
}

fn read<T: DataType<T: Copy + Into<i64>>>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    out: &mut Vec<Option<i64>>,
) -> Result<()> {
    let (mut definitions, mut values) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
    panic_as_error(|| reader.read_records(rows, Some(&mut definitions), None, &mut values))?;
    ensure!(definitions.len() == rows, TOO_FEW_ROWS);
    let mut numbers = values.into_iter().map(Into::into);
    if numbers.len() == rows {
        out.extend(numbers.map(Some));
    } else {
        out.extend(definitions.iter().map(|&level| if level == 1 { numbers.next() } else { None }));
    }
    Ok(())
}
