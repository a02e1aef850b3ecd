//! Sinks that count events instead of writing them. They share one aggregator and one table renderer.

mod aggregator;
pub mod report;
pub mod table;
pub mod workbench;
