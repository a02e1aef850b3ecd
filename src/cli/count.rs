//! `audit-proc count`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::processing::ProcessingArgs;
use crate::commands::count::{self, Counter};
use crate::field::NamedField;
use crate::run::progress;
use crate::sys::exit::Done;

/// Count requests and bytes for each user, verb, hour or any other field
#[derive(clap::Args)]
#[command(after_help = "\
Fields: time, user, impersonated, groups, verb, resource, namespace, name, object, code, duration,
stage, ip, agent, uri, audit-id, credential, cluster, minute, hour, day, or a dotted path.

Examples:
  audit-proc count audit.log --by user,verb
  audit-proc count archive/ --code 401,403 --by hour,ip --format csv
  audit-proc count audit.log --resource pods --verb create --by requestObject.spec.containers.image

Rows that do not fit in memory wait in TMPDIR.")]
pub struct Count {
    /// Files, folders or s3:// prefixes, in any form; stdin if there are none, or for -
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The fields to count by, as in user,verb
    #[arg(long, value_name = "FIELD", required = true, value_delimiter = ',')]
    #[arg(value_parser = |name: &str| NamedField::group_key(name.trim()))]
    by: Vec<NamedField>,
    /// How the rows are written to stdout
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    processing: ProcessingArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A table
    #[value(alias = "table")]
    Text,
    /// A header, and a line for each row
    Csv,
    /// One object to a line
    Json,
}

impl Count {
    pub fn run(self) -> Result<Done> {
        for (index, field) in self.by.iter().enumerate() {
            ensure!(!self.by[..index].contains(field), "--by names {} twice", field.name());
        }
        let (inputs, pipeline) = self.processing.config().open(&self.inputs)?;
        let mut counter = Counter::new(&self.by);
        let done = progress::run_inputs(&pipeline, &inputs, &mut counter)?;
        counter.print(match self.format {
            Format::Text => count::Format::Text,
            Format::Csv => count::Format::Csv,
            Format::Json => count::Format::Json,
        })?;
        Ok(done)
    }
}
