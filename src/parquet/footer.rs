//! What the end of a file says about it: its row groups, where their columns and aids lie, and their
//! checksums. It is read once, and can be kept from one query to the next.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail, ensure};
use parquet::basic::{Compression, LogicalType, TimeUnit, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;
use parquet::schema::types::SchemaDescriptor;

use super::aids::AidsSummary;
use super::checksums::{CREATOR, CheckedEnd};
use super::decode::panic_as_error;
use super::partition::PartitionValues;
use super::row_group::PARQUET_SCHEMA;
use super::schema::{AUDIT_ID, COLUMNS, FORMAT, FORMAT_KEY, RECEIVED_TIME, STAGE_TIME};
use super::stored::RandomAccess;
use crate::field::Parts;
use crate::pipeline::Scan;

/// How many figures the tail has for the aids of one row group.
const AIDS_FIGURES: usize = 4;

/// A file without audit IDs is of something else, unless it has at least so many of our columns.
const MIN_KNOWN_COLUMNS: usize = 12;

static FOOTERS_READ: AtomicU64 = AtomicU64::new(0);

#[derive(Debug, thiserror::Error)]
pub enum UnreadableFile {
    #[error("it is a Parquet file, but not of audit events as audit-proc writes them")]
    Foreign,
    #[error(
        "it seems to hold audit events, but lacks {0}; write it with all the columns of a \
         dataset, or give a path that has the folders which it was partitioned into"
    )]
    Incomplete(String),
    #[error(
        "it has Parquet format {0:?}, and this audit-proc reads format {FORMAT}; use a newer one"
    )]
    Newer(String),
    #[error("it is compressed with {0}; write it with Snappy, gzip, LZ4 or zstd")]
    Codec(&'static str),
}

/// Some bytes of a file, and their checksum if the file has those.
#[derive(Debug, Clone)]
pub(super) struct Place {
    pub range: Range<u64>,
    pub checksum: Option<u32>,
}

#[derive(Debug)]
pub struct Footer {
    /// No other footer that this process has read has the same.
    pub(super) number: u64,
    pub(super) metadata: ParquetMetaData,
    /// For each of [`COLUMNS`], its leaves among all of the file. There are none if an engine has
    /// moved the column into a folder's name, or left it out.
    pub(super) leaves: Vec<Range<usize>>,
    /// Whether audit-proc has written it, so that it has our types and encodings.
    pub(super) is_own: bool,
    /// The checksums of the chunks, by row group and then by leaf, and then of the bloom filters.
    /// The earliest files and rewritten ones have none.
    checksums: Option<Vec<u32>>,
    /// The aids of each row group. A file has all or none.
    aids: Vec<(Place, AidsSummary)>,
    size: u64,
}

impl Footer {
    pub fn read(stored: &dyn RandomAccess) -> Result<Self> {
        let CheckedEnd { thrift, mut checksums, start } = CheckedEnd::read(stored)?;
        let metadata = panic_as_error(|| ParquetMetaDataReader::decode_metadata(&thrift))?;

        let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let format = pairs.find(|pair| pair.key == FORMAT_KEY).and_then(|pair| pair.value.clone());
        if let Some(format) = format.filter(|format| format != FORMAT) {
            return Err(UnreadableFile::Newer(format).into());
        }
        // A file that an engine has rewritten has the columns, but perhaps not the footer's key.
        let (facts, schema) = (metadata.file_metadata(), metadata.file_metadata().schema_descr());
        let leaves = COLUMNS.iter().map(|column| leaves_of(column.name, schema));
        let leaves = Vec::from_iter(leaves.map(Option::unwrap_or_default));
        let known = leaves.iter().filter(|leaves| !leaves.is_empty()).count();
        ensure!(
            known >= MIN_KNOWN_COLUMNS || known > 1 && !leaves[AUDIT_ID].is_empty(),
            UnreadableFile::Foreign
        );
        let is_own = facts.created_by().is_some_and(|name| name.starts_with(CREATOR))
            && layout_of(schema).eq(layout_of(&PARQUET_SCHEMA));
        let mut checked = 0;
        for chunk in metadata.row_groups().iter().flat_map(|group| group.columns()) {
            match chunk.compression() {
                Compression::BROTLI(_) => bail!(UnreadableFile::Codec("Brotli")),
                Compression::LZO => bail!(UnreadableFile::Codec("LZO")),
                _ => checked += 1 + usize::from(chunk.bloom_filter_offset().is_some()),
            }
        }
        let has_aids = |all: &&mut Vec<u32>| {
            is_own && all.len() == checked + AIDS_FIGURES * metadata.num_row_groups()
        };
        let of_aids = checksums.as_mut().filter(has_aids).map(|all| all.split_off(checked));
        let aids = places_of_aids(&of_aids.unwrap_or_default(), start)?;
        let number = FOOTERS_READ.fetch_add(1, Ordering::Relaxed);
        Ok(Self { number, metadata, leaves, is_own, checksums, aids, size: stored.size() })
    }

    /// Roughly the bytes of memory that it takes.
    pub fn memory(&self) -> usize {
        self.metadata.memory_size()
    }

    /// Whether audit-proc has written it, so that its events give back all that it holds.
    pub fn is_as_written(&self) -> bool {
        self.is_own
    }

    /// Fails if a column is neither in the file nor among the `partition`'s.
    pub(super) fn check_columns(&self, partition: &PartitionValues) -> Result<()> {
        let is_missing = |&it: &usize| self.leaves[it].is_empty() && partition.get(it).is_none();
        let mut missing = (0..COLUMNS.len()).filter(is_missing);
        let Some(first) = missing.next() else { return Ok(()) };
        let more =
            Some(missing.count()).filter(|&more| more > 0).map(|it| format!(" and {it} more"));
        let columns = format!("the column {}{}", COLUMNS[first].name, more.unwrap_or_default());
        bail!(UnreadableFile::Incomplete(columns))
    }

    pub(super) fn has_checksums(&self) -> bool {
        self.checksums.is_some()
    }

    pub fn row_groups(&self) -> usize {
        self.metadata.num_row_groups()
    }

    pub fn rows_in(&self, group: usize) -> u64 {
        self.metadata.row_group(group).num_rows().try_into().unwrap_or(0)
    }

    fn first_chunk(&self, group: usize, column: usize) -> Option<&ColumnChunkMetaData> {
        self.metadata.row_group(group).columns().get(self.leaves[column].clone().next()?)
    }

    /// The earliest and the latest event time of a row group, if the footer tells them.
    pub fn times_in(&self, group: usize) -> Option<(i64, i64)> {
        let in_micros = |kind: &LogicalType| matches!(kind, LogicalType::Timestamp(time) if time.unit == TimeUnit::MICROS);
        let chunk = self.first_chunk(group, STAGE_TIME)?;
        chunk.column_descr().logical_type_ref().filter(|kind| in_micros(kind))?;
        match chunk.statistics()? {
            // An event with no stage time goes by its receive time.
            Statistics::Int64(times) if times.null_count_opt() == Some(0) => {
                Some((*times.min_opt()?, *times.max_opt()?))
            }
            _ => None,
        }
    }

    /// How many rows of a flat column are null, if a footer with a checksum says so.
    fn nulls_in(&self, group: usize, column: usize) -> Option<u64> {
        let is_known = self.has_checksums() && !COLUMNS[column].shape.is_nested();
        self.first_chunk(group, column).filter(|_| is_known)?.statistics()?.null_count_opt()
    }

    /// Leaves out those of `columns` that are known to have nothing but nulls.
    pub(super) fn with_values(
        &self,
        group: usize,
        columns: impl Iterator<Item = usize>,
    ) -> Vec<usize> {
        columns.filter(|&it| self.nulls_in(group, it) != Some(self.rows_in(group))).collect()
    }

    /// The columns that must be read for `parts`.
    pub(super) fn columns_for(&self, group: usize, mut parts: Parts) -> Vec<usize> {
        // The column of codes lacks those that are no number. Complete aids say that there are none.
        let has_all_codes = self.aids_of(group, false).is_some_and(|it| it.1.incomplete_rows == 0);
        if parts.overlap(Parts::CODE) && (parts.overlap(Parts::STATUS) || !has_all_codes) {
            parts = parts.without(Parts::CODE).and(Parts::STATUS);
        }
        let mut columns =
            (0..COLUMNS.len()).filter(|&column| COLUMNS[column].parts().overlap(parts));
        let needs_no_stage_time = self.nulls_in(group, RECEIVED_TIME) == Some(0)
            && !parts.overlap(COLUMNS[STAGE_TIME].parts().without(Parts::MINUTE));
        self.with_values(
            group,
            columns.by_ref().filter(|&it| it != STAGE_TIME || !needs_no_stage_time),
        )
    }

    pub(super) fn chunk_place(&self, group: usize, leaf: usize) -> Result<Place> {
        let chunks = self.metadata.row_group(group).columns();
        let chunk = chunks.get(leaf).context("a column is missing")?;
        let start =
            u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()))?;
        let range = start..start + u64::try_from(chunk.compressed_size())?;
        ensure!(range.end <= self.size, "a column lies outside the file");
        Ok(Place { range, checksum: self.checksum(group * chunks.len() + leaf)? })
    }

    /// Where the bloom filter of a column of strings lies, if it has one.
    pub(super) fn bloom_filter_place(&self, group: usize, column: usize) -> Option<Place> {
        let chunk =
            self.first_chunk(group, column).filter(|it| it.column_type() == Type::BYTE_ARRAY)?;
        let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
        let range = start..start + u64::try_from(chunk.bloom_filter_length()?).ok()?;
        let groups = self.metadata.row_groups();
        let earlier = groups[..group].iter().flat_map(|earlier| earlier.columns());
        let earlier = earlier.chain(&groups[group].columns()[..self.leaves[column].start]);
        let index = groups.len() * groups[group].num_columns()
            + earlier.filter(|chunk| chunk.bloom_filter_offset().is_some()).count();
        (range.end <= self.size).then_some(Place { range, checksum: self.checksum(index).ok()? })
    }

    /// The aids of a row group, if it has any that are current.
    pub(super) fn aids_of(&self, group: usize, redacts: bool) -> Option<&(Place, AidsSummary)> {
        self.aids.get(group).filter(|(_, summary)| summary.is_current(redacts))
    }

    /// Whether it has the aids that this release writes.
    pub fn has_current_aids(&self) -> bool {
        (0..self.row_groups()).all(|group| self.aids_of(group, true).is_some())
    }

    fn checksum(&self, index: usize) -> Result<Option<u32>> {
        let of = |all: &Vec<u32>| all.get(index).copied().context("a checksum is missing");
        self.checksums.as_ref().map(of).transpose()
    }

    /// What `scan` will read of a row group, if that is less than all of it.
    pub fn ranges_for(&self, group: usize, scan: &Scan) -> Option<Vec<Range<u64>>> {
        let (mut parts, times) = (scan.parts_without_events()?, self.times_in(group));
        if times.is_some_and(|(first, last)| !scan.wants_times(first, last)) {
            return Some(Vec::new());
        }
        let (aids, _) = self.aids_of(group, scan.redacts).filter(|it| it.1.incomplete_rows == 0)?;
        if !scan.selectors.has_all_times(times) {
            parts = parts.and(Parts::TIMES);
        }
        let columns = self.columns_for(group, parts).into_iter();
        let places =
            columns.flat_map(|it| self.leaves[it].clone()).map(|it| self.chunk_place(group, it));
        places.chain([Ok(aids.clone())]).map(|place| Some(place.ok()?.range)).collect()
    }
}

/// The aids of the last row group end at `end`.
fn places_of_aids(figures: &[u32], end: u64) -> Result<Vec<(Place, AidsSummary)>> {
    let groups = figures.as_chunks::<AIDS_FIGURES>().0;
    let total: u64 = groups.iter().map(|&[length, ..]| u64::from(length)).sum();
    let mut start = end.checked_sub(total).context("its aids lie outside it")?;
    let place = |&[length, checksum, versions, incomplete_rows]: &[u32; AIDS_FIGURES]| {
        let range = start..start + u64::from(length);
        start = range.end;
        (Place { range, checksum: Some(checksum) }, AidsSummary { versions, incomplete_rows })
    };
    Ok(groups.iter().map(place).collect())
}

impl Place {
    pub fn has(&self, bytes: &[u8]) -> bool {
        self.checksum.is_none_or(|checksum| checksum == crc32fast::hash(bytes))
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
