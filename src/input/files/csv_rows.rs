//! CSV and TSV. Each row becomes a JSON record, in which the events are then found as in any other.

use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;

use csv::ByteRecord;

use crate::event::{MAX_EVENT_BYTES, ParseFault};
use crate::input::ByteReader;
use crate::input::formats::csv_header::{Dialect, TableSearch, column_name};
use crate::input::formats::{as_item, csv_line};
use crate::json::write_string;
use crate::pipeline::{BLOCK_BYTES, Block, LineNumbers, Reject};
use crate::sys::plural::counted;

/// Reads until it is clear whether the text is a table. Returns what was read, and the dialect if
/// it is one.
pub fn sniff(text: &mut dyn Read) -> io::Result<(Vec<u8>, Option<Dialect>)> {
    let (mut head, mut piece, mut search) = (Vec::new(), vec![0; 64 << 10], TableSearch::default());
    loop {
        let read = text.read(&mut piece)?;
        head.extend_from_slice(&piece[..read]);
        if let ControlFlow::Break(dialect) = search.look_at(&head, read == 0) {
            return Ok((head, dialect));
        }
    }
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
    /// The number of lines above the header.
    lines_before: u64,
    has_crlf: bool,
}

impl CsvRows {
    /// `head` is what [`sniff`] has read of `text`.
    pub fn new(
        head: &[u8],
        text: ByteReader,
        Dialect { delimiter, has_quotes, start }: Dialect,
    ) -> Self {
        let lines_before = memchr::memchr_iter(b'\n', &head[..start]).count() as u64;
        let start = head[start..].to_vec();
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
        // Spaces beside a delimiter are no part of the value where the header has them too.
        let unpadded = header.iter().zip(&self.row).map(|(name, cell)| {
            let cell = if name.starts_with(b" ") { cell.trim_ascii_start() } else { cell };
            (name, if name.ends_with(b" ") { cell.trim_ascii_end() } else { cell })
        });
        for (name, cell) in unpadded.filter(|(_, cell)| !cell.is_empty()) {
            json.push(if json.is_empty() { b'{' } else { b',' });
            write_string(&mut json, column_name(name));
            json.push(b':');
            write_string(&mut json, cell);
        }
        json.push(b'}');
        Ok(json)
    }
}
