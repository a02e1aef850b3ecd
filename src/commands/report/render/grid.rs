//! The tables that text and HTML both show, as cells that are safe to print.

use super::entries::{ListRow, people, people_first};
use super::words;
use crate::commands::report::alerts::{AlertKey, AlertSum};
use crate::commands::report::lists::{Figure, ReportList};
use crate::commands::report::summary::Report;
use crate::commands::report::tokens::MintedToken;
use crate::detect::Severity;
use crate::query::table::{Cell, CellStyle};
use crate::request::CallerKind;
use crate::untrusted::printable;

impl Cell {
    /// The only way in for event text.
    pub fn column(list: ReportList, entry: &ListRow, index: usize) -> Self {
        match (list.spec().columns[index], entry.columns[index].as_str()) {
            (column, "") => Self::new(words::when_empty(list, column), CellStyle::Absent),
            ("command", text) => Self::new(printable(text), CellStyle::Code),
            (_, text) => Self::new(printable(text), CellStyle::Text),
        }
    }

    pub fn figure(figure: Figure, entry: &ListRow) -> Self {
        match (figure, figure.of(&entry.counts)) {
            (Figure::Last, i64::MIN) => Self::new("-", CellStyle::Absent),
            (Figure::Last, time) => Self::new(words::moment(time), CellStyle::Time),
            (_, 0) => Self::new("0", CellStyle::Zero),
            (Figure::Bytes, bytes) => Self::new(words::bytes(bytes as u64), CellStyle::Number),
            (Figure::Requests, count) => Self::new(words::count(count as u64), CellStyle::Number),
            (_, count) => Self::new(words::count(count as u64), CellStyle::Alarm),
        }
    }
}

#[derive(Default)]
pub struct Grid {
    pub headings: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    /// For each row, if there are any, the labelled texts that stand under it.
    pub details: Vec<Vec<(String, Cell)>>,
    /// How many rows come before the first of a controller, where they are in that order.
    pub foremost: usize,
    /// Rows past the limit.
    pub left_out: u64,
}

fn heading(figure: Figure) -> Cell {
    Cell::new(
        figure.name(),
        if figure == Figure::Last { CellStyle::Time } else { CellStyle::Number },
    )
}

/// Event text, or `instead` if there is none.
fn text_or(text: &str, instead: &str) -> Cell {
    if text.is_empty() {
        Cell::new(instead, CellStyle::Absent)
    } else {
        Cell::new(printable(text), CellStyle::Text)
    }
}

fn moment(time: Option<i64>) -> Cell {
    time.map_or(Cell::new("-", CellStyle::Absent), |time| {
        Cell::new(words::moment(time), CellStyle::Time)
    })
}

impl Grid {
    /// A list with its text columns first.
    pub fn of_list(report: &Report, list: ReportList, limit: usize) -> Self {
        let spec = list.spec();
        let entries = people_first(report, list);
        let in_row = spec.columns.len() - spec.details;
        let label = |index: usize| spec.columns[index].replace('_', " ");
        let columns = (0..in_row).map(|index| Cell::new(label(index), CellStyle::Text));
        let row = |entry| {
            let columns = (0..in_row).map(|index| Cell::column(list, entry, index));
            columns.chain(spec.figures.iter().map(|&figure| Cell::figure(figure, entry))).collect()
        };
        let is_foremost = |entry: &ListRow| entry.caller(list) != Some(CallerKind::Controller);
        let details = |entry: &ListRow| {
            let given =
                (in_row..spec.columns.len()).filter(|&index| !entry.columns[index].is_empty());
            // The roles that controllers put together have hundreds of rules. JSON has those.
            let given = given.filter(|&index| spec.columns[index] != "rules" || is_foremost(entry));
            given.map(|index| (label(index), Cell::column(list, entry, index))).collect()
        };
        Self {
            headings: columns.chain(spec.figures.iter().copied().map(heading)).collect(),
            rows: entries.iter().take(limit).map(row).collect(),
            details: entries.iter().take(limit).map(details).collect(),
            foremost: entries.partition_point(is_foremost),
            left_out: entries.len().saturating_sub(limit) as u64,
        }
    }

    pub fn of_alerts(report: &Report, limit: usize) -> Self {
        let alerts = report.alerts.sorted();
        let row = |(key, sum): &(&AlertKey, &AlertSum)| {
            let is_severe = sum.severity >= Severity::High;
            vec![
                text_or(&key.rule, "-"),
                Cell::new(
                    sum.severity.name(),
                    if is_severe { CellStyle::Alarm } else { CellStyle::Number },
                ),
                moment(sum.counts.period().map(|(first, _)| first)),
                Cell::new(words::count(sum.counts.requests), CellStyle::Number),
            ]
        };
        let message = |(key, _): &(&AlertKey, _)| vec![(String::new(), text_or(&key.message, "-"))];
        let headings = [
            ("rule", CellStyle::Text),
            ("severity", CellStyle::Number),
            ("first", CellStyle::Time),
            ("times", CellStyle::Number),
        ];
        Self {
            headings: headings.map(|(text, style)| Cell::new(text, style)).into(),
            rows: alerts.iter().take(limit).map(row).collect(),
            details: alerts.iter().take(limit).map(message).collect(),
            foremost: alerts.len(),
            left_out: alerts.len().saturating_sub(limit) as u64,
        }
    }

    pub fn of_people(report: &Report, limit: usize) -> Self {
        const FIGURES: [Figure; 3] = [Figure::Requests, Figure::Failed, Figure::Last];
        let people = people(report);
        let row = |entry| {
            let figures = FIGURES.map(|figure| Cell::figure(figure, entry));
            [Cell::column(ReportList::Users, entry, 0)].into_iter().chain(figures).collect()
        };
        Self {
            headings: [Cell::new("user", CellStyle::Text)]
                .into_iter()
                .chain(FIGURES.map(heading))
                .collect(),
            rows: people.iter().take(limit).map(row).collect(),
            details: Vec::new(),
            foremost: people.len(),
            left_out: people.len().saturating_sub(limit) as u64,
        }
    }

    pub fn of_tokens(report: &Report, limit: usize) -> Self {
        let tokens = report.tokens.sorted();
        let row = |&MintedToken { mint, uses }: &&MintedToken| {
            let lifetime =
                match mint.lifetime_seconds.map(|it| words::duration(it.clamp(0, 1 << 40))) {
                    None => Cell::new("(not logged)", CellStyle::Absent),
                    Some(length) if mint.is_lifetime_requested => {
                        Cell::new(length + " asked", CellStyle::Number)
                    }
                    Some(length) => Cell::new(length, CellStyle::Number),
                };
            let uses = match uses.map(|uses| uses.requests) {
                None => Cell::new("?", CellStyle::Zero),
                Some(0) => Cell::new("0", CellStyle::Zero),
                Some(count) => Cell::new(words::count(count), CellStyle::Number),
            };
            let user = text_or(&mint.user, words::when_empty(ReportList::Users, "user"));
            vec![user, text_or(&mint.account, "-"), lifetime, uses, moment(mint.time)]
        };
        let details = |&MintedToken { mint, uses }: &&MintedToken| {
            let last_use = uses.and_then(|uses| uses.period()).map(|(_, last)| words::moment(last));
            let all = [
                ("id", &mint.credential),
                ("bound to", &mint.bound_to),
                ("last used", &last_use.unwrap_or_default()),
            ];
            let given = all.into_iter().filter(|(_, text)| !text.is_empty());
            given.map(|(label, text)| (label.to_owned(), text_or(text, ""))).collect()
        };
        let headings = [
            ("user", CellStyle::Text),
            ("for account", CellStyle::Text),
            ("lifetime", CellStyle::Number),
            ("uses", CellStyle::Number),
            ("minted", CellStyle::Time),
        ];
        Self {
            headings: headings.map(|(text, style)| Cell::new(text, style)).into(),
            rows: tokens.iter().take(limit).map(row).collect(),
            details: tokens.iter().take(limit).map(details).collect(),
            foremost: tokens
                .partition_point(|it| CallerKind::of(&it.mint.user) != CallerKind::Controller),
            left_out: tokens.len().saturating_sub(limit) as u64,
        }
    }

    pub fn of_latencies(report: &Report) -> Self {
        let row = |first: &str, numbers: [String; 5]| {
            let numbers = numbers.map(|number| Cell::new(number, CellStyle::Number));
            [Cell::new(first, CellStyle::Text)].into_iter().chain(numbers).collect()
        };
        let rows = report.latencies.percentiles().into_iter().map(|own| {
            let [p50, p90, p99, max] =
                [own.p50_ms, own.p90_ms, own.p99_ms, own.max_ms].map(words::millis);
            row(own.verb, [words::count(own.requests), p50, p90, p99, max])
        });
        let headings = row("verb", ["requests", "p50", "p90", "p99", "max"].map(String::from));
        Self { headings, rows: rows.collect(), ..Self::default() }
    }
}
