//! `audit-proc count`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;

use super::format::terminal_width;
use super::processing::ProcessingArgs;
use crate::commands::count::{CountFormat, CountQuery, Counter, Measure};
use crate::field::NamedField;
use crate::field::table::{FIELDS, FieldDefinition};
use crate::query::engine::Answering;
use crate::run::progress;
use crate::sys::exit::Done;
use crate::sys::plural::counted;
use crate::sys::stdout::write_stdout;

/// Count requests, bytes, errors and latency for each user, verb, hour or any other field
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc count audit.log --by user,verb
  audit-proc count audit.log --by minute,resource --measure p50,p99,errors --sort p99 --top 10
  audit-proc count archive/ --by user,verb,resource --sort bytes --top 10
  audit-proc count archive/ --code 401,403 --by hour,ip --format csv
  audit-proc count audit.log --resource pods --verb create --by requestObject.spec.containers.image

Rows that do not fit in memory wait in TMPDIR.")]
pub struct CountArgs {
    /// Files, folders, buckets or eks://CLUSTER, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The fields to count by, as in user,verb
    #[arg(long, value_name = "FIELD", required_unless_present = "measures", value_delimiter = ',')]
    #[arg(value_parser = NamedField::parse, long_help = list_fields())]
    by: Vec<NamedField>,
    /// More columns: p50, p90, p99, max (seconds), errors, first, last, distinct:FIELD
    #[arg(long = "measure", value_name = "MEASURE", value_delimiter = ',')]
    #[arg(value_parser = Measure::parse, long_help = MEASURES_HELP)]
    measures: Vec<Measure>,
    /// Order the rows by a field of --by, requests, bytes or a measure; the largest number first
    #[arg(long, value_name = "COLUMN")]
    sort: Option<String>,
    /// Write only the first N rows; without --sort, those with the most requests
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    top: Option<u64>,
    /// How the rows are written to stdout
    #[arg(long, value_enum, default_value_t = CountFormatArg::Text)]
    format: CountFormatArg,
    #[command(flatten)]
    processing: ProcessingArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum CountFormatArg {
    /// A table
    #[value(alias = "table")]
    Text,
    /// A header, and a line for each row
    Csv,
    /// One object to a line
    Json,
}

const MEASURES_HELP: &str = "\
More columns, as in p99,errors:
  p50, p90, p99, max  The duration in seconds, without watches and other long-running requests
  errors              The requests that were answered with 401, 403, 429 or 5xx
  first, last         When the first request came in, and when the last was logged
  distinct:FIELD      How many different values the field has";

fn list_fields() -> String {
    let line = |it: &FieldDefinition| format!("  {:13} {}\n", it.name, it.help.replace('`', ""));
    format!(
        "The fields to count by, as in user,verb. These work in --where, --columns and rules too:\n\
         {}So do Falco's ka.* fields, and paths such as requestObject.spec.containers[0].image",
        String::from_iter(FIELDS.iter().map(line))
    )
}

impl CountArgs {
    pub fn run(self) -> Result<Done> {
        let query = CountQuery::new(&self.by, &self.measures, self.sort.as_deref(), self.top)?;
        let (inputs, pipeline) = self.processing.config().open(&self.inputs)?;
        let mut counter = Counter::for_query(query);
        let done = progress::run_inputs(&pipeline, &inputs, &mut Answering::new(&mut counter))?;
        let format = match self.format {
            CountFormatArg::Text if std::io::stdout().is_terminal() => {
                CountFormat::Terminal { width: terminal_width() }
            }
            CountFormatArg::Text => CountFormat::Text,
            CountFormatArg::Csv => CountFormat::Csv,
            CountFormatArg::Json => CountFormat::Json,
        };
        let left_out = counter.render(format, write_stdout)?;
        if left_out > 0 {
            tracing::info!("--top left out {}", counted(left_out, "row"));
        }
        Ok(done)
    }
}
