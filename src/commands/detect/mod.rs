//! Detection on stored input. What matches is put into the order of time before it is judged, so
//! that any order of the inputs gives the alerts of their merged log.

pub mod incidents;
mod sinks;
mod time_order;

pub use sinks::{InTimeOrder, Learning};
pub use time_order::TimeOrder;
