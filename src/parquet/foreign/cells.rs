//! An Arrow array as the cells of one of our columns. An engine that rewrites a file may change a
//! column's type, and may give any type to one that holds only nulls.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type, TimestampMicrosecondType};
use arrow_array::{Array, downcast_integer_array, downcast_temporal_array};
use arrow_schema::{DataType, TimeUnit};

use self::ArrayContent::{Bytes, Items, KeysAndValues, Other};
use crate::event::{time, whole_code};
use crate::input::formats::parse_exported_time;
use crate::parquet::assemble::json_format;
use crate::parquet::decode::{Cells, EntriesBuilder};
use crate::parquet::schema::ColumnShape::{self, ListMap, Text, TextList, TextMap};
use crate::parquet::schema::{COLUMNS, Levels};

const WRONG_TYPE: &str = "it has the wrong type";

pub fn of_array(column: usize, array: &dyn Array) -> Result<Cells> {
    let (shape, rows) = (COLUMNS[column].shape, 0..array.len());
    if array.logical_null_count() == array.len() {
        return Ok(Cells::Absent);
    }
    if matches!(shape, ColumnShape::Int | ColumnShape::Time) {
        if let Some(times) = array.as_primitive_opt::<TimestampMicrosecondType>() {
            return Ok(Cells::Numbers(times.iter().collect()));
        }
        let number = |row| array.is_valid(row).then(|| number(array, row, shape)).transpose();
        return rows.map(number).collect::<Result<_>>().map(Cells::Numbers);
    }
    let new_leaf = |_| EntriesBuilder::with_capacity(array.len());
    let (mut leaves, typed) =
        (Vec::from_iter((0..shape.leaf_count()).map(new_leaf)), TypedArray::of(array));
    for row in rows {
        typed.add(shape, row, Levels::default(), 1, &mut leaves)?;
    }
    let finish = |(index, leaf): (_, EntriesBuilder)| {
        leaf.finish(shape.is_nested(), json_format(column, index))
    };
    leaves.into_iter().enumerate().map(finish).collect::<Result<_>>().map(Cells::of_leaves)
}

/// An array whose type has been looked up once, and not for each of its values.
struct TypedArray<'a> {
    is_valid: Option<Vec<bool>>,
    /// Where the bytes or the items of each value start, and then where the last ones end.
    offsets: &'a [i32],
    content: ArrayContent<'a>,
}

enum ArrayContent<'a> {
    Bytes(&'a [u8]),
    Items(Box<TypedArray<'a>>),
    KeysAndValues(Box<[TypedArray<'a>; 2]>),
    Other(&'a dyn Array),
}

impl<'a> TypedArray<'a> {
    fn of(array: &'a dyn Array) -> Self {
        let (offsets, content) = if let Some(texts) = array.as_string_opt::<i32>() {
            (texts.value_offsets(), Bytes(texts.value_data()))
        } else if let Some(texts) = array.as_binary_opt::<i32>() {
            (texts.value_offsets(), Bytes(texts.value_data()))
        } else if let Some(list) = array.as_list_opt::<i32>() {
            (list.value_offsets(), Items(Self::of(list.values()).into()))
        } else if let Some(map) = array.as_map_opt() {
            (
                map.value_offsets(),
                KeysAndValues([Self::of(map.keys()), Self::of(map.values())].into()),
            )
        } else {
            (&[][..], Other(array))
        };
        let is_valid = array.logical_nulls().map(|nulls| nulls.iter().collect());
        Self { is_valid, offsets, content }
    }

    fn range(&self, index: usize) -> Range<usize> {
        self.offsets[index] as usize..self.offsets[index + 1] as usize
    }

    /// Adds the entries of one value. `depth` is the repetition level of its items, if it has any.
    fn add(
        &self,
        shape: ColumnShape,
        index: usize,
        at: Levels,
        depth: u8,
        leaves: &mut [EntriesBuilder],
    ) -> Result<()> {
        let is_there = self.is_valid.as_ref().is_none_or(|all| all[index]);
        match (shape, &self.content) {
            _ if !is_there => {}
            (TextList, Items(items)) => {
                for (place, item) in self.range(index).enumerate() {
                    items.add(Text, item, at.of_item(place, depth), depth, leaves)?;
                }
            }
            (TextMap | ListMap, KeysAndValues(both)) => {
                let ([keys, values], inner) =
                    (&**both, if shape == TextMap { Text } else { TextList });
                for (place, item) in self.range(index).enumerate() {
                    let at = at.of_item(place, depth);
                    leaves[0].push(at, Some(&keys.text(item)?));
                    values.add(inner, item, at, depth + 1, &mut leaves[1..])?;
                }
            }
            (TextMap | ListMap, _) => bail!(WRONG_TYPE),
            // A single string is read as a list of one.
            (TextList, _) => return self.add(Text, index, at.deeper(2), depth, leaves),
            _ => return self.text(index).map(|text| leaves[0].push(at.deeper(1), Some(&text))),
        }
        // A null or an empty container still takes one entry.
        if !is_there || self.range(index).is_empty() {
            leaves.iter_mut().for_each(|leaf| leaf.push(at.deeper(is_there.into()), None));
        }
        Ok(())
    }

    #[inline]
    fn text(&self, index: usize) -> Result<Cow<'a, [u8]>> {
        match self.content {
            Bytes(bytes) => Ok(bytes[self.range(index)].into()),
            Other(array) => text(array, index),
            _ => bail!(WRONG_TYPE),
        }
    }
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

/// A status code, or a time in microseconds. A time without a zone is in UTC, and the unit of a plain
/// number is told by its size.
fn number(array: &dyn Array, index: usize, shape: ColumnShape) -> Result<i64> {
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
        data_type => {
            let text = match data_type {
                // pandas turns a column of numbers with nulls into floats.
                DataType::Float64 => array.as_primitive::<Float64Type>().value(index).to_string(),
                _ => String::from_utf8_lossy(&text(array, index)?).into_owned(),
            };
            match shape {
                ColumnShape::Time => parse_exported_time(&text),
                _ => text.parse().ok().or_else(|| whole_code(&text).map(i64::from)),
            }
        }
    };
    number.context("it holds no times or numbers, or a time whose unit or date cannot be told")
}
