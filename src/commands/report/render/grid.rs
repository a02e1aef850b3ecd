//! The tables that text and HTML both show, as cells that are safe to print.

use super::entries::{ListRow, TIMELINE_ROWS, people, people_first, slowest_resources};
use super::words;
use crate::commands::cells::{number_cell, text_cell, text_cell_or};
use crate::commands::detect::incidents::Incident;
use crate::commands::report::alerts::AlertRow;
use crate::commands::report::latency::Percentiles;
use crate::commands::report::lists::{Figure, ReportList};
use crate::commands::report::summary::Report;
use crate::commands::report::tokens::MintedToken;
use crate::detect::Severity;
use crate::query::table::Cell;
use crate::query::table::CellStyle::{Absent, Alarm, Code, Number, Time, Zero};
use crate::request::CallerKind;
use crate::untrusted::printable;

impl Cell {
    /// The cell for a text column of a list, made safe for a terminal.
    pub fn column(list: ReportList, entry: &ListRow, index: usize) -> Self {
        match (list.spec().columns[index], entry.columns[index].as_str()) {
            ("command", text) if !text.is_empty() => Self::new(printable(text), Code),
            (column, text) => text_cell_or(text, words::when_empty(list, column)),
        }
    }

    pub fn figure(figure: Figure, entry: &ListRow) -> Self {
        match (figure, figure.of(&entry.counts)) {
            (Figure::Last, i64::MIN) => Self::new("-", Absent),
            (Figure::Last, time) => Self::new(words::moment(time), Time),
            (_, 0) => Self::new("0", Zero),
            (Figure::Bytes, bytes) => Self::new(words::bytes(bytes as u64), Number),
            (Figure::Requests, count) => Self::new(words::count(count as u64), Number),
            (_, count) => Self::new(words::count(count as u64), Alarm),
        }
    }
}

/// A table of the report, before it is laid out as text or HTML.
#[derive(Default)]
pub struct Grid {
    pub headings: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    /// For each row, if there are any, the labelled texts that stand under it.
    pub details: Vec<Vec<(String, Cell)>>,
    /// How many rows come before the first of a controller, where they are in that order.
    pub controllers_from: usize,
    /// The number of rows past the limit.
    pub left_out: u64,
}

fn heading(figure: Figure) -> Cell {
    Cell::new(figure.name(), if figure == Figure::Last { Time } else { Number })
}

fn severity_cell(severity: Severity) -> Cell {
    Cell::new(severity.name(), if severity >= Severity::High { Alarm } else { Number })
}

fn moment(time: Option<i64>) -> Cell {
    time.map_or(Cell::new("-", Absent), |time| Cell::new(words::moment(time), Time))
}

impl Grid {
    /// A table without details, with a row for each of the first `limit` items.
    pub fn new<T>(
        headings: Vec<Cell>,
        items: &[T],
        limit: usize,
        row: impl Fn(&T) -> Vec<Cell>,
    ) -> Self {
        let rows = items.iter().take(limit).map(row).collect();
        let left_out = items.len().saturating_sub(limit) as u64;
        Self { headings, rows, details: Vec::new(), controllers_from: items.len(), left_out }
    }

    /// The table of a list, with its text columns first.
    pub fn of_list(report: &Report, list: ReportList, limit: usize) -> Self {
        let spec = list.spec();
        let entries = people_first(report, list);
        let in_row = spec.columns.len() - spec.details;
        let label = |index: usize| spec.columns[index].replace('_', " ");
        let columns = (0..in_row).map(|index| text_cell(&label(index)));
        let headings = columns.chain(spec.figures.iter().copied().map(heading)).collect();
        let row = |entry: &ListRow| {
            let columns = (0..in_row).map(|index| Cell::column(list, entry, index));
            columns.chain(spec.figures.iter().map(|&figure| Cell::figure(figure, entry))).collect()
        };
        let is_no_controller = |entry: &ListRow| entry.caller(list) != Some(CallerKind::Controller);
        let details = |entry: &ListRow| {
            let given =
                (in_row..spec.columns.len()).filter(|&index| !entry.columns[index].is_empty());
            // The roles that controllers put together have hundreds of rules. JSON has those.
            let given =
                given.filter(|&index| spec.columns[index] != "rules" || is_no_controller(entry));
            given.map(|index| (label(index), Cell::column(list, entry, index))).collect()
        };
        let details = entries.iter().take(limit).map(details).collect();
        let controllers_from = entries.partition_point(is_no_controller);
        Self { details, controllers_from, ..Self::new(headings, &entries, limit, row) }
    }

    pub fn of_incidents(report: &Report, limit: usize) -> Self {
        let incidents = &report.alerts.incidents;
        let mut headings =
            vec![text_cell("what happened"), number_cell("severity"), number_cell("alerts")];
        headings.extend(["first", "last"].map(|name| Cell::new(name, Time)));
        let row = |incident: &Incident| {
            let [first, last] =
                [incident.period.map(|it| it.0), incident.period.map(|it| it.1)].map(moment);
            let (summary, count) =
                (text_cell(&incident.summary()), number_cell(words::count(incident.count)));
            vec![summary, severity_cell(incident.severity()), count, first, last]
        };
        let details = |incident: &Incident| {
            let links =
                incident.links().into_iter().map(|link| (String::new(), text_cell(&(link + "."))));
            let command = Cell::new(printable(&incident.command(&report.scope.inputs)), Code);
            links.chain([("its requests".to_owned(), command)]).collect()
        };
        let details = incidents.iter().take(limit).map(details).collect();
        Self { details, ..Self::new(headings, incidents, limit, row) }
    }

    pub fn of_alerts(report: &Report, limit: usize) -> Self {
        let alerts = report.alerts.chosen(limit);
        let (severity, times) = (number_cell("severity"), number_cell("times"));
        let headings = vec![text_cell("rule"), severity, Cell::new("first", Time), times];
        let row = |(key, sum): &AlertRow| {
            let first = moment(sum.counts.period().map(|(first, _)| first));
            let times = number_cell(words::count(sum.counts.requests));
            vec![text_cell_or(&key.rule, "-"), severity_cell(sum.severity), first, times]
        };
        let messages = alerts.iter().take(limit).map(|(key, _)| text_cell_or(&key.message, "-"));
        let details = messages.map(|message| vec![(String::new(), message)]).collect();
        let left_out = (report.alerts.len() - alerts.len()) as u64;
        Self { details, left_out, ..Self::new(headings, &alerts, limit, row) }
    }

    pub fn of_people(report: &Report, limit: usize) -> Self {
        const FIGURES: [Figure; 3] = [Figure::Requests, Figure::Failed, Figure::Last];
        let headings = [text_cell("user")].into_iter().chain(FIGURES.map(heading)).collect();
        Self::new(headings, &people(report), limit, |entry| {
            let figures = FIGURES.map(|figure| Cell::figure(figure, entry));
            [Cell::column(ReportList::Users, entry, 0)].into_iter().chain(figures).collect()
        })
    }

    pub fn of_tokens(report: &Report, limit: usize) -> Self {
        let tokens = report.tokens.sorted();
        let mut headings = Vec::from(["user", "for account"].map(text_cell));
        headings.extend([number_cell("lifetime"), number_cell("uses"), Cell::new("minted", Time)]);
        let row = |&MintedToken { mint, uses }: &&MintedToken| {
            let length = mint.lifetime_seconds.map(|it| words::duration(it.clamp(0, 1 << 40)));
            let lifetime = match length {
                None => Cell::new("(not logged)", Absent),
                Some(length) if mint.is_lifetime_requested => number_cell(length + " asked"),
                Some(length) => number_cell(length),
            };
            let uses = match uses.map(|uses| uses.requests) {
                None => Cell::new("?", Zero),
                Some(0) => Cell::new("0", Zero),
                Some(count) => number_cell(words::count(count)),
            };
            let user = text_cell_or(&mint.user, words::when_empty(ReportList::Users, "user"));
            vec![user, text_cell_or(&mint.account, "-"), lifetime, uses, moment(mint.time)]
        };
        let details = |&MintedToken { mint, uses }: &&MintedToken| {
            let last_use = uses.and_then(|uses| uses.period()).map(|(_, last)| words::moment(last));
            let all = [
                ("id", &mint.credential),
                ("bound to", &mint.bound_to),
                ("last used", &last_use.unwrap_or_default()),
            ];
            let given = all.into_iter().filter(|(_, text)| !text.is_empty());
            given.map(|(label, text)| (label.to_owned(), text_cell(text))).collect()
        };
        let details = tokens.iter().take(limit).map(details).collect();
        let controllers_from =
            tokens.partition_point(|it| CallerKind::of(&it.mint.user) != CallerKind::Controller);
        Self { details, controllers_from, ..Self::new(headings, &tokens, limit, row) }
    }

    /// A table of percentiles, each behind the cell that `label` makes of its name.
    fn of_percentiles<T>(
        heading: Cell,
        rows: &[(T, Percentiles)],
        limit: usize,
        label: impl Fn(&T) -> Cell,
    ) -> Self {
        let headings =
            [heading].into_iter().chain(["requests", "p50", "p90", "p99", "max"].map(number_cell));
        Self::new(headings.collect(), rows, limit, |(name, own)| {
            let times = [own.p50_ms, own.p90_ms, own.p99_ms, own.max_ms].map(words::millis);
            let numbers = [words::count(own.requests)].into_iter().chain(times);
            [label(name)].into_iter().chain(numbers.map(number_cell)).collect()
        })
    }

    pub fn of_latencies(report: &Report) -> Self {
        Self::of_percentiles(text_cell("verb"), &report.latencies.of_verbs(), usize::MAX, |it| {
            text_cell(it)
        })
    }

    /// The table has the intervals in which a request was answered. Each row's p99 comes with it.
    pub fn of_latency_over_time(report: &Report) -> (Self, Vec<f64>) {
        let intervals = report.latencies.over_time.coarse(TIMELINE_ROWS).into_iter();
        let rows =
            Vec::from_iter(intervals.filter_map(|(start, own)| Some((start, own.percentiles()?))));
        let grid = Self::of_percentiles(Cell::new("from", Time), &rows, usize::MAX, |&it| {
            moment(Some(it))
        });
        (grid, rows.iter().map(|(_, own)| own.p99_ms).collect())
    }

    pub fn of_slowest_resources(report: &Report, limit: usize) -> Self {
        let when_empty = words::when_empty(ReportList::Resources, "name");
        let label = |name: &String| text_cell_or(name, when_empty);
        Self::of_percentiles(text_cell("resource"), &slowest_resources(report), limit, label)
    }

    pub fn of_webhooks(report: &Report, limit: usize) -> Self {
        let texts = ["time of", "kind", "resource", "webhooks"].map(text_cell).into_iter();
        let headings = texts.chain(["requests", "total", "max"].map(number_cell)).collect();
        Self::new(headings, &report.webhooks.slowest(), limit, |(key, times)| {
            let texts = [
                text_cell(key.time_of),
                text_cell(key.kind),
                text_cell(&key.resource),
                text_cell_or(&key.webhooks, "(not named)"),
            ];
            let numbers = [
                words::count(times.requests),
                words::millis(times.total_ms),
                words::millis(times.max_ms),
            ];
            texts.into_iter().chain(numbers.map(number_cell)).collect()
        })
    }
}
