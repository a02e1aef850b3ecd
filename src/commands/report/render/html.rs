//! The report as one page that needs nothing else: no script, no font, no request.

use std::fmt::{self, Write};
use std::ops::Range;

use super::entries::{RANKING_ROWS, SECTION_ROWS, entries, slowest_resources};
use super::grid::Grid;
use super::sections::{Section, sections};
use super::{charts, words};
use crate::commands::figures::percent;
use crate::commands::report::lists::{Figure, ReportList};
use crate::commands::report::summary::Report;
use crate::query::table::{Cell, CellStyle};

/// The start of the page. Its Content-Security-Policy is a second line of defence behind
/// [`Escaped`].
const HEAD: &str = concat!(
    r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Kubernetes audit report</title>
<style>
"#,
    include_str!("page.css"),
    "</style>\n"
);

/// A list has up to this many rows in all, with those past the usual number folded away.
const MAX_ROWS: usize = 200;

/// The rows of controllers are folded away too, unless a list would then show fewer than this.
const MIN_UNFOLDED: usize = 5;

/// The pixels that a table has in a window of 1,280.
const TABLE_WIDTH: usize = 1100;

const MAX_UNBROKEN_BYTES: usize = 20;

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => f.write_char(character),
        })
    }
}

pub fn write(out: &mut String, report: &Report, top: Option<usize>) -> fmt::Result {
    write!(out, "{HEAD}<main><header><h1>Kubernetes audit report</h1><dl>")?;
    for (label, text) in words::scope(report) {
        write!(out, "<div><dt>{label}</dt><dd>{}</dd></div>", Escaped(&text))?;
    }
    writeln!(out, "</dl></header>")?;
    let sections = sections(report, top, MAX_ROWS);
    navigation(out, &sections)?;
    for section in sections {
        activity(out, section, top)?;
    }
    summary(out, report)?;
    volume(out, report)?;
    for list in ReportList::ALL.into_iter().filter(|list| list.is_ranking()) {
        ranking(out, report, list, top.unwrap_or(RANKING_ROWS))?;
    }
    latency(out, report, top.unwrap_or(RANKING_ROWS))?;
    writeln!(
        out,
        "<footer>Each request counts once, however many stages were logged. Bytes are those of all its \
         events as JSON lines. Times are UTC. Made by audit-proc {}.</footer></main></html>",
        env!("CARGO_PKG_VERSION")
    )
}

fn note(out: &mut String, text: Option<String>) -> fmt::Result {
    text.iter().try_for_each(|text| writeln!(out, r#"<p class="note">{text}</p>"#))
}

fn open_section(out: &mut String, id: &str, title: &str, aside: &str) -> fmt::Result {
    writeln!(out, r#"<section id="{id}"><h2>{title}<span>{aside}</span></h2>"#)
}

fn summary(out: &mut String, report: &Report) -> fmt::Result {
    let total = &report.total;
    let latency = report.latencies.of_verbs().into_iter().next();
    let (p99, median) = latency.map_or(("-".into(), String::new()), |(_, all)| {
        (words::millis(all.p99_ms), format!("median {}", words::millis(all.p50_ms)))
    });
    let error_share = format!("{} of requests", percent(total.errors(), total.requests));
    let events = format!("in {}", words::counted(report.events, "event"));
    let daily = words::daily_bytes(report).unwrap_or_default();
    let tiles = [
        ("users", "Requests", words::count(total.requests), events),
        ("volume", "Log size", words::bytes(total.bytes), daily),
        ("errors", "401, 403, 429 and 5xx", words::count(total.errors()), error_share),
        ("latency", "Latency, p99", p99, median),
    ];
    out.push_str(r#"<div class="tiles">"#);
    for (id, label, figure, detail) in tiles {
        writeln!(out, r##"<a href="#{id}">{label}<b>{figure}</b>{detail}</a>"##)?;
    }
    writeln!(out, "</div>")
}

fn navigation(out: &mut String, sections: &[Section]) -> fmt::Result {
    out.push_str("<nav>");
    for Section { id, title, count, .. } in sections {
        let (class, count) = (if *count > 0 { "some" } else { "none" }, words::count(*count));
        writeln!(out, r##"<a href="#{id}" class="{class}">{title}<b>{count}</b></a>"##)?;
    }
    writeln!(out, "</nav>")
}

fn volume(out: &mut String, report: &Report) -> fmt::Result {
    open_section(out, "volume", "Volume over time", &format!("per {}", words::interval(report)))?;
    out.push_str(r#"<h3><i class="requests"></i>Requests <i class="errors"></i>Errors</h3>"#);
    charts::volume(out, report, Figure::Requests)?;
    out.push_str(r#"<h3><i class="bytes"></i>Bytes</h3>"#);
    charts::volume(out, report, Figure::Bytes)?;
    writeln!(out, "</section>")
}

fn ranking(out: &mut String, report: &Report, list: ReportList, limit: usize) -> fmt::Result {
    let rankings =
        [Figure::Requests, Figure::Bytes].map(|order| (order, entries(report, list, order)));
    let (rows, is_exact) = (rankings[0].1.len(), report.table(list).rows.shortfall.is_none());
    let aside = match (is_exact, words::count(rows as u64)) {
        (true, all) if rows > limit => format!("top {limit} of {all}"),
        (true, all) => format!("{all} in all"),
        (false, _) => format!("top {}", limit.min(rows)),
    };
    open_section(out, list.spec().id, list.spec().title, &aside)?;
    note(out, words::shortfall(report, list))?;
    out.push_str(r#"<div class="pair">"#);
    for (order, entries) in rankings {
        write!(out, r#"<div><h3>By {0}</h3><ol class="{0}">"#, order.name())?;
        let peak = entries.first().map_or(0, |first| order.of(&first.counts) as u64);
        for entry in entries.iter().take(limit) {
            let (value, cell) = (order.of(&entry.counts) as u64, Cell::column(list, entry, 0));
            let (name, class) = (Escaped(&cell.text), class(cell.style));
            let (bar, share) =
                (percent(value, peak), percent(value, order.of(&report.total) as u64));
            let figure = Cell::figure(order, entry).text;
            writeln!(
                out,
                r#"<li><span class="{class}" style="--bar:{bar}">{name}</span><b>{figure}</b><small>{share}</small></li>"#
            )?;
        }
        out.push_str("</ol></div>");
    }
    writeln!(out, "</div></section>")
}

fn activity(out: &mut String, section: Section, top: Option<usize>) -> fmt::Result {
    let Section { id, title, count, noun, order, grid, note: remark } = section;
    let aside = match count {
        0 => "none in this log".into(),
        _ => format!("{}, {order}", words::counted(count, noun)),
    };
    open_section(out, id, title, &aside)?;
    note(out, remark)?;
    let end = grid.rows.len();
    let fold = top.unwrap_or(grid.controllers_from.clamp(MIN_UNFOLDED, SECTION_ROWS)).min(end);
    table(out, &grid, 0..fold, |_| String::new())?;
    if fold < end {
        let rows = words::counted((end - fold) as u64, "more row");
        write!(out, "<details><summary>{rows}</summary>")?;
        table(out, &grid, fold..end, |_| String::new())?;
        out.push_str("</details>");
    }
    if grid.left_out > 0 {
        let rows = words::counted(grid.left_out, "row");
        write!(
            out,
            r#"<p class="absent">Not on this page: {rows}. The JSON report has them.</p>"#
        )?;
    }
    writeln!(out, "</section>")
}

fn latency(out: &mut String, report: &Report, limit: usize) -> fmt::Result {
    let with_spread = |out: &mut String, grid: Grid, spreads: Vec<String>| {
        table(out, &grid, 0..grid.rows.len(), |row| match row {
            None => format!(r#"<th class="spread">{}</th>"#, charts::spread_scale()),
            Some(row) => format!(r#"<td class="spread">{}</td>"#, spreads[row]),
        })
    };
    open_section(out, "latency", "Latency", "without watches and other streams")?;
    note(out, words::latency_shortfall(report))?;
    let spreads = report.latencies.of_verbs().iter().map(|(_, own)| charts::spread(own)).collect();
    with_spread(out, Grid::of_latencies(report), spreads)?;

    out.push_str(r#"<h3><i class="requests"></i>p50 <i class="errors"></i>p99 over time</h3>"#);
    charts::latency(out, report)?;
    out.push_str("<h3>Slowest resources, by p99</h3>");
    let spreads =
        slowest_resources(report).iter().take(limit).map(|(_, own)| charts::spread(own)).collect();
    with_spread(out, Grid::of_slowest_resources(report, limit), spreads)?;
    let webhooks = Grid::of_webhooks(report, limit);
    if !webhooks.rows.is_empty() {
        out.push_str("<h3>Webhooks of requests over half a second</h3>");
        table(out, &webhooks, 0..webhooks.rows.len(), |_| String::new())?;
    }
    writeln!(out, "</section>")
}

/// `more` gives the markup of further cells for a row, or for the headings.
fn table(
    out: &mut String,
    grid: &Grid,
    rows: Range<usize>,
    more: impl Fn(Option<usize>) -> String,
) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    let table_class = if least_width(grid) > TABLE_WIDTH { "crowded" } else { "" };
    write!(out, r#"<div class="scroll"><table class="{table_class}">"#)?;
    let body = rows.map(|number| ("td", Some(number), &grid.rows[number]));
    for (tag, number, cells) in [("th", None, &grid.headings)].into_iter().chain(body) {
        out.push_str("<tr>");
        for cell in cells {
            // A short text reads badly when it is broken in two. A long one gets a box to wrap in.
            let (open, close) =
                if cell.text.len() > MAX_UNBROKEN_BYTES { ("<div>", "</div>") } else { ("", "") };
            let (class, text) = (class(cell.style), Escaped(&cell.text));
            write!(out, r#"<{tag} class="{class}">{open}{text}{close}</{tag}>"#)?;
        }
        writeln!(out, "{}</tr>", more(number))?;
        let details = number.and_then(|number| grid.details.get(number));
        if let Some(details) = details.filter(|details| !details.is_empty()) {
            write!(out, r#"<tr class="detail"><td colspan="{}"><div>"#, cells.len())?;
            for (label, cell) in details {
                let (class, text) = (class(cell.style), Escaped(&cell.text));
                write!(out, r#"<span><i>{label}</i><bdi class="{class}">{text}</bdi></span> "#)?;
            }
            writeln!(out, "</div></td></tr>")?;
        }
    }
    writeln!(out, "</table></div>")
}

/// Estimates the table's width in pixels if no short text is broken. It errs on the high side.
fn least_width(grid: &Grid) -> usize {
    const BOX: usize = 120;
    const PADDING: usize = 24;
    let letter = |letter: char| match letter {
        'm' | 'w' | '@' | '%' => 14,
        _ if letter.is_ascii() && !letter.is_ascii_uppercase() => 8,
        _ => 14,
    };
    let width = |cell: &Cell| match cell.text.len() {
        ..=MAX_UNBROKEN_BYTES => cell.text.chars().map(letter).sum(),
        _ => BOX,
    };
    let column = |index: usize| {
        let cells = grid.rows.iter().chain([&grid.headings]).map(|row| &row[index]);
        cells.map(width).max().unwrap_or(0) + PADDING
    };
    (0..grid.headings.len()).map(column).sum()
}

fn class(style: CellStyle) -> &'static str {
    match style {
        CellStyle::Text => "text",
        CellStyle::Code => "code",
        CellStyle::Number => "number",
        CellStyle::Alarm => "number alarm",
        CellStyle::Time => "time",
        CellStyle::Absent => "absent",
        CellStyle::Zero => "number absent",
    }
}
