//! Column chunks: pages, compressed and framed, with the summary that the footer needs.
//!
//! The parquet crate writes the page headers, the times and the file. The other pages' contents are
//! laid out here, because its column writers take each row's value anew: they hash it, work out
//! its levels and copy it twice. That was a quarter of `convert`'s time.

mod compress;
mod statistics;

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType, Type, ZstdLevel};
use parquet::bloom_filter::Sbbf;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriterImpl};
use parquet::data_type::Int64Type;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

pub use self::compress::{Compressor, PageContent};
use super::hybrid;
use super::rows::PlainPage;

/// Values that are longer than this on average are taken for bodies.
const BODY_BYTES: usize = 128;

pub struct ColumnChunk {
    pub pages: Bytes,
    /// The CRC-32 of `pages`, with their headers.
    pub checksum: u32,
    pub summary: ColumnCloseResult,
}

impl ColumnChunk {
    fn new(pages: Bytes, summary: ColumnCloseResult) -> Self {
        Self { checksum: crc32fast::hash(&pages), pages, summary }
    }

    /// What it adds to a file, apart from the footer.
    pub fn bytes(&self) -> u64 {
        const BLOCK_BYTES: usize = 32;
        let filter_blocks = self.summary.bloom_filter.as_ref().map_or(0, Sbbf::num_blocks);
        self.summary.bytes_written + (filter_blocks * BLOCK_BYTES) as u64
    }
}

pub struct ChunkWriter<'a> {
    column: ColumnDescPtr,
    compressor: &'a mut Compressor,
    pages: TrackedWrite<Vec<u8>>,
    data_pages: i32,
    uncompressed_bytes: usize,
    /// Nulls and empty lists count too.
    entries: usize,
    nulls: usize,
    /// The size of the dictionary page, which comes first, and the bits of a key into it.
    dictionary: Option<(usize, u32)>,
    bloom_filter: Option<Sbbf>,
}

impl<'a> ChunkWriter<'a> {
    pub fn new(column: ColumnDescPtr, compressor: &'a mut Compressor) -> Self {
        Self {
            column,
            compressor,
            pages: TrackedWrite::new(Vec::new()),
            data_pages: 0,
            uncompressed_bytes: 0,
            entries: 0,
            nulls: 0,
            dictionary: None,
            bloom_filter: None,
        }
    }

    /// Whether it is part of a list or a map.
    pub fn is_nested(&self) -> bool {
        self.column.max_rep_level() > 0
    }

    fn write(&mut self, page: Page, size: usize) -> Result<()> {
        let written = SerializedPageWriter::new(&mut self.pages)
            .write_page(CompressedPage::new(page, size))?;
        self.uncompressed_bytes += written.uncompressed_size;
        Ok(())
    }

    fn data_encoding(&self) -> Encoding {
        if self.dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN }
    }

    fn write_data(&mut self, compressed: Vec<u8>, size: usize, entries: usize) -> Result<()> {
        self.entries += entries;
        self.data_pages += 1;
        let page = Page::DataPage {
            buf: compressed.into(),
            num_values: u32::try_from(entries)?,
            encoding: self.data_encoding(),
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.write(page, size)
    }

    /// Writes one page of a flat column of strings, straight from where they lie.
    pub fn write_plain(&mut self, page: &PlainPage, mut content: PageContent) -> Result<()> {
        let levels = encode_levels(&page.definition, 1)?;
        let values = page.definition.iter().filter(|&&level| level == 1).count();
        self.nulls += page.definition.len() - values;
        let parts = [&[&levels[..]], &page.parts[..]].concat();
        let size = parts.iter().map(|part| part.len()).sum();
        if content == PageContent::Bodies && size <= BODY_BYTES * (values + 1) {
            content = PageContent::ShortValues;
        }
        let compressed = self.compressor.compress_parts(&parts, content)?;
        self.write_data(compressed, size, page.definition.len())
    }

    /// `plain` is `count` values in Parquet's plain encoding. A column of nulls has no dictionary.
    pub fn write_dictionary(&mut self, plain: &[u8], count: u32) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let page = Page::DictionaryPage {
            buf: self.compressor.compress(plain)?.into(),
            num_values: count,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        self.write(page, plain.len())?;
        self.dictionary = Some((self.pages.bytes_written(), key_bits(count)));
        Ok(())
    }

    /// Writes one page of whole rows: levels for every entry, and a key for each that is not null.
    pub fn write_keys(&mut self, repetition: &[u8], definition: &[u8], keys: &[u32]) -> Result<()> {
        let mut sections = Vec::new();
        if self.is_nested() {
            sections.push(encode_levels(repetition, self.column.max_rep_level())?);
        }
        sections.push(encode_levels(definition, self.column.max_def_level())?);
        self.nulls += definition.len() - keys.len();
        if let Some((_, bits)) = self.dictionary {
            let mut encoded = vec![bits as u8];
            hybrid::encode(&mut encoded, keys, bits);
            sections.push(encoded);
        }
        let compressed = self.compressor.compress_sections(&sections)?;
        self.write_data(compressed, sections.iter().map(Vec::len).sum(), definition.len())
    }

    /// `values` are all that the chunk has.
    pub fn add_bloom_filter<'v>(&mut self, values: impl Iterator<Item = &'v [u8]>, rows: usize) {
        self.bloom_filter = statistics::bloom_filter(values, rows);
    }

    /// The minimum and the maximum are taken from `values`, which are all of the chunk's or none.
    pub fn finish<'v>(
        self,
        rows: usize,
        values: impl Iterator<Item = &'v [u8]>,
    ) -> Result<ColumnChunk> {
        let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
        encodings.extend(self.dictionary.map(|_| Encoding::RLE_DICTIONARY));
        // Only these counts tell an engine that the dictionary has every value of the chunk.
        let pages_of =
            |page_type, encoding, count| PageEncodingStats { page_type, encoding, count };
        let mut page_counts = Vec::from_iter(
            self.dictionary.map(|_| pages_of(PageType::DICTIONARY_PAGE, Encoding::PLAIN, 1)),
        );
        page_counts.push(pages_of(PageType::DATA_PAGE, self.data_encoding(), self.data_pages));
        let nulls = self.nulls as u64;
        let statistics = if self.column.physical_type() == Type::INT32 {
            let numbers = values.filter_map(|bytes| bytes.try_into().ok().map(i32::from_le_bytes));
            statistics::of_numbers(numbers, nulls)
        } else {
            statistics::of_texts(values, nulls)
        };
        let pages = Bytes::from(self.pages.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_statistics(statistics)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(encodings)
            .set_page_encoding_stats(page_counts)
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
            bloom_filter: self.bloom_filter,
            column_index: None,
            offset_index: None,
        };
        Ok(ColumnChunk::new(pages, summary))
    }
}

/// zstd finds repeats and frequent values byte by byte, so short keys take less room in the end if
/// none of them lies across two bytes.
fn key_bits(count: u32) -> u32 {
    let bits = hybrid::bits_for(count - 1);
    if bits < 8 { bits.next_power_of_two() } else { bits }
}

/// Levels stand behind their length.
fn encode_levels(levels: &[u8], highest: i16) -> Result<Vec<u8>> {
    let mut encoded = vec![0; size_of::<u32>()];
    hybrid::encode(&mut encoded, levels, hybrid::bits_for(highest as u32));
    let length = u32::try_from(encoded.len() - size_of::<u32>())?;
    encoded[..size_of::<u32>()].copy_from_slice(&length.to_le_bytes());
    Ok(encoded)
}

/// A column of times, with the statistics by which readers rule out row groups.
pub fn time_chunk(
    column: ColumnDescPtr,
    properties: WriterPropertiesPtr,
    rows: impl Iterator<Item = Option<i64>>,
) -> Result<ColumnChunk> {
    let mut defined = Vec::new();
    let times: Vec<_> =
        rows.inspect(|time| defined.push(i16::from(time.is_some()))).flatten().collect();
    let mut pages = TrackedWrite::new(Vec::new());
    let page_writer = Box::new(SerializedPageWriter::new(&mut pages));
    let mut writer = ColumnWriterImpl::<Int64Type>::new(column, properties, page_writer);
    writer.write_batch(&times, Some(&defined), None)?;
    let summary = writer.close()?;
    Ok(ColumnChunk::new(pages.into_inner()?.into(), summary))
}
