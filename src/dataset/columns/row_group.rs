//! Joins batches of rows into encoded and compressed row groups.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use super::checksums;
use super::chunk::{Chunk, ChunkWriter, Compressor, time_chunk};
use super::leaf::leaves;
use super::rows::{ABSENT, Rows, Times, slot};
use super::schema::{
    API_GROUP, COLUMNS, Column, FORMAT, FORMAT_KEY, Origin, Shape, column_for, column_groups,
};
use crate::json::{Kind, Value};

pub(super) static PARQUET_SCHEMA: LazyLock<SchemaDescriptor> = LazyLock::new(|| {
    let columns: String =
        COLUMNS.iter().map(|column| declaration(column.name, column.shape)).collect();
    // The root has had this name since the first release.
    let root = parse_message_type(&format!("message arrow_schema {{ {columns} }}"));
    SchemaDescriptor::new(Arc::new(root.expect("the declarations are valid")))
});

/// A nullable column in Parquet's schema language.
fn declaration(name: &str, shape: Shape) -> String {
    let map_of = |values| {
        let entry = format!("required binary key (STRING); {}", declaration("value", values));
        format!("optional group {name} (MAP) {{ repeated group key_value {{ {entry} }} }}")
    };
    match shape {
        Shape::Text | Shape::Json => format!("optional binary {name} (STRING);"),
        Shape::TextList => {
            let element = declaration("element", Shape::Text);
            format!("optional group {name} (LIST) {{ repeated group list {{ {element} }} }}")
        }
        Shape::TextMap => map_of(Shape::Text),
        Shape::ListMap => map_of(Shape::TextList),
        Shape::Int => format!("optional int32 {name};"),
        Shape::Time => format!("optional int64 {name} (TIMESTAMP(MICROS, true));"),
        Shape::Bytes => format!("optional binary {name};"),
    }
}

/// For the file, and for the columns of times.
pub(super) static PROPERTIES: LazyLock<Arc<WriterProperties>> = LazyLock::new(|| {
    // The key of the checksums must be the last one: see `checksums::announces_checksums`.
    let metadata = [(FORMAT_KEY, FORMAT), (checksums::KEY, checksums::ALGORITHM)];
    let metadata = metadata.map(|(key, value)| KeyValue::new(key.to_owned(), value.to_owned()));
    let properties = WriterProperties::builder()
        .set_created_by(format!("{}{}", checksums::CREATOR, env!("CARGO_PKG_VERSION")))
        .set_key_value_metadata(Some(metadata.into()))
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::DELTA_BINARY_PACKED)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_data_page_row_count_limit(usize::MAX);
    Arc::new(properties.build())
});

pub struct RowGroup {
    /// In days since 1970.
    pub day: i64,
    /// The earliest and the latest event time, in microseconds.
    pub times: Option<(i64, i64)>,
    pub(super) chunks: Vec<Chunk>,
}

impl RowGroup {
    pub fn bytes(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.summary.bytes_written).sum()
    }
}

/// The shortest span of time that covers two others.
pub fn span_of_both(one: (i64, i64), other: (i64, i64)) -> (i64, i64) {
    (one.0.min(other.0), one.1.max(other.1))
}

/// Rows that follow each other in one batch.
struct Run<'a> {
    batch: &'a Rows,
    rows: Range<usize>,
}

/// Makes one row group of all the rows, or one for each day among them, however many those are.
pub fn encode_row_groups(batches: &[Rows], by_day: bool) -> Result<Vec<RowGroup>> {
    RowsByDay::new(batches, by_day).encode_days(usize::MAX)
}

/// Rows that are still to be encoded, into one row group for each day.
pub struct RowsByDay<Batches = Vec<Rows>> {
    batches: Batches,
    /// Each day's runs, as an index into `batches` and the rows there.
    days: BTreeMap<i64, Vec<(usize, Range<usize>)>>,
}

impl<Batches: AsRef<[Rows]> + Default> RowsByDay<Batches> {
    /// Without `by_day`, all rows count as day 0.
    pub fn new(batches: Batches, by_day: bool) -> Self {
        let day_of = |times: &Times| if by_day { times.day() } else { 0 };
        let mut days: BTreeMap<i64, Vec<_>> = BTreeMap::new();
        for (index, batch) in batches.as_ref().iter().enumerate() {
            let mut start = 0;
            for run in batch.times.chunk_by(|a, b| day_of(a) == day_of(b)) {
                days.entry(day_of(&run[0])).or_default().push((index, start..start + run.len()));
                start += run.len();
            }
        }
        Self { batches, days }
    }

    pub fn is_empty(&self) -> bool {
        self.days.is_empty()
    }

    /// Takes out the earliest days, up to `most` of them, and encodes them.
    pub fn encode_days(&mut self, most: usize) -> Result<Vec<RowGroup>> {
        let mut compressor = Compressor::new();
        let mut groups = Vec::new();
        while groups.len() < most
            && let Some((day, places)) = self.days.pop_first()
        {
            let run =
                |(index, rows): (usize, _)| Run { batch: &self.batches.as_ref()[index], rows };
            let runs: Vec<_> = places.into_iter().map(run).collect();
            let chunks = encode_columns(&runs, &mut compressor)
                .context("cannot encode a Parquet row group")?;
            let rows = runs.iter().flat_map(|run| &run.batch.times[run.rows.clone()]);
            let times =
                rows.filter_map(Times::event_time).map(|time| (time, time)).reduce(span_of_both);
            groups.push(RowGroup { day, times, chunks });
        }
        if self.is_empty() {
            self.batches = Batches::default();
        }
        Ok(groups)
    }
}

/// One chunk for each leaf column, in file order.
fn encode_columns(runs: &[Run], compressor: &mut Compressor) -> Result<Vec<Chunk>> {
    let rows = runs.iter().map(|run| run.rows.len()).sum();
    let mut chunks = Vec::new();
    let next_leaf = |chunks: &Vec<Chunk>| PARQUET_SCHEMA.column(chunks.len());
    for columns in column_groups() {
        let (first, slot) = (&columns[0], slot(columns[0].origin));
        if let (Shape::Time, Some(field)) = (first.shape, first.field()) {
            let times = runs.iter().flat_map(|run| &run.batch.times[run.rows.clone()]);
            chunks.push(time_chunk(
                next_leaf(&chunks),
                PROPERTIES.clone(),
                times.map(|times| times.get(field)),
            )?);
        } else if !runs.iter().any(|run| run.batch.uses(slot)) {
            let zeros = vec![0; rows];
            for _ in columns.iter().flat_map(|column| leaves(column.shape, &[])) {
                let mut chunk = ChunkWriter::new(next_leaf(&chunks), compressor);
                chunk.write_keys(&zeros, &zeros, &[])?;
                chunks.push(chunk.finish(rows)?);
            }
        } else if first.repeats() {
            let (values, choices) = distinct_values(slot, runs);
            let cells = columns.iter().zip(cells(columns, &values));
            for leaf in cells.flat_map(|(column, cells)| leaves(column.shape, &cells)) {
                let mut chunk = ChunkWriter::new(next_leaf(&chunks), compressor);
                leaf.write(&choices, &mut chunk)?;
                chunks.push(chunk.finish(rows)?);
            }
        } else {
            let mut chunk = ChunkWriter::new(next_leaf(&chunks), compressor);
            chunk.write_plain(&own_values(slot, runs))?;
            chunks.push(chunk.finish(rows)?);
        }
    }
    Ok(chunks)
}

/// Each row's value in a slot whose values do not repeat.
fn own_values<'a>(slot: usize, runs: &[Run<'a>]) -> Vec<Option<&'a [u8]>> {
    let mut values = Vec::with_capacity(runs.iter().map(|run| run.rows.len()).sum());
    for Run { batch, rows } in runs {
        values.extend(
            batch.ids(slot, rows.clone()).map(|id| (id != ABSENT).then(|| batch.value(id))),
        );
    }
    values
}

/// A slot's distinct values, of which the first is the absent one, and each row's index into them.
fn distinct_values<'a>(slot: usize, runs: &[Run<'a>]) -> (Vec<Option<Value<'a>>>, Vec<u32>) {
    let mut values = vec![None];
    let mut choices = Vec::with_capacity(runs.iter().map(|run| run.rows.len()).sum());
    let mut by_text = foldhash::HashMap::default();
    // For each value number, the run it was last seen in and its index: most rows need no hash.
    let mut by_id: Vec<(u32, u32)> = Vec::new();
    for (run, Run { batch, rows }) in (1..).zip(runs) {
        by_id.resize(by_id.len().max(batch.value_count()), (0, 0));
        choices.extend(batch.ids(slot, rows.clone()).map(|id| {
            let Some(known) = by_id.get_mut(id as usize) else { return 0 };
            if known.0 != run {
                let text = batch.value(id);
                let index = by_text.entry(text).or_insert_with(|| {
                    values.push(Some(Value::scanned(text)));
                    values.len() as u32 - 1
                });
                *known = (run, *index);
            }
            known.1
        }));
    }
    (values, choices)
}

/// For each column, the part of each value that it holds.
fn cells<'a>(columns: &[Column], values: &[Option<Value<'a>>]) -> Vec<Vec<Option<Value<'a>>>> {
    let before_members = |column: &Column| match column.origin {
        Origin::Member(_, API_GROUP) => {
            let core =
                |value: Value| (value.kind() == Kind::Object).then(|| Value::scanned(b"\"\""));
            values.iter().map(|value| value.and_then(core)).collect()
        }
        Origin::Member(..) => vec![None; values.len()],
        _ => values.to_vec(),
    };
    let mut cells: Vec<_> = columns.iter().map(before_members).collect();
    if !matches!(columns[0].origin, Origin::Member(..)) {
        return cells;
    }
    for (index, value) in values.iter().enumerate() {
        for member in value.iter().flat_map(|value| value.members()) {
            let Some(column) = column_for(member.key, columns) else { continue };
            // A null `api_group` would turn the request into one for no resource.
            let is_group = matches!(columns[column].origin, Origin::Member(_, API_GROUP));
            if !is_group || member.value.kind() == Kind::String {
                cells[column][index] = Some(member.value);
            }
        }
    }
    cells
}
