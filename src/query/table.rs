//! Tables of text, with their columns aligned for a terminal.

use std::fmt;

use unicode_width::UnicodeWidthStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CellStyle {
    Text,
    Code,
    Number,
    /// A number that should be zero.
    Alarm,
    Time,
    /// Our words for a missing value.
    Absent,
    Zero,
}

impl CellStyle {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Number | Self::Alarm | Self::Zero)
    }
}

/// Event text must have been made printable.
pub struct Cell {
    pub text: String,
    pub style: CellStyle,
}

impl Cell {
    pub fn new(text: impl Into<String>, style: CellStyle) -> Self {
        Self { text: text.into(), style }
    }
}

#[derive(Clone, Copy)]
pub struct TableLayout {
    pub indent: &'static str,
    /// A wider cell is shown whole, but does not widen its column.
    pub max_padded_width: usize,
}

/// The widths of a table's columns, for rows that are not all in memory at once.
pub struct ColumnWidths {
    layout: TableLayout,
    widths: Vec<usize>,
}

impl ColumnWidths {
    pub fn new(layout: TableLayout, headings: &[Cell]) -> Self {
        let mut columns = Self { layout, widths: vec![0; headings.len()] };
        columns.widen_for(headings);
        columns
    }

    pub fn widen_for(&mut self, row: &[Cell]) {
        for (width, needed) in self.widths.iter_mut().zip(row.iter().map(|cell| cell.text.width()))
        {
            if needed <= self.layout.max_padded_width {
                *width = needed.max(*width);
            }
        }
    }

    /// The row's line, without a newline. Numbers are aligned to the right, and all else to the
    /// left.
    pub fn line(&self, row: &[Cell]) -> String {
        let padded = |(Cell { text, style }, width): (&Cell, &usize)| {
            let padding = " ".repeat(width.saturating_sub(text.width()));
            if style.is_number() { padding + text } else { format!("{text}{padding}") }
        };
        let cells: Vec<_> = row.iter().zip(&self.widths).map(padded).collect();
        [self.layout.indent, cells.join("  ").trim_end()].concat()
    }
}

pub fn write_table(
    out: &mut dyn fmt::Write,
    layout: &TableLayout,
    headings: &[Cell],
    rows: &[Vec<Cell>],
) -> fmt::Result {
    let mut columns = ColumnWidths::new(*layout, headings);
    rows.iter().for_each(|row| columns.widen_for(row));
    let mut all_rows = [headings].into_iter().chain(rows.iter().map(Vec::as_slice));
    all_rows.try_for_each(|row| writeln!(out, "{}", columns.line(row)))
}
