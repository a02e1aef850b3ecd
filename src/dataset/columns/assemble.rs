//! Rows back to events, with the keys in the server's order and the server's escapes.

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;

use super::schema::{API_GROUP, COLUMNS, Origin, SCHEMA, Shape};
use crate::event::{Field, Keys, RefField, time};
use crate::json;

/// Some or all of the columns of a run of rows, in the types of the schema.
pub struct Table {
    /// By their index in [`COLUMNS`].
    arrays: Vec<Option<ArrayRef>>,
    pub rows: usize,
}

impl Table {
    /// Another program may have rewritten the file with other, equivalent types.
    pub fn new(batch: &RecordBatch) -> Result<Self> {
        let cast = |field: &arrow_schema::FieldRef| {
            let Some(array) = batch.column_by_name(field.name()) else { return Ok(None) };
            // Spark's INT96 has no zone, and Arrow could add one only with a database of zones.
            let array = match field.data_type() {
                DataType::Timestamp(unit, _) => {
                    arrow_cast::cast(array, &DataType::Timestamp(*unit, None))
                }
                wanted => arrow_cast::cast(array, wanted),
            };
            array
                .map(Some)
                .with_context(|| format!("the column {} has the wrong type", field.name()))
        };
        Ok(Self {
            arrays: SCHEMA.fields().iter().map(cast).collect::<Result<_>>()?,
            rows: batch.num_rows(),
        })
    }

    /// The column's array, if it was read and the row has a value.
    pub(super) fn cell(&self, column: usize, row: usize) -> Option<&ArrayRef> {
        self.arrays[column].as_ref().filter(|array| array.is_valid(row))
    }

    pub(super) fn text(&self, column: usize, row: usize) -> Option<&str> {
        Some(self.cell(column, row)?.as_string::<i32>().value(row))
    }
}

/// Writes rows as events.
pub struct Assembler {
    /// Each field with its columns, in the order they are written.
    fields: Vec<(Field, Vec<usize>)>,
    unknown_keys: usize,
    raw_event: usize,
    cluster: usize,
}

impl Default for Assembler {
    fn default() -> Self {
        let find = |origin| COLUMNS.iter().position(|column| column.origin == origin);
        let columns = |field: Field| match (field, find(Origin::Whole(field))) {
            (_, Some(whole)) => vec![whole],
            (Field::ObjectRef, _) => RefField::ALL
                .iter()
                .filter_map(|key| find(Origin::Member(field, key.name())))
                .collect(),
            _ => {
                (0..COLUMNS.len()).filter(|&index| COLUMNS[index].field() == Some(field)).collect()
            }
        };
        let special = |origin| find(origin).expect("the schema has it");
        let fields = Field::ALL.iter().map(|&field| (field, columns(field)));
        Self {
            fields: fields.filter(|(_, columns)| !columns.is_empty()).collect(),
            unknown_keys: special(Origin::UnknownKeys),
            raw_event: special(Origin::RawEvent),
            cluster: special(Origin::Cluster),
        }
    }
}

impl Assembler {
    pub fn cluster<'t>(&self, table: &'t Table, row: usize) -> Option<&'t str> {
        table.text(self.cluster, row)
    }

    /// Appends one line, with its newline.
    pub fn write_event(&self, out: &mut Vec<u8>, table: &Table, row: usize) {
        if let Some(raw) = table.cell(self.raw_event, row) {
            write_json(out, raw.as_binary::<i32>().value(row));
            return out.push(b'\n');
        }
        out.extend_from_slice(br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1""#);
        for (field, columns) in &self.fields {
            let mut cells = columns
                .iter()
                .filter_map(|&index| Some((&COLUMNS[index], table.cell(index, row)?)))
                .peekable();
            match cells.peek() {
                Some(&(column, array)) if column.origin == Origin::Whole(*field) => {
                    write_key(out, field.name());
                    write_cell(out, column.shape, array, row);
                }
                None if *field != Field::User => {}
                _ => {
                    write_key(out, field.name());
                    out.push(b'{');
                    for (column, array) in cells {
                        let Origin::Member(_, key) = column.origin else { continue };
                        if key != API_GROUP || !array.as_string::<i32>().value(row).is_empty() {
                            write_key(out, key);
                            write_cell(out, column.shape, array, row);
                        }
                    }
                    out.push(b'}');
                }
            }
        }
        let unknown = table.text(self.unknown_keys, row).map(str::trim);
        let members = unknown.and_then(|object| object.strip_prefix('{')?.strip_suffix('}'));
        if let Some(members) = members.filter(|members| !members.trim().is_empty()) {
            out.push(b',');
            write_json(out, members.as_bytes());
        }
        out.extend_from_slice(b"}\n");
    }
}

fn write_comma(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
}

fn write_key(out: &mut Vec<u8>, key: &str) {
    write_comma(out);
    out.push(b'"');
    out.extend_from_slice(key.as_bytes());
    out.extend_from_slice(b"\":");
}

/// Our own files have no line breaks in their JSON, but a row must stay one record in any case.
fn write_json(out: &mut Vec<u8>, text: &[u8]) {
    if memchr::memchr(b'\n', text).is_none() {
        return out.extend_from_slice(text);
    }
    out.extend(text.iter().map(|&byte| if byte == b'\n' { b'\t' } else { byte }));
}

fn write_cell(out: &mut Vec<u8>, shape: Shape, array: &dyn Array, row: usize) {
    if array.is_null(row) {
        return out.extend_from_slice(b"null");
    }
    let entries = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
    match shape {
        Shape::Text => json::write_string_as_go(out, array.as_string::<i32>().value(row)),
        Shape::Json => write_json(out, array.as_string::<i32>().value(row).as_bytes()),
        Shape::Bytes => write_json(out, array.as_binary::<i32>().value(row)),
        Shape::Int => out.extend(array.as_primitive::<Int32Type>().value(row).to_string().bytes()),
        Shape::Time => {
            out.push(b'"');
            time::write(out, array.as_primitive::<TimestampMicrosecondType>().value(row));
            out.push(b'"');
        }
        Shape::TextList => {
            let list = array.as_list::<i32>();
            out.push(b'[');
            for item in entries(list.value_offsets()) {
                write_comma(out);
                write_cell(out, Shape::Text, list.values(), item);
            }
            out.push(b']');
        }
        Shape::TextMap | Shape::ListMap => {
            let map = array.as_map();
            let inner = if shape == Shape::TextMap { Shape::Text } else { Shape::TextList };
            out.push(b'{');
            for entry in entries(map.value_offsets()) {
                write_comma(out);
                write_cell(out, Shape::Text, map.keys(), entry);
                out.push(b':');
                write_cell(out, inner, map.values(), entry);
            }
            out.push(b'}');
        }
    }
}
