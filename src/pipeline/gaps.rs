//! Places where a source knows that events may be missing.

use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use crate::sys::guard::lock;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// The file, and what became of it.
    pub cause: String,
    /// The times of the events on either side, in microseconds, where they are known.
    pub after: Option<i64>,
    pub before: Option<i64>,
}

/// The gaps of one output's source. They wait here until a dataset has recorded them.
#[derive(Debug, Default)]
pub struct Gaps(Mutex<Noted>);

#[derive(Debug, Default)]
struct Noted {
    count: u64,
    unrecorded: Vec<Gap>,
}

/// An output that records no gaps must not pile them up.
const MAX_UNRECORDED: usize = 1000;

impl Gaps {
    /// A source calls this before it hands a position past the gap to the pipeline.
    pub fn note(&self, gap: Gap) {
        let mut noted = self.noted();
        noted.count += 1;
        if noted.unrecorded.len() < MAX_UNRECORDED {
            noted.unrecorded.push(gap);
        }
    }

    /// How many were noted since the process started.
    pub fn count(&self) -> u64 {
        self.noted().count
    }

    pub fn unrecorded(&self) -> Vec<Gap> {
        self.noted().unrecorded.clone()
    }

    /// Forgets the first `count` of [`Self::unrecorded`], once their record is committed.
    pub fn mark_recorded(&self, count: usize) {
        self.noted().unrecorded.drain(..count);
    }

    fn noted(&self) -> MutexGuard<'_, Noted> {
        lock(&self.0)
    }
}
