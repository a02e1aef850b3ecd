//! Compresses pages with zstd, with settings for what they hold.

use std::io::Write;

use anyhow::{Error, Result, anyhow};
use zstd::zstd_safe::{self, CCtx, CParameter};

const OWN_BLOCK_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PageContent {
    /// Level 1's own small tables suit these.
    ShortValues,
    /// A body resembles others from far back. With a window of the whole page, level 1 makes
    /// smaller pages than level 3 does with its own, and is faster.
    Bodies,
    /// An ID comes again within a few rows or not at all. A larger table would only find digits
    /// that agree by chance, and such a match costs more than it saves.
    AuditIds,
}

impl PageContent {
    /// The most that a page of plain values holds, unless it has just one. A search decompresses a
    /// whole page for one row. IDs lose next to nothing in small pages, but bodies lose much.
    pub const fn page_bytes(self) -> usize {
        if matches!(self, Self::AuditIds) { 1 << 16 } else { 1 << 23 }
    }
}

/// A zstd context that is reused from page to page.
pub struct Compressor(CCtx<'static>);

fn zstd_error(code: usize) -> Error {
    anyhow!(zstd_safe::get_error_name(code))
}

impl Compressor {
    pub fn new() -> Self {
        Self(CCtx::create())
    }

    fn tune(&mut self, content: PageContent) -> Result<()> {
        use CParameter::{CompressionLevel, HashLog, MinMatch, WindowLog};
        // 0 stands for the level's own setting.
        let (window, table, shortest_match) = match content {
            PageContent::ShortValues => (0, 0, 0),
            PageContent::Bodies => (content.page_bytes().ilog2(), 16, 0),
            PageContent::AuditIds => (content.page_bytes().ilog2() + 1, 10, 6),
        };
        let settings =
            [CompressionLevel(1), WindowLog(window), HashLog(table), MinMatch(shortest_match)];
        for setting in settings {
            self.0.set_parameter(setting).map_err(zstd_error)?;
        }
        Ok(())
    }

    fn start(&mut self, size: usize, content: PageContent) -> Result<zstd::Encoder<'_, Vec<u8>>> {
        self.tune(content)?;
        let mut zstd = zstd::Encoder::with_context(Vec::new(), &mut self.0);
        zstd.set_pledged_src_size(Some(size as u64))?;
        Ok(zstd)
    }

    pub fn compress(&mut self, page: &[u8]) -> Result<Vec<u8>> {
        self.tune(PageContent::ShortValues)?;
        let mut compressed = Vec::with_capacity(zstd_safe::compress_bound(page.len()));
        self.0.compress2(&mut compressed, page).map_err(zstd_error)?;
        Ok(compressed)
    }

    /// Compresses a page of levels and keys. Their bytes have different frequencies, so each
    /// section that is long enough to pay for a Huffman table gets a zstd block of its own.
    pub fn compress_sections(&mut self, sections: &[Vec<u8>]) -> Result<Vec<u8>> {
        let mut zstd = self.start(sections.iter().map(Vec::len).sum(), PageContent::ShortValues)?;
        for (index, section) in sections.iter().enumerate() {
            zstd.write_all(section)?;
            if section.len() >= OWN_BLOCK_BYTES && index + 1 < sections.len() {
                zstd.flush()?;
            }
        }
        Ok(zstd.finish()?)
    }

    /// Compresses a page that lies in several places.
    pub fn compress_parts(&mut self, parts: &[&[u8]], content: PageContent) -> Result<Vec<u8>> {
        let mut zstd = self.start(parts.iter().map(|part| part.len()).sum(), content)?;
        for part in parts {
            zstd.write_all(part)?;
        }
        Ok(zstd.finish()?)
    }
}
