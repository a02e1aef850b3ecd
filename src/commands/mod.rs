//! The commands that answer questions. Each is a sink, built on [`crate::query`].

pub mod count;
pub mod history;
pub mod rbac;
pub mod report;
pub mod workbench;
mod yaml;
