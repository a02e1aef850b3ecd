//! Decides on an event: whether it is kept, at which level, with what removed, and whether it
//! is suspicious.

pub mod condition;
mod config;
pub mod detect;
pub mod policy;
pub mod redact;
pub mod select;

pub use config::RouteConfig;
