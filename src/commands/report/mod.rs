//! What is in a log, worked out in one pass and in bounded memory. `docs/report.md` has the rules.
//!
//! Workers reduce each block to a [`digest::Digest`]. The sink, which sees the blocks in order,
//! pairs the stages of requests and adds the digests up.

mod alerts;
mod counts;
mod digest;
mod digester;
mod grants;
mod group_keys;
mod latency;
mod lists;
mod mint;
mod render;
mod scope;
mod summary;
mod timeline;
mod tokens;

pub use render::{ReportFormat, render};
pub use scope::ReportScope;
pub use summary::Report;
