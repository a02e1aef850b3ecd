//! The rows of `count` as a table, CSV or JSON lines.

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::Counter;
use super::query::{CountQuery, FigureUnit, SortColumn};
use super::rows::CountRow;
use crate::commands::cells::{number_cell, text_cell, text_cell_or};
use crate::event::time::exact_time;
use crate::json::write_string;
use crate::output::write_csv_row;
use crate::query::table::{Cell, CellStyle, ColumnWidths, TableLayout};

/// The names of Kubernetes' own controllers are up to this long.
const LAYOUT: TableLayout = TableLayout { indent: "", max_padded_width: 80 };

const BYTES_PER_WRITE: usize = 64 << 10;

/// The longest bar takes what the terminal has left, within these widths.
const BAR_WIDTHS: (usize, usize) = (8, 40);
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CountFormat {
    Text,
    /// Like `Text`, with a bar in each row of a count by a period.
    Terminal {
        width: usize,
    },
    Csv,
    Json,
}

impl Counter {
    /// `write` gets the output piece by piece, and nothing before all rows have been sorted.
    /// Returns the number of rows that the query's `top` has left out.
    pub fn render(
        self,
        format: CountFormat,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<u64> {
        let query = self.query.clone();
        let (names, mut table) = (query.column_names(), TextTable::new(&query, format));
        let rows = self.into_rows(|row| table.iter_mut().for_each(|table| table.widen_for(row)))?;
        let (left_out, mut out) = (rows.left_out, Vec::new());
        match &table {
            Some(table) => table.write_heading(&mut out),
            None if format == CountFormat::Csv => write_csv_row(&mut out, &names),
            None => {}
        }
        rows.for_each(|row| {
            match &table {
                Some(table) => table.write_row(&mut out, row),
                None if format == CountFormat::Csv => {
                    let figures = figures(&query, row).map(|(text, _)| text.unwrap_or_default());
                    write_csv_row(&mut out, row.values().chain(figures));
                }
                None => write_json_line(&mut out, &query, &names, row),
            }
            if out.len() >= BYTES_PER_WRITE {
                write(&out)?;
                out.clear();
            }
            Ok(())
        })?;
        write(&out).map(|()| left_out)
    }
}

/// Each figure of `row` as text, with its unit. Durations are in seconds.
fn figures(
    query: &CountQuery,
    row: CountRow,
) -> impl Iterator<Item = (Option<String>, FigureUnit)> {
    row.figures().zip(&query.measures).map(|(figure, measure)| {
        let text = figure.map(|figure| match measure.unit() {
            FigureUnit::Count => figure.to_string(),
            FigureUnit::Microseconds => format!("{}.{:06}", figure / 1_000_000, figure % 1_000_000),
            FigureUnit::Time => exact_time(figure),
        });
        (text, measure.unit())
    })
}

fn write_json_line(out: &mut Vec<u8>, query: &CountQuery, names: &[String], row: CountRow) {
    let values = row.values().map(|value| (Some(value), true));
    let figures = figures(query, row).map(|(text, unit)| (text, unit == FigureUnit::Time));
    for (index, (name, (text, is_string))) in names.iter().zip(values.chain(figures)).enumerate() {
        out.push(if index == 0 { b'{' } else { b',' });
        write_string(out, name.as_bytes());
        out.push(b':');
        match text {
            Some(text) if is_string => write_string(out, text.as_bytes()),
            text => out.extend_from_slice(text.as_deref().unwrap_or("null").as_bytes()),
        }
    }
    out.extend_from_slice(b"}\n");
}

struct TextTable<'a> {
    query: &'a CountQuery,
    headings: Vec<Cell>,
    columns: ColumnWidths,
    bars: Option<Bars>,
}

struct Bars {
    /// The index of the measure that they show.
    measure: usize,
    largest: i64,
    terminal_width: usize,
}

impl<'a> TextTable<'a> {
    /// Returns `None` if `format` is no table.
    fn new(query: &'a CountQuery, format: CountFormat) -> Option<Self> {
        let has_period = query.fields.iter().any(|field| field.is_period());
        let bars = match format {
            CountFormat::Terminal { width } if has_period => {
                Some(Bars { measure: measure_of_bars(query), largest: 1, terminal_width: width })
            }
            CountFormat::Terminal { .. } | CountFormat::Text => None,
            CountFormat::Csv | CountFormat::Json => return None,
        };
        let fields = query.fields.iter().map(|field| text_cell(field.name()));
        let measures = query.measures.iter().map(|it| figure_cell(Some(it.name()), it.unit()));
        let mut headings = Vec::from_iter(fields.chain(measures));
        headings.extend(bars.iter().map(|bars| text_cell(&query.measures[bars.measure].name())));
        Some(Self { query, columns: ColumnWidths::new(LAYOUT, &headings), headings, bars })
    }

    fn cells(&self, row: CountRow) -> Vec<Cell> {
        let figures = figures(self.query, row).map(|(text, unit)| figure_cell(text, unit));
        row.values().map(|value| text_cell_or(&value, "-")).chain(figures).collect()
    }

    fn widen_for(&mut self, row: CountRow) {
        self.columns.widen_for(&self.cells(row));
        if let Some(bars) = &mut self.bars {
            bars.largest = bars.largest.max(bars.figure(row));
        }
    }

    fn write_heading(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.columns.line(&self.headings).as_bytes());
        out.push(b'\n');
    }

    fn write_row(&self, out: &mut Vec<u8>, row: CountRow) {
        let mut cells = self.cells(row);
        if let Some(bars) = &self.bars {
            let heading = self.headings.last().map_or(0, |heading| heading.text.width());
            let taken = self.columns.line(&self.headings).width() - heading;
            cells.push(text_cell(&bars.bar(row, taken)));
        }
        out.extend_from_slice(self.columns.line(&cells).as_bytes());
        out.push(b'\n');
    }
}

/// Bars show the number that the rows are sorted by, else the last one that was asked for, else
/// the requests.
fn measure_of_bars(query: &CountQuery) -> usize {
    let is_number = |&index: &usize| query.measures[index].unit() != FigureUnit::Time;
    match query.sort {
        Some(SortColumn::Measure(index)) if is_number(&index) => index,
        _ => (2..query.measures.len()).rfind(is_number).unwrap_or(0),
    }
}

impl Bars {
    fn figure(&self, row: CountRow) -> i64 {
        row.figures().nth(self.measure).flatten().unwrap_or(0)
    }

    /// `taken` is the width of all that stands before the bar. Only a zero gets no bar at all.
    fn bar(&self, row: CountRow, taken: usize) -> String {
        let longest = self.terminal_width.saturating_sub(taken).clamp(BAR_WIDTHS.0, BAR_WIDTHS.1);
        let share = self.figure(row) as f64 / self.largest as f64;
        let eighths = (share * (8 * longest) as f64).ceil() as usize;
        "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
    }
}

fn figure_cell(text: Option<String>, unit: FigureUnit) -> Cell {
    let text = text.unwrap_or_else(|| "-".into());
    if unit == FigureUnit::Time { Cell::new(text, CellStyle::Time) } else { number_cell(text) }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BTreeMap;

    use super::super::key;
    use super::*;
    use crate::field::NamedField;
    use crate::query::aggregator::RowWeight;

    fn count(counter: &mut Counter, values: &[&str], requests: u64) {
        let mut key = Vec::new();
        values.iter().for_each(|value| key::push_value(&mut key, value.as_bytes()));
        counter.sums.add(&key, RowWeight { requests, bytes: 7 * requests }).unwrap();
    }

    fn rendered(counter: Counter, format: CountFormat) -> String {
        let mut text = Vec::new();
        let write = |piece: &[u8]| {
            text.extend_from_slice(piece);
            Ok(())
        };
        counter.render(format, write).unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn rows_that_spill_are_whole_in_order_and_aligned() {
        let fields = ["user", "day"].map(|name| NamedField::parse(name).unwrap());
        let (mut counter, mut expected) = (Counter::new(&fields), BTreeMap::<_, u64>::new());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let spread = random.u32(1..12);
            let user = random.u32(..1 << spread).to_string().repeat(spread as usize / 4 + 1);
            let day = format!("2026-03-0{}", random.u8(1..4));
            count(&mut counter, &[&user, &day], 1);
            *expected.entry((day, user)).or_default() += 1;
        }
        let mut expected = Vec::from_iter(expected);
        expected.sort_by_key(|((day, _), requests)| (day.clone(), Reverse(*requests)));
        let lines = expected.iter().map(|((day, user), requests)| {
            format!("{user:12}  {day}  {requests:8}  {:5}", requests * 7)
        });
        assert!(rendered(counter, CountFormat::Text).lines().skip(1).eq(lines));
    }

    #[test]
    fn on_a_terminal_a_count_by_a_period_has_bars_that_fill_the_width() {
        let table = |field| {
            let mut counter = Counter::new(&[NamedField::parse(field).unwrap()]);
            for (day, requests) in [("2026-03-01", 1), ("2026-03-02", 1000), ("2026-03-03", 250)] {
                count(&mut counter, &[day], requests);
            }
            rendered(counter, CountFormat::Terminal { width: 39 })
        };
        let expected = [
            "day         requests  bytes  requests",
            "2026-03-01         1      7  ▏",
            "2026-03-02      1000   7000  ██████████",
            "2026-03-03       250   1750  ██▌",
        ];
        assert_eq!(Vec::from_iter(table("day").lines()), expected);
        assert!(table("name").is_ascii());
    }
}
