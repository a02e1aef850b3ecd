//! Where kept events go, other than a dataset: stdout, or a receiver over HTTP.

pub mod alerts;
mod arrow;
mod checkpoints;
mod csv;
mod health;
pub mod http;
mod live;
mod remarks;
mod stdout;
mod style;
mod terminal;
mod text;

pub use arrow::ArrowStdout;
pub use csv::write_csv_row;
pub use health::OutputHealth;
pub use live::{Fatal, LiveOutput, PolicyChanged};
pub use stdout::{LiveStdout, ResumableStdout, Stdout};
pub use style::{StdoutEncoder, StdoutStyle};
pub use terminal::Terminal;
