//! Reads a file of format 1, fetching only the row groups and columns that are needed.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use parquet::basic::{Compression, Type};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::SchemaDescriptor;

use super::assemble::json_format;
use super::checksums::{CREATOR, Footer};
use super::decode::{JsonFormat, Table, TableReader, Window, panic_as_error};
use super::foreign::{FetchedGroup, ForeignTables};
use super::prune::{RECEIVED_TIME, RowFilter, STAGE_TIME, group_may_match, times_of};
use super::row_group::PARQUET_SCHEMA;
use super::rows::{Fingerprint, Times};
use super::schema::{COLUMNS, FORMAT, FORMAT_KEY, index_of};
use super::selected::{OwnTables, SelectedRows, Tables};
use super::stored::RandomAccess;
use crate::pipeline::{BLOCK_BYTES, BodyUse};
use crate::select::{Selector, Selectors};

const AUDIT_ID: usize = index_of("audit_id");
const BODIES: [usize; 2] = [index_of("request_object"), index_of("response_object")];

/// Only selectors read the column of codes, since `response_status` has the code too.
const CODE: usize = index_of("response_code");

/// The selectors' columns are decoded so many rows at a time.
const ROWS_TO_TEST: usize = 8192;

/// A table keeps the pages of its rows in memory, so they lie within about this much of the file.
const TABLE_SPAN_BYTES: usize = 8 << 20;

/// Roughly the bytes that an event has in JSON beyond its size in columns.
const REPEATED_BYTES: usize = 800;

#[derive(Debug, thiserror::Error)]
pub enum UnreadableFile {
    #[error("it is a Parquet file, but not of audit events as audit-proc writes them")]
    Foreign,
    #[error(
        "it has Parquet format {0:?}, and this audit-proc reads format {FORMAT}; use a newer one"
    )]
    Newer(String),
    #[error("it is compressed with {0}; write it with Snappy, gzip, LZ4 or zstd")]
    Codec(&'static str),
}

pub struct ParquetFile {
    stored: Box<dyn RandomAccess>,
    metadata: ParquetMetaData,
    /// For each of [`COLUMNS`], its leaves among all of the file.
    leaves: Vec<Range<usize>>,
    /// Whether audit-proc has written it, so that it has our types and encodings.
    is_own: bool,
    /// The checksums by row group and then by column. The earliest files and rewritten ones have
    /// none.
    chunk_checksums: Option<Vec<u32>>,
}

impl ParquetFile {
    pub fn open(stored: Box<dyn RandomAccess>) -> Result<Self> {
        let Footer { thrift, chunk_checksums } = Footer::read(&*stored)?;
        let metadata = panic_as_error(|| ParquetMetaDataReader::decode_metadata(&thrift))?;

        let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let format = pairs.find(|pair| pair.key == FORMAT_KEY).and_then(|pair| pair.value.clone());
        if let Some(format) = format.filter(|format| format != FORMAT) {
            return Err(UnreadableFile::Newer(format).into());
        }
        // A file that an engine has rewritten has the columns, but perhaps not the footer's key.
        let (facts, schema) = (metadata.file_metadata(), metadata.file_metadata().schema_descr());
        let leaves = COLUMNS.iter().map(|column| leaves_of(column.name, schema));
        let leaves = Option::from_iter(leaves).ok_or(UnreadableFile::Foreign)?;
        let is_own = facts.created_by().is_some_and(|name| name.starts_with(CREATOR))
            && layout_of(schema).eq(layout_of(&PARQUET_SCHEMA));
        for chunk in metadata.row_groups().iter().flat_map(|group| group.columns()) {
            match chunk.compression() {
                Compression::BROTLI(_) => bail!(UnreadableFile::Codec("Brotli")),
                Compression::LZO => bail!(UnreadableFile::Codec("LZO")),
                _ => {}
            }
        }
        Ok(Self { stored, metadata, leaves, is_own, chunk_checksums })
    }

    /// Whether audit-proc has written it, so that its events give back all that it holds.
    pub fn is_as_written(&self) -> bool {
        self.is_own
    }

    pub fn row_groups(&self) -> usize {
        self.metadata.num_row_groups()
    }

    pub fn rows_in(&self, group: usize) -> u64 {
        self.metadata.row_group(group).num_rows().try_into().unwrap_or(0)
    }

    /// The earliest and the latest event time of a row group, if the footer tells them.
    pub fn times_in(&self, group: usize) -> Option<(i64, i64)> {
        times_of(self.metadata.row_group(group))
    }

    /// The time and the key of each row's fingerprint, which three columns are enough for.
    pub fn keys_in(&self, group: usize) -> Result<Vec<Fingerprint>> {
        let mut keys = Vec::new();
        self.for_each_table(group, vec![AUDIT_ID, RECEIVED_TIME, STAGE_TIME], |table, rows| {
            keys.extend((0..rows.len()).map(|row| {
                let time = |column| table.number(column, row);
                let times = Times::new(time(RECEIVED_TIME), time(STAGE_TIME));
                Fingerprint::of_id_and_times(table.string(AUDIT_ID, row).unwrap_or_default(), times)
            }));
            Ok(())
        })?;
        Ok(keys)
    }

    pub fn read(
        &self,
        group: usize,
        selectors: &Selectors,
        body_use: BodyUse,
    ) -> Result<SelectedRows> {
        let (all, facts) = (self.rows_in(group) as usize, self.metadata.row_group(group));
        let has_values = facts.columns().iter().any(|chunk| chunk.num_values() != 0);
        ensure!(all > 0 || !has_values, "it has values, but no rows");
        let may_match =
            all > 0 && group_may_match(facts, selectors) && self.may_have_id(group, selectors)?;
        let runs = if may_match { self.select(group, selectors)? } else { Vec::new() };
        let selected: usize = runs.iter().map(Range::len).sum();
        let pruned = (all - selected) as u64;
        if selected == 0 {
            return Ok(SelectedRows { pruned, ..SelectedRows::default() });
        }

        // Without checksums, only a look at each body shows damage to it.
        let body_use = if self.chunk_checksums.is_some() { body_use } else { BodyUse::Copied };
        let is_ignored = |column: &usize| body_use == BodyUse::Ignored && BODIES.contains(column);
        let columns = (0..COLUMNS.len()).filter(|column| *column != CODE && !is_ignored(column));
        let json_format = |column, leaf| JsonFormat {
            trusts_objects: body_use == BodyUse::Inspected && BODIES.contains(&column),
            ..json_format(column, leaf)
        };
        let window = self.fetch(group, &self.with_leaves(0..COLUMNS.len()))?;
        let row_bytes = REPEATED_BYTES + facts.total_byte_size().unsigned_abs() as usize / all;
        let (columns, table_rows) = (self.with_leaves(columns), 1 + 2 * BLOCK_BYTES / row_bytes);
        let tables = match self.is_own {
            true => Tables::Own(OwnTables {
                reader: TableReader::new(&window, facts, &columns, json_format, selected)?,
                runs: runs.into(),
                table_rows,
                table_span: 1 + TABLE_SPAN_BYTES / row_bytes,
            }),
            false => {
                let fetched = FetchedGroup { metadata: &self.metadata, group, window };
                Tables::Foreign(ForeignTables::new(&fetched, &columns, &runs, table_rows)?.into())
            }
        };
        Ok(SelectedRows { tables: Some(tables), pruned, ..SelectedRows::default() })
    }

    fn with_leaves(&self, columns: impl IntoIterator<Item = usize>) -> Vec<(usize, Range<usize>)> {
        columns.into_iter().map(|column| (column, self.leaves[column].clone())).collect()
    }

    /// Asks the bloom filter of the audit IDs, if there is one. Whatever is wrong with it, the
    /// column itself still gives the answer.
    fn may_have_id(&self, group: usize, selectors: &Selectors) -> Result<bool> {
        let Some(ids) = selectors.audit_id.only_literals() else { return Ok(true) };
        let (leaf, groups) = (self.leaves[AUDIT_ID].start, self.metadata.row_groups());
        let place = groups[group].columns().get(leaf).and_then(|chunk| {
            let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
            let end = start + u64::try_from(chunk.bloom_filter_length()?).ok()?;
            let has_strings = chunk.column_type() == Type::BYTE_ARRAY;
            (has_strings && end <= self.stored.size()).then_some(start..end)
        });
        let Some(place) = place else { return Ok(true) };
        let bytes = self.stored.read_range(place)?;
        if let Some(checksums) = &self.chunk_checksums {
            // The filters' checksums follow those of all chunks.
            let earlier = groups[..group].iter().flat_map(|earlier| earlier.columns());
            let earlier = earlier.chain(&groups[group].columns()[..leaf]);
            let index = groups.len() * groups[group].num_columns()
                + earlier.filter(|chunk| chunk.bloom_filter_offset().is_some()).count();
            if checksums.get(index) != Some(&crc32fast::hash(&bytes)) {
                return Ok(true);
            }
        }
        let has_one = || Sbbf::from_bytes(&bytes).map(|it| ids.iter().any(|&id| it.check(id)));
        let may_have = panic_as_error(has_one).unwrap_or(true);
        if !may_have {
            selectors.note_unseen_miss(Selector::AuditId);
        }
        Ok(may_have)
    }

    /// The rows that may match, in order.
    fn select(&self, group: usize, selectors: &Selectors) -> Result<Vec<Range<usize>>> {
        let all = self.rows_in(group) as usize;
        let mut filter = RowFilter::new(selectors);
        let columns = filter.columns();
        if columns.is_empty() {
            return Ok(Vec::from_iter(std::iter::once(0..all)));
        }
        let mut runs: Vec<Range<usize>> = Vec::new();
        self.for_each_table(group, columns, |table, rows| {
            for row in filter.rows_that_may_match(table, rows.len())? {
                let row = rows.start + row as usize;
                match runs.last_mut().filter(|last| last.end == row) {
                    Some(last) => last.end += 1,
                    None => runs.push(row..row + 1),
                }
            }
            Ok(())
        })?;
        Ok(runs)
    }

    /// Decodes some columns of all rows, and gives `take` each table with the rows that it has.
    fn for_each_table(
        &self,
        group: usize,
        columns: Vec<usize>,
        mut take: impl FnMut(&Table, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (all, columns) = (self.rows_in(group) as usize, self.with_leaves(columns));
        let (window, facts) = (self.fetch(group, &columns)?, self.metadata.row_group(group));
        if !self.is_own {
            let (fetched, mut start) =
                (FetchedGroup { metadata: &self.metadata, group, window }, 0);
            let rows = Vec::from_iter(std::iter::once(0..all));
            let mut tables = ForeignTables::new(&fetched, &columns, &rows, ROWS_TO_TEST)?;
            while let Some((table, length)) = tables.next_table()? {
                take(&table, start..start + length)?;
                start += length;
            }
            return Ok(());
        }
        let mut tables =
            TableReader::new(&window, facts, &columns, |_, _| JsonFormat::default(), 0)?;
        (0..all).step_by(ROWS_TO_TEST).try_for_each(|start| {
            let rows = start..all.min(start + ROWS_TO_TEST);
            take(&tables.read(std::slice::from_ref(&rows))?, rows)
        })
    }

    /// Fetches the span of these columns in one read, since on S3 each read is a request, and
    /// checks them.
    fn fetch(&self, group: usize, columns: &[(usize, Range<usize>)]) -> Result<Window> {
        let chunks = self.metadata.row_group(group).columns();
        let mut wanted = Vec::new();
        for leaf in columns.iter().flat_map(|(_, leaves)| leaves.clone()) {
            let chunk = chunks.get(leaf).context("a column is missing")?;
            let offset =
                u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()))?;
            wanted.push((leaf, offset..offset + u64::try_from(chunk.compressed_size())?));
        }
        let start = wanted.iter().map(|(_, place)| place.start).min().unwrap_or(u64::MAX);
        let end = wanted.iter().map(|(_, place)| place.end).max().unwrap_or(0);
        ensure!(start <= end && end <= self.stored.size(), "a column lies outside the file");
        let bytes = self.stored.read_range(start..end)?;
        let window = Window { start, bytes, has_own_pages: self.chunk_checksums.is_some() };

        if let Some(checksums) = &self.chunk_checksums {
            for (leaf, place) in wanted {
                let pages = window.get_bytes(place.start, (place.end - place.start) as usize)?;
                ensure!(
                    checksums.get(group * chunks.len() + leaf) == Some(&crc32fast::hash(&pages)),
                    "the column {} has a wrong checksum",
                    chunks[leaf].column_path()
                );
            }
        }
        Ok(window)
    }
}

/// An engine that rewrites a file may change the order of the columns.
fn leaves_of(name: &str, schema: &SchemaDescriptor) -> Option<Range<usize>> {
    let root = schema.root_schema().get_fields().iter().position(|field| field.name() == name)?;
    let is_own = |leaf: &usize| schema.get_column_root_idx(*leaf) == root;
    let first = (0..schema.num_columns()).find(is_own)?;
    Some(first..first + (first..schema.num_columns()).take_while(is_own).count())
}

/// What our decoders rely on in each leaf of a schema.
fn layout_of(schema: &SchemaDescriptor) -> impl Iterator<Item = (&str, Type, i16, i16)> {
    schema.columns().iter().map(|leaf| {
        (&*leaf.path().parts()[0], leaf.physical_type(), leaf.max_rep_level(), leaf.max_def_level())
    })
}
