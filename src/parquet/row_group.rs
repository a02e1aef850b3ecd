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

use super::aids::{self, AidsSummary, Callers};
use super::checksums;
use super::chunk::{ChunkWriter, ColumnChunk, Compressor, PageContent, time_chunk};
use super::leaf::leaves;
use super::rows::{BatchRows, Generations, Renumbering, Rows, Times, pages, slot};
use super::schema::{COLUMNS, ColumnOrigin, ColumnShape, FORMAT, FORMAT_KEY, column_groups};
use crate::event::EventKey;

pub(super) static PARQUET_SCHEMA: LazyLock<SchemaDescriptor> = LazyLock::new(|| {
    let columns: String =
        COLUMNS.iter().map(|column| declaration(column.name, column.shape)).collect();
    // The root has had this name since the first release.
    let root = parse_message_type(&format!("message arrow_schema {{ {columns} }}"));
    SchemaDescriptor::new(Arc::new(root.expect("the declarations are valid")))
});

/// A nullable column in Parquet's schema language.
fn declaration(name: &str, shape: ColumnShape) -> String {
    let map_of = |values| {
        let entry = format!("required binary key (STRING); {}", declaration("value", values));
        format!("optional group {name} (MAP) {{ repeated group key_value {{ {entry} }} }}")
    };
    match shape {
        ColumnShape::Text | ColumnShape::Json => format!("optional binary {name} (STRING);"),
        ColumnShape::TextList => {
            let element = declaration("element", ColumnShape::Text);
            format!("optional group {name} (LIST) {{ repeated group list {{ {element} }} }}")
        }
        ColumnShape::TextMap => map_of(ColumnShape::Text),
        ColumnShape::ListMap => map_of(ColumnShape::TextList),
        ColumnShape::Int => format!("optional int32 {name};"),
        ColumnShape::Time => format!("optional int64 {name} (TIMESTAMP(MICROS, true));"),
        ColumnShape::Bytes => format!("optional binary {name};"),
    }
}

/// The parquet crate's settings for the footer, and for the columns of times.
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
    /// The day of the rows, in days since 1970.
    pub day: i64,
    /// The earliest and the latest event time, in microseconds.
    pub times: Option<(i64, i64)>,
    pub(super) chunks: Vec<ColumnChunk>,
    pub(super) aids: (Vec<u8>, AidsSummary),
}

impl RowGroup {
    pub fn bytes(&self) -> u64 {
        self.chunks.iter().map(ColumnChunk::bytes).sum::<u64>() + self.aids.0.len() as u64
    }
}

/// The shortest span of time that covers two others.
pub fn span_of_both(one: (i64, i64), other: (i64, i64)) -> (i64, i64) {
    (one.0.min(other.0), one.1.max(other.1))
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
        let batches = self.batches.as_ref();
        let generations = Generations::of(batches);
        let mut renumbering = Renumbering::new(&generations);
        while groups.len() < most
            && let Some((day, places)) = self.days.pop_first()
        {
            let run =
                |(batch_index, rows)| BatchRows { batch: &batches[batch_index], batch_index, rows };
            let runs: Vec<_> = places.into_iter().map(run).collect();
            let (chunks, callers) = encode_columns(&runs, &mut renumbering, &mut compressor)
                .context("cannot encode a Parquet row group")?;
            let rows = runs.iter().flat_map(|run| &run.batch.times[run.rows.clone()]);
            let times =
                rows.filter_map(Times::event_time).map(|time| (time, time)).reduce(span_of_both);
            let aids = aids::encode(
                &runs,
                &callers,
                chunks.iter().map(ColumnChunk::bytes).sum(),
                &mut compressor,
            )?;
            groups.push(RowGroup { day, times, chunks, aids });
        }
        if self.is_empty() {
            self.batches = Batches::default();
        }
        Ok(groups)
    }
}

/// One chunk for each leaf column, in file order, and what the aids need of them.
fn encode_columns<'a>(
    runs: &[BatchRows],
    renumbering: &mut Renumbering<'a>,
    compressor: &mut Compressor,
) -> Result<(Vec<ColumnChunk>, Callers<'a>)> {
    let (mut chunks, mut callers) = (Vec::new(), Callers::default());
    let next_leaf = |chunks: &Vec<ColumnChunk>| PARQUET_SCHEMA.column(chunks.len());
    for columns in column_groups() {
        let first = &columns[0];
        if let (ColumnShape::Time, Some(field)) = (first.shape, first.field()) {
            let times = runs.iter().flat_map(|run| &run.batch.times[run.rows.clone()]);
            chunks.push(time_chunk(
                next_leaf(&chunks),
                PROPERTIES.clone(),
                times.map(|times| times.get(field)),
            )?);
        } else if first.repeats() {
            let distinct = renumbering.distinct_values(slot(first.origin), runs);
            for leaf in leaves(columns, &distinct.values) {
                chunks.push(
                    leaf.write(&distinct.rows, ChunkWriter::new(next_leaf(&chunks), compressor))?,
                );
            }
            match first.field() {
                Some(EventKey::User) => callers.users = distinct,
                Some(EventKey::Verb) => callers.verbs = distinct,
                _ => {}
            }
        } else {
            let chunk = ChunkWriter::new(next_leaf(&chunks), compressor);
            chunks.push(plain_chunk(first.origin, runs, chunk)?);
        }
    }
    Ok((chunks, callers))
}

/// A column whose values do not repeat.
fn plain_chunk(
    origin: ColumnOrigin,
    runs: &[BatchRows],
    mut chunk: ChunkWriter,
) -> Result<ColumnChunk> {
    let rows = runs.iter().map(|run| run.rows.len()).sum();
    let runs = runs.iter().map(|run| (&run.batch.plain[slot(origin)], run.rows.clone()));
    let is_audit_id = origin == ColumnOrigin::Whole(EventKey::AuditId);
    let content = if is_audit_id { PageContent::AuditIds } else { PageContent::Bodies };
    for page in pages(runs.clone(), content.page_bytes()) {
        chunk.write_plain(&page, content)?;
    }
    let mut ids = Vec::new();
    if is_audit_id {
        ids.extend(runs.flat_map(|(values, rows)| rows.filter_map(|row| values.value(row))));
        ids.dedup();
        chunk.add_bloom_filter(ids.iter().copied(), rows);
    }
    chunk.finish(rows, ids.into_iter())
}
