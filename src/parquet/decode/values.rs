//! The strings of one leaf column, and their JSON.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::json;
use crate::parquet::escapes::needs_no_escape;
use crate::parquet::schema::Levels;

/// JSON is copied in pieces of this size, and what is too much is cut off again. A copy of the
/// exact length would be a call that branches on it, and lengths change from row to row.
const PIECE: usize = 64;

/// What stands before a value, as `,"verb":` does. It is padded for the same reason.
#[derive(Debug, Clone, Copy, Default)]
pub struct JsonPrefix {
    padded: [u8; 32],
    pub length: usize,
}

impl JsonPrefix {
    pub fn new(text: &str) -> Self {
        let mut prefix = Self { length: text.len(), ..Self::default() };
        prefix.padded[..text.len()].copy_from_slice(text.as_bytes());
        prefix
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        let end = out.len() + self.length;
        out.extend_from_slice(&self.padded);
        out.truncate(end);
    }
}

/// How a leaf's values are written in an event.
#[derive(Debug, Clone, Default)]
pub struct JsonFormat {
    pub prefix: JsonPrefix,
    /// The values are JSON already, and no text that needs quotes.
    pub is_json: bool,
    /// The values need not be UTF-8.
    pub is_binary: bool,
    /// A null is written as `null`. Otherwise it is left out, with its prefix.
    pub writes_null: bool,
    /// An empty string is left out, with its prefix.
    pub omits_empty: bool,
    /// JSON objects are taken for valid without a scan.
    pub trusts_objects: bool,
}

impl JsonFormat {
    /// Returns whether one valid value was written, or nothing. A file may hold any text where
    /// JSON belongs.
    fn write(&self, out: &mut Vec<u8>, value: &[u8]) -> Result<bool> {
        if self.omits_empty && value.is_empty() {
            return Ok(true);
        }
        self.prefix.write(out);
        if self.trusts_objects && matches!(value, [b'{', .., b'}']) {
            out.extend_from_slice(value);
            return Ok(true);
        }
        if !self.is_json && needs_no_escape(value) {
            out.push(b'"');
            out.extend_from_slice(value);
            out.push(b'"');
            return Ok(true);
        }
        if !self.is_binary {
            let text = simdutf8::basic::from_utf8(value).ok().context("a string is not UTF-8")?;
            if !self.is_json {
                json::write_string_as_go(out, text);
                return Ok(true);
            }
        }
        let start = out.len();
        write_on_one_line(out, value);
        let is_trimmed = !value.first().is_some_and(u8::is_ascii_whitespace);
        Ok(is_trimmed && json::value_end(&out[start..], 0, 1) == Ok(value.len()))
    }
}

/// Our own files have no line breaks in their JSON, but a row must stay one record in any case.
fn write_on_one_line(out: &mut Vec<u8>, text: &[u8]) {
    if memchr::memchr(b'\n', text).is_none() {
        return out.extend_from_slice(text);
    }
    out.extend(text.iter().map(|&byte| if byte == b'\n' { b'\t' } else { byte }));
}

/// Finds the string at `at` in Parquet's plain encoding, where each stands behind its length.
#[inline]
pub(super) fn plain_string(page: &[u8], at: usize) -> Result<Range<u32>> {
    let length = page.get(at..).and_then(<[u8]>::first_chunk).map(|it| u32::from_le_bytes(*it));
    let end = length.map(|length| at + 4 + length as usize).filter(|&end| end <= page.len());
    // A page's header gives its size in 31 bits.
    Ok(at as u32 + 4..end.context("a string lies outside its page")? as u32)
}

/// A column chunk's distinct values. Key 0 is null, so each key is one more than in the file.
pub(super) struct ChunkDictionary {
    json_format: JsonFormat,
    page: Bytes,
    /// Where in `page` each value lies. The first entry only holds the place of the null.
    places: Vec<Range<u32>>,
    /// Values as `json_format` writes them, and then two [`PIECE`]s of padding.
    json: Vec<u8>,
    /// Where in `json` each of the first values lies. The others are written when a row needs them.
    json_places: Vec<Range<u32>>,
}

impl ChunkDictionary {
    /// `rows` is how many will be written as events. If they are few, most values are not needed.
    pub fn new(page: Bytes, count: usize, json_format: JsonFormat, rows: usize) -> Result<Self> {
        let mut places = Vec::with_capacity(1 + count.min(page.len() / 4));
        places.push(0..0);
        let mut at = 0;
        for _ in 0..count {
            let place = plain_string(&page, at)?;
            at = place.end as usize;
            places.push(place);
        }

        let mut json = Vec::new();
        if json_format.writes_null {
            json_format.prefix.write(&mut json);
            json.extend_from_slice(b"null");
        }
        let mut json_places = Vec::from_iter(std::iter::once(0..json.len() as u32));
        for place in places[1..].iter().filter(|_| rows >= count) {
            let start = json.len() as u32;
            let written = json_format.write(&mut json, &page[widen(place)]);
            let (Ok(true), Ok(end)) = (written, json.len().try_into()) else { break };
            json_places.push(start..end);
        }
        json.extend_from_slice(&[0; 2 * PIECE]);
        Ok(Self { json_format, page, places, json, json_places })
    }

    /// The number of keys, the null's included.
    pub fn len(&self) -> usize {
        self.places.len()
    }
}

#[inline(always)]
fn widen(place: &Range<u32>) -> Range<usize> {
    place.start as usize..place.end as usize
}

/// One leaf column of a table. A row has one entry, or in a list or a map at least one.
pub struct Entries {
    /// For each entry, 0 for no value, a key of the dictionary, or past those one of `own`.
    pub keys: Vec<u32>,
    /// Parquet's levels for each entry of a list or a map.
    pub definitions: Vec<u8>,
    pub repetitions: Vec<u8>,
    /// In a list or a map, the first entry of each row, and then the number of entries.
    pub(super) row_starts: Vec<u32>,
    pub(super) dictionary: Arc<ChunkDictionary>,
    /// The values that are in no dictionary, each as one of `pages` and a place there.
    own: Vec<(u32, Range<u32>)>,
    pages: Vec<Bytes>,
}

impl Entries {
    pub(super) fn new(dictionary: Arc<ChunkDictionary>) -> Self {
        Self {
            keys: Vec::new(),
            definitions: Vec::new(),
            repetitions: Vec::new(),
            row_starts: Vec::new(),
            dictionary,
            own: Vec::new(),
            pages: Vec::new(),
        }
    }

    /// The next `count` values that are added lie in this page.
    pub(super) fn add_page(&mut self, page: &Bytes, count: usize) {
        self.own.reserve(count);
        if self.pages.last().is_none_or(|last| !std::ptr::eq(&last[..], &page[..])) {
            self.pages.push(page.clone());
        }
    }

    /// Returns the new value's key.
    #[inline]
    pub(super) fn add_value(&mut self, place: Range<u32>) -> u32 {
        self.own.push((self.pages.len() as u32 - 1, place));
        (self.dictionary.len() + self.own.len() - 1) as u32
    }

    /// Finds the rows among the entries of a list or a map.
    pub(super) fn find_rows(&mut self) -> Result<()> {
        ensure!(self.repetitions.first().is_none_or(|&level| level == 0), "a row has no start");
        let mut rows = 0;
        self.row_starts = vec![0; self.repetitions.len() + 1];
        for (entry, &level) in self.repetitions.iter().enumerate() {
            self.row_starts[rows] = entry as u32;
            rows += usize::from(level == 0);
        }
        self.row_starts[rows] = self.repetitions.len() as u32;
        self.row_starts.truncate(rows + 1);
        Ok(())
    }

    /// The keys below this one mean the same in all tables of the row group.
    pub fn dictionary_keys(&self) -> usize {
        self.dictionary.len()
    }

    pub fn has_own_values(&self) -> bool {
        !self.own.is_empty()
    }

    pub fn is_nested(&self) -> bool {
        !self.row_starts.is_empty()
    }

    /// Whether every row is null.
    pub fn is_null(&self) -> bool {
        if self.is_nested() {
            let highest = self.definitions.iter().fold(0, |highest, &level| level.max(highest));
            return highest == 0;
        }
        self.keys.iter().fold(0, |any, key| any | key) == 0
    }

    #[inline(always)]
    pub fn of_row(&self, row: usize) -> Range<usize> {
        match self.row_starts.get(row..row + 2) {
            Some(&[start, end]) => start as usize..end as usize,
            _ => row..row + 1,
        }
    }

    #[inline]
    pub fn value(&self, entry: usize) -> Option<&[u8]> {
        let key = self.keys[entry] as usize;
        Some(match self.dictionary.places.get(key) {
            _ if key == 0 => return None,
            Some(place) => &self.dictionary.page[widen(place)],
            None => {
                let (page, place) = &self.own[key - self.dictionary.len()];
                &self.pages[*page as usize][widen(place)]
            }
        })
    }

    pub fn json_writer(&self) -> JsonWriter<'_> {
        let ChunkDictionary { json, json_places, .. } = &*self.dictionary;
        JsonWriter { keys: &self.keys, json, json_places, entries: self }
    }

    #[inline(never)]
    fn write_anew(&self, out: &mut Vec<u8>, entry: usize) -> Result<bool> {
        self.dictionary.json_format.write(out, self.value(entry).unwrap_or_default())
    }
}

/// Makes [`Entries`] without a dictionary, one by one.
pub struct EntriesBuilder {
    keys: Vec<u32>,
    definitions: Vec<u8>,
    repetitions: Vec<u8>,
    own: Vec<(u32, Range<u32>)>,
    bytes: Vec<u8>,
}

impl EntriesBuilder {
    pub fn with_capacity(entries: usize) -> Self {
        let [definitions, repetitions, bytes] =
            [1, 1, 32].map(|each| Vec::with_capacity(each * entries));
        let (keys, own) = (Vec::with_capacity(entries), Vec::with_capacity(entries));
        Self { keys, definitions, repetitions, own, bytes }
    }

    #[inline]
    pub fn push(&mut self, Levels { repetition, definition }: Levels, value: Option<&[u8]>) {
        self.repetitions.push(repetition);
        self.definitions.push(definition);
        if let Some(value) = value {
            let start = self.bytes.len() as u32;
            self.bytes.extend_from_slice(value);
            self.own.push((0, start..self.bytes.len() as u32));
        }
        self.keys.push(value.map_or(0, |_| self.own.len() as u32));
    }

    pub fn finish(self, is_nested: bool, json_format: JsonFormat) -> Result<Entries> {
        let Self { keys, definitions, repetitions, own, bytes } = self;
        let empty = Entries::new(Arc::new(ChunkDictionary::new(Bytes::new(), 0, json_format, 0)?));
        let pages = vec![bytes.into()];
        let mut entries = Entries { keys, definitions, repetitions, own, pages, ..empty };
        if is_nested {
            entries.find_rows()?;
        }
        Ok(entries)
    }
}

/// Writes [`Entries`] as JSON. It has at hand what that takes for each entry.
#[derive(Clone, Copy)]
pub struct JsonWriter<'t> {
    pub keys: &'t [u32],
    json: &'t [u8],
    json_places: &'t [Range<u32>],
    pub entries: &'t Entries,
}

impl JsonWriter<'_> {
    /// Appends an entry as its [`JsonFormat`] has it. Clears `is_valid` if that is no valid JSON.
    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>, entry: usize, is_valid: &mut bool) -> Result<()> {
        let Some(place) = self.json_places.get(self.keys[entry] as usize) else {
            *is_valid &= self.entries.write_anew(out, entry)?;
            return Ok(());
        };
        let Range { start, end } = widen(place);
        let new_length = out.len() + (end - start);
        out.extend_from_slice(&self.json[start..start + PIECE]);
        if end > start + PIECE {
            out.extend_from_slice(&self.json[start + PIECE..start + 2 * PIECE]);
            if end > start + 2 * PIECE {
                out.extend_from_slice(&self.json[start + 2 * PIECE..end]);
            }
        }
        out.truncate(new_length);
        Ok(())
    }
}
