//! The days that the log covers. A day without any event is no day on which a caller was idle.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::facts::{HOURS_PER_DAY, Hour, Now};

/// A fact is forgotten after so many days of the log without it.
pub const DAYS_REMEMBERED: u32 = 30;

/// A caller or a cluster is "known for a day" after this long, so that a daily job which runs a
/// little early counts too.
pub const LEARNING_HOURS: Hour = 20;

const MAX_DAYS: usize = 400;

#[derive(Default, Serialize, Deserialize)]
pub struct Calendar {
    first: Option<Hour>,
    days: BTreeSet<u32>,
    /// The control plane never sleeps. So in a log that has its requests, an empty day is missing.
    has_control_plane: bool,
}

impl Calendar {
    pub fn note(&mut self, hour: Hour, is_control_plane: bool) {
        self.first = Some(self.first.map_or(hour, |first| first.min(hour)));
        self.has_control_plane |= is_control_plane;
        if self.days.insert(hour / HOURS_PER_DAY) && self.days.len() > MAX_DAYS {
            self.days.pop_first();
        }
    }

    pub fn now(&self, hour: Hour) -> Now {
        let mut earlier = self.days.range(..hour / HOURS_PER_DAY).rev();
        let is_short = self.days.len() <= DAYS_REMEMBERED as usize;
        let oldest = if is_short { None } else { earlier.nth(DAYS_REMEMBERED as usize - 1) };
        Now { hour, horizon: oldest.map_or(0, |day| day * HOURS_PER_DAY) }
    }

    /// The hour from which the baseline is old enough to call something new.
    pub fn grown_up_at(&self) -> Option<Hour> {
        Some(self.first? + LEARNING_HOURS)
    }

    pub fn is_grown_up(&self, hour: Hour) -> bool {
        self.grown_up_at().is_some_and(|from| hour >= from)
    }

    /// The days from `since` to `hour`, less those that are missing from the log.
    pub fn days_between(&self, since: Hour, hour: Hour) -> u32 {
        let days = (hour.saturating_sub(since) + HOURS_PER_DAY - LEARNING_HOURS) / HOURS_PER_DAY;
        if days < 2 || !self.has_control_plane {
            return days;
        }
        let logged = self.days.range(since / HOURS_PER_DAY + 1..=hour / HOURS_PER_DAY).count();
        days.min(logged as u32)
    }
}
