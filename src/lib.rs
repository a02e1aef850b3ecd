//! Kubernetes audit events, and audit policies applied to them as kube-apiserver would.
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

mod cli;
mod commands;
mod dataset;
mod detect;
mod event;
mod field;
#[doc(hidden)]
pub mod harness;
mod input;
mod json;
mod output;
mod parquet;
mod pipeline;
mod policy;
mod query;
mod redact;
mod run;
mod select;
mod serve;
mod state;
mod storage;
mod sys;
mod untrusted;

#[doc(hidden)]
pub use cli::run as run_cli;
pub use event::{Event, Level, ParseError, Stage};
pub use policy::{Policy, PolicyError};
