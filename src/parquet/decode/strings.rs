//! Reads the pages of one leaf column of strings, and passes over rows without decoding their
//! values.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::schema::types::ColumnDescriptor;
use wide::u8x16;

use super::guard::panic_as_error;
use super::runs::Runs;
use super::values::{ChunkDictionary, Entries, JsonFormat, plain_string};

/// Levels are decoded so many at a time, whatever number a page claims to have.
const LEVELS_AT_ONCE: usize = 1024;

/// Keys are put in their places among the nulls so many at a time.
const SPREAD_AT_ONCE: usize = 8;

/// No event has room for more items, but a few bytes of a page can claim billions.
const MAX_ENTRIES: usize = 1 << 26;

pub const TOO_FEW_ROWS: &str = "it has fewer rows than its row group";

/// The values of the current page.
enum PageValues {
    Keys(Runs),
    /// A page of plain values, and the offset of the next value in it.
    Plain(Bytes, usize),
}

/// One kind of levels of the current page.
#[derive(Default)]
struct PageLevels {
    highest: u8,
    runs: Runs,
    decoded: Vec<u8>,
}

impl PageLevels {
    /// Takes the levels off the start of a page, where they stand behind their length.
    fn start(&mut self, page: &mut Bytes) -> Result<()> {
        if self.highest > 0 {
            let length = page.try_get_u32_le().ok().map(|length| length as usize);
            let length = length.filter(|&length| length <= page.len());
            let levels = page.split_to(length.context("a page's levels lie outside it")?);
            self.runs = Runs::new(levels, (u8::BITS - self.highest.leading_zeros()) as u8)?;
        }
        Ok(())
    }

    fn decode(&mut self, count: usize) -> Result<()> {
        self.decoded.resize(count, 0);
        if self.highest > 0 {
            self.runs.read_levels(&mut self.decoded)?;
            let highest = self.decoded.iter().fold(0, |highest, &level| level.max(highest));
            ensure!(highest <= self.highest, "a level is too high");
        }
        Ok(())
    }
}

pub struct StringReader {
    pages: Box<dyn PageReader>,
    dictionary: Arc<ChunkDictionary>,
    repetitions: PageLevels,
    definitions: PageLevels,
    /// The next one of the decoded levels.
    next_level: usize,
    /// How many entries of the current page have levels that are not decoded yet.
    left_in_page: usize,
    values: PageValues,
    /// The keys of the entries that are not null. It is reused.
    present_keys: Vec<u32>,
}

impl StringReader {
    /// `rows` is how many will be written as events.
    pub fn new(
        mut pages: Box<dyn PageReader>,
        column: &ColumnDescriptor,
        json_format: JsonFormat,
        rows: usize,
    ) -> Result<Self> {
        let (mut page, mut count) = (Bytes::new(), 0);
        if panic_as_error(|| pages.peek_next_page())?.is_some_and(|next| next.is_dict)
            && let Some(Page::DictionaryPage { buf, num_values, .. }) =
                panic_as_error(|| pages.get_next_page())?
        {
            (page, count) = (buf, num_values as usize);
        }
        if column.physical_type() == Type::INT32 {
            page = codes_as_statuses(&page);
        }
        let levels = |highest: i16| PageLevels { highest: highest as u8, ..PageLevels::default() };
        Ok(Self {
            pages,
            dictionary: Arc::new(ChunkDictionary::new(page, count, json_format, rows)?),
            repetitions: levels(column.max_rep_level()),
            definitions: levels(column.max_def_level()),
            next_level: 0,
            left_in_page: 0,
            values: PageValues::Keys(Runs::default()),
            present_keys: Vec::new(),
        })
    }

    /// Empty entries with room for so many rows, for [`Self::advance`] to fill.
    pub fn room_for(&self, rows: usize) -> Entries {
        let mut entries = Entries::new(self.dictionary.clone());
        if self.is_nested() {
            entries.definitions.reserve(3 * rows);
            entries.repetitions.reserve(3 * rows);
        }
        entries.keys.reserve(rows.max(entries.definitions.capacity()));
        entries
    }

    pub fn is_nested(&self) -> bool {
        self.repetitions.highest > 0
    }

    pub fn has_more(&mut self) -> Result<bool> {
        Ok(self.next_level < self.definitions.decoded.len() || self.decode_levels()?)
    }

    /// Adds the next rows to `out`, or without it passes over them.
    pub fn advance(&mut self, mut rows: usize, mut out: Option<&mut Entries>) -> Result<()> {
        // The last row of a list has ended only when the next one starts.
        while rows > 0 || self.is_nested() {
            if out.is_none() && !self.is_nested() {
                rows -= self.skip_undecoded(rows)?;
                if rows == 0 {
                    break;
                }
            }
            if !self.has_more()? {
                ensure!(rows == 0, TOO_FEW_ROWS);
                break;
            }
            let available = self.definitions.decoded.len() - self.next_level;
            let (entries, started) = match self.is_nested() {
                true => entries_of_rows(&self.repetitions.decoded[self.next_level..], rows),
                false => (rows.min(available), rows.min(available)),
            };
            self.take(entries, out.as_deref_mut())?;
            rows -= started;
            if entries < available {
                break;
            }
        }
        Ok(())
    }

    /// Passes over up to `most` rows of a flat column, unless levels wait that have been decoded.
    /// Whole pages are not even decompressed.
    fn skip_undecoded(&mut self, most: usize) -> Result<usize> {
        if self.next_level < self.definitions.decoded.len() {
            return Ok(0);
        }
        let mut left = most;
        if self.left_in_page <= left {
            left -= std::mem::take(&mut self.left_in_page);
            while let Some(next) = panic_as_error(|| self.pages.peek_next_page())?
                && let Some(rows) = next.num_levels.filter(|&rows| rows <= left)
            {
                panic_as_error(|| self.pages.skip_next_page())?;
                left -= rows;
            }
        }
        if left > 0 && self.definitions.highest == 1 && self.find_page()? {
            let rows = left.min(self.left_in_page);
            self.values.skip(self.definitions.runs.skip_counting_ones(rows)?)?;
            self.left_in_page -= rows;
            left -= rows;
        }
        Ok(most - left)
    }

    /// Goes on to a page that has entries left. Returns `false` at the end of the column chunk.
    fn find_page(&mut self) -> Result<bool> {
        while self.left_in_page == 0 {
            if let PageValues::Plain(page, _) = &mut self.values {
                // It is freed first, or two large pages would be in memory.
                *page = Bytes::new();
                self.definitions.runs = Runs::default();
            }
            let Some(page) = panic_as_error(|| self.pages.get_next_page())? else {
                return Ok(false);
            };
            self.start_page(page)?;
        }
        Ok(true)
    }

    /// Returns `false` at the end of the column chunk.
    fn decode_levels(&mut self) -> Result<bool> {
        if !self.find_page()? {
            return Ok(false);
        }
        let count = self.left_in_page.min(LEVELS_AT_ONCE);
        if self.is_nested() {
            self.repetitions.decode(count)?;
        }
        self.definitions.decode(count)?;
        self.left_in_page -= count;
        self.next_level = 0;
        Ok(true)
    }

    fn start_page(&mut self, page: Page) -> Result<()> {
        let Page::DataPage { buf: mut bytes, num_values, encoding, .. } = page else {
            bail!("a page is not of the kind that audit-proc writes there");
        };
        self.repetitions.start(&mut bytes)?;
        self.definitions.start(&mut bytes)?;
        self.left_in_page = num_values as usize;
        self.values = match encoding {
            Encoding::PLAIN => PageValues::Plain(bytes, 0),
            Encoding::RLE_DICTIONARY => {
                // A page of nulls may lack even the width.
                let bits = bytes.try_get_u8().unwrap_or(0);
                PageValues::Keys(Runs::new(bytes, bits)?)
            }
            other => bail!("its strings have the encoding {other}"),
        };
        Ok(())
    }

    /// Takes entries whose levels have been decoded.
    fn take(&mut self, entries: usize, out: Option<&mut Entries>) -> Result<()> {
        let range = self.next_level..self.next_level + entries;
        self.next_level = range.end;
        let (definitions, highest) =
            (&self.definitions.decoded[range.clone()], self.definitions.highest);
        let present = count_of(highest, definitions);
        let Some(out) = out else { return self.values.skip(present) };

        let start = out.keys.len();
        ensure!(start < MAX_ENTRIES, "a list is too long");
        if self.repetitions.highest > 0 {
            out.definitions.extend_from_slice(definitions);
            out.repetitions.extend_from_slice(&self.repetitions.decoded[range]);
        }
        if present > 0 {
            self.present_keys.resize(present + SPREAD_AT_ONCE, 0);
            self.values.read(&mut self.present_keys[..present], out)?;
        }
        if present == entries {
            out.keys.extend_from_slice(&self.present_keys[..present]);
            return Ok(());
        }
        out.keys.resize(start + entries, 0);
        if present > 0 {
            spread_keys(&self.present_keys, definitions, highest, &mut out.keys[start..]);
        }
        Ok(())
    }
}

impl PageValues {
    fn skip(&mut self, count: usize) -> Result<()> {
        match self {
            Self::Keys(runs) => runs.skip(count)?,
            Self::Plain(page, at) => {
                for _ in 0..count {
                    *at = plain_string(page, *at)?.end as usize;
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, keys: &mut [u32], out: &mut Entries) -> Result<()> {
        match self {
            Self::Keys(runs) => {
                runs.read_keys(keys)?;
                let (values, mut is_outside) = (out.dictionary.len() as u32 - 1, false);
                for key in keys {
                    is_outside |= *key >= values;
                    *key = key.wrapping_add(1);
                }
                ensure!(!is_outside, "a key lies outside its dictionary");
            }
            Self::Plain(page, at) => {
                out.add_page(page, keys.len());
                for key in keys {
                    let place = plain_string(page, *at)?;
                    *at = place.end as usize;
                    *key = out.add_value(place);
                }
            }
        }
        Ok(())
    }
}

/// Turns the dictionary of the codes into one of strings, each of which is a status with that code.
fn codes_as_statuses(page: &[u8]) -> Bytes {
    let mut statuses = Vec::new();
    for &code in page.as_chunks().0 {
        let status = format!(r#"{{"code":{}}}"#, i32::from_le_bytes(code));
        statuses.extend((status.len() as u32).to_le_bytes().into_iter().chain(status.bytes()));
    }
    statuses.into()
}

/// Gives each entry that has the `highest` level the next of `present`, which must have
/// [`SPREAD_AT_ONCE`] more than are needed. `keys` must be zeros.
fn spread_keys(mut present: &[u32], levels: &[u8], highest: u8, keys: &mut [u32]) {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let ((level_groups, last_levels), (key_groups, last_keys)) =
        (levels.as_chunks::<SPREAD_AT_ONCE>(), keys.as_chunks_mut::<SPREAD_AT_ONCE>());
    // Nulls come at random, so each entry looks its key up, and a null finds the 0 at the start.
    let mut next = [0; 2 * SPREAD_AT_ONCE];
    for (&levels, keys) in level_groups.iter().zip(key_groups) {
        // No level is above the highest, so only that one carries into its byte's top bit.
        let is_present =
            (u64::from_le_bytes(levels) + u64::from(0x80 - highest) * EACH_BYTE) >> 7 & EACH_BYTE;
        let so_far = is_present.wrapping_mul(EACH_BYTE);
        next[1..=SPREAD_AT_ONCE].copy_from_slice(&present[..SPREAD_AT_ONCE]);
        for (key, place) in keys.iter_mut().zip((so_far & (is_present * 0xff)).to_le_bytes()) {
            *key = next[usize::from(place) % next.len()];
        }
        present = &present[(so_far >> 56) as usize..];
    }
    let last_keys = last_keys.iter_mut().zip(last_levels).filter(|(_, level)| **level == highest);
    last_keys.zip(present).for_each(|((key, _), &found)| *key = found);
}

/// Sums in bytes, so that it is vectorised in full.
#[inline]
fn count_of(wanted: u8, levels: &[u8]) -> usize {
    let count = |part: &[u8]| part.iter().map(|&level| u8::from(level == wanted)).sum::<u8>();
    levels.chunks(128).map(|part| usize::from(count(part))).sum()
}

/// How many entries come before the start of the row after `rows` more, and how many rows start
/// among them.
fn entries_of_rows(repetitions: &[u8], rows: usize) -> (usize, usize) {
    let (mut entries, mut started) = (0, 0);
    for &part in repetitions.as_chunks::<16>().0 {
        let mut starts = u8x16::from_array(part).simd_eq(u8x16::ZERO).to_bitmask();
        if started + starts.count_ones() as usize > rows {
            (started..rows).for_each(|_| starts &= starts - 1);
            return (entries + starts.trailing_zeros() as usize, rows);
        }
        entries += part.len();
        started += starts.count_ones() as usize;
    }
    for &level in &repetitions[entries..] {
        if level == 0 && started == rows {
            break;
        }
        entries += 1;
        started += usize::from(level == 0);
    }
    (entries, started)
}
