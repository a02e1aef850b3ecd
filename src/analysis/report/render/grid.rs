//! The tables that text and HTML both show, as cells that are safe to print.

use super::entries::{Entry, entries};
use super::words;
use crate::analysis::report::lists::{Figure, List};
use crate::analysis::report::summary::Report;
use crate::analysis::table::{Cell, Style};
use crate::sys::untrusted::printable;

impl Cell {
    /// The only way in for event text.
    pub fn column(list: List, entry: &Entry, index: usize) -> Self {
        match (list.spec().columns[index], entry.columns[index].as_str()) {
            (column, "") => Self::new(words::when_empty(list, column), Style::Absent),
            ("command", text) => Self::new(printable(text), Style::Code),
            (_, text) => Self::new(printable(text), Style::Text),
        }
    }

    pub fn figure(figure: Figure, entry: &Entry) -> Self {
        match (figure, figure.of(&entry.counts)) {
            (Figure::Last, i64::MIN) => Self::new("-", Style::Absent),
            (Figure::Last, time) => Self::new(words::moment(time), Style::Time),
            (_, 0) => Self::new("0", Style::Zero),
            (Figure::Bytes, bytes) => Self::new(words::bytes(bytes as u64), Style::Number),
            (Figure::Requests, count) => Self::new(words::count(count as u64), Style::Number),
            (_, count) => Self::new(words::count(count as u64), Style::Alarm),
        }
    }
}

pub struct Grid {
    pub headings: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    /// Rows past the limit.
    pub left_out: u64,
}

impl Grid {
    /// A list with its text columns first.
    pub fn of_list(report: &Report, list: List, limit: usize) -> Self {
        let spec = list.spec();
        let entries = entries(report, list, spec.order);
        let columns =
            spec.columns.iter().map(|name| Cell::new(name.replace('_', " "), Style::Text));
        let figures = spec.figures.iter().map(|&figure| {
            Cell::new(
                figure.name(),
                if figure == Figure::Last { Style::Time } else { Style::Number },
            )
        });
        let row = |entry| {
            let columns = (0..spec.columns.len()).map(|index| Cell::column(list, entry, index));
            columns.chain(spec.figures.iter().map(|&figure| Cell::figure(figure, entry))).collect()
        };
        Self {
            headings: columns.chain(figures).collect(),
            rows: entries.iter().take(limit).map(row).collect(),
            left_out: entries.len().saturating_sub(limit) as u64,
        }
    }

    pub fn of_latencies(report: &Report) -> Self {
        let row = |first: &str, numbers: [String; 5]| {
            let numbers = numbers.map(|number| Cell::new(number, Style::Number));
            [Cell::new(first, Style::Text)].into_iter().chain(numbers).collect()
        };
        let rows = report.latencies.percentiles().into_iter().map(|own| {
            let [p50, p90, p99, max] =
                [own.p50_ms, own.p90_ms, own.p99_ms, own.max_ms].map(words::millis);
            row(own.verb, [words::count(own.requests), p50, p90, p99, max])
        });
        let headings = row("verb", ["requests", "p50", "p90", "p99", "max"].map(String::from));
        Self { headings, rows: rows.collect(), left_out: 0 }
    }
}
