//! The rows of each list, sorted, for every format.

use std::cmp::Reverse;

use crate::commands::report::counts::RequestCounts;
use crate::commands::report::latency::Percentiles;
use crate::commands::report::lists::{Figure, ReportList};
use crate::commands::report::summary::Report;
use crate::commands::resource::resource_name;
use crate::query::aggregator::read_key;
use crate::request::CallerKind;

/// One row of a list.
pub struct ListRow {
    pub columns: Vec<String>,
    pub counts: RequestCounts,
}

/// The rows of a list, those with the most of `order` first.
pub fn entries(report: &Report, list: ReportList, order: Figure) -> Vec<ListRow> {
    // A ranking's row can have bytes alone, if its name was redacted in some stages only.
    let rows =
        report.table(list).rows.rows().filter(|(_, row)| row.requests > 0 || list.is_ranking());
    let mut entries = Vec::from_iter(rows.map(|(mut columns, &counts)| {
        if let (ReportList::Resources, [resource, group, subresource]) = (list, &columns[..]) {
            columns = vec![resource_name([group, resource, subresource])];
        }
        ListRow { columns, counts }
    }));
    let rank = |entry: &ListRow| {
        Reverse([order, Figure::Requests, Figure::Bytes].map(|f| f.of(&entry.counts)))
    };
    entries.sort_by(|a, b| (rank(a), &a.columns).cmp(&(rank(b), &b.columns)));
    entries
}

/// The resources with their percentiles, the slowest first.
pub fn slowest_resources(report: &Report) -> Vec<(String, Percentiles)> {
    let name = |key| match &read_key(key)[..] {
        [resource, group, subresource] => resource_name([group, resource, subresource]),
        _ => String::new(),
    };
    report.latencies.of_resources().into_iter().map(|(key, own)| (name(key), own)).collect()
}

/// Like [`entries`], but with the rows of people first, and those of controllers last.
pub fn people_first(report: &Report, list: ReportList) -> Vec<ListRow> {
    let mut entries = entries(report, list, list.spec().order);
    entries.sort_by_key(|entry| entry.caller(list));
    entries
}

/// The users who are people, the busiest first.
pub fn people(report: &Report) -> Vec<ListRow> {
    let mut users = entries(report, ReportList::Users, Figure::Requests);
    users.retain(|user| user.caller(ReportList::Users) == Some(CallerKind::Person));
    users
}

impl ListRow {
    pub fn caller(&self, list: ReportList) -> Option<CallerKind> {
        Some(CallerKind::of(&self.columns[list.user_column()?]))
    }
}

/// How many rows text and HTML show of a ranking, and of any other list, without `--top`.
pub const RANKING_ROWS: usize = 10;
pub const SECTION_ROWS: usize = 20;

/// A table over time has at most this many rows.
pub const TIMELINE_ROWS: usize = 24;

impl Figure {
    pub fn of(self, counts: &RequestCounts) -> i64 {
        let count = match self {
            Self::Requests => counts.requests,
            Self::Bytes => counts.bytes,
            Self::Failed => counts.failed,
            Self::Unauthorized => counts.unauthorized,
            Self::Forbidden => counts.forbidden,
            Self::Throttled => counts.throttled,
            Self::ServerErrors => counts.server_errors,
            // A failed login has no final stage, and yet nothing is open.
            Self::Open => counts.requests.saturating_sub(counts.ended + counts.unauthorized),
            Self::Last => return counts.last,
        };
        count as i64
    }

    /// The figure's key in JSON, which is also its heading.
    pub fn name(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Bytes => "bytes",
            Self::Failed => "failed",
            Self::Unauthorized => "401",
            Self::Forbidden => "403",
            Self::Throttled => "429",
            Self::ServerErrors => "5xx",
            Self::Open => "open",
            Self::Last => "last",
        }
    }
}
