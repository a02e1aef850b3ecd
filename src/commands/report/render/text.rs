//! The report for a terminal.

use std::fmt::{self, Write};

use super::entries::{RANKING_ROWS, SECTION_ROWS, entries};
use super::grid::Grid;
use super::sections::sections;
use super::words;
use crate::commands::cells::{number_cell, text_cell};
use crate::commands::figures::percent;
use crate::commands::report::counts::RequestCounts;
use crate::commands::report::lists::{Figure, ReportList};
use crate::commands::report::summary::Report;
use crate::query::table::{Cell, CellStyle, TableLayout, write_table};

const LAYOUT: TableLayout = TableLayout { indent: "  ", max_padded_width: 60 };

const DETAIL_INDENT: &str = "            ";

const MAX_TIMELINE_ROWS: usize = 24;
const BAR_WIDTH: u64 = 32;

pub fn write(out: &mut String, report: &Report, top: Option<usize>) -> fmt::Result {
    let total = &report.total;
    let (events, requests) =
        (words::counted(report.events, "event"), words::counted(total.requests, "request"));
    let daily = words::daily_bytes(report).map(|rate| format!(" ({rate})")).unwrap_or_default();
    writeln!(out, "{events}, {requests}, {}{daily}", words::bytes(total.bytes))?;
    for (label, text) in words::scope(report) {
        writeln!(out, "{:<11}{text}", format!("{label}:"))?;
    }
    if report.events == 0 {
        return Ok(());
    }

    for section in sections(report, top.unwrap_or(SECTION_ROWS)) {
        let title = format!("{}: {}", section.title, words::counted(section.count, section.noun));
        write_grid(out, &title, &figures_first(section.grid))?;
        section.note.iter().try_for_each(|note| writeln!(out, "  {note}"))?;
    }
    write_grid(out, "Volume over time", &timeline(report))?;
    for list in ReportList::ALL.into_iter().filter(|list| list.is_ranking()) {
        for order in [Figure::Requests, Figure::Bytes] {
            let title = format!("{} by {}", list.spec().title, order.name());
            write_grid(out, &title, &ranking(report, list, order, top.unwrap_or(RANKING_ROWS)))?;
        }
        words::shortfall(report, list).iter().try_for_each(|note| writeln!(out, "  {note}"))?;
    }
    write_grid(out, "Latency, without watches and other streams", &Grid::of_latencies(report))
}

/// The figures come first, where no long command can push them out of line.
fn figures_first(mut grid: Grid) -> Grid {
    let texts = grid.headings.iter().take_while(|heading| heading.style == CellStyle::Text).count();
    for row in grid.rows.iter_mut().chain([&mut grid.headings]) {
        row.rotate_left(texts);
    }
    grid
}

/// The table of a ranking. The name comes last, as some are very long.
fn ranking(report: &Report, list: ReportList, order: Figure, limit: usize) -> Grid {
    let whole = order.of(&report.total) as u64;
    let mut headings = Vec::from(["requests", "bytes", "share"].map(number_cell));
    headings.push(text_cell("name"));
    Grid::new(headings, &entries(report, list, order), limit, |entry| {
        let [requests, bytes] = [Figure::Requests, Figure::Bytes].map(|it| Cell::figure(it, entry));
        let share = number_cell(percent(order.of(&entry.counts) as u64, whole));
        vec![requests, bytes, share, Cell::column(list, entry, 0)]
    })
}

fn timeline(report: &Report) -> Grid {
    let intervals: Vec<_> = report.timeline.intervals().collect();
    let sum = |chunk: &[(i64, &RequestCounts)]| {
        let mut sum = RequestCounts::default();
        chunk.iter().for_each(|(_, counts)| sum.add(counts));
        (chunk[0].0, sum)
    };
    // Merging this many intervals gives a round length, whatever their width.
    let fits = |&size: &usize| intervals.len() <= size * MAX_TIMELINE_ROWS;
    let size = [1, 2, 3, 6].into_iter().find(fits).unwrap_or(10);
    let sums: Vec<_> = intervals.chunks(size).map(sum).collect();
    let peak = sums.iter().map(|(_, sum)| sum.requests).fold(1, u64::max);
    let row = |time: String, numbers: [String; 3], bar: String| {
        let cells = [Cell::new(time, CellStyle::Time)].into_iter().chain(numbers.map(number_cell));
        cells.chain([Cell::new(bar, CellStyle::Text)]).collect()
    };
    let rows = sums.iter().map(|(start, sum)| {
        let numbers =
            [words::count(sum.requests), words::count(sum.errors()), words::bytes(sum.bytes)];
        let bar = "▇".repeat((sum.requests * BAR_WIDTH).div_ceil(peak) as usize);
        row(words::moment(*start), numbers, bar)
    });
    let headings =
        row("from".into(), ["requests", "errors", "bytes"].map(String::from), String::new());
    Grid { headings, rows: rows.collect(), ..Grid::default() }
}

fn write_grid(out: &mut String, title: &str, grid: &Grid) -> fmt::Result {
    writeln!(out, "\n{title}")?;
    if grid.rows.is_empty() {
        return Ok(());
    }
    let upper_case = |cell: &Cell| Cell::new(cell.text.to_uppercase(), cell.style);
    let mut table = String::new();
    let headings = Vec::from_iter(grid.headings.iter().map(upper_case));
    write_table(&mut table, &LAYOUT, &headings, &grid.rows)?;
    for (number, line) in table.lines().enumerate() {
        writeln!(out, "{line}")?;
        let details = number.checked_sub(1).and_then(|row| grid.details.get(row));
        if let Some(details) = details.filter(|details| !details.is_empty()) {
            let texts = details.iter().map(|(label, cell)| match &**label {
                "" => cell.text.clone(),
                _ => format!("{label}: {}", cell.text),
            });
            writeln!(out, "{DETAIL_INDENT}{}", Vec::from_iter(texts).join("  "))?;
        }
    }
    if grid.left_out > 0 {
        writeln!(out, "  and {} more (--top shows them)", words::count(grid.left_out))?;
    }
    Ok(())
}
