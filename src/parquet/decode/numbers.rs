//! Reads a flat column of whole numbers or times, in any type that an engine may have given it.

use anyhow::{Context, Result, bail, ensure};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{DataType, Int32Type, Int64Type, Int96Type};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::guard::panic_as_error;
use super::strings::TOO_FEW_ROWS;
use crate::event::time::MICROS_PER_DAY;

/// What a column's numbers count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// The column says nothing of time. As times, such numbers are microseconds.
    None,
    Days,
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    /// `None` if the column holds anything but whole numbers and times.
    pub fn of(column: &ColumnDescriptor) -> Option<Self> {
        use ConvertedType as Old;
        match column.physical_type() {
            Type::INT96 => return Some(Self::Micros),
            Type::INT32 | Type::INT64 => {}
            _ => return None,
        }
        Some(match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(time)), _) => match time.unit {
                TimeUnit::MILLIS => Self::Millis,
                TimeUnit::MICROS => Self::Micros,
                TimeUnit::NANOS => Self::Nanos,
            },
            (_, Old::TIMESTAMP_MILLIS) => Self::Millis,
            (_, Old::TIMESTAMP_MICROS) => Self::Micros,
            (Some(LogicalType::Date), _) | (_, Old::DATE) => Self::Days,
            (Some(LogicalType::Integer(_)), _) | (None, Old::NONE) => Self::None,
            (_, Old::INT_8 | Old::INT_16 | Old::INT_32 | Old::INT_64) => Self::None,
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Self::None,
            _ => return None,
        })
    }
}

enum Typed {
    Int32(ColumnReaderImpl<Int32Type>),
    Int64(ColumnReaderImpl<Int64Type>),
    Int96(ColumnReaderImpl<Int96Type>),
}

pub struct NumberReader {
    typed: Typed,
    unit: Unit,
    is_unsigned: bool,
    definitions: Vec<i16>,
}

impl NumberReader {
    pub fn new(pages: Box<dyn PageReader>, column: ColumnDescPtr, unit: Unit) -> Result<Self> {
        let is_unsigned =
            matches!(column.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
        let typed = match column.physical_type() {
            Type::INT32 => Typed::Int32(ColumnReaderImpl::new(column, pages)),
            Type::INT64 => Typed::Int64(ColumnReaderImpl::new(column, pages)),
            Type::INT96 => Typed::Int96(ColumnReaderImpl::new(column, pages)),
            other => bail!("it has the type {other}"),
        };
        Ok(Self { typed, unit, is_unsigned, definitions: Vec::new() })
    }

    pub fn has_more(&mut self) -> Result<bool> {
        Ok(self.skip_up_to(1)? > 0)
    }

    fn skip_up_to(&mut self, rows: usize) -> Result<usize> {
        panic_as_error(|| match &mut self.typed {
            Typed::Int32(reader) => reader.skip_records(rows),
            Typed::Int64(reader) => reader.skip_records(rows),
            Typed::Int96(reader) => reader.skip_records(rows),
        })
    }

    /// Adds the next rows to `out`, times as microseconds, or without it passes over them.
    pub fn advance(&mut self, rows: usize, out: Option<&mut Vec<Option<i64>>>) -> Result<()> {
        let Some(out) = out else {
            ensure!(self.skip_up_to(rows)? == rows, TOO_FEW_ROWS);
            return Ok(());
        };
        let (start, levels, is_unsigned) = (out.len(), &mut self.definitions, self.is_unsigned);
        match &mut self.typed {
            Typed::Int32(reader) => read(reader, rows, levels, out, |&number| {
                if is_unsigned { number.cast_unsigned().into() } else { number.into() }
            }),
            Typed::Int64(reader) => read(reader, rows, levels, out, |&number| number),
            Typed::Int96(reader) => read(reader, rows, levels, out, |time| time.to_micros()),
        }?;
        if matches!(self.unit, Unit::None | Unit::Micros) && !is_unsigned {
            return Ok(());
        }
        for number in out[start..].iter_mut().flatten() {
            let converted = match self.unit {
                Unit::Days => number.checked_mul(MICROS_PER_DAY),
                Unit::Millis => number.checked_mul(1000),
                Unit::Nanos => Some(*number / 1000),
                Unit::None | Unit::Micros => Some(*number).filter(|&unsigned| unsigned >= 0),
            };
            *number = converted.context("a number is too large")?;
        }
        Ok(())
    }
}

fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    definitions: &mut Vec<i16>,
    out: &mut Vec<Option<i64>>,
    widen: impl Fn(&T::T) -> i64,
) -> Result<()> {
    definitions.clear();
    let mut values = Vec::with_capacity(rows);
    let (read, ..) =
        panic_as_error(|| reader.read_records(rows, Some(definitions), None, &mut values))?;
    ensure!(read == rows, TOO_FEW_ROWS);
    let mut numbers = values.iter().map(widen);
    if numbers.len() == rows {
        out.extend(numbers.map(Some));
    } else {
        ensure!(definitions.len() == rows, TOO_FEW_ROWS);
        out.extend(definitions.iter().map(|&level| if level == 1 { numbers.next() } else { None }));
    }
    Ok(())
}
