//! Who changed one object, and what it was at a given time. `docs/history.md` has the rules.
//!
//! ```text
//! collect: events -> records about the object, and facts about its owners and namespace
//! order:   records -> one for each request, in the order in which the server stored them
//! replay:  records -> entries with their differences, and the state at one time
//! ```

mod body;
mod collect;
mod difference;
mod entry;
mod family;
mod order;
mod record;
mod relatives;
mod replay;
mod request;
mod state;
mod subject;
mod text;
mod timeline;
mod tree;

pub use collect::{HistoryQuery, HistorySink};
pub use replay::ObjectHistory;
pub use subject::HistorySubject;
pub use text::write_entry;
pub use timeline::StateAt;
