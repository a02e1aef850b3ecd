//! The names of a dataset's files.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::event::time;
use crate::sys::random::random_id;

/// A file's path within its dataset: `date=2026-03-01/20260301T120500.123Z-<random>.parquet`. The
/// time is when it was started, so one writer's files sort in order.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FileName(String);

impl FileName {
    /// `day` counts from 1970.
    pub fn new(day: i64) -> Result<Self> {
        let date = time::date(day * time::MICROS_PER_DAY);
        let started = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ");
        Ok(Self(format!("date={date}/{started}-{}.parquet", random_id()?)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name while it is staged. No engine's `*.parquet` matches it.
    pub fn staged(&self) -> String {
        self.0.replace('/', "_").replace(".parquet", ".part")
    }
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
