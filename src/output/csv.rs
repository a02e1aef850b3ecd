//! Rows of CSV in which event text stays text, in a spreadsheet and on a terminal.

use crate::untrusted::printable;

/// A spreadsheet runs a cell that starts with one of these, in some languages at full width too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Appends one line. Control characters are spelled out, so a row never has a second line.
pub fn write_csv_row(out: &mut Vec<u8>, cells: impl IntoIterator<Item = impl AsRef<str>>) {
    let start = out.len();
    for (index, cell) in cells.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_cell(out, &printable(cell.as_ref()));
    }
    // Readers skip an empty line, which would lose the row.
    if out.len() == start {
        out.extend_from_slice(b"\"\"");
    }
    out.push(b'\n');
}

fn write_cell(out: &mut Vec<u8>, text: &str) {
    let is_plain = memchr::memchr3(b',', b'"', b';', text.as_bytes()).is_none();
    if is_plain && !looks_like_formula(text) {
        return out.extend_from_slice(text.as_bytes());
    }
    let quote: &[u8] = if is_plain { b"" } else { b"\"" };
    out.extend_from_slice(quote);
    // Where the comma is the decimal sign, a spreadsheet starts a new cell at each semicolon.
    for part in text.split_inclusive(';') {
        if looks_like_formula(part) {
            out.push(b'\'');
        }
        for piece in part.split_inclusive('"') {
            out.extend_from_slice(piece.as_bytes());
            if piece.ends_with('"') {
                out.push(b'"');
            }
        }
    }
    out.extend_from_slice(quote);
}

fn looks_like_formula(text: &str) -> bool {
    let is_negative_number = text.strip_prefix('-').is_some_and(|digits| {
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    });
    let start = text.trim_start_matches(|first: char| first.is_whitespace() || first == '"');
    start.starts_with(FORMULA_STARTS) && !is_negative_number
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_is_a_formula_or_spills_into_another() {
        let mut row = Vec::new();
        super::write_csv_row(&mut row, ["=1", " @a", "-5", "-5+1", "a,\"b", "a;+b", "\t=1\n", ""]);
        let expected = r#"'=1,' @a,-5,'-5+1,"a,""b","a;'+b",\t=1\n,"#;
        assert_eq!(String::from_utf8(row).unwrap(), format!("{expected}\n"));
    }
}
