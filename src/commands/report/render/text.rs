//! The report for a terminal.

use std::fmt::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::entries::{RANKING_ROWS, SECTION_ROWS, TIMELINE_ROWS, entries};
use super::grid::Grid;
use super::sections::sections;
use super::{words, wrap};
use crate::commands::cells::{number_cell, text_cell};
use crate::commands::figures::percent;
use crate::commands::report::lists::{Figure, ReportList};
use crate::commands::report::summary::Report;
use crate::query::table::{Cell, CellStyle, TableLayout, write_table};

/// On a narrow terminal, a column is padded to the first of these with which its table fits.
const PADDED_WIDTHS: [usize; 5] = [60, 45, 30, 20, 12];

const DETAIL_INDENT: &str = "            ";

const BAR_WIDTH: usize = 32;

/// Narrower than this, the report is as on a terminal of this width.
const MIN_WIDTH: usize = 40;

/// The text so far, and the columns that it may fill.
struct Page {
    text: String,
    width: usize,
}

pub fn write(
    out: &mut String,
    report: &Report,
    top: Option<usize>,
    width: Option<usize>,
) -> fmt::Result {
    let mut page = Page { text: String::new(), width: width.unwrap_or(usize::MAX).max(MIN_WIDTH) };
    write_page(&mut page, report, top)?;
    *out = wrap::wrapped(&page.text, page.width);
    Ok(())
}

impl Write for Page {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.write_str(text)
    }
}

fn write_page(out: &mut Page, report: &Report, top: Option<usize>) -> fmt::Result {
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

    for section in sections(report, top, SECTION_ROWS) {
        let title = format!("{}: {}", section.title, words::counted(section.count, section.noun));
        write_grid(out, &title, &figures_first(section.grid))?;
        section.note.iter().try_for_each(|note| writeln!(out, "  {note}"))?;
    }
    let (volume, requests) = timeline(report);
    write_grid(out, "Volume over time", &with_bars(volume, &requests, out.width))?;
    for list in ReportList::ALL.into_iter().filter(|list| list.is_ranking()) {
        for order in [Figure::Requests, Figure::Bytes] {
            let title = format!("{} by {}", list.spec().title, order.name());
            write_grid(out, &title, &ranking(report, list, order, top.unwrap_or(RANKING_ROWS)))?;
        }
        words::shortfall(report, list).iter().try_for_each(|note| writeln!(out, "  {note}"))?;
    }
    write_grid(out, "Latency, without watches and other streams", &Grid::of_latencies(report))?;
    let (latency, p99) = Grid::of_latency_over_time(report);
    write_grid(out, "Latency over time, with a bar for p99", &with_bars(latency, &p99, out.width))?;
    let limit = top.unwrap_or(RANKING_ROWS);
    write_grid(
        out,
        "Slowest resources, by p99",
        &figures_first(Grid::of_slowest_resources(report, limit)),
    )?;
    let webhooks = figures_first(Grid::of_webhooks(report, limit));
    if !webhooks.rows.is_empty() {
        write_grid(out, "Webhooks of requests over half a second", &webhooks)?;
    }
    words::latency_shortfall(report).iter().try_for_each(|note| writeln!(out, "  {note}"))
}

/// Ends each row with a bar for its value, as wide as there is room.
fn with_bars(mut grid: Grid, values: &[f64], width: usize) -> Grid {
    let used = laid_out(&grid, width).lines().map(str::width).max().unwrap_or(0);
    let (room, peak) =
        (width.saturating_sub(used + 2).min(BAR_WIDTH), values.iter().copied().fold(0.0, f64::max));
    grid.headings.push(text_cell(""));
    for (row, value) in grid.rows.iter_mut().zip(values) {
        row.push(Cell::new(
            "▇".repeat((value * room as f64 / peak).ceil() as usize),
            CellStyle::Text,
        ));
    }
    grid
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

/// The table, and the requests of each of its rows.
fn timeline(report: &Report) -> (Grid, Vec<f64>) {
    let sums = report.timeline.coarse(TIMELINE_ROWS);
    let row = |time: String, numbers: [String; 3]| {
        [Cell::new(time, CellStyle::Time)].into_iter().chain(numbers.map(number_cell)).collect()
    };
    let headings = row("from".into(), ["requests", "errors", "bytes"].map(String::from));
    let grid = Grid::new(headings, &sums, usize::MAX, |(start, sum)| {
        let numbers =
            [words::count(sum.requests), words::count(sum.errors()), words::bytes(sum.bytes)];
        row(words::moment(*start), numbers)
    });
    (grid, sums.iter().map(|(_, sum)| sum.requests as f64).collect())
}

/// The headings and the rows as lines, with the widest padding that leaves the fewest too wide.
fn laid_out(grid: &Grid, width: usize) -> String {
    let upper_case = |cell: &Cell| Cell::new(cell.text.to_uppercase(), cell.style);
    let headings = Vec::from_iter(grid.headings.iter().map(upper_case));
    let tables = PADDED_WIDTHS.into_iter().map(|max_padded_width| {
        let (mut table, layout) = (String::new(), TableLayout { indent: "  ", max_padded_width });
        write_table(&mut table, &layout, &headings, &grid.rows)
            .expect("writing to memory cannot fail");
        table
    });
    let too_wide = |table: &String| table.lines().filter(|line| line.width() > width).count();
    tables.min_by_key(too_wide).unwrap_or_default()
}

fn write_grid(out: &mut Page, title: &str, grid: &Grid) -> fmt::Result {
    writeln!(out, "\n{title}")?;
    if grid.rows.is_empty() {
        return Ok(());
    }
    let table = laid_out(grid, out.width);
    for (number, line) in table.lines().enumerate() {
        writeln!(out, "{line}")?;
        let details = number.checked_sub(1).and_then(|row| grid.details.get(row));
        if let Some(details) = details.filter(|details| !details.is_empty()) {
            let texts = details.iter().map(|(label, cell)| match &**label {
                "" => cell.text.clone(),
                _ => format!("{label}: {}", cell.text),
            });
            // A sentence or a command has a line of its own.
            let has_sentences = details
                .iter()
                .any(|(label, cell)| label.is_empty() || cell.style == CellStyle::Code);
            let separator =
                if has_sentences { format!("\n{DETAIL_INDENT}") } else { "  ".to_owned() };
            writeln!(out, "{DETAIL_INDENT}{}", Vec::from_iter(texts).join(&separator))?;
        }
    }
    if grid.left_out > 0 {
        writeln!(out, "  and {} more (--top shows them)", words::count(grid.left_out))?;
    }
    Ok(())
}
