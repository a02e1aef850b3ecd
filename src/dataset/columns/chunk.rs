//! Column chunks: pages, compressed and framed, with the summary that the footer needs.
//!
//! The parquet crate writes the page headers, the times and the file. The other pages' contents are
//! laid out here, because its column writers take each row's value anew: they hash it, work out
//! its levels and copy it twice. That was a quarter of `convert`'s time.

use std::io::{BufWriter, Write};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriterImpl};
use parquet::data_type::Int64Type;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::zstd_safe::{CCtx, CParameter};

use super::hybrid;

/// A body resembles others from far back. With a window of the whole page, zstd's level 1 makes
/// smaller pages than level 3 does with its own, and is faster.
const PAGE_BYTES_LOG: u32 = 23;

/// Values that are longer than this on average are taken for bodies.
const BODY_BYTES: usize = 128;

pub struct Chunk {
    pub pages: Bytes,
    /// The CRC-32 of `pages`, with their headers.
    pub checksum: u32,
    pub summary: ColumnCloseResult,
}

impl Chunk {
    fn new(pages: Bytes, summary: ColumnCloseResult) -> Self {
        Self { checksum: crc32fast::hash(&pages), pages, summary }
    }
}

/// Is reused from page to page.
pub struct Compressor(CCtx<'static>);

impl Compressor {
    pub fn new() -> Self {
        Self(CCtx::create())
    }

    /// 0 stands for the level's own setting, whose smaller tables suit short values.
    fn tune(&mut self, for_bodies: bool) -> Result<()> {
        use CParameter::{CompressionLevel, HashLog, WindowLog};
        let (window, table) = if for_bodies { (PAGE_BYTES_LOG, 16) } else { (0, 0) };
        for setting in [CompressionLevel(1), WindowLog(window), HashLog(table)] {
            self.0
                .set_parameter(setting)
                .map_err(|code| anyhow!(zstd::zstd_safe::get_error_name(code)))?;
        }
        Ok(())
    }

    /// Compresses `prefixed`, each behind its length, and then `rest`. That is the layout of both
    /// levels and strings. Also returns the size before compression.
    fn compress<'a>(
        &mut self,
        prefixed: impl Iterator<Item = &'a [u8]> + Clone,
        rest: &[u8],
    ) -> Result<(Bytes, usize)> {
        let size = prefixed.clone().map(|bytes| size_of::<u32>() + bytes.len()).sum::<usize>()
            + rest.len();
        self.tune(rest.is_empty() && size > BODY_BYTES * prefixed.clone().count())?;
        let mut zstd = zstd::Encoder::with_context(Vec::new(), &mut self.0);
        zstd.set_pledged_src_size(Some(size as u64))?;
        let mut out = BufWriter::with_capacity(4 << 10, zstd);
        for bytes in prefixed {
            out.write_all(&u32::try_from(bytes.len())?.to_le_bytes())?;
            out.write_all(bytes)?;
        }
        out.write_all(rest)?;
        Ok((out.into_inner().map_err(|error| error.into_error())?.finish()?.into(), size))
    }
}

pub struct ChunkWriter<'a> {
    column: ColumnDescPtr,
    compressor: &'a mut Compressor,
    pages: TrackedWrite<Vec<u8>>,
    uncompressed_bytes: usize,
    /// Nulls and empty lists count too.
    entries: usize,
    nulls: usize,
    /// The size of the dictionary page, which comes first, and the bits of a key into it.
    dictionary: Option<(usize, u32)>,
}

impl<'a> ChunkWriter<'a> {
    pub fn new(column: ColumnDescPtr, compressor: &'a mut Compressor) -> Self {
        let pages = TrackedWrite::new(Vec::new());
        Self {
            column,
            compressor,
            pages,
            uncompressed_bytes: 0,
            entries: 0,
            nulls: 0,
            dictionary: None,
        }
    }

    fn write(&mut self, page: Page, size: usize) -> Result<()> {
        let written = SerializedPageWriter::new(&mut self.pages)
            .write_page(CompressedPage::new(page, size))?;
        self.uncompressed_bytes += written.uncompressed_size;
        Ok(())
    }

    fn write_data(
        &mut self,
        (buf, size): (Bytes, usize),
        entries: usize,
        encoding: Encoding,
    ) -> Result<()> {
        self.entries += entries;
        let page = Page::DataPage {
            buf,
            num_values: u32::try_from(entries)?,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.write(page, size)
    }

    /// Writes all rows of a flat column of strings, straight from where they lie.
    pub fn write_plain(&mut self, mut rows: &[Option<&[u8]>]) -> Result<()> {
        while !rows.is_empty() {
            let mut bytes = 0;
            let fits = |value: &&Option<&[u8]>| {
                bytes += value.map_or(0, |value| size_of::<u32>() + value.len());
                bytes <= 1 << PAGE_BYTES_LOG
            };
            let page;
            (page, rows) = rows.split_at(rows.iter().take_while(fits).count().max(1));
            let defined: Vec<_> = page.iter().map(|value| u8::from(value.is_some())).collect();
            self.nulls += page.iter().filter(|value| value.is_none()).count();
            let mut levels = Vec::new();
            hybrid::encode(&mut levels, &defined, 1);
            let parts = std::iter::once(&levels[..]).chain(page.iter().copied().flatten());
            let compressed = self.compressor.compress(parts, &[])?;
            self.write_data(compressed, page.len(), Encoding::PLAIN)?;
        }
        Ok(())
    }

    /// `plain` is `count` values in Parquet's plain encoding. A column of nulls has no dictionary.
    pub fn write_dictionary(&mut self, plain: &[u8], count: u32) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let (buf, size) = self.compressor.compress(std::iter::empty(), plain)?;
        self.write(
            Page::DictionaryPage {
                buf,
                num_values: count,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            },
            size,
        )?;
        self.dictionary = Some((self.pages.bytes_written(), hybrid::bits_for(count - 1)));
        Ok(())
    }

    /// Writes one page of whole rows: levels for every entry, and a key for each that is not null.
    pub fn write_keys(&mut self, repetition: &[u8], definition: &[u8], keys: &[u32]) -> Result<()> {
        let kinds =
            [(repetition, self.column.max_rep_level()), (definition, self.column.max_def_level())];
        let encode = |(levels, highest): (&[u8], i16)| {
            let mut out = Vec::new();
            hybrid::encode(&mut out, levels, hybrid::bits_for(highest as u32));
            out
        };
        let levels: Vec<_> =
            kinds.into_iter().filter(|&(_, highest)| highest > 0).map(encode).collect();
        self.nulls += definition.len() - keys.len();
        let (mut values, mut encoding) = (Vec::new(), Encoding::PLAIN);
        if let Some((_, bits)) = self.dictionary {
            values.push(bits as u8);
            hybrid::encode(&mut values, keys, bits);
            encoding = Encoding::RLE_DICTIONARY;
        }
        let compressed = self.compressor.compress(levels.iter().map(Vec::as_slice), &values)?;
        self.write_data(compressed, definition.len(), encoding)
    }

    pub fn finish(self, rows: usize) -> Result<Chunk> {
        let pages = Bytes::from(self.pages.into_inner()?);
        let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
        encodings.extend(self.dictionary.map(|_| Encoding::RLE_DICTIONARY));
        // With this count, an engine need not read a column that holds only nulls.
        let nulls = Some(self.nulls as u64);
        let statistics = match self.column.physical_type() {
            Type::INT32 => Statistics::int32(None, None, None, nulls, false),
            _ => Statistics::byte_array(None, None, None, nulls, false),
        };
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_statistics(statistics)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(encodings)
            .set_num_values(self.entries as i64)
            .set_dictionary_page_offset(self.dictionary.map(|_| 0))
            .set_data_page_offset(self.dictionary.map_or(0, |(size, _)| size as i64))
            .set_total_compressed_size(pages.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_bytes as i64)
            .build()?;
        let summary = ColumnCloseResult {
            bytes_written: pages.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok(Chunk::new(pages, summary))
    }
}

/// A column of times, with the statistics by which readers rule out row groups.
pub fn time_chunk(
    column: ColumnDescPtr,
    properties: WriterPropertiesPtr,
    rows: impl Iterator<Item = Option<i64>>,
) -> Result<Chunk> {
    let mut defined = Vec::new();
    let times: Vec<_> =
        rows.inspect(|time| defined.push(i16::from(time.is_some()))).flatten().collect();
    let mut pages = TrackedWrite::new(Vec::new());
    let page_writer = Box::new(SerializedPageWriter::new(&mut pages));
    let mut writer = ColumnWriterImpl::<Int64Type>::new(column, properties, page_writer);
    writer.write_batch(&times, Some(&defined), None)?;
    let summary = writer.close()?;
    Ok(Chunk::new(pages.into_inner()?.into(), summary))
}
