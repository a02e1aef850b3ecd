//! The columns of one row group, each fetched when it is first needed.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parquet::bloom_filter::Sbbf;

use super::aids::{self, Aids};
use super::assemble::{Projection, json_format};
use super::decode::{JsonFormat, Table, TableReader, Window, panic_as_error};
use super::footer::Footer;
use super::foreign::{FetchedGroup, ForeignTables};
use super::memo::{Memo, UNDECIDED};
use super::schema::{
    AUDIT_ID, COLUMNS, RAW_EVENT, RECEIVED_TIME, STAGE_TIME, UNKNOWN_KEYS, index_of,
};
use super::selected::{OwnTables, SelectedRows, Tables};
use super::stored::{RandomAccess, joined};
use crate::event::Event;
use crate::field::Parts;
use crate::pipeline::{BLOCK_BYTES, BodyUse};

const BODIES: [usize; 2] = [index_of("request_object"), index_of("response_object")];

/// This column is for other programs, since `response_status` has the code too.
const CODE: usize = index_of("response_code");

/// The most rows that are listed at a time. Only other programs write larger row groups.
pub const MAX_SPAN: usize = 1 << 20;

/// A few columns are decoded so many rows at a time, which then stay in the core's cache.
const ROWS_AT_ONCE: usize = 8192;

/// A table keeps the pages of its rows in memory, so they lie within about this much of the file.
const TABLE_SPAN_BYTES: usize = 8 << 20;

/// Roughly the bytes that an event has in JSON beyond its size in columns.
const REPEATED_BYTES: usize = 800;

/// A list of `rows` is always in order, and has at most [`MAX_SPAN`] of them.
pub struct GroupReader<'a> {
    stored: &'a dyn RandomAccess,
    pub footer: &'a Footer,
    pub index: usize,
    pub rows: usize,
    /// The offset and the bytes of each leaf that has been fetched and checked.
    chunks: Vec<Option<(u64, Bytes)>>,
}

impl<'a> GroupReader<'a> {
    pub fn new(stored: &'a dyn RandomAccess, footer: &'a Footer, index: usize) -> Result<Self> {
        let chunks = footer.metadata.row_group(index).columns();
        let rows =
            u32::try_from(footer.rows_in(index)).ok().context("it has too many rows")? as usize;
        let has_values = chunks.iter().any(|chunk| chunk.num_values() != 0);
        ensure!(rows > 0 || !has_values, "it has values, but no rows");
        Ok(Self { stored, footer, index, rows, chunks: vec![None; chunks.len()] })
    }

    /// Asks the bloom filter of the audit IDs, if there is one. Whatever is wrong with it, the
    /// column itself still gives the answer.
    pub fn may_have_one_of(&self, ids: &[&str]) -> Result<bool> {
        let Some(place) = self.footer.bloom_filter_place(self.index, AUDIT_ID) else {
            return Ok(true);
        };
        let bytes = self.stored.read_range(place.range.clone())?;
        let has_one = || Sbbf::from_bytes(&bytes).map(|it| ids.iter().any(|&id| it.check(id)));
        Ok(!place.has(&bytes) || panic_as_error(has_one).unwrap_or(true))
    }

    /// The aids, if there are any that can be used. Without them, the events give the same answer.
    pub fn aids(&self, redacts: bool) -> Result<Option<Aids>> {
        let Some((place, _)) =
            self.footer.aids_of(self.index, redacts).filter(|_| self.rows <= MAX_SPAN)
        else {
            return Ok(None);
        };
        let bytes = self.stored.read_range(place.range.clone())?;
        Ok(place.has(&bytes).then(|| aids::decode(&bytes, self.rows).ok()).flatten())
    }

    /// What `work_out` gives for each of `rows`, or [`UNDECIDED`]. It is shown an event that has
    /// nothing but `parts`. Unless those have an audit ID or an exact time, it is shown only one of
    /// the rows that are equal in them.
    pub fn map(
        &mut self,
        parts: Parts,
        rows: &[u32],
        work_out: &mut dyn FnMut(&Event, Option<&str>) -> u32,
    ) -> Result<Vec<u32>> {
        let columns = self.footer.columns_for(self.index, parts);
        let mut memo = (!parts.overlap(Parts::AUDIT_ID.and(Parts::TIMES))).then(Memo::default);
        let mut results = Vec::with_capacity(rows.len());
        self.for_each_table(&columns, runs_of(rows), |table, rows| {
            let mut projection = Projection::new(table);
            let mut of_row = |row| projection.show(row, work_out).unwrap_or(UNDECIDED);
            match &mut memo {
                Some(memo) => memo.map(table, rows, &mut of_row, &mut results),
                None => results.extend(rows.iter().map(|&row| of_row(row as usize))),
            }
        })?;
        ensure!(results.len() == rows.len(), "its columns have other rows than their row group");
        Ok(results)
    }

    /// The receive time and the stage time of each of `rows`.
    pub fn times(&mut self, rows: &[u32]) -> Result<[Vec<Option<i64>>; 2]> {
        const TIMES: [usize; 2] = [RECEIVED_TIME, STAGE_TIME];
        let mut times = TIMES.map(|_| Vec::with_capacity(rows.len()));
        self.for_each_table(&TIMES, runs_of(rows), |table, rows| {
            for (times, column) in times.iter_mut().zip(TIMES) {
                times.extend(rows.iter().map(|&row| table.number(column, row as usize)));
            }
        })?;
        ensure!(times[0].len() == rows.len(), "its columns have other rows than their row group");
        Ok(times)
    }

    /// For each of `rows`, whether its event has more than the ordinary columns show. The result is
    /// empty if the footer says that none has.
    pub fn irregular(&mut self, rows: &[u32]) -> Result<Vec<bool>> {
        let columns = self.footer.with_values(self.index, [UNKNOWN_KEYS, RAW_EVENT].into_iter());
        let mut marks = Vec::new();
        if !columns.is_empty() {
            self.for_each_table(&columns, runs_of(rows), |table, rows| {
                let has =
                    |row: u32| columns.iter().any(|&it| table.string(it, row as usize).is_some());
                marks.extend(rows.iter().copied().map(has));
            })?;
        }
        Ok(marks)
    }

    /// The rows of `runs`, to be made into events.
    pub fn events(&mut self, runs: Vec<Range<usize>>, body_use: BodyUse) -> Result<SelectedRows> {
        if runs.is_empty() {
            return Ok(SelectedRows::default());
        }
        // Without checksums, only a look at each body shows damage to it.
        let body_use = if self.footer.has_checksums() { body_use } else { BodyUse::Copied };
        let is_ignored = |column: &usize| body_use == BodyUse::Ignored && BODIES.contains(column);
        let checked = Vec::from_iter((0..COLUMNS.len()).filter(|column| !is_ignored(column)));
        self.fetch(&checked)?;
        let columns =
            self.footer.with_values(self.index, checked.into_iter().filter(|&it| it != CODE));
        let json_format = |column, leaf| JsonFormat {
            trusts_objects: body_use == BodyUse::Inspected && BODIES.contains(&column),
            ..json_format(column, leaf)
        };
        let bytes = self.footer.metadata.row_group(self.index).total_byte_size().unsigned_abs();
        let row_bytes = REPEATED_BYTES + bytes as usize / self.rows;
        let size = TableSize {
            rows: 1 + 2 * BLOCK_BYTES / row_bytes,
            span: 1 + TABLE_SPAN_BYTES / row_bytes,
            events: runs.iter().map(Range::len).sum(),
        };
        Ok(SelectedRows::new(self.tables(&columns, runs, size, json_format)?))
    }

    /// Decodes some columns of the rows of `runs`, and gives `take` each table with the places of
    /// those rows in it.
    pub fn for_each_table(
        &mut self,
        columns: &[usize],
        runs: Vec<Range<usize>>,
        mut take: impl FnMut(&Table, &[u32]),
    ) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let size = TableSize { rows: ROWS_AT_ONCE, span: 4 * ROWS_AT_ONCE, events: 0 };
        let mut tables = self.tables(columns, runs, size, json_format)?;
        while let Some((table, rows)) = tables.next_table()? {
            take(&table, &rows);
        }
        Ok(())
    }

    fn tables(
        &mut self,
        columns: &[usize],
        runs: Vec<Range<usize>>,
        size: TableSize,
        json_format: impl Fn(usize, usize) -> JsonFormat,
    ) -> Result<Tables> {
        let (window, metadata) = (self.fetch(columns)?, &self.footer.metadata);
        let columns =
            Vec::from_iter(columns.iter().map(|&it| (it, self.footer.leaves[it].clone())));
        if !self.footer.is_own && !columns.is_empty() {
            let fetched = FetchedGroup { metadata, group: self.index, window };
            return Ok(Tables::Foreign(
                ForeignTables::new(&fetched, &columns, &runs, size.rows)?.into(),
            ));
        }
        let group = metadata.row_group(self.index);
        Ok(Tables::Own(OwnTables {
            reader: TableReader::new(&window, group, &columns, json_format, size.events)?,
            runs: runs.into(),
            table_rows: size.rows,
            table_span: size.span,
        }))
    }

    /// Fetches and checks those of `columns` that have not been yet.
    fn fetch(&mut self, columns: &[usize]) -> Result<Window> {
        let leaves = || columns.iter().flat_map(|&column| self.footer.leaves[column].clone());
        let missing = leaves().filter(|&leaf| self.chunks.get(leaf).is_none_or(Option::is_none));
        let missing = missing.map(|leaf| Ok((leaf, self.footer.chunk_place(self.index, leaf)?)));
        let missing = missing.collect::<Result<Vec<_>>>()?;
        let ranges = joined(missing.iter().map(|(_, place)| place.range.clone()));
        let fetched = self.stored.read_ranges(&ranges)?;
        for (leaf, place) in missing {
            let Range { start, end } = place.range;
            let part = ranges.partition_point(|range| range.start <= start) - 1;
            let offset = ranges[part].start;
            let pages = fetched[part].slice((start - offset) as usize..(end - offset) as usize);
            let name = || self.footer.metadata.row_group(self.index).column(leaf).column_path();
            ensure!(place.has(&pages), "the column {} has a wrong checksum", name());
            self.chunks[leaf] = Some((start, pages));
        }
        let chunks = leaves().filter_map(|leaf| self.chunks[leaf].clone()).collect();
        Ok(Window { chunks, has_own_pages: self.footer.has_checksums() })
    }
}

struct TableSize {
    /// The most wanted rows that a table may have, and how far apart they may lie.
    rows: usize,
    span: usize,
    /// How many rows of all tables will become events.
    events: usize,
}

/// Rows that are in order, as runs of neighbours.
pub fn runs_of(rows: &[u32]) -> Vec<Range<usize>> {
    let span = |run: &[u32]| run[0] as usize..run[run.len() - 1] as usize + 1;
    if !rows.is_empty() && span(rows).len() == rows.len() {
        return vec![span(rows)];
    }
    rows.chunk_by(|row, next| row + 1 == *next).map(span).collect()
}
