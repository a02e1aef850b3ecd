//! The rows of `count` as a table, CSV or JSON lines.

use std::cmp::Reverse;

use crate::analysis::aggregator::{Aggregator, RowWeight};
use crate::analysis::table::{Cell, Layout, Style, write_table};
use crate::json::write_string;
use crate::output::{NamedField, write_csv_row};
use crate::sys::untrusted::printable;

const FIGURES: [&str; 2] = ["requests", "bytes"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Csv,
    Json,
}

type Row = (Vec<String>, RowWeight);

/// Rows are in the order of time if they have a period, and then the most requests come first.
pub fn render(fields: &[NamedField], sums: &Aggregator<RowWeight>, format: Format) -> Vec<u8> {
    let mut rows = Vec::from_iter(sums.rows().map(|(values, sum)| (values, *sum)));
    let periods = Vec::from_iter((0..fields.len()).filter(|&index| fields[index].is_period()));
    rows.sort_unstable_by(|(one, one_sum), (other, other_sum)| {
        let (ones, others) =
            (periods.iter().map(|&at| &one[at]), periods.iter().map(|&at| &other[at]));
        ones.cmp(others)
            .then(Reverse(one_sum.requests).cmp(&Reverse(other_sum.requests)))
            .then_with(|| one.cmp(other))
    });
    let names = Vec::from_iter(fields.iter().map(NamedField::name));
    match format {
        Format::Text => table(&names, rows),
        Format::Csv => csv(&names, rows),
        Format::Json => json_lines(&names, rows),
    }
}

fn figures(sum: RowWeight) -> [String; 2] {
    [sum.requests.to_string(), sum.bytes.to_string()]
}

fn table(names: &[&str], rows: Vec<Row>) -> Vec<u8> {
    let text_cell = |text: &str| match text {
        "" => Cell::new("-", Style::Absent),
        text => Cell::new(printable(text), Style::Text),
    };
    let figure_headings = FIGURES.map(|name| Cell::new(name, Style::Number));
    let headings = Vec::from_iter(names.iter().map(|name| text_cell(name)).chain(figure_headings));
    let rows = Vec::from_iter(rows.into_iter().map(|(values, sum)| {
        let figures = figures(sum).map(|figure| Cell::new(figure, Style::Number));
        Vec::from_iter(values.iter().map(|value| text_cell(value)).chain(figures))
    }));
    // The names of Kubernetes' own controllers are up to this long.
    let layout = Layout { indent: "", max_padded_width: 80 };
    let mut out = String::new();
    write_table(&mut out, &layout, &headings, &rows).expect("writing to memory cannot fail");
    out.into_bytes()
}

fn csv(names: &[&str], rows: Vec<Row>) -> Vec<u8> {
    let mut out = Vec::new();
    write_csv_row(&mut out, names.iter().copied().chain(FIGURES));
    for (values, sum) in rows {
        write_csv_row(&mut out, values.into_iter().chain(figures(sum)));
    }
    out
}

fn json_lines(names: &[&str], rows: Vec<Row>) -> Vec<u8> {
    let mut out = Vec::new();
    for (values, RowWeight { requests, bytes }) in rows {
        out.push(b'{');
        for (name, value) in names.iter().zip(values) {
            write_string(&mut out, name.as_bytes());
            out.push(b':');
            write_string(&mut out, value.as_bytes());
            out.push(b',');
        }
        out.extend(format!("\"requests\":{requests},\"bytes\":{bytes}}}\n").bytes());
    }
    out
}
