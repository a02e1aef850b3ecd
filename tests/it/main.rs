//! Tests that drive the real program. They are one binary, to be linked once.

mod convert;
mod filter;
mod forms;
mod layers;
mod policy;
mod redact;
mod report;
mod select;
mod serve;
mod support;
mod tail;
mod workbench;
