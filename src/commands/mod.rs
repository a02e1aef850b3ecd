//! The commands that answer questions. Each is a sink, built on [`crate::query`].

mod cells;
pub mod count;
pub mod detect;
mod figures;
pub mod history;
pub mod rbac;
pub mod report;
pub mod resource;
pub mod workbench;
mod yaml;
