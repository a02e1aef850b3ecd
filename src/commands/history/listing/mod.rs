//! `history all` and `history RESOURCE`: the changes of many objects, in the order of time.
//!
//! The log is read once. Each arrow after that is a sort in bounded memory.
//!
//! ```text
//! collect: events  -> the events of each object together
//! objects: those   -> entries with their differences, in the order in which the requests came in
//! causes:  entries -> each listed change, with its follow-ups behind it
//! ```

mod bookkeeping;
mod causes;
mod collect;
mod objects;
mod stored;
mod write;

pub use collect::ChangeSink;
pub use write::{ChangeFormat, ChangeWriter};

use super::entry::HistoryEntry;
use super::subject::SubjectResource;
use crate::redact::Redactor;
use crate::select::Selectors;

/// The memory of each sort.
const SORT_MEMORY: usize = 16 << 20;

/// A change that is this much older than the period, in microseconds, leads to nothing in it.
const LOOKBACK_MICROS: i64 = 3_600_000_000;

pub struct ChangeQuery {
    /// The resource whose changes are listed, or `None` for all.
    pub resource: Option<SubjectResource>,
    /// The selectors that choose the namespaces. Only their `namespace` is set.
    pub namespaces: Selectors,
    /// The other selectors choose which changes are listed. Every event still counts for the
    /// differences.
    pub selectors: Selectors,
    /// The redactor is `None` if credentials are to be shown.
    pub redactor: Option<Redactor>,
    /// Whether status updates and the other [`bookkeeping`] are listed.
    pub with_bookkeeping: bool,
}

impl ChangeQuery {
    /// The time before which a change is of no use, but for the state that it leaves.
    fn earliest_cause(&self) -> i64 {
        let since = self.selectors.time.as_ref().map_or(i64::MIN, |period| period.start);
        since.saturating_sub(LOOKBACK_MICROS)
    }
}

/// The object that a change is about.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct ChangedObject {
    /// The name of the cluster, if the input is a dataset that has one.
    pub cluster: String,
    /// The namespace that the object lies in. A Namespace lies in none.
    pub namespace: String,
    pub group: String,
    pub plural: String,
    /// The name is empty if the log does not have it, as for a `deletecollection` without a list.
    pub name: String,
}

pub struct ListedChange {
    pub object: ChangedObject,
    pub entry: HistoryEntry,
    /// Whether it belongs under the last change before it that is no follow-up.
    pub is_follow_up: bool,
}

/// What there is to say about a listing.
#[derive(Default)]
pub struct ListingSummary {
    pub listed: u64,
    /// The number of writes in the namespaces to the resource, listed or not.
    pub writes: u64,
    /// The number of those writes that have no time, and so no place in the listing.
    pub undated: u64,
}
