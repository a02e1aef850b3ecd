//! The part of the report that says what happened, in the order that text and HTML share.

use super::grid::Grid;
use super::words;
use crate::commands::report::lists::{Figure, ReportList};
use crate::commands::report::summary::Report;

pub struct Section {
    /// The section's anchor on the HTML page.
    pub id: &'static str,
    pub title: &'static str,
    pub count: u64,
    /// What is counted, in the singular.
    pub noun: &'static str,
    pub order: &'static str,
    pub grid: Grid,
    /// A remark on what is approximate or missing in the section.
    pub note: Option<String>,
}

/// Builds the sections, each with at most `top` rows, or else with `usual`. Only `top` can leave a rule
/// without any of its alerts.
pub fn sections(report: &Report, top: Option<usize>, usual: usize) -> Vec<Section> {
    let limit = top.unwrap_or(usual);
    let people = Grid::of_people(report, limit);
    let mut sections = vec![
        Section {
            id: "incidents",
            title: "Incidents",
            count: report.alerts.incidents.len() as u64,
            noun: "incident",
            order: "worst first",
            grid: Grid::of_incidents(report, limit),
            note: words::incident_limits(report),
        },
        Section {
            id: "alerts",
            title: "Alerts",
            count: report.alerts.raised,
            noun: "alert",
            order: "most severe first",
            grid: Grid::of_alerts(report, top.unwrap_or(usual.max(report.alerts.rules()))),
            note: words::alert_limits(report),
        },
        Section {
            id: "people",
            title: "People",
            count: people.rows.len() as u64 + people.left_out,
            noun: "user",
            order: "busiest first",
            grid: people,
            note: words::shortfall(report, ReportList::Users),
        },
    ];
    for list in ReportList::ACTIVITIES {
        let spec = list.spec();
        sections.push(Section {
            id: spec.id,
            title: spec.title,
            count: report.table(list).total.requests,
            noun: "request",
            order: if spec.order == Figure::Last { LATEST } else { "people first" },
            grid: Grid::of_list(report, list, limit),
            note: words::shortfall(report, list),
        });
        if list == ReportList::RbacChanges {
            sections.push(Section {
                id: "tokens",
                title: "Minted tokens",
                count: report.tokens.minted,
                noun: "token",
                order: LATEST,
                grid: Grid::of_tokens(report, limit),
                note: words::token_shortfall(report),
            });
        }
    }
    sections
}

const LATEST: &str = "people first, then latest first";
