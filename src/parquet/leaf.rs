//! The columns whose values repeat. Each distinct value is taken apart once, into the levels and
//! dictionary keys of Parquet's leaf columns; a row then only copies those of its value.
//!
//! A value of an unexpected type becomes null.

use anyhow::Result;
use hashbrown::HashTable;

use super::chunk::{ChunkWriter, ColumnChunk};
use super::rows::{HashedValue, hash_of, widen};
use super::schema::{API_GROUP, Column, ColumnOrigin, ColumnShape, Levels, column_for};
use crate::event::{Keys, RefKey};
use crate::json::{self, Kind, Member, Value};

/// `objectRef` has the most columns of any field.
const MOST_COLUMNS: usize = RefKey::ALL.len();

/// Bounds the memory for a page, however long the lists are.
const PAGE_ENTRIES: usize = 1 << 19;

/// This many entries are copied for a row even if it has fewer, which saves a branch on its length.
const COPIED_AT_ONCE: usize = 8;

/// A count of entries, and of those among them that are not null.
#[derive(Debug, Clone, Copy, Default)]
struct EntryCounts {
    entries: u32,
    keys: u32,
}

#[derive(Default)]
pub struct LeafColumn {
    /// No engine prunes by the items of a list, and the order of JSON texts means nothing.
    has_min_and_max: bool,
    /// The distinct values, in Parquet's plain encoding.
    dictionary: Vec<u8>,
    /// For each key, the start and the end of its value in `dictionary`.
    places: Vec<(u32, u32)>,
    /// Finds a value's key. Each entry is the hash of a value and its key.
    by_hash: HashTable<(u32, u32)>,
    /// The entries of all distinct values. Only those that are not null have a key.
    repetition: Vec<u8>,
    definition: Vec<u8>,
    keys: Vec<u32>,
    /// What comes before each distinct value, and lastly the total.
    bounds: Vec<EntryCounts>,
}

/// The leaves of the columns that are made from one field: two for a map, and otherwise one. Their
/// first distinct value is the absent one, and `values` follow.
pub fn leaves(columns: &[Column], values: &[HashedValue]) -> Vec<LeafColumn> {
    let mut leaves = Vec::new();
    for column in columns {
        leaves.resize_with(leaves.len() + column.shape.leaf_count(), || LeafColumn {
            has_min_and_max: matches!(column.shape, ColumnShape::Text | ColumnShape::Int),
            bounds: vec![EntryCounts::default()],
            ..LeafColumn::default()
        });
    }
    add_value(columns, None, &mut leaves);
    for value in values {
        if value.held_by_columns || json::is_unicode(value.json) {
            add_value(columns, Some(Value::scanned(value.json)), &mut leaves);
        } else {
            let repaired = json::repair(value.json);
            add_value(columns, Some(Value::scanned(repaired.as_bytes())), &mut leaves);
        }
    }
    leaves
}

/// `value` must be valid Unicode.
fn add_value(columns: &[Column], value: Option<Value>, mut leaves: &mut [LeafColumn]) {
    for (column, cell) in columns.iter().zip(cells(columns, value)) {
        let own;
        (own, leaves) = leaves.split_at_mut(column.shape.leaf_count());
        take_apart(column.shape, cell, Levels::default(), 1, own);
        own.iter_mut().for_each(LeafColumn::end_value);
    }
}

/// For each column, the part of the value that it holds.
fn cells<'a>(columns: &[Column], value: Option<Value<'a>>) -> [Option<Value<'a>>; MOST_COLUMNS] {
    let mut cells = [None; MOST_COLUMNS];
    let Some(value) = value else { return cells };
    let is_group = |column: &Column| matches!(column.origin, ColumnOrigin::Member(_, API_GROUP));
    for (index, column) in columns.iter().enumerate() {
        cells[index] = match column.origin {
            _ if is_group(column) && value.kind() == Kind::Object => Some(Value::scanned(b"\"\"")),
            ColumnOrigin::Member(..) => None,
            _ => Some(value),
        };
    }
    if matches!(columns[0].origin, ColumnOrigin::Member(..)) {
        for member in value.members() {
            let Some(index) = column_for(member.key, columns) else { continue };
            // A null `api_group` would turn the request into one for no resource.
            if !is_group(&columns[index]) || member.value.kind() == Kind::String {
                cells[index] = Some(member.value);
            }
        }
    }
    cells
}

/// `depth` is the repetition level of this value's items, if it has any.
fn take_apart(
    shape: ColumnShape,
    value: Option<Value>,
    at: Levels,
    depth: u8,
    leaves: &mut [LeafColumn],
) {
    let of_kind = |kind| value.filter(|value| value.kind() == kind);
    let before = leaves[0].definition.len();
    let is_there = match shape {
        ColumnShape::Text => {
            return leaves[0].push_optional(at, value.and_then(Value::as_bytes).as_deref());
        }
        ColumnShape::Json | ColumnShape::Bytes => {
            return leaves[0].push_optional(at, value.map(Value::raw));
        }
        ColumnShape::Int | ColumnShape::Time => {
            return leaves[0]
                .push_number(at, value.and_then(|value| value.as_i64()?.try_into().ok()));
        }
        ColumnShape::TextList => of_kind(Kind::Array).inspect(|list| {
            for (index, item) in list.items().enumerate() {
                leaves[0].push_optional(at.of_item(index, depth), item.as_bytes().as_deref());
            }
        }),
        ColumnShape::TextMap | ColumnShape::ListMap => of_kind(Kind::Object).inspect(|&map| {
            let inner = if shape == ColumnShape::TextMap {
                ColumnShape::Text
            } else {
                ColumnShape::TextList
            };
            for (index, Member { key, value }) in unique_members(map).into_iter().enumerate() {
                leaves[0].push_text(at.of_item(index, depth), &key.as_bytes().unwrap_or_default());
                take_apart(
                    inner,
                    Some(value),
                    at.of_item(index, depth),
                    depth + 1,
                    &mut leaves[1..],
                );
            }
        }),
    };
    // A null or empty container still takes one entry.
    if leaves[0].definition.len() == before {
        leaves.iter_mut().for_each(|leaf| leaf.push_levels(at.deeper(is_there.is_some().into())));
    }
}

/// Engines refuse a map with a repeated key, so only the last one stays.
fn unique_members(object: Value<'_>) -> Vec<Member<'_>> {
    let mut members: Vec<_> = object.members().collect();
    if !members.iter().map(|member| member.key.as_bytes()).is_sorted_by(|a, b| a < b) {
        let mut seen = std::collections::HashSet::new();
        members.reverse();
        members.retain(|member| seen.insert(member.key.as_bytes()));
        members.reverse();
    }
    members
}

impl LeafColumn {
    /// An entry that gets no key is null.
    fn push_levels(&mut self, levels: Levels) {
        self.repetition.push(levels.repetition);
        self.definition.push(levels.definition);
    }

    fn push_optional(&mut self, levels: Levels, text: Option<&[u8]>) {
        match text {
            Some(text) => self.push_text(levels.deeper(1), text),
            None => self.push_levels(levels),
        }
    }

    fn push_text(&mut self, levels: Levels, text: &[u8]) {
        self.push_value(levels, &(text.len() as u32).to_le_bytes(), text);
    }

    fn push_number(&mut self, levels: Levels, number: Option<i32>) {
        match number {
            Some(number) => self.push_value(levels.deeper(1), &[], &number.to_le_bytes()),
            None => self.push_levels(levels),
        }
    }

    fn push_value(&mut self, levels: Levels, prefix: &[u8], value: &[u8]) {
        let Self { dictionary, places, by_hash, .. } = self;
        let hash = hash_of(value);
        let is_it = |&(other, key): &(u32, u32)| {
            let (start, end) = places[key as usize];
            other == hash && dictionary[start as usize..end as usize] == *value
        };
        let entry = by_hash.entry(widen(hash), is_it, |&(hash, _)| widen(hash));
        let entry = entry.or_insert_with(|| {
            dictionary.extend_from_slice(prefix);
            let start = dictionary.len() as u32;
            dictionary.extend_from_slice(value);
            places.push((start, dictionary.len() as u32));
            (hash, places.len() as u32 - 1)
        });
        self.keys.push(entry.get().1);
        self.push_levels(levels);
    }

    fn end_value(&mut self) {
        let (entries, keys) = (self.definition.len() as u32, self.keys.len() as u32);
        self.bounds.push(EntryCounts { entries, keys });
    }

    /// Writes the rows that have the distinct values with these indices.
    pub fn write(mut self, rows: &[u32], mut chunk: ChunkWriter) -> Result<ColumnChunk> {
        chunk.write_dictionary(&self.dictionary, self.places.len() as u32)?;
        if self.definition.iter().all(|&level| level == 0) {
            let zeros = vec![0; rows.len()];
            chunk.write_keys(&zeros, &zeros, &[])?;
        } else if self.definition.len() + 1 == self.bounds.len() {
            self.write_single_entries(rows, &mut chunk)?;
        } else {
            self.write_lists(rows, &mut chunk)?;
        }
        let places = if self.has_min_and_max { &self.places[..] } else { &[] };
        let value = |&(start, end): &(u32, u32)| &self.dictionary[start as usize..end as usize];
        chunk.finish(rows.len(), places.iter().map(value))
    }

    /// Writes a leaf in which each distinct value is one entry, as in a column that is no list.
    fn write_single_entries(&self, rows: &[u32], chunk: &mut ChunkWriter) -> Result<()> {
        let entry = |(bounds, &level): (&[EntryCounts], &u8)| {
            let key = self.keys.get(bounds[0].keys as usize).copied().unwrap_or(0);
            (key, level, bounds[1].keys > bounds[0].keys)
        };
        let entries: Vec<_> = self.bounds.windows(2).zip(&self.definition).map(entry).collect();
        let (mut definition, mut keys) = (vec![0; rows.len()], vec![0; rows.len()]);
        let mut count = 0;
        for (level, &row) in definition.iter_mut().zip(rows) {
            let has_key;
            // Nulls come at random, so their keys are overwritten rather than branched around.
            (keys[count], *level, has_key) = entries[row as usize];
            count += usize::from(has_key);
        }
        let repetition = vec![0; if chunk.is_nested() { rows.len() } else { 0 }];
        chunk.write_keys(&repetition, &definition, &keys[..count])
    }

    fn write_lists(&mut self, mut rows: &[u32], chunk: &mut ChunkWriter) -> Result<()> {
        self.repetition.extend([0; COPIED_AT_ONCE]);
        self.definition.extend([0; COPIED_AT_ONCE]);
        self.keys.extend([0; COPIED_AT_ONCE]);
        let bounds_of = |row: u32| (self.bounds[row as usize], self.bounds[row as usize + 1]);
        while !rows.is_empty() {
            let (mut page_rows, mut room) = (0, COPIED_AT_ONCE);
            while page_rows < rows.len() && room < PAGE_ENTRIES {
                let (start, end) = bounds_of(rows[page_rows]);
                room += (end.entries - start.entries) as usize;
                page_rows += 1;
            }
            let (mut repetition, mut definition) = (vec![0; room], vec![0; room]);
            let (mut keys, mut entry_count, mut key_count) = (vec![0; room], 0, 0);
            for &row in &rows[..page_rows] {
                let (start, end) = bounds_of(row);
                let (first, count) =
                    (start.entries as usize, (end.entries - start.entries) as usize);
                copy_at_least(count, &self.repetition[first..], &mut repetition[entry_count..]);
                copy_at_least(count, &self.definition[first..], &mut definition[entry_count..]);
                entry_count += count;
                let count = (end.keys - start.keys) as usize;
                copy_at_least(count, &self.keys[start.keys as usize..], &mut keys[key_count..]);
                key_count += count;
            }
            let (repetition, definition) = (&repetition[..entry_count], &definition[..entry_count]);
            chunk.write_keys(repetition, definition, &keys[..key_count])?;
            rows = &rows[page_rows..];
        }
        Ok(())
    }
}

#[inline(always)]
fn copy_at_least<T: Copy>(count: usize, from: &[T], to: &mut [T]) {
    if count <= COPIED_AT_ONCE {
        to[..COPIED_AT_ONCE].copy_from_slice(&from[..COPIED_AT_ONCE]);
    } else {
        to[..count].copy_from_slice(&from[..count]);
    }
}
