//! The pages of the columns whose values do not repeat: IDs, bodies and raw events.
//!
//! Bodies are most of a log's bytes. The parquet crate's column writer copies each of them twice
//! before it compresses them, and takes no zstd setting but the level. Here they stream from their
//! batches into the compressor, and the crate frames the pages.

use std::io::{BufWriter, Write};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::zstd_safe::{CCtx, CParameter};

/// A body resembles others from far back. With a window of the whole page, zstd's level 1 makes
/// smaller pages than level 3 does with its own, and is faster.
const PAGE_BYTES_LOG: u32 = 23;

/// A finished column chunk of one optional byte-array column.
pub struct PlainChunk {
    pub pages: Bytes,
    pub summary: ColumnCloseResult,
}

pub struct PlainWriter(CCtx<'static>);

fn encoded_length(value: &Option<&[u8]>) -> usize {
    value.map_or(0, |value| size_of::<u32>() + value.len())
}

impl PlainWriter {
    pub fn new() -> Result<Self> {
        use CParameter::{CompressionLevel, HashLog, WindowLog};
        let mut zstd = CCtx::create();
        for setting in [CompressionLevel(1), WindowLog(PAGE_BYTES_LOG), HashLog(16)] {
            zstd.set_parameter(setting)
                .map_err(|code| anyhow!(zstd::zstd_safe::get_error_name(code)))?;
        }
        Ok(Self(zstd))
    }

    pub fn write(&mut self, column: ColumnDescPtr, values: &[Option<&[u8]>]) -> Result<PlainChunk> {
        let mut pages = TrackedWrite::new(Vec::new());
        let (mut rest, mut uncompressed) = (values, 0);
        while !rest.is_empty() {
            let mut bytes = 0;
            let fits = |value: &&Option<&[u8]>| {
                bytes += encoded_length(value);
                bytes <= 1 << PAGE_BYTES_LOG
            };
            let (page, later) = rest.split_at(rest.iter().take_while(fits).count().max(1));
            uncompressed += SerializedPageWriter::new(&mut pages)
                .write_page(self.page(page)?)?
                .uncompressed_size;
            rest = later;
        }

        let pages = Bytes::from(pages.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(values.len() as i64)
            .set_data_page_offset(0)
            .set_total_compressed_size(pages.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .build()?;
        let summary = ColumnCloseResult {
            bytes_written: pages.len() as u64,
            rows_written: values.len() as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok(PlainChunk { pages, summary })
    }

    /// A version 1 data page: the definition levels, then each value behind its length.
    fn page(&mut self, values: &[Option<&[u8]>]) -> Result<CompressedPage> {
        let levels = definition_levels(values);
        let size =
            encoded_length(&Some(&levels)) + values.iter().map(encoded_length).sum::<usize>();
        let mut zstd = zstd::Encoder::with_context(Vec::new(), &mut self.0);
        zstd.set_pledged_src_size(Some(size as u64))?;
        let mut out = BufWriter::with_capacity(8 << 10, zstd);
        for bytes in std::iter::once(&levels[..]).chain(values.iter().copied().flatten()) {
            out.write_all(&u32::try_from(bytes.len())?.to_le_bytes())?;
            out.write_all(bytes)?;
        }
        let page = Page::DataPage {
            buf: out.into_inner().map_err(|error| error.into_error())?.finish()?.into(),
            num_values: u32::try_from(values.len())?,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        Ok(CompressedPage::new(page, size))
    }
}

/// One bit for each row, in bit-packed runs. A run of up to 63 bytes has a header of one byte.
fn definition_levels(values: &[Option<&[u8]>]) -> Vec<u8> {
    let pack =
        |rows: &[Option<_>]| rows.iter().rfold(0, |bits, row| bits << 1 | u8::from(row.is_some()));
    let mut levels = Vec::new();
    for run in values.chunks(63 * 8) {
        levels.push((run.len().div_ceil(8) as u8) << 1 | 1);
        levels.extend(run.chunks(8).map(pack));
    }
    levels
}
