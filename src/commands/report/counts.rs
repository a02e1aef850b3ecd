//! The figures that are summed for every row of every list.

use crate::query::aggregator::{RowWeight, Weighed};

/// What an event says of how its request went.
#[derive(Clone, Copy, Default)]
pub struct Answer {
    /// The response code, or 0 if there is none.
    pub code: u16,
    pub has_failed: bool,
    /// The verb, by its number among those that have a latency.
    pub verb: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestCounts {
    pub requests: u64,
    /// The size of the events of all stages, as JSON lines.
    pub bytes: u64,
    /// Requests whose final stage was seen.
    pub ended: u64,
    /// Requests whose outcome is `refused` or `failed`.
    pub failed: u64,
    pub unauthorized: u64,
    pub forbidden: u64,
    pub throttled: u64,
    pub server_errors: u64,
    /// Event times in microseconds. `first` is above `last` while there is none.
    pub first: i64,
    pub last: i64,
}

impl Default for RequestCounts {
    fn default() -> Self {
        Self::at(None)
    }
}

impl RequestCounts {
    pub const ONE_REQUEST: Self = Self { requests: 1, ..Self::at(None) };

    #[inline]
    pub const fn at(time: Option<i64>) -> Self {
        Self {
            requests: 0,
            bytes: 0,
            ended: 0,
            failed: 0,
            unauthorized: 0,
            forbidden: 0,
            throttled: 0,
            server_errors: 0,
            first: if let Some(time) = time { time } else { i64::MAX },
            last: if let Some(time) = time { time } else { i64::MIN },
        }
    }

    /// What an event adds, less its bytes. `last` is its answer, if it counts for its request.
    #[inline]
    pub fn of(time: Option<i64>, last: Option<Answer>) -> Self {
        let Answer { code, has_failed, .. } = last.unwrap_or_default();
        Self {
            requests: last.is_some().into(),
            failed: has_failed.into(),
            unauthorized: (code == 401).into(),
            forbidden: (code == 403).into(),
            throttled: (code == 429).into(),
            server_errors: (code >= 500).into(),
            ..Self::at(time)
        }
    }

    #[inline]
    pub fn add(&mut self, more: &Self) {
        self.requests += more.requests;
        self.bytes += more.bytes;
        self.ended += more.ended;
        self.failed += more.failed;
        self.unauthorized += more.unauthorized;
        self.forbidden += more.forbidden;
        self.throttled += more.throttled;
        self.server_errors += more.server_errors;
        self.first = self.first.min(more.first);
        self.last = self.last.max(more.last);
    }

    /// The number of 401, 403, 429 and 5xx answers. A 404 or a 409 is normal for a controller.
    pub fn errors(&self) -> u64 {
        self.unauthorized + self.forbidden + self.throttled + self.server_errors
    }

    pub fn period(&self) -> Option<(i64, i64)> {
        (self.first <= self.last).then_some((self.first, self.last))
    }
}

impl std::ops::AddAssign for RequestCounts {
    fn add_assign(&mut self, more: Self) {
        self.add(&more);
    }
}

impl Weighed for RequestCounts {
    fn weight(&self) -> RowWeight {
        RowWeight { requests: self.requests, bytes: self.bytes }
    }
}
