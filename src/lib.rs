//! Kubernetes audit events, and audit policies applied to them as kube-apiserver would.

#![warn(missing_docs)]
#![allow(dead_code, unused_imports)]

mod cli;

mod columns;

mod delivery;

mod event;

mod input;

mod json;

mod metrics;

mod output;

mod pipeline;

mod policy;

mod redact;

mod select;

mod signals;

mod untrusted;

#[doc(hidden)]
pub use cli::run as run_cli;
pub use event::{Event, Level, ParseError, Stage};
