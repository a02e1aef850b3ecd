//! Joins alerts into stories: by caller within a quiet gap, and across callers where one has let the other act.

mod incident;
mod joiner;
mod render;
mod sink;

pub use incident::Incident;
pub use joiner::Incidents;
pub use render::{IncidentJson, write_text};
pub use sink::IncidentSink;
