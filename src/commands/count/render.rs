//! The rows of `count` in their order, as a table, CSV or JSON lines.

use anyhow::Result;

use super::key;
use super::sums::{MAX_TABLE_BYTES, Sums};
use crate::commands::cells::{number_cell, text_cell_or};
use crate::field::NamedField;
use crate::json::write_string;
use crate::output::write_csv_row;
use crate::query::aggregator::RowWeight;
use crate::query::sort::{Sorter, split_last_figure};
use crate::query::table::{Cell, ColumnWidths, TableLayout};

const FIGURES: [&str; 2] = ["requests", "bytes"];

/// The names of Kubernetes' own controllers are up to this long.
const LAYOUT: TableLayout = TableLayout { indent: "", max_padded_width: 80 };

const BYTES_PER_WRITE: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CountFormat {
    Text,
    Csv,
    Json,
}

/// Rows are in the order of time if they have a period, and then the most requests come first.
/// `write` gets the output piece by piece, and nothing before all rows have been sorted.
pub fn render(
    fields: &[NamedField],
    sums: Sums,
    format: CountFormat,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let names = Vec::from_iter(fields.iter().map(NamedField::name));
    let headings = cells(names.iter().map(|&name| name.into()), FIGURES.map(String::from));
    let mut columns = ColumnWidths::new(LAYOUT, &headings);

    // With this much memory, rows that fitted in the table need no disk here either.
    let (mut sorter, mut row) = (Sorter::by_bytes(MAX_TABLE_BYTES), Vec::new());
    sums.finish(|key, sum| {
        if format == CountFormat::Text {
            columns.widen_for(&cells(key::values(key), figures(sum)));
        }
        write_sortable(&mut row, fields, key, sum);
        sorter.push([], None, &row)
    })?;

    let mut out = Vec::new();
    match format {
        CountFormat::Text => write_line(&mut out, &columns.line(&headings)),
        CountFormat::Csv => write_csv_row(&mut out, names.iter().copied().chain(FIGURES)),
        CountFormat::Json => {}
    }
    sorter.finish(&mut |row| {
        let (key, sum) = read_sortable(row.bytes, fields);
        let values = key::values(key);
        match format {
            CountFormat::Text => write_line(&mut out, &columns.line(&cells(values, figures(sum)))),
            CountFormat::Csv => write_csv_row(&mut out, values.chain(figures(sum))),
            CountFormat::Json => write_json_line(&mut out, &names, values, sum),
        }
        if out.len() >= BYTES_PER_WRITE {
            write(&out)?;
            out.clear();
        }
        Ok(())
    })?;
    write(&out)
}

/// Lays a row out so that its bytes sort it: its periods, its requests inverted, its key, its
/// bytes.
fn write_sortable(row: &mut Vec<u8>, fields: &[NamedField], key: &[u8], sum: RowWeight) {
    row.clear();
    for (_, period) in fields.iter().zip(key::parts(key)).filter(|(field, _)| field.is_period()) {
        row.extend_from_slice(period);
    }
    for part in [&(!sum.requests).to_be_bytes(), key, &sum.bytes.to_be_bytes()] {
        row.extend_from_slice(part);
    }
}

fn read_sortable<'a>(row: &'a [u8], fields: &[NamedField]) -> (&'a [u8], RowWeight) {
    let periods = fields.iter().filter(|field| field.is_period()).count();
    let period_bytes: usize = key::parts(row).take(periods).map(<[u8]>::len).sum();
    let (rest, bytes) = split_last_figure(row);
    let (before_key, key) = rest.split_at(period_bytes + size_of::<u64>());
    (key, RowWeight { requests: !split_last_figure(before_key).1, bytes })
}

fn figures(sum: RowWeight) -> [String; 2] {
    [sum.requests.to_string(), sum.bytes.to_string()]
}

fn cells(values: impl Iterator<Item = String>, figures: [String; 2]) -> Vec<Cell> {
    values.map(|value| text_cell_or(&value, "-")).chain(figures.map(number_cell)).collect()
}

fn write_line(out: &mut Vec<u8>, line: &str) {
    out.extend_from_slice(line.as_bytes());
    out.push(b'\n');
}

fn write_json_line(
    out: &mut Vec<u8>,
    names: &[&str],
    values: impl Iterator<Item = String>,
    RowWeight { requests, bytes }: RowWeight,
) {
    out.push(b'{');
    for (name, value) in names.iter().zip(values) {
        write_string(out, name.as_bytes());
        out.push(b':');
        write_string(out, value.as_bytes());
        out.push(b',');
    }
    write_line(out, &format!("\"requests\":{requests},\"bytes\":{bytes}}}"));
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn rows_that_spill_are_whole_in_order_and_aligned() {
        let fields = ["user", "day"].map(|name| NamedField::parse(name).unwrap());
        let (mut sums, mut expected) = (Sums::default(), BTreeMap::<_, u64>::new());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let spread = random.u32(1..12);
            let user = random.u32(..1 << spread).to_string().repeat(spread as usize / 4 + 1);
            let day = format!("2026-03-0{}", random.u8(1..4));
            let mut key = Vec::new();
            [&user, &day].iter().for_each(|value| key::push_value(&mut key, value.as_bytes()));
            sums.add(&key, RowWeight { requests: 1, bytes: 7 }).unwrap();
            *expected.entry((day, user)).or_default() += 1;
        }
        let mut expected = Vec::from_iter(expected);
        expected.sort_by_key(|((day, _), requests)| (day.clone(), Reverse(*requests)));
        let lines = expected.iter().map(|((day, user), requests)| {
            format!("{user:12}  {day}  {requests:8}  {:5}", requests * 7)
        });

        let mut text = Vec::new();
        let write = |piece: &[u8]| {
            text.extend_from_slice(piece);
            Ok(())
        };
        render(&fields, sums, CountFormat::Text, write).unwrap();
        assert!(String::from_utf8(text).unwrap().lines().skip(1).eq(lines));
    }
}
