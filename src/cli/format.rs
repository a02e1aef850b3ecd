//! `--format`, for the commands that write events to stdout.

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};

use crate::field::NamedField;
use crate::output::alerts::AlertFormat;
use crate::output::{Style, Terminal};

const DEFAULT_COLUMNS: [&str; 11] = [
    "time",
    "user",
    "impersonated",
    "verb",
    "resource",
    "namespace",
    "name",
    "code",
    "stage",
    "uri",
    "audit-id",
];

/// For a terminal that does not tell its width.
const DEFAULT_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct FormatArgs {
    /// How events are written to stdout
    #[arg(long, value_enum, default_value_t = Format::Auto)]
    format: Format,
    /// The columns of CSV, as in time,user,verb,object,code or requestObject.spec.replicas
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    #[arg(value_parser = NamedField::parse)]
    columns: Vec<NamedField>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// CSV with --columns; otherwise text on a terminal, and JSON anywhere else
    Auto,
    /// One event to a line
    Json,
    /// Time, user, verb, object, code and duration in columns
    Text,
    /// A header, and a row for each event
    Csv,
    /// A document for each event
    Yaml,
    /// An Arrow IPC stream with the columns of a dataset, for `filter`
    Arrow,
    /// Falco's JSON, for the alerts of --detect
    Falco,
}

impl FormatArgs {
    pub fn style(&self) -> Result<Style> {
        let is_terminal = std::io::stdout().is_terminal();
        Ok(match (self.format, !self.columns.is_empty()) {
            (Format::Auto | Format::Csv, true) => Style::Csv(self.columns.as_slice().into()),
            (_, true) => bail!("--columns needs --format csv"),
            (Format::Csv, _) => {
                Style::Csv(DEFAULT_COLUMNS.into_iter().flat_map(NamedField::parse).collect())
            }
            (Format::Auto | Format::Text, _) if is_terminal => Style::Terminal(terminal()),
            (Format::Text, _) => Style::Text,
            (Format::Auto | Format::Json, _) => Style::Json,
            (Format::Yaml, _) => Style::Yaml,
            (Format::Arrow, _) => bail!("--format arrow is for `filter`, whose output has an end"),
            (Format::Falco, _) => bail!("--format falco is for alerts; see `detect` and --detect"),
        })
    }

    pub fn is_arrow(&self) -> Result<bool> {
        let is_arrow = matches!(self.format, Format::Arrow);
        ensure!(!is_arrow || self.columns.is_empty(), "--columns needs --format csv");
        ensure!(
            !is_arrow || !std::io::stdout().is_terminal(),
            "--format arrow is binary; pipe it into a program, or redirect it to a file"
        );
        Ok(is_arrow)
    }

    pub fn for_alerts(&self) -> Result<AlertFormat> {
        ensure!(self.columns.is_empty(), "--columns is for events, not for alerts");
        alerts(self.format)
    }

    /// For an output that gets whole events, where nobody must think that columns were left out.
    pub fn refuse_columns(&self) -> Result<()> {
        ensure!(self.columns.is_empty(), "--columns applies only to stdout");
        ensure!(!matches!(self.format, Format::Arrow), "--format arrow applies only to stdout");
        Ok(())
    }
}

pub fn alerts(format: Format) -> Result<AlertFormat> {
    Ok(match format {
        Format::Auto | Format::Text if std::io::stdout().is_terminal() => {
            AlertFormat::Terminal { has_colour: wants_colour() }
        }
        Format::Text => AlertFormat::Text,
        Format::Auto | Format::Json => AlertFormat::Json,
        Format::Falco => AlertFormat::Falco,
        Format::Csv | Format::Yaml | Format::Arrow => {
            bail!("the --format of alerts is json, text or falco")
        }
    })
}

fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn terminal() -> Terminal {
    let size = terminal_size::terminal_size_of(std::io::stdout());
    Terminal::new(size.map_or(DEFAULT_WIDTH, |(width, _)| width.0.into()), wants_colour())
}
