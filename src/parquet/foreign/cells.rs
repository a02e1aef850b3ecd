//! An Arrow array as the cells of one of our columns. An engine that rewrites a file may change a
//! column's type, and may give any type to one that holds only nulls.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type};
use arrow_array::{Array, downcast_integer_array, downcast_temporal_array};
use arrow_schema::{DataType, TimeUnit};
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::event::time;
use crate::parquet::assemble::json_format;
use crate::parquet::decode::{Cells, EntriesBuilder};
use crate::parquet::schema::{COLUMNS, ColumnShape, Levels};

const WRONG_TYPE: &str = "it has the wrong type";

pub fn of_array(column: usize, array: &dyn Array) -> Result<Cells> {
    let (shape, rows) = (COLUMNS[column].shape, 0..array.len());
    if array.logical_null_count() == array.len() {
        return Ok(Cells::Absent);
    }
    if matches!(shape, ColumnShape::Int | ColumnShape::Time) {
        let number = |row| array.is_valid(row).then(|| number(array, row)).transpose();
        return rows.map(number).collect::<Result<_>>().map(Cells::Numbers);
    }
    let mut leaves = Vec::from_iter((0..shape.leaf_count()).map(|_| EntriesBuilder::default()));
    rows.into_iter()
        .try_for_each(|row| add(shape, array, row, Levels::default(), 1, &mut leaves))?;
    let finish = |(index, leaf): (_, EntriesBuilder)| {
        leaf.finish(shape.is_nested(), json_format(column, index))
    };
    leaves.into_iter().enumerate().map(finish).collect::<Result<_>>().map(Cells::of_leaves)
}

/// Adds the entries of one value. `depth` is the repetition level of its items, if it has any.
fn add(
    shape: ColumnShape,
    array: &dyn Array,
    index: usize,
    at: Levels,
    depth: u8,
    leaves: &mut [EntriesBuilder],
) -> Result<()> {
    let items_of = |offsets: &[i32]| offsets[index] as usize..offsets[index + 1] as usize;
    let is_there = array.is_valid(index) && !array.data_type().is_null();
    let items = match (shape, array.as_list_opt::<i32>(), array.as_map_opt()) {
        _ if !is_there => 0..0,
        (ColumnShape::TextList, Some(list), _) => {
            for (place, item) in items_of(list.value_offsets()).enumerate() {
                add(
                    ColumnShape::Text,
                    list.values(),
                    item,
                    at.of_item(place, depth),
                    depth,
                    leaves,
                )?;
            }
            items_of(list.value_offsets())
        }
        (ColumnShape::TextMap | ColumnShape::ListMap, _, Some(map)) => {
            let inner = if shape == ColumnShape::TextMap {
                ColumnShape::Text
            } else {
                ColumnShape::TextList
            };
            for (place, item) in items_of(map.value_offsets()).enumerate() {
                let at = at.of_item(place, depth);
                leaves[0].push(at, Some(&text(map.keys(), item)?));
                add(inner, map.values(), item, at, depth + 1, &mut leaves[1..])?;
            }
            items_of(map.value_offsets())
        }
        (ColumnShape::TextMap | ColumnShape::ListMap, ..) => bail!(WRONG_TYPE),
        // A single string is read as a list of one.
        (ColumnShape::TextList, ..) => {
            return add(ColumnShape::Text, array, index, at.deeper(2), depth, leaves);
        }
        _ => return text(array, index).map(|text| leaves[0].push(at.deeper(1), Some(&text))),
    };
    // A null or an empty container still takes one entry.
    if items.is_empty() {
        leaves.iter_mut().for_each(|leaf| leaf.push(at.deeper(is_there.into()), None));
    }
    Ok(())
}

/// An engine that has guessed the types takes a column of digits for numbers.
fn text(array: &dyn Array, index: usize) -> Result<Cow<'_, [u8]>> {
    Ok(downcast_integer_array!(
        array => array.value(index).to_string().into_bytes().into(),
        DataType::Utf8 => array.as_string::<i32>().value(index).as_bytes().into(),
        DataType::Binary => array.as_binary::<i32>().value(index).into(),
        _ => bail!(WRONG_TYPE),
    ))
}

/// A status code, or a time in microseconds. A time without a zone is in UTC.
fn number(array: &dyn Array, index: usize) -> Result<i64> {
    let number = match array.data_type() {
        DataType::Timestamp(unit, _) => {
            let count = downcast_temporal_array!(
                array => i128::from(array.value(index)),
                _ => bail!(WRONG_TYPE),
            );
            let nanos_each = match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1000,
                TimeUnit::Nanosecond => 1,
            };
            (count * nanos_each / 1000).try_into().ok()
        }
        DataType::Date32 => i64::from(array.as_primitive::<Date32Type>().value(index))
            .checked_mul(time::MICROS_PER_DAY),
        // pandas turns a column of numbers with nulls into floats.
        DataType::Float64 => Some(array.as_primitive::<Float64Type>().value(index) as i64),
        _ => {
            let text = text(array, index)?;
            let text = String::from_utf8_lossy(&text);
            let without_zone = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
            let time =
                || time::parse(text.as_bytes()).or_else(|| Some(without_zone()?.as_microsecond()));
            text.parse().ok().or_else(time)
        }
    };
    number.context("it holds no times or numbers, or one that is too large")
}
