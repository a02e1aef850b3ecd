//! Tests that drive the real program. They are one binary, to be linked once.

mod convert;
mod dataset;
mod detect;
mod exports;
mod filter;
mod folders;
mod forms;
mod forward;
mod history;
mod integrity;
mod layers;
mod manual;
mod outputs;
mod policy;
mod rbac;
mod redact;
mod report;
mod search;
mod select;
mod serve;
mod support;
mod tail;
mod workbench;
