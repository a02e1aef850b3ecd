//! One line of CSV or TSV on its own, as `tail` meets it. `input/files/csv_rows.rs` reads whole
//! files.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::text::byte_regex;
use crate::json::write_string;

/// Whether `line` is two or more names of columns.
pub fn is_header(line: &[u8]) -> bool {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        let name = r#""?[A-Za-z@_][\w.@-]*( \[[\w ]+\])?"?"#;
        byte_regex(&format!(r"^{name}([,;\t]{name})+$"))
    });
    HEADER.is_match(line)
}

/// The delimiter before the first cell that holds a JSON object in CSV's quotes. It is a comma if
/// that cell is the first.
pub fn delimiter_before_json(text: &[u8]) -> Option<u8> {
    let before = &text[..memchr::memmem::find(text, br#""{"""#)?];
    match before.last() {
        Some(&delimiter @ (b',' | b';' | b'\t')) => Some(delimiter),
        None | Some(b'\n') => Some(b','),
        Some(_) => None,
    }
}

/// The cells as a JSON list, if the line is a whole row.
pub fn cells(line: &[u8]) -> Option<Vec<u8>> {
    let is_closed = memchr::memchr_iter(b'"', line).count().is_multiple_of(2);
    let delimiter = delimiter_before_json(line).filter(|_| is_closed)?;
    Some(list_of(&record(line, delimiter)?))
}

pub fn cell_count(line: &[u8], delimiter: u8) -> usize {
    record(line, delimiter).map_or(0, |cells| cells.len())
}

fn record(line: &[u8], delimiter: u8) -> Option<csv::ByteRecord> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter).from_reader(line);
    reader.byte_records().next()?.ok()
}

pub fn list_of(row: &csv::ByteRecord) -> Vec<u8> {
    let mut list = vec![b'['];
    for (index, cell) in row.iter().enumerate() {
        list.extend((index > 0).then_some(b','));
        write_string(&mut list, cell);
    }
    list.push(b']');
    list
}
