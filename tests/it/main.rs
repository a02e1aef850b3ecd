//! Tests that drive the real program. They are one binary, to be linked once.

mod clouds;
mod columns;
mod config;
mod convert;
mod count;
mod dataset;
mod detect;
mod fields;
mod filter;
mod forward;
mod history;
mod input;
mod layers;
mod manual;
mod policy;
mod rbac;
mod redact;
mod report;
mod request;
mod serve;
mod support;
mod tail;
mod ui;
