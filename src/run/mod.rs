//! Turns a configuration into sources and outputs, and runs them.

mod assign;
pub mod config;
pub mod convert;
mod destination;
pub mod detect;
pub mod filter;
mod live;
mod location;
mod metrics;
mod outputs;
pub mod plan;
pub mod policy_file;
mod processing;
pub mod progress;
pub mod queries;
mod retry;
pub mod serve;
mod signals;
mod spooled;
mod state_dir;
mod succession;
pub mod tail;
pub mod tail_cloud;

pub use destination::{DatasetConfig, Destination};
pub use processing::Processing;
