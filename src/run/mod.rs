//! Turns a configuration into sources and outputs, and runs them.

mod arrange;
mod assign;
pub mod config;
pub mod convert;
pub mod dataset;
mod destination;
pub mod detect;
pub mod filter;
mod live;
mod location;
mod metrics;
mod outputs;
mod processing;
pub mod progress;
mod retry;
pub mod serve;
mod signals;
mod state_dir;
mod succession;
pub mod tail;

pub use arrange::Arrangement;
pub use destination::{DatasetConfig, Destination};
pub use location::check_datasets_apart;
pub use processing::Processing;

/// How a command ended that did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Done {
    Clean,
    /// Records were rejected, or a policy has findings.
    WithFindings,
}

pub const EXIT_FAILED: u8 = 2;
