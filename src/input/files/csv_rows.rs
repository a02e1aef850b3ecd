//! CSV and TSV. Each row becomes a JSON record, in which the events are then found as in any other.

use std::io::{self, Cursor, Read};

use csv::ByteRecord;

use crate::event::{MAX_EVENT_BYTES, ParseFault};
use crate::input::ByteReader;
use crate::input::formats::{
    Unwrapped, Unwrapper, as_item, csv_line, has_audit_marks, is_caller_text, prefix_of_audit_id,
};
use crate::json::write_string;
use crate::pipeline::{BLOCK_BYTES, Block, LineNumbers, Reject};
use crate::sys::plural::counted;

/// The first event of a table must come within this many bytes, unless its header names an audit
/// ID.
const SEARCHED_BYTES: usize = 4 << 20;

const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];

pub struct Dialect {
    delimiter: u8,
    has_quotes: bool,
}

/// Reads until it is clear whether the text is a table. Returns what was read, and the dialect if
/// it is one.
pub fn sniff(text: &mut dyn Read) -> io::Result<(Vec<u8>, Option<Dialect>)> {
    let (mut head, mut piece, mut examined) = (Vec::new(), vec![0; 64 << 10], 0);
    loop {
        let read = text.read(&mut piece)?;
        head.extend_from_slice(&piece[..read]);
        let start = without_preamble(&head);
        if matches!(start.trim_ascii_start().first(), Some(b'{' | b'[' | 0))
            || head.len() > SEARCHED_BYTES
        {
            return Ok((head, None));
        }
        let last_line_end = memchr::memrchr(b'\n', start).map_or(0, |at| at + 1);
        let whole = if read == 0 { start.len() } else { last_line_end };
        let header = start[..whole].split(|&byte| byte == b'\n').next().unwrap_or_default();
        let new_lines = start.get(examined..whole).unwrap_or_default().split(|&byte| byte == b'\n');
        examined = whole;
        let first_event = new_lines.into_iter().find(|line| has_audit_marks(line));
        let dialect = dialect(header.trim_ascii_end(), first_event);
        if dialect.is_some() || first_event.is_some() || read == 0 {
            return Ok((head, dialect));
        }
    }
}

/// Removes a BOM, and the `sep=` line that tells Excel the delimiter.
fn without_preamble(text: &[u8]) -> &[u8] {
    match text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text) {
        [b's', b'e', b'p', b'=', _, b'\r', b'\n', rest @ ..]
        | [b's', b'e', b'p', b'=', _, b'\n', rest @ ..] => rest,
        text => text,
    }
}

fn dialect(header: &[u8], first_event: Option<&[u8]>) -> Option<Dialect> {
    let count = |line: &[u8], delimiter| memchr::memchr_iter(delimiter, line).count();
    let delimiter = DELIMITERS.into_iter().rev().max_by_key(|&it| count(header, it))?;
    let names = || {
        header
            .split(|&byte| byte == delimiter)
            .map(|name| name.strip_prefix(b"\"").unwrap_or(name))
            .map(|name| name.strip_suffix(b"\"").unwrap_or(name))
    };
    let is_header = !header.windows(2).any(|pair| pair == b"{\"");
    let names_audit_id = is_header
        && count(header, delimiter) > 0
        && names().any(|name| prefix_of_audit_id(name).is_some());
    if names_audit_id {
        return Some(Dialect { delimiter, has_quotes: true });
    }
    if let Some(own) = first_event.and_then(csv_line::delimiter_before_json) {
        let delimiter = if is_header { delimiter } else { own };
        return Some(Dialect { delimiter, has_quotes: true });
    }
    let row = first_event.filter(|row| {
        is_header && count(header, b'\t') > 0 && count(row, b'\t') == count(header, b'\t')
    })?;
    // Where the event is the last cell, the others are a prefix. Stored positions count those
    // lines.
    let mut is_prefixed = false;
    Unwrapper::default().line(row, &mut |found| is_prefixed = matches!(found, Unwrapped::Event(_)));
    let stays_lines = is_prefixed && csv_line::is_header(header) && !names().any(is_caller_text);
    (!stays_lines).then_some(Dialect { delimiter: b'\t', has_quotes: false })
}

/// Gives no more than an event's worth of bytes to one row, as an unclosed quote would take all.
struct RowLimit {
    text: ByteReader,
    left: usize,
}

impl Read for RowLimit {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = if self.left == 0 { 0 } else { self.text.read(into)? };
        self.left = self.left.saturating_sub(read);
        Ok(read)
    }
}

/// Cuts a table into blocks that have one JSON record for each row.
pub struct CsvRows {
    rows: csv::Reader<RowLimit>,
    /// `None` if the first row is data.
    header: Option<ByteRecord>,
    row: ByteRecord,
    /// The number of lines in the preamble.
    lines_before: u64,
    has_crlf: bool,
}

impl CsvRows {
    /// `head` is what [`sniff`] has read of `text`.
    pub fn new(head: &[u8], text: ByteReader, Dialect { delimiter, has_quotes }: Dialect) -> Self {
        let start = without_preamble(head).to_vec();
        let lines_before = u64::from(head[..head.len() - start.len()].contains(&b'\n'));
        let has_crlf = memchr::memchr(b'\n', &start).is_some_and(|at| start[..at].ends_with(b"\r"));
        let text = RowLimit { text: Box::new(Cursor::new(start).chain(text)), left: 0 };
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter).quoting(has_quotes);
        let rows = builder.buffer_capacity(64 << 10).from_reader(text);
        Self { rows, header: None, row: ByteRecord::new(), lines_before, has_crlf }
    }

    pub fn line(&self) -> u64 {
        self.lines_before + self.rows.position().line()
    }

    /// The crate's own position of a row lies before any empty lines, and before the `\n` of a
    /// `\r\n`.
    fn first_line_of_row(&self) -> u64 {
        let inner = memchr::memchr_iter(b'\n', self.row.as_slice()).count() as u64;
        self.line().saturating_sub(inner + u64::from(!self.has_crlf))
    }

    /// Fills the empty `block`. Returns `false` once the table has ended.
    pub fn cut(&mut self, block: &mut Block) -> io::Result<bool> {
        let (mut numbers, mut has_more) = (Vec::new(), true);
        while has_more && block.bytes().len() < BLOCK_BYTES && block.rejects.len() < 1000 {
            let (line, is_first) = (self.line(), self.rows.position().record() == 0);
            self.rows.get_mut().left = MAX_EVENT_BYTES;
            has_more = self.rows.read_byte_record(&mut self.row).map_err(|error| {
                match error.into_kind() {
                    csv::ErrorKind::Io(error) => error,
                    other => io::Error::other(format!("{other:?}")),
                }
            })?;
            let line = line.max(self.first_line_of_row());
            if self.rows.get_ref().left == 0 {
                let fault = ParseFault::TooLong;
                let cause = format!("{fault}, as after an unclosed quote; the rest is not read");
                block.rejects.push(Reject::new(line, cause, b""));
                has_more = false;
            } else if is_first && !self.row.iter().any(|cell| cell.starts_with(b"{\"")) {
                self.header = Some(self.row.clone());
            } else if has_more
                && Some(&self.row) != self.header.as_ref()
                && !self.row.as_slice().trim_ascii().is_empty()
            {
                match self.as_json() {
                    Ok(json) => {
                        block.extend(&as_item(&json));
                        block.extend(b"\n");
                        numbers.push(line);
                    }
                    Err(cause) => {
                        block.rejects.push(Reject::new(line, cause, &csv_line::list_of(&self.row)))
                    }
                }
            }
        }
        block.lines = LineNumbers::Each(numbers);
        Ok(has_more)
    }

    fn as_json(&self) -> Result<Vec<u8>, String> {
        let Some(header) = &self.header else { return Ok(csv_line::list_of(&self.row)) };
        if header.len() != self.row.len() {
            let cells = counted(self.row.len(), "cell");
            return Err(format!("the row has {cells}, and the header {}", header.len()));
        }
        let mut json = Vec::with_capacity(self.row.as_slice().len() * 5 / 4);
        for (name, cell) in header.iter().zip(&self.row).filter(|(_, cell)| !cell.is_empty()) {
            json.push(if json.is_empty() { b'{' } else { b',' });
            write_string(&mut json, name);
            json.push(b':');
            write_string(&mut json, cell);
        }
        json.push(b'}');
        Ok(json)
    }
}
