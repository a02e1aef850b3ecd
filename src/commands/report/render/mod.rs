//! The finished report as text, JSON or HTML.

mod charts;
mod entries;
mod grid;
mod html;
mod json;
mod sections;
mod text;
mod words;

use super::summary::Report;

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
