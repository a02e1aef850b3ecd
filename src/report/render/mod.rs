//! The finished report as text, JSON or HTML.

mod charts;
mod grid;
mod html;
mod json;
mod text;
mod words;

use std::cmp::Reverse;

use super::Report;
use super::counts::Counts;
use super::lists::{Figure, List};

#[derive(Debug, Clone, Copy)]
pub enum Format {
    Text,
    Json,
    Html,
}

/// `top` limits the rows of each list. Without it, each format has its own limits.
pub fn render(report: &Report, format: Format, top: Option<usize>) -> String {
    let mut out = String::new();
    let written = match format {
        Format::Text => text::write(&mut out, report, top),
        Format::Json => json::write(&mut out, report, top),
        Format::Html => html::write(&mut out, report, top),
    };
    written.expect("writing to memory cannot fail");
    out
}

/// One row of a list.
struct Entry {
    columns: Vec<String>,
    counts: Counts,
}

/// The rows of a list, those with the most of `order` first.
fn entries(report: &Report, list: List, order: Figure) -> Vec<Entry> {
    // A ranking's row can have bytes alone, if its name was redacted in some stages only.
    let rows = report.table(list).rows().filter(|(_, row)| row.requests > 0 || list.is_ranking());
    let mut entries: Vec<_> = rows
        .map(|(columns, counts)| match (list, &columns[..]) {
            (List::Resources, [resource, group, subresource]) => {
                let name = [resource.clone(), after(".", group), after("/", subresource)].concat();
                Entry { columns: vec![name], counts }
            }
            _ => Entry { columns, counts },
        })
        .collect();
    let rank = |entry: &Entry| {
        Reverse([order, Figure::Requests, Figure::Bytes].map(|f| f.of(&entry.counts)))
    };
    entries.sort_by(|a, b| (rank(a), &a.columns).cmp(&(rank(b), &b.columns)));
    entries
}

fn after(separator: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{separator}{text}") }
}

/// How many rows text and HTML show of a list.
fn rows_shown(list: List, top: Option<usize>) -> usize {
    top.unwrap_or(if list.is_ranking() { 10 } else { 20 })
}

impl Figure {
    fn of(self, counts: &Counts) -> i64 {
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

    /// Its key in JSON, and its heading.
    fn name(self) -> &'static str {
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
