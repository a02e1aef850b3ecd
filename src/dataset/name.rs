//! The names of a dataset's files.

use anyhow::Result;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::event::time;
use crate::sys::random::random_id;

/// A file's path within its dataset: `date=2026-03-01/20260301T120500.123Z-<random>.parquet`. The
/// time is when it was started, so one writer's files sort in order.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FileName(String);

/// The day that also takes the events whose time is missing or fits no other day.
pub const UNDATED: Date = Date::constant(1970, 1, 1);

impl FileName {
    /// A new name for a file of `day`, which is counted in days since 1970.
    pub fn new(day: i64) -> Result<Self> {
        let date = time::date(day * time::MICROS_PER_DAY);
        let started = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ");
        Ok(Self(format!("date={date}/{started}-{}.parquet", random_id()?)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn day(&self) -> Option<Date> {
        day_of_key(&self.0)
    }

    /// The microsecond at which the file was begun, or `None` if its name is not one that a writer
    /// gives.
    pub fn begun(&self) -> Option<i64> {
        let (started, _) = self.0.split_once('/')?.1.split_once('-')?;
        Some(started.parse::<jiff::Timestamp>().ok()?.as_microsecond())
    }

    /// The name while it is staged. No engine's `*.parquet` matches it.
    pub fn staged(&self) -> String {
        self.0.replace('/', "_").replace(".parquet", ".part")
    }
}

/// The folder of one day's files.
pub fn day_folder(day: Date) -> String {
    format!("date={day}")
}

/// The day of a `date=` folder, or of a key in one.
pub fn day_of_key(key: &str) -> Option<Date> {
    let date = key.split('/').next()?.strip_prefix("date=")?;
    // The parser also takes other spellings, which would be other folders.
    date.parse().ok().filter(|_| date.len() == "2026-03-01".len() && date.as_bytes()[4] == b'-')
}

/// The first and the last microsecond of a day.
pub fn span_of_day(day: Date) -> (i64, i64) {
    let start = day.duration_since(UNDATED).as_secs() * 1_000_000;
    (start, start + time::MICROS_PER_DAY - 1)
}

/// Names are read back from records, which must not be able to point outside the dataset.
impl TryFrom<String> for FileName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let fits = name.starts_with("date=")
            && name.ends_with(".parquet")
            && name.matches('/').count() == 1;
        if fits { Ok(Self(name)) } else { Err(format!("{name:?} is no file of a dataset")) }
    }
}
