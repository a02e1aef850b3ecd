//! Where kept events go: stdout, a dataset, or a receiver over HTTP.

mod checkpoints;
pub mod dataset;
mod health;
pub mod http;
mod live;
mod stdout;
mod text;

pub use health::OutputHealth;
pub use live::{Fatal, LiveOutput};
pub use stdout::{ResumableStdout, Stdout, StdoutEncoder, Style};
