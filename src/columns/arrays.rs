//! Builds the Arrow array of a column from its distinct values and each row's choice among them.
//!
//! Strings become dictionary arrays, for which the Parquet writer hashes each entry once instead
//! of each row. A value of an unexpected type becomes null.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, DictionaryArray, Int32Array, ListArray, MapArray, StringArray, StructArray,
    UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::error::ArrowError;

use super::schema::{Shape, list_item, map_entry, map_entry_fields};
use crate::json::{self, Kind, Member, Value};

/// One column's distinct values, parsed.
pub enum Distinct {
    Texts(Arc<StringArray>),
    Ints(Vec<Option<i32>>),
    Lists { ranges: Ranges, items: Box<Distinct> },
    Maps { ranges: Ranges, keys: Box<Distinct>, values: Box<Distinct> },
}

/// For each distinct list or map, where its entries are.
type Ranges = Vec<Option<Range<u32>>>;

impl Distinct {
    pub fn parse(shape: Shape, values: &[Option<Value>]) -> Self {
        let parse = |shape, values: Vec<_>| Box::new(Self::parse(shape, &values));
        match shape {
            Shape::Text => Self::Texts(Arc::new(values.iter().map(|&v| v?.as_str()).collect())),
            Shape::Json | Shape::Bytes => {
                Self::Texts(Arc::new(values.iter().map(|value| value.map(json_text)).collect()))
            }
            Shape::Int | Shape::Time => {
                Self::Ints(values.iter().map(|&v| v?.as_i64()?.try_into().ok()).collect())
            }
            Shape::TextList => {
                let (ranges, items) = flatten(values, Kind::Array, |list| list.items().map(Some));
                Self::Lists { ranges, items: parse(Shape::Text, items) }
            }
            Shape::TextMap | Shape::ListMap => {
                let (ranges, members) = flatten(values, Kind::Object, unique_members);
                let (keys, values) = members.iter().map(|m| (Some(m.key), Some(m.value))).unzip();
                let inner = if shape == Shape::TextMap { Shape::Text } else { Shape::TextList };
                Self::Maps { ranges, keys: parse(Shape::Text, keys), values: parse(inner, values) }
            }
        }
    }

    /// The array whose rows are the distinct values with these indices.
    pub fn expand(&self, rows: &[u32]) -> Result<ArrayRef, ArrowError> {
        Ok(match self {
            Self::Texts(texts) => {
                let nulls =
                    texts.nulls().and_then(|nulls| null_buffer(rows, |i| nulls.is_valid(i)));
                let keys = UInt32Array::new(rows.to_vec().into(), nulls);
                Arc::new(DictionaryArray::try_new(keys, texts.clone())?)
            }
            Self::Ints(ints) => {
                Arc::new(rows.iter().map(|&i| ints[i as usize]).collect::<Int32Array>())
            }
            Self::Lists { ranges, items } => {
                let (offsets, nulls, entries) = expand_ranges(ranges, rows);
                let items = items.expand(&entries)?;
                let item = list_item(items.data_type().clone());
                Arc::new(ListArray::try_new(item, offsets, items, nulls)?)
            }
            Self::Maps { ranges, keys, values } => {
                let (offsets, nulls, entries) = expand_ranges(ranges, rows);
                let (keys, values) = (keys.expand(&entries)?, values.expand(&entries)?);
                let fields = map_entry_fields(keys.data_type().clone(), values.data_type().clone());
                let entries = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
                Arc::new(MapArray::try_new(map_entry(fields), offsets, entries, nulls, false)?)
            }
        })
    }
}

fn json_text(value: Value<'_>) -> Cow<'_, str> {
    match str::from_utf8(value.raw()) {
        Ok(text) if json::is_unicode(value.raw()) => Cow::Borrowed(text),
        _ => Cow::Owned(json::repair(value.raw())),
    }
}

/// The entries of all values of the wanted kind, and each value's range of them.
fn flatten<'a, T, I: IntoIterator<Item = T>>(
    values: &[Option<Value<'a>>],
    kind: Kind,
    entries_of: impl Fn(Value<'a>) -> I,
) -> (Ranges, Vec<T>) {
    let mut entries = Vec::new();
    let range_of = |value: &Option<Value<'a>>| {
        let start = entries.len() as u32;
        entries.extend(entries_of(value.filter(|value| value.kind() == kind)?));
        Some(start..entries.len() as u32)
    };
    (values.iter().map(range_of).collect(), entries)
}

/// Engines refuse a map with a repeated key, so only the last one stays.
fn unique_members(object: Value<'_>) -> Vec<Member<'_>> {
    let mut members: Vec<_> = object.members().collect();
    if !members.iter().map(|member| member.key.as_str()).is_sorted_by(|a, b| a < b) {
        let mut seen = std::collections::HashSet::new();
        members.reverse();
        members.retain(|member| seen.insert(member.key.as_str()));
        members.reverse();
    }
    members
}

fn null_buffer(rows: &[u32], is_valid: impl Fn(usize) -> bool) -> Option<NullBuffer> {
    let valid = BooleanBuffer::collect_bool(rows.len(), |row| is_valid(rows[row] as usize));
    Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
}

fn expand_ranges(
    ranges: &Ranges,
    rows: &[u32],
) -> (OffsetBuffer<i32>, Option<NullBuffer>, Vec<u32>) {
    let mut entries = Vec::with_capacity(2 * rows.len());
    let mut offsets = Vec::with_capacity(rows.len() + 1);
    offsets.push(0);
    for &row in rows {
        entries.extend(ranges[row as usize].clone().unwrap_or_default());
        offsets.push(entries.len() as i32);
    }
    (OffsetBuffer::new(offsets.into()), null_buffer(rows, |i| ranges[i].is_some()), entries)
}
