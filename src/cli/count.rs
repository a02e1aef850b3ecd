//! `audit-proc count`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::processing::ProcessingArgs;
use super::value_enum::value_enum;
use crate::commands::count::{CountFormat, Counter};
use crate::field::NamedField;
use crate::field::table::{FIELDS, FieldDefinition};
use crate::query::engine::Answering;
use crate::run::progress;
use crate::sys::exit::Done;

/// Count requests and bytes for each user, verb, hour or any other field
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc count audit.log --by user,verb
  audit-proc count archive/ --code 401,403 --by hour,ip --format csv
  audit-proc count audit.log --resource pods --verb create --by requestObject.spec.containers.image

Rows that do not fit in memory wait in TMPDIR.")]
pub struct CountArgs {
    /// Files, folders or s3:// prefixes, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The fields to count by, as in user,verb
    #[arg(long, value_name = "FIELD", required = true, value_delimiter = ',')]
    #[arg(value_parser = NamedField::parse, long_help = list_fields())]
    by: Vec<NamedField>,
    /// How the rows are written to stdout
    #[arg(long, value_enum, default_value_t = CountFormat::Text)]
    format: CountFormat,
    #[command(flatten)]
    processing: ProcessingArgs,
}

value_enum!(CountFormat {
    /// A table
    Text = "text" | "table",
    /// A header, and a line for each row
    Csv = "csv",
    /// One object to a line
    Json = "json",
});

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
        for (index, field) in self.by.iter().enumerate() {
            let is_new = self.by[..index].iter().all(|earlier| earlier.name() != field.name());
            ensure!(is_new, "--by names {} twice", field.name());
        }
        let (inputs, pipeline) = self.processing.config().open(&self.inputs)?;
        let mut counter = Counter::new(&self.by);
        let done = progress::run_inputs(&pipeline, &inputs, &mut Answering::new(&mut counter))?;
        counter.print(self.format)?;
        Ok(done)
    }
}
