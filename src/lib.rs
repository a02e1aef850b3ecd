//! Kubernetes audit events, and audit policies applied to them as kube-apiserver would.
//!
//! With `default-features = false`, the crate is this library alone. It then does no I/O, and builds
//! no async runtime, TLS, Parquet or command line.
//!
//! ```
//! use audit_proc::{Event, Level, Policy};
//!
//! let policy = Policy::parse(
//!     "apiVersion: audit.k8s.io/v1
//! kind: Policy
//! rules:
//!   - level: Metadata
//!     resources: [{resources: [secrets]}]",
//! )?;
//! let line = br#"{"level":"Request","auditID":"1","stage":"ResponseComplete","verb":"patch",
//!     "objectRef":{"resource":"secrets"},"requestObject":{"stringData":{"pin":"1234"}}}"#;
//!
//! let logged = policy.apply(&Event::parse(line)?).expect("the rule matches");
//! assert_eq!(Event::parse(&logged)?.level(), Some(Level::Metadata));
//! assert!(!String::from_utf8_lossy(&logged).contains("1234"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]
// Much of what the library's modules offer within the crate is there for the program.
#![cfg_attr(not(feature = "program"), allow(dead_code, unused_imports))]

mod diagnostic;
mod event;
mod json;
mod policy;
mod untrusted;

#[cfg(feature = "program")]
mod cli;
#[cfg(feature = "program")]
mod cloud;
#[cfg(feature = "program")]
mod commands;
#[cfg(feature = "program")]
mod dataset;
#[cfg(feature = "program")]
mod detect;
#[cfg(feature = "program")]
mod field;
#[cfg(feature = "program")]
#[doc(hidden)]
pub mod harness;
#[cfg(feature = "program")]
mod input;
#[cfg(feature = "program")]
mod output;
#[cfg(feature = "program")]
mod parquet;
#[cfg(feature = "program")]
mod pipeline;
#[cfg(feature = "program")]
mod query;
#[cfg(feature = "program")]
mod redact;
#[cfg(feature = "program")]
mod request;
#[cfg(feature = "program")]
mod run;
#[cfg(feature = "program")]
mod select;
#[cfg(feature = "program")]
mod serve;
#[cfg(feature = "program")]
mod state;
#[cfg(feature = "program")]
mod storage;
#[cfg(feature = "program")]
mod sys;
#[cfg(feature = "program")]
mod ui;

#[cfg(feature = "program")]
#[doc(hidden)]
pub use cli::run as run_cli;
pub use event::{Event, Level, ParseError, Stage};
pub use policy::{Policy, PolicyError};
