//! Alerts in the place of events, for stdout and for receivers.

mod detection;
mod encoder;
mod format;
mod judge;
mod sink;

pub use detection::Detection;
pub use encoder::MatchingEncoder;
pub use format::{AlertFormat, AlertJson, paint, painted_severity, whence_and_context};
pub use judge::Judge;
pub use sink::{AlertSink, Detecting};
