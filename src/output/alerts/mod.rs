//! Alerts in the place of events, for stdout and for receivers.

mod detection;
mod format;
mod sink;

pub use detection::Detection;
pub use format::AlertFormat;
pub use sink::{AlertSink, Detecting};
