//! Sinks that count events instead of writing them. They share one aggregator and one table renderer.

mod aggregator;
pub mod count;
pub mod history;
mod period;
pub mod rbac;
pub mod report;
mod sighting;
mod survey;
pub mod table;
pub mod workbench;
mod yaml;

pub use survey::Surveying;
