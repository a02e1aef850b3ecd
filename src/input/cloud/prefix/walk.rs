//! Finds the folders of the days that are not past, and the objects outside any day.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::dates::{FolderPeriod, period_of};
use crate::dataset::manifest;
use crate::input::files::is_hidden;
use crate::storage::bucket::{Bucket, BucketObject, REQUESTS_AT_ONCE};
use crate::sys::threads::in_parallel;
use crate::untrusted::printable;

/// A listing gives this many objects for each request.
const OBJECTS_IN_PAGE: usize = 1000;

pub struct PrefixWalker {
    bucket: Bucket,
    /// The folders that are not listed again: datasets, and past years that hold only months.
    passed_over: HashSet<String>,
    /// How many requests were made since the feed last reset this.
    pub requests: usize,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DayFolder {
    /// In milliseconds.
    pub end: i64,
    /// What comes before the date.
    pub series: String,
    key: String,
}

#[derive(Default)]
pub struct PrefixLayout {
    /// Oldest first.
    pub days: Vec<DayFolder>,
    /// Oldest first.
    pub undated: Vec<BucketObject>,
}

impl PrefixWalker {
    pub fn new(bucket: Bucket) -> Self {
        Self { bucket, passed_over: HashSet::new(), requests: 0 }
    }

    /// Leaves out the periods that end at `past` or before.
    pub fn layout(&mut self, past: i64) -> Result<PrefixLayout> {
        let (mut layout, mut level) = (PrefixLayout::default(), vec![String::new()]);
        while !level.is_empty() {
            level.retain(|key| match self.period_of(key) {
                Some(FolderPeriod::Day { end, series_bytes }) => {
                    let series = self.url_of(key)[..series_bytes].to_owned();
                    layout.days.extend((end > past).then(|| DayFolder {
                        end,
                        series,
                        key: key.clone(),
                    }));
                    false
                }
                Some(FolderPeriod::Month { end }) => end > past,
                _ => !self.passed_over.contains(key),
            });
            let list = |key: &String| self.bucket.list_level_by_start(key);
            let listings = in_parallel(&level, REQUESTS_AT_ONCE, list)?;
            for (key, mut listing) in std::mem::take(&mut level).into_iter().zip(listings) {
                self.requests +=
                    1 + (listing.objects.len() + listing.folders.len()) / OBJECTS_IN_PAGE;
                if listing.folders.contains(&format!("{key}{}/", manifest::FOLDER)) {
                    self.pass_over_dataset(key)?;
                    continue;
                }
                listing.objects.retain(may_hold_events);
                listing.folders.retain(|folder| !folder.split('/').any(is_hidden));
                // A folder such as `team-2024` only looks like a year.
                let is_month =
                    |it: &String| matches!(self.period_of(it), Some(FolderPeriod::Month { .. }));
                if matches!(self.period_of(&key), Some(FolderPeriod::Year { end }) if end <= past)
                    && listing.objects.is_empty()
                    && !listing.folders.is_empty()
                    && listing.folders.iter().all(is_month)
                {
                    self.passed_over.insert(key);
                }
                layout.undated.append(&mut listing.objects);
                level.append(&mut listing.folders);
            }
        }
        layout.days.sort();
        layout.undated.sort_by(|a, b| (a.modified, &a.key).cmp(&(b.modified, &b.key)));
        Ok(layout)
    }

    pub fn objects_of(&mut self, day: &DayFolder) -> Result<Vec<BucketObject>> {
        let mut objects = self.bucket.list_by_start(&day.key)?;
        self.requests += 1 + objects.len() / OBJECTS_IN_PAGE;
        objects.retain(may_hold_events);
        Ok(objects)
    }

    /// Compaction gives a dataset's events new files, which would be taken for new events.
    fn pass_over_dataset(&mut self, key: String) -> Result<()> {
        let url = self.bucket.url(&key);
        let url = printable(&url);
        ensure!(
            !key.is_empty(),
            "{url} is a dataset, which `tail` cannot follow; `filter` reads it"
        );
        tracing::warn!("passing over {url}, which is a dataset");
        self.passed_over.insert(key);
        Ok(())
    }

    fn url_of(&self, folder: &str) -> String {
        self.bucket.url(folder) + "/"
    }

    fn period_of(&self, folder: &str) -> Option<FolderPeriod> {
        period_of(&self.url_of(folder))
    }
}

fn may_hold_events(object: &BucketObject) -> bool {
    object.size > 0 && !object.key.split('/').any(is_hidden)
}
