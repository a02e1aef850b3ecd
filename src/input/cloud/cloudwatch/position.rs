//! The position in CloudWatch: a time, and the events after it that have been stored.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::client::LogEvent;
use crate::input::spool::CloudPosition;

#[derive(Default)]
pub struct CloudWatchPosition {
    pub marks: Option<TimeMarks>,
    /// The IDs of the events from [`TimeMarks::settled`] on, by the second of their time.
    stored: BTreeMap<i64, HashSet<u64>>,
}

/// All are in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TimeMarks {
    /// The time before this has been read for the last time.
    pub settled: i64,
    /// Events before this that expire unread are no gap. They were about to at the first start, or
    /// have been reported.
    pub owed_from: i64,
    /// When the log group was created, if that is known.
    pub group_created: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CloudWatchChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    marks: Option<TimeMarks>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    stored: BTreeMap<i64, Vec<u64>>,
}

impl From<TimeMarks> for CloudWatchChange {
    fn from(marks: TimeMarks) -> Self {
        Self { marks: Some(marks), ..Self::default() }
    }
}

impl CloudWatchChange {
    pub fn storing(events: &[LogEvent]) -> Self {
        let mut change = Self::default();
        for event in events {
            change.stored.entry(event.time / 1000).or_default().push(event.id);
        }
        change
    }
}

impl CloudWatchPosition {
    pub fn has_stored(&self, event: &LogEvent) -> bool {
        self.stored.get(&(event.time / 1000)).is_some_and(|ids| ids.contains(&event.id))
    }
}

impl CloudPosition for CloudWatchPosition {
    type Change = CloudWatchChange;

    fn apply(&mut self, change: CloudWatchChange) {
        for (second, ids) in change.stored {
            self.stored.entry(second).or_default().extend(ids);
        }
        if let Some(marks) = change.marks {
            self.marks = Some(marks);
            self.stored = self.stored.split_off(&(marks.settled / 1000));
        }
    }

    fn snapshot(&self) -> impl Iterator<Item = CloudWatchChange> {
        let of_second = |(second, ids): (&i64, &HashSet<u64>)| CloudWatchChange {
            marks: None,
            stored: BTreeMap::from([(*second, ids.iter().copied().collect())]),
        };
        self.marks.map(CloudWatchChange::from).into_iter().chain(self.stored.iter().map(of_second))
    }
}
