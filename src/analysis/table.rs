//! Tables of text, with their columns aligned for a terminal.

use std::fmt;

use unicode_width::UnicodeWidthStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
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

impl Style {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Number | Self::Alarm | Self::Zero)
    }
}

/// Event text must have been made printable.
pub struct Cell {
    pub text: String,
    pub style: Style,
}

impl Cell {
    pub fn new(text: impl Into<String>, style: Style) -> Self {
        Self { text: text.into(), style }
    }
}

pub struct Layout {
    pub indent: &'static str,
    /// A wider cell is shown whole, but does not widen its column.
    pub max_padded_width: usize,
}

/// Numbers are aligned to the right, and all else to the left.
pub fn write_table(
    out: &mut dyn fmt::Write,
    layout: &Layout,
    headings: &[Cell],
    rows: &[Vec<Cell>],
) -> fmt::Result {
    let all_rows = || [headings].into_iter().chain(rows.iter().map(Vec::as_slice));
    let width = |column: usize| {
        let widths = all_rows().map(|row| row[column].text.width());
        widths.filter(|&width| width <= layout.max_padded_width).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..headings.len()).map(width).collect();
    let padded = |(Cell { text, style }, width): (&Cell, &usize)| {
        let padding = " ".repeat(width.saturating_sub(text.width()));
        if style.is_number() { padding + text } else { format!("{text}{padding}") }
    };
    for row in all_rows() {
        let cells: Vec<_> = row.iter().zip(&widths).map(padded).collect();
        writeln!(out, "{}{}", layout.indent, cells.join("  ").trim_end())?;
    }
    Ok(())
}
