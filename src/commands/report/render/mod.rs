//! The finished report as text, JSON or HTML.

mod charts;
mod entries;
mod grid;
mod html;
mod json;
mod sections;
mod text;
mod words;
mod wrap;

use super::summary::Report;

#[derive(Debug, Clone, Copy)]
pub enum ReportFormat {
    Text,
    Json,
    Html,
}

/// `top` limits the rows of each list. Without it, each format has its own limits. `width` is that
/// of the terminal, if the report goes to one.
pub fn render(
    report: &Report,
    format: ReportFormat,
    top: Option<usize>,
    width: Option<usize>,
) -> String {
    let mut out = String::new();
    let written = match format {
        ReportFormat::Text => text::write(&mut out, report, top, width),
        ReportFormat::Json => json::write(&mut out, report, top),
        ReportFormat::Html => html::write(&mut out, report, top),
    };
    written.expect("writing to memory cannot fail");
    out
}
