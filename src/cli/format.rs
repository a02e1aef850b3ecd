//! `--format`, for the commands that write events to stdout.

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};

use crate::field::NamedField;
use crate::output::alerts::AlertFormat;
use crate::output::{StdoutStyle, Terminal};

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
    #[arg(long, value_enum, default_value_t = EventFormatArg::Auto)]
    format: EventFormatArg,
    /// The columns of CSV, as in time,user,verb,object,code or requestObject.spec.replicas
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    #[arg(value_parser = NamedField::parse)]
    columns: Vec<NamedField>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum EventFormatArg {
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
    pub fn style(&self) -> Result<StdoutStyle> {
        let is_terminal = std::io::stdout().is_terminal();
        Ok(match (self.format, !self.columns.is_empty()) {
            (EventFormatArg::Auto | EventFormatArg::Csv, true) => {
                StdoutStyle::Csv(self.columns.as_slice().into())
            }
            (_, true) => bail!("--columns needs --format csv"),
            (EventFormatArg::Csv, _) => {
                StdoutStyle::Csv(DEFAULT_COLUMNS.into_iter().flat_map(NamedField::parse).collect())
            }
            (EventFormatArg::Auto | EventFormatArg::Text, _) if is_terminal => {
                StdoutStyle::Terminal(terminal())
            }
            (EventFormatArg::Text, _) => StdoutStyle::Text,
            (EventFormatArg::Auto | EventFormatArg::Json, _) => StdoutStyle::Json,
            (EventFormatArg::Yaml, _) => StdoutStyle::Yaml,
            (EventFormatArg::Arrow, _) => {
                bail!("--format arrow is for `filter`, whose output has an end")
            }
            (EventFormatArg::Falco, _) => {
                bail!("--format falco is for alerts; see `detect` and --detect")
            }
        })
    }

    pub fn is_arrow(&self) -> Result<bool> {
        let is_arrow = matches!(self.format, EventFormatArg::Arrow);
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
        ensure!(
            !matches!(self.format, EventFormatArg::Arrow),
            "--format arrow applies only to stdout"
        );
        Ok(())
    }
}

pub fn alerts(format: EventFormatArg) -> Result<AlertFormat> {
    Ok(match format {
        EventFormatArg::Auto | EventFormatArg::Text if std::io::stdout().is_terminal() => {
            AlertFormat::Terminal { has_colour: wants_colour() }
        }
        EventFormatArg::Text => AlertFormat::Text,
        EventFormatArg::Auto | EventFormatArg::Json => AlertFormat::Json,
        EventFormatArg::Falco => AlertFormat::Falco,
        EventFormatArg::Csv | EventFormatArg::Yaml | EventFormatArg::Arrow => {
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
