//! The position in a prefix: what is past, and how far each object has been read that is not.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::input::cloud::millis;
use crate::input::spool::CloudPosition;
use crate::storage::bucket::{BucketObject, ObjectVersion};

#[derive(Default)]
pub struct PrefixPosition {
    pub past: Option<Past>,
    pub objects: BTreeMap<String, ObjectPosition>,
    /// The object that was written last, and when. Buckets expire the oldest first, so nothing has
    /// expired unread while this one is there.
    pub newest: Option<(String, i64)>,
}

/// What is no longer looked at or remembered. Both are in milliseconds.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Past {
    /// The days that end at this time or before.
    pub days: i64,
    /// The objects outside any day that were written at this time or before, unless they can grow.
    pub undated: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ObjectPosition {
    /// The end of its day, if it has one, and when it was written, in milliseconds.
    pub day: Option<i64>,
    pub modified: i64,
    pub version: ObjectVersion,
    pub size: u64,
    /// Whether it has been read as far as it could be at that version and size.
    pub is_done: bool,
    pub read: ObjectProgress,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ObjectProgress {
    /// In an append blob: the start of a line, and its number.
    Bytes { offset: u64, line: u64 },
    /// In any other object: how many records have been read, and their hash. By that, an object
    /// that was uploaded again with more at its end is told from another one.
    Records { count: u64, hash: u64 },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PrefixChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub past: Option<Past>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub objects: BTreeMap<String, ObjectPosition>,
    /// The keys of objects that are gone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<String>,
    /// Replaces [`PrefixPosition::newest`], which otherwise follows from `objects` and `gone`.
    #[serde(skip_serializing_if = "Option::is_none")]
    newest: Option<Vec<(String, i64)>>,
}

pub fn modified_millis(object: &BucketObject) -> i64 {
    millis(object.modified.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// The position of an object that has been read as far as `read`, with no more to come.
pub fn position_of(
    day: Option<i64>,
    object: &BucketObject,
    read: ObjectProgress,
) -> ObjectPosition {
    let (modified, version) = (modified_millis(object), object.version.clone());
    ObjectPosition { day, modified, version, size: object.size, is_done: true, read }
}

impl Past {
    pub fn covers(&self, day: Option<i64>, modified: i64, version: &ObjectVersion) -> bool {
        match (day, version) {
            (Some(end), _) => end <= self.days,
            (None, ObjectVersion::Fixed(_)) => modified <= self.undated,
            (None, ObjectVersion::AppendBlob(_)) => false,
        }
    }
}

impl PrefixChange {
    pub fn of_past(past: Past) -> Self {
        Self { past: Some(past), ..Self::default() }
    }

    pub fn of_gone(gone: Vec<String>) -> Self {
        Self { gone, ..Self::default() }
    }
}

impl CloudPosition for PrefixPosition {
    type Change = PrefixChange;

    fn apply(&mut self, change: PrefixChange) {
        for (key, object) in change.objects {
            if self.newest.as_ref().is_none_or(|(_, newest)| *newest <= object.modified) {
                self.newest = Some((key.clone(), object.modified));
            }
            self.objects.insert(key, object);
        }
        for key in change.gone {
            self.objects.remove(&key);
            self.newest.take_if(|(newest, _)| *newest == key);
        }
        if let Some(mut newest) = change.newest {
            self.newest = newest.pop();
        }
        if let Some(past) = change.past {
            self.past = Some(past);
            self.objects.retain(|_, it| !past.covers(it.day, it.modified, &it.version));
        }
    }

    fn snapshot(&self) -> impl Iterator<Item = PrefixChange> {
        let (objects, newest) = (self.objects.clone(), Vec::from_iter(self.newest.clone()));
        [PrefixChange { past: self.past, objects, gone: Vec::new(), newest: Some(newest) }]
            .into_iter()
    }
}
