//! The time that some events cover.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use indicatif::HumanDuration;

use crate::event::time::timestamp;

/// The first and the last time, in microseconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Period(Option<(i64, i64)>);

impl Period {
    pub fn include(&mut self, time: Option<i64>) {
        *self += Self(time.map(|time| (time, time)));
    }

    pub fn ends(self) -> Option<[i64; 2]> {
        self.0.map(Into::into)
    }

    pub fn micros(self) -> i64 {
        self.0.map_or(0, |(first, last)| last - first)
    }
}

impl AddAssign for Period {
    fn add_assign(&mut self, more: Self) {
        self.0 = match (self.0, more.0) {
            (Some(one), Some(other)) => Some((one.0.min(other.0), one.1.max(other.1))),
            (one, other) => one.or(other),
        };
    }
}

/// `2026-03-01T12:00:00Z to 2026-03-01T14:00:05Z (2 hours)`.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, last)) = self.0 else { return f.write_str("an unknown period") };
        let length = HumanDuration(Duration::from_micros(self.micros().unsigned_abs()));
        write!(f, "{} to {} ({length})", to_the_second(first), to_the_second(last))
    }
}

pub fn to_the_second(micros: i64) -> String {
    format!("{:.0}", timestamp(micros))
}
