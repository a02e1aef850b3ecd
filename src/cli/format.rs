//! `--format`, for the commands that write events to stdout.

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};

use crate::diagnostic::Diagnostic;
use crate::field::NamedField;
use crate::output::alerts::AlertFormat;
use crate::output::{StdoutStyle, Terminal};
use crate::sys::stdout::{StdoutClosed, write_stdout};

const DEFAULT_COLUMNS: &str =
    "time,user,impersonated,verb,resource,namespace,name,code,stage,uri,audit-id";

/// The width of text when stdout is no terminal, or one that does not tell its width.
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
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
        match (self.format, &self.columns[..]) {
            (format, []) => format.for_events(),
            (EventFormatArg::Auto | EventFormatArg::Csv, all) => Ok(StdoutStyle::Csv(all.into())),
            _ => bail!("--columns needs --format csv"),
        }
    }

    pub fn is_arrow(&self) -> Result<bool> {
        let is_arrow = self.format == EventFormatArg::Arrow;
        ensure!(!is_arrow || self.columns.is_empty(), "--columns needs --format csv");
        ensure!(
            !is_arrow || !std::io::stdout().is_terminal(),
            "--format arrow is binary; pipe it into a program, or redirect it to a file"
        );
        Ok(is_arrow)
    }

    pub fn for_alerts(&self) -> Result<AlertFormat> {
        ensure!(self.columns.is_empty(), "--columns is for events, not for alerts");
        self.format.for_alerts()
    }

    /// Refuses the options that shape stdout, for an output that gets whole events. Ignoring them
    /// would let a user think that columns were left out.
    pub fn refuse_columns(&self) -> Result<()> {
        ensure!(self.columns.is_empty(), "--columns applies only to stdout");
        ensure!(self.format != EventFormatArg::Arrow, "--format arrow applies only to stdout");
        Ok(())
    }
}

impl EventFormatArg {
    fn for_events(self) -> Result<StdoutStyle> {
        let default_columns = DEFAULT_COLUMNS.split(',').flat_map(NamedField::parse);
        Ok(match self {
            Self::Auto | Self::Text if std::io::stdout().is_terminal() => {
                StdoutStyle::Terminal(Terminal::new(terminal_width(), wants_colour()))
            }
            Self::Text => StdoutStyle::Text,
            Self::Auto | Self::Json => StdoutStyle::Json,
            Self::Csv => StdoutStyle::Csv(default_columns.collect()),
            Self::Yaml => StdoutStyle::Yaml,
            Self::Arrow => bail!("--format arrow is for `filter`, whose output has an end"),
            Self::Falco => bail!("--format falco is for alerts; see `detect` and --detect"),
        })
    }

    pub fn for_alerts(self) -> Result<AlertFormat> {
        Ok(match self {
            Self::Auto | Self::Text if std::io::stdout().is_terminal() => {
                AlertFormat::Terminal { has_colour: wants_colour() }
            }
            Self::Text => AlertFormat::Text,
            Self::Auto | Self::Json => AlertFormat::Json,
            Self::Falco => AlertFormat::Falco,
            _ => bail!("the --format of alerts is json, text or falco"),
        })
    }
}

fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn terminal_width() -> usize {
    let size = terminal_size::terminal_size_of(std::io::stdout());
    size.map_or(DEFAULT_WIDTH, |(width, _)| width.0.into())
}

/// Prints the findings of a check: one to a line, or else in the JSON form that is given.
pub fn print_findings(findings: &[Diagnostic], as_json: Option<serde_json::Value>) -> Result<()> {
    let text = match as_json {
        Some(list) => format!("{:#}\n", serde_json::json!({ "findings": list })),
        None => findings.iter().map(|finding| format!("{finding}\n")).collect(),
    };
    // A closed stdout is no error here, so that the exit status still tells the result.
    write_stdout(text.as_bytes()).or_else(|error| error.downcast::<StdoutClosed>().map(drop))
}
