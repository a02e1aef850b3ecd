//! Decompresses the pages of files that audit-proc has written, into buffers that are used again.
//!
//! The parquet crate allocates each page anew, at its exact size. Pages of bodies are large and
//! all differ a little, so the holes that they leave in the heap would take a third more memory.

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use zstd::zstd_safe::{self, DCtx};

use crate::parquet::chunk::PageContent;
use crate::sys::guard::lock;

/// A full page of bodies, with room for its levels.
const BUFFER_BYTES: usize = PageContent::Bodies.page_bytes() + (1 << 20);

/// A smaller page is allocated at its size, since it would leave most of a buffer unused.
const LARGE_PAGE_BYTES: usize = 2 << 20;

/// About as many as two threads have in use. Any more are freed.
const MOST_SPARE_BUFFERS: usize = 8;

static SPARE_BUFFERS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

thread_local! {
    static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Wraps a reader that gives the pages as they are stored, and decompresses them.
pub struct OwnPages<R>(pub R);

impl<R: PageReader> PageReader for OwnPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.0.get_next_page()?;
        match &mut page {
            Some(Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) => {
                // Parquet gives a page's size in 31 bits.
                *buf = decompress(buf, i32::MAX as usize)?;
            }
            Some(Page::DataPageV2 { .. }) => return Err(fault("a page has the wrong version")),
            None => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }
}

impl<R: PageReader> Iterator for OwnPages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

fn fault(cause: &str) -> ParquetError {
    ParquetError::General(cause.into())
}

/// Decompresses a zstd frame that gives its size, which may be up to `most`.
pub fn decompress(frame: &[u8], most: usize) -> Result<Bytes> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten();
    let size = size.filter(|&size| size <= most as u64);
    let size = size.ok_or_else(|| fault("a page does not give its size"))? as usize;

    let is_large = (LARGE_PAGE_BYTES..=BUFFER_BYTES).contains(&size);
    let spare = if is_large { spare_buffers().pop() } else { None };
    let mut page =
        spare.unwrap_or_else(|| Vec::with_capacity(if is_large { BUFFER_BYTES } else { size }));
    CONTEXT
        .with_borrow_mut(|context| context.decompress(&mut page, frame))
        .map_err(|code| fault(zstd_safe::get_error_name(code)))?;
    Ok(if is_large { Bytes::from_owner(LargePage(page)) } else { page.into() })
}

fn spare_buffers() -> MutexGuard<'static, Vec<Vec<u8>>> {
    lock(&SPARE_BUFFERS)
}

/// Leaves its buffer to a later page.
struct LargePage(Vec<u8>);

impl AsRef<[u8]> for LargePage {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for LargePage {
    fn drop(&mut self) {
        let mut spare = spare_buffers();
        if spare.len() < MOST_SPARE_BUFFERS {
            spare.push(std::mem::take(&mut self.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decompress(frame: &[u8]) -> Result<Bytes> {
        super::decompress(frame, usize::MAX)
    }

    #[test]
    fn a_page_has_nothing_of_the_one_whose_buffer_it_takes() {
        let sizes = [BUFFER_BYTES, LARGE_PAGE_BYTES, BUFFER_BYTES + 1, BUFFER_BYTES - 1, 5, 0];
        for (byte, size) in (1..).zip(sizes) {
            let page = vec![byte; size];
            let frame = zstd::bulk::compress(&page, 1).unwrap();
            assert!(decompress(&frame).unwrap() == page, "{size}");
        }
    }

    #[test]
    fn a_frame_that_is_cut_short_or_gives_no_size_is_an_error() {
        let frame = zstd::bulk::compress(b"some values", 1).unwrap();
        assert!(decompress(&frame[..frame.len() - 1]).is_err());
        let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
        compressor.include_contentsize(false).unwrap();
        let sizeless = compressor.compress(b"some values").unwrap();
        assert!(decompress(&sizeless).unwrap_err().to_string().contains("does not give its size"));
        assert_eq!(decompress(&frame).unwrap(), "some values");
    }
}
