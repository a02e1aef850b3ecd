//! The usual cells of the commands' tables.

use crate::query::table::{Cell, CellStyle};
use crate::untrusted::printable;

/// A cell with `text` made safe for a terminal, so the text may come from an event.
pub fn text_cell(text: &str) -> Cell {
    Cell::new(printable(text), CellStyle::Text)
}

/// Like [`text_cell`], but an empty `text` is shown as `placeholder`.
pub fn text_cell_or(text: &str, placeholder: &str) -> Cell {
    if text.is_empty() { Cell::new(placeholder, CellStyle::Absent) } else { text_cell(text) }
}

pub fn number_cell(number: impl Into<String>) -> Cell {
    Cell::new(number, CellStyle::Number)
}
