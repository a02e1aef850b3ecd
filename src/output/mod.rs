//! Where kept events go: stdout, or a dataset.

mod checkpoints;
pub mod dataset;
mod live;
mod stdout;
mod text;

pub use live::{Fatal, LiveOutput};
pub use stdout::{ResumableStdout, Stdout, StdoutEncoder, Style};
