//! Reads a file of format 1, fetching only the row groups and columns that are needed.

use anyhow::{Result, bail, ensure};
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};

use super::assemble::Table;
use super::checksums::Footer;
use super::prune::{group_may_match, rows_that_may_match, selector_columns};
use super::schema::{COLUMNS, FORMAT, FORMAT_KEY};
use super::stored::Stored;
use crate::route::select::Selectors;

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
    metadata: ArrowReaderMetadata,
    /// By row group and then by column. Files of release 0.1 and rewritten ones have none.
    chunk_checksums: Option<Vec<u32>>,
}

/// The rows of one row group that may match.
pub struct SelectedRows {
    tables: Option<ParquetRecordBatchReader>,
    /// The rows that were ruled out.
    pub pruned: u64,
}

impl SelectedRows {
    pub fn next_table(&mut self) -> Result<Option<Table>> {
        let batch = self.tables.as_mut().and_then(Iterator::next).transpose()?;
        batch.map(|batch| Table::new(&batch)).transpose()
    }
}

impl ParquetFile {
    pub fn open(stored: Box<dyn Stored>) -> Result<Self> {
        let Footer { thrift, chunk_checksums } = Footer::read(&*stored)?;
        let metadata = ParquetMetaDataReader::decode_metadata(&thrift)?;

        let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let format = pairs.find(|pair| pair.key == FORMAT_KEY).and_then(|pair| pair.value.clone());
        if let Some(format) = format.filter(|format| format != FORMAT) {
            return Err(Unreadable::Newer(format).into());
        }
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = ArrowReaderMetadata::try_new(metadata.into(), options)?;
        // A file that an engine has rewritten has the columns, but perhaps not the footer's key.
        let has_columns =
            COLUMNS.iter().all(|column| metadata.schema().column_with_name(column.name).is_some());
        ensure!(has_columns, Unreadable::Foreign);
        for chunk in metadata.metadata().row_groups().iter().flat_map(|group| group.columns()) {
            match chunk.compression() {
                Compression::BROTLI(_) => bail!(Unreadable::Codec("Brotli")),
                Compression::LZO => bail!(Unreadable::Codec("LZO")),
                _ => {}
            }
        }
        Ok(Self { stored, metadata, chunk_checksums })
    }

    /// Whether audit-proc has written it, so that its events give back all that it holds.
    pub fn is_as_written(&self) -> bool {
        let facts = self.metadata.metadata().file_metadata();
        facts.key_value_metadata().into_iter().flatten().any(|pair| pair.key == FORMAT_KEY)
            && self.metadata.schema().fields().len() == COLUMNS.len()
    }

    pub fn row_groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    pub fn rows_in(&self, group: usize) -> u64 {
        self.metadata.metadata().row_group(group).num_rows().try_into().unwrap_or(0)
    }

    pub fn read(&self, group: usize, selectors: &Selectors) -> Result<SelectedRows> {
        let (all, facts) = (self.rows_in(group), self.metadata.metadata().row_group(group));
        let nothing = SelectedRows { tables: None, pruned: all };
        if !group_may_match(facts, selectors) {
            return Ok(nothing);
        }
        let selection = self.select(group, selectors)?;
        let kept = selection.as_ref().map_or(all, |selection| selection.row_count() as u64);
        if kept == 0 {
            return Ok(nothing);
        }

        // About a block's worth of JSON at a time.
        let row_bytes = 700 + facts.total_byte_size().unsigned_abs() / all.max(1);
        let batch_size = (1 << 19) / row_bytes as usize + 1;
        let mut reader = self
            .reader(group, COLUMNS.iter().map(|column| column.name))?
            .with_batch_size(batch_size);
        if let Some(selection) = selection {
            reader = reader.with_row_selection(selection);
        }
        Ok(SelectedRows { tables: Some(reader.build()?), pruned: all.saturating_sub(kept) })
    }

    fn select(&self, group: usize, selectors: &Selectors) -> Result<Option<RowSelection>> {
        let columns = selector_columns(selectors);
        if columns.is_empty() {
            return Ok(None);
        }
        let mut matches = Vec::new();
        for batch in self.reader(group, columns)?.with_batch_size(8192).build()? {
            matches.push(rows_that_may_match(&Table::new(&batch?)?, selectors));
        }
        Ok(Some(RowSelection::from_filters(&matches)))
    }

    /// Fetches the span of these columns in one read, since on S3 each read is a request, and
    /// checks them.
    fn reader<'a>(
        &self,
        group: usize,
        columns: impl IntoIterator<Item = &'a str>,
    ) -> Result<ParquetRecordBatchReaderBuilder<Window>> {
        let mask = ProjectionMask::columns(self.metadata.parquet_schema(), columns);
        let chunks = self.metadata.metadata().row_group(group).columns();
        let mut wanted = Vec::new();
        for (leaf, chunk) in chunks.iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf))
        {
            let offset =
                u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()))?;
            wanted.push((leaf, offset..offset + u64::try_from(chunk.compressed_size())?));
        }
        let start = wanted.iter().map(|(_, place)| place.start).min().unwrap_or(u64::MAX);
        let end = wanted.iter().map(|(_, place)| place.end).max().unwrap_or(0);
        ensure!(start <= end && end <= self.stored.size(), "a column lies outside the file");
        let window = Window { start, bytes: self.stored.read_range(start..end)? };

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
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(window, self.metadata.clone());
        Ok(reader.with_row_groups(vec![group]).with_projection(mask))
    }
}

/// A part of a file, addressed by the file's offsets.
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    fn rest(&self, offset: u64, at_least: usize) -> Result<Bytes, ParquetError> {
        let at = offset.checked_sub(self.start).and_then(|at| usize::try_from(at).ok());
        let at = at.filter(|at| at.saturating_add(at_least) <= self.bytes.len());
        at.map(|at| self.bytes.slice(at..))
            .ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.rest(start, 0).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.rest(start, length)?.slice(..length))
    }
}
