//! Tells from the start of a text whether it is a table, and finds its header and its delimiter.

use std::ops::ControlFlow::{self, Break, Continue};

use super::csv_line;
use super::field_names::{is_caller_text, prefix_of_audit_id};
use super::marks::has_audit_marks;
use super::text::BOM;
use super::unwrapper::{Unwrapped, Unwrapper};

/// The first event of a table must come within this many bytes, unless its header names an audit
/// ID.
const SEARCHED_BYTES: usize = 4 << 20;

/// The header is among so many lines. A title, notes and blank rows may stand above it.
const HEADER_LINES: usize = 32;

const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];

pub struct Dialect {
    pub delimiter: u8,
    pub has_quotes: bool,
    /// The offset of the table's first row.
    pub start: usize,
}

/// A line that may be the header.
#[derive(Clone, Copy)]
struct HeaderLine<'a> {
    start: usize,
    text: &'a [u8],
    delimiter: u8,
}

#[derive(Default)]
pub struct TableSearch {
    /// How much of the text has been searched for an event.
    examined: usize,
}

impl TableSearch {
    /// `head` is all of the text that has been read. Goes on while more of it is needed.
    pub fn look_at(&mut self, head: &[u8], has_ended: bool) -> ControlFlow<Option<Dialect>> {
        let start = head.len() - without_preamble(head).len();
        if matches!(head[start..].trim_ascii_start().first(), Some(b'{' | b'[' | 0))
            || head.len() > SEARCHED_BYTES
        {
            return Break(None);
        }
        let last_line_end = memchr::memrchr(b'\n', head).map_or(0, |at| at + 1);
        let whole = &head[..if has_ended { head.len() } else { last_line_end }];
        let first_event = lines(whole, self.examined.max(start)).find(|it| has_audit_marks(it.1));
        self.examined = whole.len();
        let is_above_events = |&(at, _): &(usize, _)| first_event.is_none_or(|event| at <= event.0);
        let headers = lines(whole, start).take(HEADER_LINES).take_while(is_above_events);
        let headers = Vec::from_iter(headers.filter_map(HeaderLine::of));
        let dialect = dialect(&headers, first_event.map(|(_, row)| row));
        if dialect.is_some() || first_event.is_some() || has_ended {
            Break(dialect)
        } else {
            Continue(())
        }
    }
}

/// A column's name, without the spaces and quotes that a person or a program has put around it.
pub fn column_name(cell: &[u8]) -> &[u8] {
    str::from_utf8(cell)
        .map_or(cell, |it| it.trim_matches(|c: char| c.is_whitespace() || c == '"').as_bytes())
}

/// Each line from `start` on, with its offset.
fn lines(text: &[u8], start: usize) -> impl Iterator<Item = (usize, &[u8])> {
    let all = text.get(start..).unwrap_or_default().split_inclusive(|&byte| byte == b'\n');
    all.scan(start, |at, line| {
        *at += line.len();
        Some((*at - line.len(), line.strip_suffix(b"\n").unwrap_or(line)))
    })
}

/// Removes a BOM, and the `sep=` line that tells Excel the delimiter.
fn without_preamble(text: &[u8]) -> &[u8] {
    match text.strip_prefix(BOM).unwrap_or(text) {
        [b's', b'e', b'p', b'=', _, b'\r', b'\n', rest @ ..]
        | [b's', b'e', b'p', b'=', _, b'\n', rest @ ..] => rest,
        text => text,
    }
}

fn count(line: &[u8], delimiter: u8) -> usize {
    memchr::memchr_iter(delimiter, line).count()
}

impl<'a> HeaderLine<'a> {
    /// `None` for a row without any text.
    fn of((start, line): (usize, &'a [u8])) -> Option<Self> {
        let text = line.trim_ascii_end();
        let delimiter = DELIMITERS.into_iter().rev().max_by_key(|&it| count(text, it))?;
        Some(Self { start, text, delimiter }).filter(|it| it.names().any(|name| !name.is_empty()))
    }

    fn names(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let delimiter = self.delimiter;
        self.text.split(move |&byte| byte == delimiter).map(column_name)
    }

    fn has_json(&self) -> bool {
        self.text.windows(2).any(|pair| pair == b"{\"")
    }

    /// Whether each cell could name a column. pandas leaves the first, that of its index, empty.
    fn has_only_names(&self) -> bool {
        let is_name =
            |name: &[u8]| name.len() <= 128 && name.first().is_some_and(|it| !it.is_ascii_digit());
        !self.has_json()
            && self
                .names()
                .enumerate()
                .all(|(at, name)| is_name(name) || at == 0 && name.is_empty())
    }

    fn dialect(&self, has_quotes: bool) -> Dialect {
        Dialect { delimiter: self.delimiter, has_quotes, start: self.start }
    }
}

/// `lines` are those with any text, up to the first event's.
fn dialect(lines: &[HeaderLine], first_event: Option<&[u8]>) -> Option<Dialect> {
    let names_audit_id = |&(index, line): &(usize, &HeaderLine)| {
        (index == 0 && !line.has_json() || line.has_only_names())
            && line.names().count() > 1
            && line.names().any(|name| prefix_of_audit_id(name).is_some())
    };
    if let Some((_, header)) = lines.iter().enumerate().find(names_audit_id) {
        return Some(header.dialect(true));
    }
    let row = first_event?;
    let own_delimiter = csv_line::delimiter_before_json(row);
    let fits_row = |line: &HeaderLine| match own_delimiter {
        Some(_) => csv_line::cell_count(row, line.delimiter) == line.names().count(),
        None => count(row, b'\t') == count(line.text, b'\t'),
    };
    // Of several lines that could be the header, the title is the earlier or the shorter one.
    let named = lines.iter().filter(|line| line.has_only_names());
    let best = named.max_by_key(|line| (fits_row(line), line.names().count()));
    let header = best.filter(|best| fits_row(best) || !fits_row(&lines[0])).or(lines.first())?;
    if let Some(own) = own_delimiter {
        let delimiter = if header.has_json() { own } else { header.delimiter };
        return Some(Dialect { delimiter, ..header.dialect(true) });
    }
    if header.has_json() || count(header.text, b'\t') == 0 || !fits_row(header) {
        return None;
    }
    // Where the event is the last cell, the others are a prefix. Stored positions count those lines.
    let before_number = row
        .trim_ascii_end()
        .rsplit(|&byte| byte == b'\t')
        .find(|it| !it.iter().all(u8::is_ascii_digit));
    let mut is_prefixed = false;
    Unwrapper::default().line(row, &mut |found| is_prefixed = matches!(found, Unwrapped::Event(_)));
    let stays_lines = is_prefixed
        && before_number.is_some_and(|cell| cell.ends_with(b"}") && !row.starts_with(b"{"))
        && header.start == lines[0].start
        && csv_line::is_header(header.text)
        && !header.names().any(is_caller_text);
    (!stays_lines).then_some(Dialect { delimiter: b'\t', ..header.dialect(false) })
}
