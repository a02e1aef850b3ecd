//! The columns whose values repeat. Each distinct value is taken apart once, into the levels and
//! dictionary keys of Parquet's leaf columns; a row then only copies those of its value.
//!
//! A value of an unexpected type becomes null.

use std::borrow::Cow;

use anyhow::Result;

use super::chunk::ChunkWriter;
use super::schema::Shape;
use crate::json::{self, Kind, Member, Value};

/// Bounds the memory for a page, however long the lists are.
const PAGE_ENTRIES: usize = 1 << 19;

/// Where an entry stands in its row.
#[derive(Debug, Clone, Copy, Default)]
struct Levels {
    /// The depth of the list or map to which it adds an item, or 0 if it starts a row.
    repetition: u8,
    /// How many of the optional and repeated things on its path are there.
    definition: u8,
}

impl Levels {
    fn deeper(self, by: u8) -> Self {
        Self { definition: self.definition + by, ..self }
    }

    /// For item `index` of a container that is `depth` deep: it is there, and is not empty.
    fn of_item(self, index: usize, depth: u8) -> Self {
        Self { repetition: if index == 0 { self.repetition } else { depth }, ..self.deeper(2) }
    }
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    levels: Levels,
    has_key: bool,
    key: u32,
}

#[derive(Default)]
pub struct Leaf<'a> {
    /// In Parquet's plain encoding.
    dictionary: Vec<u8>,
    keys: foldhash::HashMap<Cow<'a, [u8]>, u32>,
    entries: Vec<Entry>,
    /// Where the entries of each distinct value start, and where the last ones end.
    bounds: Vec<usize>,
}

/// The leaves of a column with these distinct values: two for a map, and otherwise one.
pub fn leaves<'a>(shape: Shape, values: &[Option<Value<'a>>]) -> Vec<Leaf<'a>> {
    let count = if matches!(shape, Shape::TextMap | Shape::ListMap) { 2 } else { 1 };
    let mut leaves: Vec<_> =
        (0..count).map(|_| Leaf { bounds: vec![0], ..Leaf::default() }).collect();
    for &value in values {
        take_apart(shape, value, Levels::default(), 1, &mut leaves);
        leaves.iter_mut().for_each(|leaf| leaf.bounds.push(leaf.entries.len()));
    }
    leaves
}

/// `depth` is the repetition level of this value's items, if it has any.
fn take_apart<'a>(
    shape: Shape,
    value: Option<Value<'a>>,
    at: Levels,
    depth: u8,
    leaves: &mut [Leaf<'a>],
) {
    let of_kind = |kind| value.filter(|value| value.kind() == kind);
    let before = leaves[0].entries.len();
    let is_there = match shape {
        Shape::Text => return leaves[0].push_optional(at, value.and_then(text)),
        Shape::Json | Shape::Bytes => return leaves[0].push_optional(at, value.map(json_text)),
        Shape::Int | Shape::Time => {
            return leaves[0]
                .push_number(at, value.and_then(|value| value.as_i64()?.try_into().ok()));
        }
        Shape::TextList => of_kind(Kind::Array).inspect(|list| {
            for (index, item) in list.items().enumerate() {
                leaves[0].push_optional(at.of_item(index, depth), text(item));
            }
        }),
        Shape::TextMap | Shape::ListMap => of_kind(Kind::Object).inspect(|&map| {
            let inner = if shape == Shape::TextMap { Shape::Text } else { Shape::TextList };
            for (index, Member { key, value }) in unique_members(map).into_iter().enumerate() {
                leaves[0].push_text(at.of_item(index, depth), text(key).unwrap_or_default());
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
    if leaves[0].entries.len() == before {
        leaves.iter_mut().for_each(|leaf| leaf.push_null(at.deeper(is_there.is_some().into())));
    }
}

fn text(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
    let bytes = value.as_bytes()?;
    if bytes.is_ascii() {
        return Some(bytes);
    }
    Some(String::from_utf8_lossy(&bytes).into_owned().into_bytes().into())
}

fn json_text(value: Value<'_>) -> Cow<'_, [u8]> {
    if json::is_unicode(value.raw()) {
        value.raw().into()
    } else {
        json::repair(value.raw()).into_bytes().into()
    }
}

/// Engines refuse a map with a repeated key, so only the last one stays.
fn unique_members(object: Value<'_>) -> Vec<Member<'_>> {
    let mut members: Vec<_> = object.members().collect();
    if !members.iter().map(|member| text(member.key)).is_sorted_by(|a, b| a < b) {
        let mut seen = std::collections::HashSet::new();
        members.reverse();
        members.retain(|member| seen.insert(text(member.key)));
        members.reverse();
    }
    members
}

impl<'a> Leaf<'a> {
    fn push_null(&mut self, levels: Levels) {
        self.entries.push(Entry { levels, has_key: false, key: 0 });
    }

    fn push_optional(&mut self, levels: Levels, text: Option<Cow<'a, [u8]>>) {
        match text {
            Some(text) => self.push_text(levels.deeper(1), text),
            None => self.push_null(levels),
        }
    }

    fn push_text(&mut self, levels: Levels, text: Cow<'a, [u8]>) {
        self.push_value(levels, &(text.len() as u32).to_le_bytes(), text);
    }

    fn push_number(&mut self, levels: Levels, number: Option<i32>) {
        match number {
            Some(number) => {
                self.push_value(levels.deeper(1), &[], number.to_le_bytes().to_vec().into())
            }
            None => self.push_null(levels),
        }
    }

    fn push_value(&mut self, levels: Levels, prefix: &[u8], value: Cow<'a, [u8]>) {
        let next = self.keys.len() as u32;
        let key = *self.keys.entry(value).or_insert_with_key(|value| {
            self.dictionary.extend_from_slice(prefix);
            self.dictionary.extend_from_slice(value);
            next
        });
        self.entries.push(Entry { levels, has_key: true, key });
    }

    /// Writes the rows that have the distinct values with these indices.
    pub fn write(&self, rows: &[u32], chunk: &mut ChunkWriter) -> Result<()> {
        chunk.write_dictionary(&self.dictionary, self.keys.len() as u32)?;
        if self.entries.len() + 1 == self.bounds.len() {
            // Each value is one entry.
            return self.write_page(rows, false, chunk);
        }
        let (mut entries, mut left) = (Vec::new(), rows.iter().peekable());
        while let Some(&row) = left.next() {
            entries.extend(self.bounds[row as usize] as u32..self.bounds[row as usize + 1] as u32);
            if entries.len() >= PAGE_ENTRIES || left.peek().is_none() {
                self.write_page(&entries, true, chunk)?;
                entries.clear();
            }
        }
        Ok(())
    }

    fn write_page(&self, entries: &[u32], repeats: bool, chunk: &mut ChunkWriter) -> Result<()> {
        let known = self.entries.as_slice();
        let mut repetition = vec![0; entries.len()];
        if repeats {
            for (level, &index) in repetition.iter_mut().zip(entries) {
                *level = known[index as usize].levels.repetition;
            }
        }
        let (mut definition, mut keys) = (vec![0; entries.len()], vec![0; entries.len()]);
        let mut count = 0;
        for (level, &index) in definition.iter_mut().zip(entries) {
            let entry = known[index as usize];
            // Nulls come at random, so their keys are overwritten rather than branched around.
            (*level, keys[count]) = (entry.levels.definition, entry.key);
            count += usize::from(entry.has_key);
        }
        chunk.write_keys(&repetition, &definition, &keys[..count])
    }
}
