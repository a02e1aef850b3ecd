//! Checks the counts in pages of delta-encoded strings, before the parquet crate sees them.
//!
//! The crate allocates for as many lengths as such a page claims to have. A failed allocation is no
//! panic that could be caught, so one damaged byte could abort the process.

use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;
use prost::encoding::decode_varint;

pub struct CheckedPages {
    pages: Box<dyn PageReader>,
    /// How many kinds of levels stand before the values of a page.
    kinds_of_levels: usize,
}

impl CheckedPages {
    pub fn new(pages: Box<dyn PageReader>, column: &ColumnDescriptor) -> Self {
        let highest = [column.max_rep_level(), column.max_def_level()];
        Self { pages, kinds_of_levels: highest.into_iter().filter(|&level| level > 0).count() }
    }

    /// `None` if the page claims more lengths than it has entries.
    fn check(&self, page: &Page) -> Option<()> {
        let lists_of_lengths = match page.encoding() {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => return Some(()),
        };
        let mut rest = &page.buffer()[..];
        if let Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } = *page {
            rest = rest.get(rep_levels_byte_len as usize + def_levels_byte_len as usize..)?;
        } else {
            for _ in 0..self.kinds_of_levels {
                let (length, levels) = rest.split_first_chunk()?;
                rest = levels.get(u32::from_le_bytes(*length) as usize..)?;
            }
        }
        // A page of nulls need not have any lengths.
        let lists = 0..if rest.is_empty() { 0 } else { lists_of_lengths };
        lists.into_iter().try_for_each(|_| pass_lengths(&mut rest, page.num_values() as usize))
    }
}

/// Passes over up to `most` numbers in the encoding `DELTA_BINARY_PACKED`: a first one, and then
/// blocks, each with its least difference, the widths of its miniblocks, and those miniblocks.
fn pass_lengths(rest: &mut &[u8], most: usize) -> Option<()> {
    let varint = |rest: &mut &[u8]| usize::try_from(decode_varint(rest).ok()?).ok();
    let (block, miniblocks, count) = (varint(rest)?, varint(rest)?, varint(rest)?);
    let miniblock = block.checked_div(miniblocks).filter(|&length| length > 0 && count <= most)?;
    varint(rest)?;
    let mut left = count.saturating_sub(1).div_ceil(miniblock);
    while left > 0 {
        varint(rest)?;
        let (widths, packed) = rest.split_at_checked(miniblocks)?;
        let bits: usize = widths.iter().take(left).map(|&width| usize::from(width)).sum();
        *rest = packed.get(bits.checked_mul(miniblock)? / 8..)?;
        left = left.saturating_sub(miniblocks);
    }
    Some(())
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        match self.pages.get_next_page()? {
            Some(page) if self.check(&page).is_none() => {
                Err(ParquetError::General("the lengths in a page do not fit it".into()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::pass_lengths;

    #[test]
    fn a_count_beyond_the_entries_of_its_page_is_refused() {
        // Blocks of 128 in four miniblocks, with two numbers, of which the second takes one bit.
        let lengths = [128, 1, 4, 2, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, b'!'];
        let mut rest = &lengths[..];
        assert_eq!((pass_lengths(&mut rest, 2), rest), (Some(()), &b"!"[..]));
        let terabytes = [128, 1, 4, 255, 255, 255, 255, 255, 127, 0];
        assert_eq!(pass_lengths(&mut &terabytes[..], 2), None);
    }
}
