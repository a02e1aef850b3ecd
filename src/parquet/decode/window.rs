//! The parts of a file that have been fetched.

use std::sync::Arc;

use anyhow::Result;
use bytes::{Buf, Bytes};
use parquet::basic::Compression;
use parquet::column::page::PageReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::guard::panic_as_error;
use super::own_pages::OwnPages;

/// Some bytes of a file, which are addressed by their offsets in the whole file.
#[derive(Clone)]
pub struct Window {
    /// Each column chunk, with its offset.
    pub chunks: Arc<[(u64, Bytes)]>,
    /// The file has audit-proc's checksums, so each page is one zstd frame that gives its size.
    pub has_own_pages: bool,
}

impl Window {
    pub fn pages(&self, chunk: &ColumnChunkMetaData) -> Result<Box<dyn PageReader>> {
        // The number of rows matters only with a page index.
        let open = |chunk| {
            panic_as_error(|| SerializedPageReader::new(Arc::new(self.clone()), chunk, 0, None))
        };
        if !self.has_own_pages {
            return Ok(Box::new(open(chunk)?));
        }
        let as_stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
        Ok(Box::new(OwnPages(open(&as_stored.build()?)?)))
    }

    fn rest(&self, offset: u64, at_least: usize) -> Result<Bytes, ParquetError> {
        let rest = |(start, bytes): &(u64, Bytes)| {
            let at = usize::try_from(offset.checked_sub(*start)?).ok()?;
            (at.saturating_add(at_least.max(1)) <= bytes.len()).then(|| bytes.slice(at..))
        };
        (self.chunks.iter().find_map(rest))
            .ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.chunks.iter().map(|(start, bytes)| start + bytes.len() as u64).max().unwrap_or(0)
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.rest(start, 0).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if length == 0 { Ok(Bytes::new()) } else { Ok(self.rest(start, length)?.slice(..length)) }
    }
}
