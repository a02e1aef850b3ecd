//! Decides on an event: whether it is kept, at which level, and with what removed.

mod config;
pub mod policy;
pub mod redact;
pub mod select;

pub use config::RouteConfig;
