//! The columns of one row group, each fetched when it is first needed.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parquet::bloom_filter::Sbbf;

use super::aids::{self, Aids, AidsSummary};
use super::assemble::{Projection, json_format};
use super::decode::{JsonFormat, Table, TableReader, Window, panic_as_error};
use super::footer::Footer;
use super::foreign::{FetchedGroup, ForeignTables};
use super::memo::{Memo, UNDECIDED};
use super::partition::PartitionValues;
use super::row_list::RowList;
use super::schema::{
    AUDIT_ID, CODE, COLUMNS, RAW_EVENT, RECEIVED_TIME, STAGE_TIME, UNKNOWN_KEYS, index_of,
};
use super::selected::{OwnTables, SelectedRows, Tables};
use super::stored::{RandomAccess, joined};
use super::write_uris::WriteUris;
use crate::event::Event;
use crate::field::Parts;
use crate::pipeline::{BLOCK_BYTES, BodyUse};

const BODIES: [usize; 2] = [index_of("request_object"), index_of("response_object")];

/// A larger row group is not searched on its columns, since lists of its rows would take too much
/// memory. Only other programs write such.
pub const MAX_SEARCHED_ROWS: usize = 1 << 26;

/// To decode fewer rows than this is quicker than to pass over them, for all columns and for the
/// few of a test. A test's are mostly flat, and so decode faster.
const SHORTEST_SKIP: usize = 24;
const SHORTEST_SKIP_IN_TESTS: usize = 96;

/// A few columns are decoded so many rows at a time, which then stay in the core's cache.
const ROWS_AT_ONCE: usize = 8192;

/// A table keeps the pages of its rows in memory, so they lie within about this much of the file.
const TABLE_SPAN_BYTES: usize = 8 << 20;

/// Roughly the bytes that an event has in JSON beyond its size in columns.
const REPEATED_BYTES: usize = 800;

pub struct GroupReader<'a> {
    stored: &'a dyn RandomAccess,
    pub footer: &'a Footer,
    partition: &'a PartitionValues,
    pub index: usize,
    pub rows: usize,
    /// Whether the aids have been read, and found damaged.
    pub has_damaged_aids: bool,
    /// The offset and the bytes of each leaf that has been fetched and checked.
    chunks: Vec<Option<(u64, Bytes)>>,
}

impl<'a> GroupReader<'a> {
    pub fn new(
        stored: &'a dyn RandomAccess,
        footer: &'a Footer,
        partition: &'a PartitionValues,
        index: usize,
    ) -> Result<Self> {
        footer.check_columns(partition)?;
        let chunks = footer.metadata.row_group(index).columns();
        let rows =
            u32::try_from(footer.rows_in(index)).ok().context("it has too many rows")? as usize;
        let has_values = chunks.iter().any(|chunk| chunk.num_values() != 0);
        ensure!(rows > 0 || !has_values, "it has values, but no rows");
        Ok(Self {
            stored,
            footer,
            partition,
            index,
            rows,
            has_damaged_aids: false,
            chunks: vec![None; chunks.len()],
        })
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
    pub fn aids(&mut self, redacts: bool) -> Result<Option<Aids>> {
        let Some((bytes, summary)) = self.checked_aids(redacts)? else { return Ok(None) };
        let aids = aids::decode(&bytes, summary, self.rows).ok();
        self.has_damaged_aids = aids.is_none();
        Ok(aids)
    }

    /// The stored aids, if there are any that are current and have the right checksum.
    pub fn checked_aids(&mut self, redacts: bool) -> Result<Option<(Bytes, AidsSummary)>> {
        let Some((place, summary)) = self.footer.aids_of(self.index, redacts) else {
            return Ok(None);
        };
        let bytes = self.stored.read_range(place.range.clone())?;
        self.has_damaged_aids = !place.has(&bytes);
        Ok((!self.has_damaged_aids).then_some((bytes, *summary)))
    }

    pub fn all_rows(&self) -> RowList {
        RowList::First(self.rows as u32)
    }

    /// Gives `take` what `work_out` says of each of `rows`, or [`UNDECIDED`], a few rows at a time
    /// and with the place of the first. `work_out` is shown an event that has nothing but `parts`.
    /// Unless those have an audit ID or an exact time, it is shown only one of the rows that are
    /// equal in them.
    pub fn map(
        &mut self,
        parts: Parts,
        rows: &RowList,
        work_out: &mut dyn FnMut(&Event, Option<&str>) -> u32,
        take: &mut dyn FnMut(usize, &[u32]),
    ) -> Result<()> {
        let columns = self.footer.columns_for(self.index, parts);
        let mut memo = (!parts.overlap(Parts::AUDIT_ID.and(Parts::TIMES))).then(Memo::default);
        let (mut results, mut write_uris) = (Vec::new(), WriteUris::default());
        self.for_each_table(&columns, rows, &mut |table, first, places| {
            if parts.overlap(Parts::URI_OF_WRITES) && !parts.overlap(Parts::URI) {
                write_uris.simplify(table);
            }
            let mut projection = Projection::new(table);
            let mut of_row = |place| projection.show(place, work_out).unwrap_or(UNDECIDED);
            results.clear();
            match &mut memo {
                Some(memo) => memo.map(table, places, &mut of_row, &mut results),
                None => results.extend(places.iter().map(|&place| of_row(place as usize))),
            }
            take(first, &results);
        })
    }

    /// The receive time and the stage time of each of `rows`.
    pub fn times(&mut self, rows: &RowList) -> Result<[Vec<Option<i64>>; 2]> {
        const TIMES: [usize; 2] = [RECEIVED_TIME, STAGE_TIME];
        let mut times = TIMES.map(|_| Vec::with_capacity(rows.len()));
        self.for_each_table(&TIMES, rows, &mut |table, _, places| {
            for (times, column) in times.iter_mut().zip(TIMES) {
                times.extend(places.iter().map(|&place| table.number(column, place as usize)));
            }
        })?;
        Ok(times)
    }

    /// Like [`Self::map`] for the time of each event, which is its stage time or else its receive
    /// time.
    pub fn event_times(
        &mut self,
        rows: &RowList,
        take: &mut dyn FnMut(usize, &[Option<i64>]),
    ) -> Result<()> {
        let has_stage_times = self.footer.times_in(self.index).is_some();
        let (columns, mut times) =
            (&[STAGE_TIME, RECEIVED_TIME][..if has_stage_times { 1 } else { 2 }], Vec::new());
        self.for_each_table(columns, rows, &mut |table, first, places| {
            let time = |place| {
                table.number(STAGE_TIME, place).or_else(|| table.number(RECEIVED_TIME, place))
            };
            times.clear();
            times.extend(places.iter().map(|&place| time(place as usize)));
            take(first, &times);
        })
    }

    /// Marks by row those of `rows` whose events have more than the ordinary columns show. The result
    /// is empty if the footer says that none has.
    pub fn irregular(&mut self, rows: &RowList) -> Result<Vec<bool>> {
        let columns = self.footer.with_values(self.index, [UNKNOWN_KEYS, RAW_EVENT].into_iter());
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let mut marks = vec![false; self.rows];
        self.for_each_table(&columns, rows, &mut |table, first, places| {
            for (index, &place) in (first..).zip(places) {
                marks[rows.get(index) as usize] =
                    columns.iter().any(|&it| table.string(it, place as usize).is_some());
            }
        })?;
        Ok(marks)
    }

    /// `rows`, to be made into events.
    pub fn events(&mut self, rows: RowList, body_use: BodyUse) -> Result<SelectedRows> {
        if rows.is_empty() {
            return Ok(SelectedRows::default());
        }
        // Without checksums, only a look at each body shows damage to it.
        let body_use = if self.footer.has_checksums() { body_use } else { BodyUse::Copied };
        let is_ignored = |column: &usize| body_use == BodyUse::Ignored && BODIES.contains(column);
        let checked = Vec::from_iter((0..COLUMNS.len()).filter(|column| !is_ignored(column)));
        self.fetch(&checked)?;
        // The status has the code too.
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
            shortest_skip: SHORTEST_SKIP,
            events: rows.len(),
        };
        Ok(SelectedRows::new(self.tables(&columns, &rows, size, json_format)?, rows))
    }

    /// Decodes some columns of `rows`. `take` gets each table, the place among `rows` of its first
    /// one, and where in the table they are.
    pub fn for_each_table(
        &mut self,
        columns: &[usize],
        rows: &RowList,
        take: &mut dyn FnMut(&mut Table, usize, &[u32]),
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let size = TableSize {
            rows: ROWS_AT_ONCE,
            span: ROWS_AT_ONCE,
            shortest_skip: SHORTEST_SKIP_IN_TESTS,
            events: 0,
        };
        let (mut tables, mut first) = (self.tables(columns, rows, size, json_format)?, 0);
        while let Some((mut table, places)) = tables.next_table(rows)? {
            ensure!(
                first + places.len() <= rows.len(),
                "its columns have more rows than their row group"
            );
            take(&mut table, first, &places);
            first += places.len();
        }
        Ok(())
    }

    fn tables(
        &mut self,
        columns: &[usize],
        rows: &RowList,
        size: TableSize,
        json_format: impl Fn(usize, usize) -> JsonFormat,
    ) -> Result<Tables> {
        let (window, metadata) = (self.fetch(columns)?, &self.footer.metadata);
        let columns =
            Vec::from_iter(columns.iter().map(|&it| (it, self.footer.leaves[it].clone())));
        if !self.footer.is_own && !columns.is_empty() {
            let fetched = FetchedGroup { metadata, group: self.index, window };
            return Ok(Tables::Foreign(
                ForeignTables::new(&fetched, &columns, self.partition, &rows.runs(), size.rows)?
                    .into(),
            ));
        }
        let group = metadata.row_group(self.index);
        Ok(Tables::Own(OwnTables {
            reader: TableReader::new(&window, group, &columns, json_format, size.events)?,
            done: 0,
            shortest_skip: size.shortest_skip,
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
    shortest_skip: usize,
    /// How many rows of all tables will become events.
    events: usize,
}
