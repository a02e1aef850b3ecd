//! The sinks that write events.

mod stdout;

mod text;

pub use stdout::{JsonLines, Stdout, StdoutClosed, StdoutEncoder, Style, write_stdout};
