//! Who changed one object, and what it was at a given time. `docs/history.md` has the rules.
//! `listing/` does the same for many objects at once.
//!
//! ```text
//! collect: events -> records about the object, and facts about its owners and namespace
//! order:   records -> one for each request, in the order in which the server stored them
//! replay:  records -> entries with their differences, and the state at one time
//! ```

mod body;
mod collect;
mod difference;
mod edit_script;
mod entry;
mod family;
mod listing;
mod order;
mod queries;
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
pub use listing::{ChangeFormat, ChangeQuery, ChangeSink, ChangeWriter};
pub use replay::ObjectHistory;
pub use subject::{HistorySubject, HistoryTarget, SubjectResource};
pub use text::write_entry;
pub use timeline::StateAt;
