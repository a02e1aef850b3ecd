//! The formats in which events go to stdout.

use std::sync::Arc;

use super::csv::write_csv_row;
use super::terminal::Terminal;
use super::text;
use crate::field::NamedField;
use crate::json::write_yaml;
use crate::pipeline::{Encoder, JsonLines, Kept};

#[derive(Debug, Clone)]
pub enum StdoutStyle {
    Json,
    /// Text for a pipe or a file, with one line for each event.
    Text,
    /// Text that is fitted to a terminal.
    Terminal(Terminal),
    Csv(Arc<[NamedField]>),
    Yaml,
}

impl StdoutStyle {
    /// What stands before the first event. Most styles have nothing there.
    pub fn header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        match self {
            Self::Terminal(terminal) => terminal.write_header(&mut header),
            Self::Csv(columns) => write_csv_row(&mut header, columns.iter().map(NamedField::name)),
            Self::Json | Self::Text | Self::Yaml => {}
        }
        header
    }
}

pub struct StdoutEncoder {
    style: StdoutStyle,
    lines: JsonLines,
}

impl StdoutEncoder {
    /// Makes an encoder whose first batch has room for `bytes`.
    pub fn with_capacity(style: StdoutStyle, bytes: usize) -> Self {
        Self { style, lines: JsonLines(Vec::with_capacity(bytes)) }
    }
}

impl Encoder for StdoutEncoder {
    type Batch = Vec<u8>;

    fn push(&mut self, kept: &Kept) {
        let out = &mut self.lines.0;
        match &self.style {
            StdoutStyle::Json => self.lines.push(kept),
            StdoutStyle::Text => text::write_line(out, &kept.event()),
            StdoutStyle::Terminal(terminal) => terminal.write_event(out, &kept.event()),
            StdoutStyle::Csv(columns) => {
                let (event, cluster) = (kept.event(), kept.cluster_name());
                write_csv_row(out, columns.iter().map(|column| column.text(&event, cluster)));
            }
            StdoutStyle::Yaml => {
                out.extend_from_slice(b"---\n");
                write_yaml(out, kept.event().root());
            }
        }
    }

    fn take(&mut self) -> (Vec<u8>, usize) {
        self.lines.take()
    }
}
