//! Reads a file of format 1, fetching only the row groups and columns that are needed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parquet::basic::{Compression, Type};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;

use super::assemble::{ClusterRows, spelling};
use super::checksums::Footer;
use super::decode::{Placement, Spelling, Table, TableReader, Window, panic_as_error};
use super::prune::{RECEIVED_TIME, RowFilter, STAGE_TIME, group_may_match, times_of};
use super::rows::{Fingerprint, Times};
use super::schema::{COLUMNS, FORMAT, FORMAT_KEY, index_of};
use super::stored::Stored;
use crate::pipeline::{BLOCK_BYTES, BodyUse};
use crate::select::{Selector, Selectors};

const AUDIT_ID: usize = index_of("audit_id");
const BODIES: [usize; 2] = [index_of("request_object"), index_of("response_object")];

/// Only selectors read it, since `response_status` has the code too.
const CODE: usize = index_of("response_code");

/// The selectors' columns are decoded so many rows at a time.
const ROWS_TO_TEST: usize = 8192;

/// To decode fewer rows than this is quicker than to pass over them.
const SHORTEST_SKIP: usize = 24;

/// A table keeps the pages of its rows in memory, so they lie within about this much of the file.
const TABLE_SPAN_BYTES: usize = 8 << 20;

/// Roughly what an event has in JSON beyond its size in columns.
const REPEATED_BYTES: usize = 800;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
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
    stored: Box<dyn Stored>,
    metadata: ParquetMetaData,
    /// By their index in [`COLUMNS`].
    placements: Vec<Placement>,
    /// By row group and then by column. Files of release 0.1 and rewritten ones have none.
    chunk_checksums: Option<Vec<u32>>,
}

/// The rows of one row group that may match.
#[derive(Default)]
pub struct SelectedRows {
    tables: Option<TableReader>,
    /// The rows that are still to be decoded, in order.
    runs: VecDeque<Range<usize>>,
    /// The most selected rows that a table may have.
    table_rows: usize,
    /// How far apart in the row group they may lie.
    table_span: usize,
    /// What has been decoded and not yet taken.
    decoded: VecDeque<ClusterRows>,
    /// The rows that were ruled out.
    pub pruned: u64,
}

impl SelectedRows {
    /// Up to about two blocks' worth.
    pub fn next_rows(&mut self) -> Result<Option<ClusterRows>> {
        if self.decoded.is_empty() && !self.runs.is_empty() {
            let (runs, rows) = self.plan_table();
            let tables = self.tables.as_mut().expect("there is a reader while there are runs");
            let (table, mut rest) = (Arc::new(tables.read(&runs)?), &rows[..]);
            while !rest.is_empty() {
                self.decoded.push_back(ClusterRows::take_from(&table, &mut rest)?);
            }
        }
        Ok(self.decoded.pop_front())
    }

    /// Which rows of the row group to decode next, and which rows of that table are selected.
    fn plan_table(&mut self) -> (Vec<Range<usize>>, Vec<u32>) {
        let (mut decoded, mut selected) = (Vec::<Range<usize>>::new(), Vec::new());
        let (span_end, mut table_length) = (self.runs[0].start + self.table_span, 0);
        while selected.len() < self.table_rows
            && let Some(left) = self.runs.front_mut().filter(|run| run.start < span_end)
        {
            let run = left.start..left.end.min(left.start + self.table_rows - selected.len());
            left.start = run.end;
            self.runs.pop_front_if(|left| left.start == left.end);
            match decoded.last_mut().filter(|last| run.start - last.end < SHORTEST_SKIP) {
                Some(last) => {
                    table_length += run.start - last.end;
                    last.end = run.end;
                }
                None => decoded.push(run.clone()),
            }
            selected.extend(table_length as u32..(table_length + run.len()) as u32);
            table_length += run.len();
        }
        (decoded, selected)
    }
}

impl ParquetFile {
    pub fn open(stored: Box<dyn Stored>) -> Result<Self> {
        let Footer { thrift, chunk_checksums } = Footer::read(&*stored)?;
        let metadata = panic_as_error(|| ParquetMetaDataReader::decode_metadata(&thrift))?;

        let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let format = pairs.find(|pair| pair.key == FORMAT_KEY).and_then(|pair| pair.value.clone());
        if let Some(format) = format.filter(|format| format != FORMAT) {
            return Err(Unreadable::Newer(format).into());
        }
        // A file that an engine has rewritten has the columns, but perhaps not the footer's key.
        let placements = Placement::of_all(metadata.file_metadata().schema_descr());
        let placements = placements.ok_or(Unreadable::Foreign)?;
        for chunk in metadata.row_groups().iter().flat_map(|group| group.columns()) {
            match chunk.compression() {
                Compression::BROTLI(_) => bail!(Unreadable::Codec("Brotli")),
                Compression::LZO => bail!(Unreadable::Codec("LZO")),
                _ => {}
            }
        }
        Ok(Self { stored, metadata, placements, chunk_checksums })
    }

    /// Whether audit-proc has written it, so that its events give back all that it holds.
    pub fn is_as_written(&self) -> bool {
        let facts = self.metadata.file_metadata();
        facts.key_value_metadata().into_iter().flatten().any(|pair| pair.key == FORMAT_KEY)
            && facts.schema().get_fields().len() == COLUMNS.len()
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
        let columns = self.placed(columns);
        let spelling = |column, leaf| Spelling {
            trusts_objects: body_use == BodyUse::Inspected && BODIES.contains(&column),
            ..spelling(column, leaf)
        };
        let window = self.fetch(group, &self.placed(0..COLUMNS.len()))?;
        let row_bytes = REPEATED_BYTES + facts.total_byte_size().unsigned_abs() as usize / all;
        Ok(SelectedRows {
            tables: Some(TableReader::new(&window, facts, &columns, spelling, selected)?),
            runs: runs.into(),
            table_rows: 1 + 2 * BLOCK_BYTES / row_bytes,
            table_span: 1 + TABLE_SPAN_BYTES / row_bytes,
            decoded: VecDeque::new(),
            pruned,
        })
    }

    fn placed(&self, columns: impl IntoIterator<Item = usize>) -> Vec<(usize, &Placement)> {
        columns.into_iter().map(|column| (column, &self.placements[column])).collect()
    }

    /// Asks the bloom filter of the audit IDs, if there is one. Whatever is wrong with it, the
    /// column itself still gives the answer.
    fn may_have_id(&self, group: usize, selectors: &Selectors) -> Result<bool> {
        let Some(ids) = selectors.audit_id.only_literals() else { return Ok(true) };
        let (leaf, groups) = (self.placements[AUDIT_ID].leaves.start, self.metadata.row_groups());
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
        let mut filter = RowFilter::new(selectors, &self.placements);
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
        let (all, columns) = (self.rows_in(group) as usize, self.placed(columns));
        let (window, facts) = (self.fetch(group, &columns)?, self.metadata.row_group(group));
        let mut tables = TableReader::new(&window, facts, &columns, |_, _| Spelling::default(), 0)?;
        (0..all).step_by(ROWS_TO_TEST).try_for_each(|start| {
            let rows = start..all.min(start + ROWS_TO_TEST);
            take(&tables.read(std::slice::from_ref(&rows))?, rows)
        })
    }

    /// Fetches the span of these columns in one read, since on S3 each read is a request, and
    /// checks them.
    fn fetch(&self, group: usize, columns: &[(usize, &Placement)]) -> Result<Window> {
        let chunks = self.metadata.row_group(group).columns();
        let mut wanted = Vec::new();
        for leaf in columns.iter().flat_map(|(_, placement)| placement.leaves.clone()) {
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
