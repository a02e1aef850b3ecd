//! The sinks that write events.

mod parquet;
mod stdout;
mod text;

pub use parquet::{ParquetSettings, ParquetSink};
pub use stdout::{JsonLines, Stdout, StdoutClosed, StdoutEncoder, Style, write_stdout};
