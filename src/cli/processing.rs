//! The options of every command that runs the pipeline.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::selectors::SelectorArgs;
use crate::route::RouteConfig;
use crate::run::Processing;

#[derive(clap::Args)]
#[command(next_help_heading = "Processing")]
pub struct ProcessingArgs {
    /// An audit Policy: a file, or builtin:default, security, metadata or everything
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Remove credentials from what is written
    #[arg(long)]
    redact: bool,
    /// Also remove what this matches within JSON strings; implies --redact
    #[arg(long, value_name = "REGEX")]
    redact_pattern: Vec<String>,
    /// Worker threads [default: the CPUs this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Append the bytes of every record that could not be read to this file
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    #[command(flatten)]
    selectors: SelectorArgs,
}

impl ProcessingArgs {
    pub fn config(&self) -> Processing {
        Processing {
            route: RouteConfig {
                selectors: self.selectors.values(),
                policy: self.policy.clone(),
                redact: self.redact,
                redact_patterns: self.redact_pattern.clone(),
            },
            threads: self.threads.and_then(|threads| NonZeroUsize::new(threads.into())),
            rejects: self.rejects.clone(),
        }
    }
}
