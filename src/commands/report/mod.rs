//! What is in a log, worked out in one pass and in bounded memory. `docs/report.md` has the rules.
//!
//! Workers boil each block down to a [`digest::Digest`]. Whether an event is the first of its request
//! depends on what came before, so that alone is left to the sink, which sees them in order.

mod alerts;
mod caller;
mod counts;
mod digest;
mod digester;
mod grants;
mod group_keys;
mod latency;
mod ledger;
mod lists;
mod mint;
mod render;
mod scope;
mod summary;
mod timeline;
mod tokens;

pub use render::{Format, render};
pub use scope::Scope;
pub use summary::Report;
