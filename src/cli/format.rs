//! `--format`, for the commands that write events to stdout.

use std::io::IsTerminal;

use crate::output::Style;

#[derive(clap::Args)]
pub struct FormatArgs {
    /// How events are written to stdout
    #[arg(long, value_enum, default_value_t = Format::Auto)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Text on a terminal, JSON otherwise
    Auto,
    /// One event to a line
    Json,
    /// Time, user, verb, object, code and duration in columns
    Text,
}

impl FormatArgs {
    pub fn style(&self) -> Style {
        let terminal = std::io::stdout().is_terminal();
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        match (self.format, terminal) {
            (Format::Json, _) | (Format::Auto, false) => Style::Json,
            _ => Style::Text { colour: terminal && !no_colour },
        }
    }
}
