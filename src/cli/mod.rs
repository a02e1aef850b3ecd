//! The command line. Nothing outside this module knows clap.

mod config_file;
mod convert;
mod count;
mod dataset;
mod dataset_commands;
mod detect;
mod filter;
mod format;
mod forward;
mod history;
mod logging;
mod manual;
mod paths;
mod policy;
mod processing;
mod rbac;
mod report;
mod rules;
mod selector_values;
mod selectors;
mod serve;
mod streaming;
mod tail;
mod ui;
mod units;
mod value_enum;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::sys::exit::{Done, EXIT_FAILED};
use crate::sys::stdout::StdoutClosed;

/// Archive, forward, search and watch Kubernetes audit logs
#[derive(Parser)]
#[command(
    name = "audit-proc",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  audit-proc filter audit.log --verb delete -n shop
  audit-proc detect audit.log
  audit-proc ui audit.log
  audit-proc history deploy/web -n shop audit.log
  audit-proc convert /var/log/kubernetes/ --output archive/
  audit-proc tail /var/log/kube-audit.log --policy builtin:default

Exit status: 0 done; 1 done, but records were rejected or a check has findings; 2 failed."
)]
struct Cli<S: Subcommand> {
    #[command(subcommand)]
    command: S,
}

type WholeCli = Cli<TopSubcommand>;

#[derive(Subcommand)]
enum TopSubcommand {
    Filter(Box<filter::FilterArgs>),
    Convert(convert::ConvertArgs),
    Tail(tail::TailArgs),
    Serve(serve::ServeArgs),
    Ui(ui::UiArgs),
    Detect(detect::DetectArgs),
    History(history::HistoryArgs),
    Count(Box<count::CountArgs>),
    Report(report::ReportArgs),
    Rbac(rbac::RbacArgs),
    #[command(subcommand)]
    Policy(policy::PolicySubcommand),
    #[command(subcommand)]
    Dataset(dataset_commands::DatasetSubcommand),
    Completions(manual::Completions),
    Man(manual::Man),
}

// These may be done in ten milliseconds, and it takes two to build the flags of all commands.
#[derive(Subcommand)]
enum QuickSubcommand {
    Filter(Box<filter::FilterArgs>),
    Count(Box<count::CountArgs>),
}

fn parse<S: Subcommand>() -> S {
    let matches = paths::with_resolved_paths(Cli::<S>::command()).get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command
}

/// Runs the `audit-proc` program.
pub fn run() -> ExitCode {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    let command = match first.to_str().is_some_and(QuickSubcommand::has_subcommand).then(parse) {
        Some(QuickSubcommand::Filter(command)) => TopSubcommand::Filter(command),
        Some(QuickSubcommand::Count(command)) => TopSubcommand::Count(command),
        None => parse(),
    };
    logging::start(matches!(command, TopSubcommand::Tail(_) | TopSubcommand::Serve(_)));
    let result = match command {
        TopSubcommand::Filter(command) => command.run(),
        TopSubcommand::Convert(command) => command.run(),
        TopSubcommand::Tail(command) => command.run(),
        TopSubcommand::Serve(command) => command.run(),
        TopSubcommand::Ui(command) => command.run(),
        TopSubcommand::Detect(command) => command.run(),
        TopSubcommand::History(command) => command.run(),
        TopSubcommand::Count(command) => command.run(),
        TopSubcommand::Report(command) => command.run(),
        TopSubcommand::Rbac(command) => command.run(),
        TopSubcommand::Policy(command) => command.run(),
        TopSubcommand::Dataset(command) => command.run(),
        TopSubcommand::Completions(command) => command.run(),
        TopSubcommand::Man(command) => command.run(),
    };
    match result {
        Ok(Done::Clean) => ExitCode::SUCCESS,
        Ok(Done::WithFindings) => ExitCode::from(1),
        // A command whose supervisor must notice a closed stdout returns another error instead.
        Err(error) if error.is::<StdoutClosed>() => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::from(EXIT_FAILED)
        }
    }
}
