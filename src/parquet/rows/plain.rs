//! A column whose values do not repeat. A batch keeps them in Parquet's plain encoding, each behind
//! its length, so that a page is compressed straight from the batches.

use std::ops::Range;

use crate::pipeline::HUGE_BYTES;

/// Leaves `buffer` empty. A batch waits for its row group, so it gets no spare capacity.
pub fn take_bytes(buffer: &mut Vec<u8>) -> Box<[u8]> {
    if buffer.capacity() > HUGE_BYTES {
        return std::mem::take(buffer).into_boxed_slice();
    }
    let bytes = buffer.as_slice().into();
    buffer.clear();
    bytes
}

#[derive(Default)]
pub struct PlainEncoder {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl PlainEncoder {
    /// `row` must be later than that of the last call. The rows between them are null.
    #[inline]
    pub fn push(&mut self, row: usize, value: &[u8]) {
        self.ends.resize(row, self.bytes.len() as u32);
        self.bytes.reserve(size_of::<u32>() + value.len());
        self.bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len() as u32);
    }

    /// The value of `row`, if no later row has one.
    #[inline]
    pub fn last_value(&self, row: usize) -> Option<&[u8]> {
        let start = row.checked_sub(1).map_or(Some(&0), |before| self.ends.get(before))?;
        self.bytes.get(*start as usize + size_of::<u32>()..)
    }

    pub fn take(&mut self) -> PlainValues {
        PlainValues { bytes: take_bytes(&mut self.bytes), ends: self.ends.drain(..).collect() }
    }
}

pub struct PlainValues {
    bytes: Box<[u8]>,
    /// Where each row ends in `bytes`. A null takes no bytes, and the last nulls are left out.
    ends: Box<[u32]>,
}

impl PlainValues {
    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.ends)
    }

    #[inline]
    fn start_of(&self, row: usize) -> usize {
        let Some(before) = row.checked_sub(1) else { return 0 };
        self.ends.get(before).map_or(self.bytes.len(), |&end| end as usize)
    }

    /// The values of these rows, each behind its length.
    #[inline]
    pub fn encoded(&self, rows: Range<usize>) -> &[u8] {
        &self.bytes[self.start_of(rows.start)..self.start_of(rows.end)]
    }

    #[inline]
    pub fn value(&self, row: usize) -> Option<&[u8]> {
        self.encoded(row..row + 1).get(size_of::<u32>()..)
    }

    /// The values of just these rows.
    pub fn of_rows(&self, rows: &[usize]) -> Self {
        let mut encoder = PlainEncoder::default();
        for (new_row, &row) in rows.iter().enumerate() {
            if let Some(value) = self.value(row) {
                encoder.push(new_row, value);
            }
        }
        encoder.take()
    }
}

/// The rows of one page.
#[derive(Default)]
pub struct PlainPage<'a> {
    /// For each row, 1 if it has a value and 0 if it is null.
    pub definition: Vec<u8>,
    pub parts: Vec<&'a [u8]>,
}

/// Cuts rows into pages of up to `page_bytes`. A larger value gets a page of its own.
pub fn pages<'a>(
    runs: impl Iterator<Item = (&'a PlainValues, Range<usize>)>,
    page_bytes: usize,
) -> Vec<PlainPage<'a>> {
    let (mut pages, mut page, mut bytes) = (Vec::new(), PlainPage::default(), 0);
    for (values, rows) in runs {
        let mut first = rows.start;
        for row in rows.clone() {
            let length = values.encoded(row..row + 1).len();
            if bytes > 0 && length > 0 && bytes + length > page_bytes {
                page.parts.push(values.encoded(first..row));
                pages.push(std::mem::take(&mut page));
                (first, bytes) = (row, 0);
            }
            page.definition.push(u8::from(length > 0));
            bytes += length;
        }
        page.parts.push(values.encoded(first..rows.end));
    }
    pages.push(page);
    pages
}
