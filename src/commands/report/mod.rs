//! What is in a log, worked out in one pass and in bounded memory. `docs/report.md` has the rules.
//!
//! It is a question on the [`facets`] of events. Workers reduce each frame to a [`digest::Digest`],
//! and those are added up in input order.

mod alerts;
mod counts;
mod digest;
mod facets;
mod grants;
mod latency;
mod lists;
mod mint;
mod render;
mod scope;
mod summary;
mod timeline;
mod tokens;
mod webhooks;

pub use render::{ReportFormat, render};
pub use scope::ReportScope;
pub use summary::Report;
