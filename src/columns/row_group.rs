//! Joins batches of rows into encoded and compressed row groups.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, TimestampMicrosecondBuilder, new_null_array};
use arrow::datatypes::{DataType, Field as ArrowField};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, SchemaDescriptor};

use super::arrays::Distinct;
use super::plain::{PlainChunk, PlainWriter};
use super::rows::{ABSENT, Rows, Times, slot};
use super::schema::{
    API_GROUP, COLUMNS, Column, FORMAT, FORMAT_KEY, Origin, SCHEMA, Shape, column_for,
    column_groups,
};
use crate::event::Field;
use crate::json::{Kind, Value};

/// Rows are handed to the Parquet writer in slices that stay in the cache.
const ROWS_AT_A_TIME: usize = 4096;

static PROPERTIES: LazyLock<Arc<WriterProperties>> = LazyLock::new(|| {
    let mut properties = WriterProperties::builder()
        .set_created_by(concat!("audit-proc version ", env!("CARGO_PKG_VERSION")).to_owned())
        .set_key_value_metadata(Some(vec![KeyValue::new(FORMAT_KEY.to_owned(), FORMAT.to_owned())]))
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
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
    chunks: Vec<Chunk>,
}

enum Chunk {
    Arrow(ArrowColumnChunk),
    Plain(PlainChunk),
}

impl RowGroup {
    pub fn bytes(&self) -> u64 {
        let bytes = |chunk: &Chunk| match chunk {
            Chunk::Arrow(chunk) => chunk.close().bytes_written,
            Chunk::Plain(chunk) => chunk.summary.bytes_written,
        };
        self.chunks.iter().map(bytes).sum()
    }

    pub fn append_to<W: Write + Send>(self, file: &mut SerializedFileWriter<W>) -> Result<()> {
        let mut group = file.next_row_group()?;
        for chunk in self.chunks {
            match chunk {
                Chunk::Arrow(chunk) => chunk.append_to_row_group(&mut group)?,
                Chunk::Plain(chunk) => group.append_column(&chunk.pages, chunk.summary)?,
            }
        }
        group.close()?;
        Ok(())
    }
}

/// Rows that follow each other in one batch.
struct Run<'a> {
    batch: &'a Rows,
    rows: Range<usize>,
}

/// Makes one row group of all the rows, or one for each day among them.
pub fn encode_row_groups(batches: &[Rows], by_day: bool) -> Result<Vec<RowGroup>> {
    let day_of = |times: &Times| if by_day { times.day() } else { 0 };
    let mut days: BTreeMap<i64, Vec<Run>> = BTreeMap::new();
    for batch in batches {
        let mut start = 0;
        for run in batch.times.chunk_by(|a, b| day_of(a) == day_of(b)) {
            days.entry(day_of(&run[0]))
                .or_default()
                .push(Run { batch, rows: start..start + run.len() });
            start += run.len();
        }
    }
    let file = file_writer(io::sink())?;
    let factory = ArrowRowGroupWriterFactory::try_new(&file, SCHEMA.clone())?;
    let mut plain = PlainWriter::new()?;
    let encode = |(day, runs): (i64, Vec<Run>)| {
        let mut out = Chunks {
            rows: runs.iter().map(|run| run.rows.len()).sum(),
            schema: file.schema_descr(),
            writers: factory.create_column_writers(0)?.into_iter(),
            plain: &mut plain,
            done: Vec::new(),
        };
        encode_columns(&runs, &mut out).context("cannot encode a Parquet row group")?;
        Ok(RowGroup { day, chunks: out.done })
    };
    days.into_iter().map(encode).collect()
}

fn encode_columns(runs: &[Run], out: &mut Chunks) -> Result<()> {
    for columns in column_groups() {
        let (first, slot) = (&columns[0], slot(columns[0].origin));
        match first.origin {
            Origin::Whole(field) if first.shape == Shape::Time => {
                out.write_column([Ok(times(field, runs, out.rows))])?;
            }
            _ if !runs.iter().any(|run| run.batch.uses(slot)) => {
                columns.iter().try_for_each(|column| out.write_nulls(column))?;
            }
            _ if first.repeats() => write_repeating(columns, slot, runs, out)?,
            _ => out.write_plain(slot, runs)?,
        }
    }
    Ok(())
}

/// Takes the columns in file order.
struct Chunks<'a> {
    rows: usize,
    schema: &'a SchemaDescriptor,
    writers: std::vec::IntoIter<ArrowColumnWriter>,
    plain: &'a mut PlainWriter,
    done: Vec<Chunk>,
}

impl Chunks<'_> {
    fn write_plain(&mut self, slot: usize, runs: &[Run]) -> Result<()> {
        let mut values = Vec::with_capacity(self.rows);
        for Run { batch, rows } in runs {
            values.extend(
                batch.ids(slot, rows.clone()).map(|id| (id != ABSENT).then(|| batch.value(id))),
            );
        }
        drop(self.writers.next());
        let chunk = self.plain.write(self.schema.column(self.done.len()), &values)?;
        self.done.push(Chunk::Plain(chunk));
        Ok(())
    }

    fn write_column(&mut self, pieces: impl IntoIterator<Item = Result<ArrayRef>>) -> Result<()> {
        let mut writers = Vec::new();
        for array in pieces {
            let array = array?;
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
            self.done.push(Chunk::Arrow(writer.close()?));
        }
        Ok(())
    }

    fn write_nulls(&mut self, column: &Column) -> Result<()> {
        self.write_column([Ok(new_null_array(&column.shape.data_type(&DataType::Utf8), self.rows))])
    }
}

fn times(field: Field, runs: &[Run], rows: usize) -> ArrayRef {
    let mut times = TimestampMicrosecondBuilder::with_capacity(rows).with_timezone("UTC");
    for Run { batch, rows } in runs {
        times.extend(batch.times[rows.clone()].iter().map(|times| times.get(field)));
    }
    Arc::new(times.finish())
}

/// Writes the columns that come from one field.
fn write_repeating(columns: &[Column], slot: usize, runs: &[Run], out: &mut Chunks) -> Result<()> {
    let (values, choices) = distinct_values(slot, runs);
    for (column, cells) in columns.iter().zip(cells(columns, &values)) {
        if cells.iter().all(Option::is_none) {
            out.write_nulls(column)?;
            continue;
        }
        let distinct = Distinct::parse(column.shape, &cells);
        // The writer remembers a dictionary's entries only if it gets at least as many rows.
        let piece = ROWS_AT_A_TIME.max(4 * cells.len());
        out.write_column(choices.chunks(piece).map(|choices| Ok(distinct.expand(choices)?)))?;
    }
    Ok(())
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
