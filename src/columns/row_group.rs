//! Joins batches of rows into encoded and compressed row groups.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, BinaryViewBuilder, TimestampMicrosecondArray};
use arrow::datatypes::Field as ArrowField;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use super::arrays::Distinct;
use super::rows::{ABSENT, Row, Rows, slot};
use super::schema::{API_GROUP, COLUMNS, Column, FORMAT, FORMAT_KEY, Origin, SCHEMA, Shape};
use crate::event::Field;
use crate::json::{Kind, Value};

/// Rows are handed to the Parquet writer in slices that stay in the cache.
const ROWS_AT_A_TIME: usize = 4096;

static PROPERTIES: LazyLock<Arc<WriterProperties>> = LazyLock::new(|| {
    let zstd = |level| Compression::ZSTD(ZstdLevel::try_new(level).unwrap_or_default());
    let mut properties = WriterProperties::builder()
        .set_created_by(concat!("audit-proc version ", env!("CARGO_PKG_VERSION")).to_owned())
        .set_key_value_metadata(Some(vec![KeyValue::new(FORMAT_KEY.to_owned(), FORMAT.to_owned())]))
        .set_compression(zstd(1))
        .set_write_batch_size(ROWS_AT_A_TIME)
        .set_data_page_row_count_limit(usize::MAX)
        .set_dictionary_page_size_limit(16 << 20)
        .set_statistics_enabled(EnabledStatistics::None);
    for column in &COLUMNS {
        let path = || ColumnPath::from(column.name);
        if !column.repeats() {
            properties = properties.set_column_dictionary_enabled(path(), false);
        }
        if matches!(column.shape, Shape::Time | Shape::Int) {
            properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::Chunk);
        }
        if column.shape == Shape::Time {
            properties = properties.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    Arc::new(properties.build())
});

/// Starts a file of format 1.
pub fn file_writer<W: Write + Send>(out: W) -> Result<SerializedFileWriter<W>> {
    let schema = ArrowSchemaConverter::new().convert(&SCHEMA)?;
    Ok(SerializedFileWriter::new(out, schema.root_schema_ptr(), PROPERTIES.clone())?)
}

pub struct RowGroup {
    /// In days since 1970.
    pub day: i64,
    chunks: Vec<ArrowColumnChunk>,
}

impl RowGroup {
    pub fn bytes(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.close().bytes_written).sum()
    }

    pub fn append_to<W: Write + Send>(self, file: &mut SerializedFileWriter<W>) -> Result<()> {
        let mut group = file.next_row_group()?;
        for chunk in self.chunks {
            chunk.append_to_row_group(&mut group)?;
        }
        group.close()?;
        Ok(())
    }
}

/// The rows of one row group, in order, each with the index of its batch.
type Picked<'a> = [(usize, &'a Row)];

/// Makes one row group of all the rows, or one for each day among them.
pub fn encode_row_groups(batches: &[Rows], by_day: bool) -> Result<Vec<RowGroup>> {
    let mut days: BTreeMap<i64, Vec<(usize, &Row)>> = BTreeMap::new();
    for (index, batch) in batches.iter().enumerate() {
        for run in batch.rows.chunk_by(|a, b| !by_day || a.day() == b.day()) {
            let day = if by_day { run[0].day() } else { 0 };
            days.entry(day).or_default().extend(run.iter().map(|row| (index, row)));
        }
    }
    let factory = ArrowRowGroupWriterFactory::try_new(&file_writer(io::sink())?, SCHEMA.clone())?;
    let encode = |(day, rows): (i64, Vec<_>)| {
        let mut out =
            Chunks { writers: factory.create_column_writers(0)?.into_iter(), done: Vec::new() };
        for columns in COLUMNS.chunk_by(|a, b| a.field().is_some() && a.field() == b.field()) {
            match columns[0].origin {
                Origin::Whole(field) if columns[0].shape == Shape::Time => {
                    write_times(field, &rows, &mut out)?
                }
                _ if columns[0].repeats() => write_repeating(columns, batches, &rows, &mut out)?,
                origin => write_unique(slot(origin), batches, &rows, &mut out)?,
            }
        }
        Ok(RowGroup { day, chunks: out.done })
    };
    days.into_iter().map(encode).collect()
}

/// Takes the columns in file order.
struct Chunks {
    writers: std::vec::IntoIter<ArrowColumnWriter>,
    done: Vec<ArrowColumnChunk>,
}

impl Chunks {
    fn write_column<T>(
        &mut self,
        rows: &[T],
        array_of: impl Fn(&[T]) -> Result<ArrayRef>,
    ) -> Result<()> {
        let mut writers = Vec::new();
        for slice in rows.chunks(ROWS_AT_A_TIME) {
            let array = array_of(slice)?;
            let leaves =
                compute_leaves(&ArrowField::new("", array.data_type().clone(), true), &array)?;
            if writers.is_empty() {
                writers.extend(self.writers.by_ref().take(leaves.len()));
            }
            for (writer, leaf) in writers.iter_mut().zip(&leaves) {
                writer.write(leaf)?;
            }
        }
        for writer in writers {
            self.done.push(writer.close().context("cannot encode a Parquet column")?);
        }
        Ok(())
    }
}

fn write_times(field: Field, rows: &Picked, out: &mut Chunks) -> Result<()> {
    out.write_column(rows, |rows| {
        let times: TimestampMicrosecondArray =
            rows.iter().map(|(_, row)| row.time(field)).collect();
        Ok(Arc::new(times.with_timezone("UTC")))
    })
}

/// The array points into the batches, so bodies are not copied on their way to the writer.
fn write_unique(slot: usize, batches: &[Rows], rows: &Picked, out: &mut Chunks) -> Result<()> {
    out.write_column(rows, |rows| {
        let mut views = BinaryViewBuilder::with_capacity(rows.len());
        for run in rows.chunk_by(|a, b| a.0 == b.0) {
            let Rows { bytes, bounds, .. } = &batches[run[0].0];
            let block = views.append_block(bytes.clone());
            for (_, row) in run {
                match row.values[slot] {
                    ABSENT => views.append_null(),
                    id => {
                        let (start, end) = (bounds[id as usize], bounds[id as usize + 1]);
                        views.try_append_view(block, start, end - start)?;
                    }
                }
            }
        }
        Ok(Arc::new(views.finish()))
    })
}

/// Writes the columns that come from one field.
fn write_repeating(
    columns: &[Column],
    batches: &[Rows],
    rows: &Picked,
    out: &mut Chunks,
) -> Result<()> {
    let (values, choices) = distinct_values(slot(columns[0].origin), batches, rows);
    for (column, cells) in columns.iter().zip(cells(columns, &values)) {
        let distinct = Distinct::parse(column.shape, &cells);
        out.write_column(&choices, |choices| Ok(distinct.expand(choices)?))?;
    }
    Ok(())
}

/// A slot's distinct values, of which the first is the absent one, and each row's index into them.
fn distinct_values<'a>(
    slot: usize,
    batches: &'a [Rows],
    rows: &Picked,
) -> (Vec<Option<Value<'a>>>, Vec<u32>) {
    let mut values = vec![None];
    let mut by_text = foldhash::HashMap::default();
    // For each value number, the batch it was last seen in and its index: most rows need no hash.
    let mut by_id: Vec<(usize, u32)> = Vec::new();
    let choice = |&(batch, row): &(usize, &Row)| {
        let id = row.values[slot];
        if id == ABSENT {
            return 0;
        }
        if by_id.len() <= id as usize {
            by_id.resize(id as usize + 1, (usize::MAX, 0));
        }
        let known = &mut by_id[id as usize];
        if known.0 != batch {
            let text = batches[batch].value(id);
            let index = by_text.entry(text).or_insert_with(|| {
                values.push(Some(Value::scanned(text)));
                values.len() as u32 - 1
            });
            *known = (batch, *index);
        }
        known.1
    };
    let choices = rows.iter().map(choice).collect();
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
            let found = columns.iter().position(|column| match column.origin {
                Origin::Member(_, API_GROUP) => {
                    member.key.is(API_GROUP) && member.value.kind() == Kind::String
                }
                Origin::Member(_, key) => member.key.is(key),
                _ => false,
            });
            if let Some(column) = found {
                cells[column][index] = Some(member.value);
            }
        }
    }
    cells
}
