//! Lists the latest days of a prefix, and reads what is new in them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::new_objects::NewObjects;
use super::object::progress_at_end;
use super::position::{Past, PrefixChange, PrefixPosition, modified_millis, position_of};
use super::walk::{PrefixLayout, PrefixWalker};
use crate::input::cloud::inbox::Inbox;
use crate::input::cloud::{DAY_MILLIS, Feed, FeedSettings, millis, now_millis};
use crate::input::follow::StartPoint;
use crate::input::lines::AtEnd;
use crate::storage::bucket::{Bucket, BucketObject};
use crate::sys::plural::counted;
use crate::untrusted::printable;

/// Firehose tries for a day to deliver an object, under the hour in which its events came.
const DEFAULT_LATENESS: Duration = Duration::from_secs(24 * 3600);

/// By default a poll is followed by a second's pause for each of its listings, and at least this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);

/// No rule expires an object this soon, so one that is deleted sooner has been read.
const SAFE_BETWEEN_POLLS: Duration = Duration::from_secs(3600);

const WARN_OF_UNDATED_OBJECTS: usize = 10_000;

pub struct PrefixFeed {
    bucket: Arc<Bucket>,
    walker: PrefixWalker,
    settings: FeedSettings,
    /// When the last poll of this process that read everything had begun.
    complete_at: Option<Instant>,
    has_warned_of_undated: bool,
}

type PrefixInbox = Inbox<PrefixPosition>;

impl PrefixFeed {
    pub fn new(bucket: Bucket, settings: FeedSettings) -> Self {
        let (walker, bucket) = (PrefixWalker::new(bucket.clone()), Arc::new(bucket));
        Self { bucket, walker, settings, complete_at: None, has_warned_of_undated: false }
    }

    /// What is past once all of `layout` has been read. It was listed at `now`. Lateness counts
    /// from the bucket's own newest day too, so that an outage of its writer does not use it up.
    fn past_after(&self, layout: &PrefixLayout, now: i64, before: Past) -> Past {
        let lateness = millis(self.settings.max_lateness.unwrap_or(DEFAULT_LATENESS));
        let back_from = |newest: Option<i64>| newest.map_or(0, |time| time.min(now) - lateness);
        Past {
            days: back_from(layout.days.last().map(|day| day.end - DAY_MILLIS)).max(before.days),
            undated: back_from(layout.undated.last().map(modified_millis)).max(before.undated),
        }
    }

    /// Records a gap for each object that went while it was being read, and for those that may have
    /// come and gone unseen.
    fn check_for_losses(&self, inbox: &mut PrefixInbox) -> Result<()> {
        let PrefixPosition { objects, newest, .. } = inbox.position();
        let unfinished = objects.iter().filter(|(_, object)| !object.is_done);
        let cause = "was deleted before it had been read to its end";
        let mut suspects = Vec::from_iter(unfinished.map(|(key, _)| (key.clone(), cause, None)));
        if let Some((key, modified)) = newest
            && self.complete_at.is_none_or(|at| at.elapsed() > SAFE_BETWEEN_POLLS)
            && suspects.iter().all(|(other, ..)| other != key)
        {
            let cause =
                "was the last to be read and is gone, so later objects may have expired too";
            suspects.push((key.clone(), cause, Some(*modified)));
        }
        for (key, cause, after) in suspects {
            if self.bucket.find(&key)?.is_none() {
                let cause = format!("{} {cause}", self.bucket.url(&key));
                inbox.commit_gap(&cause, (after, None), PrefixChange::of_gone(vec![key]))?;
            }
        }
        Ok(())
    }

    fn warn_of_undated(&mut self, count: usize) {
        if count > WARN_OF_UNDATED_OBJECTS
            && !std::mem::replace(&mut self.has_warned_of_undated, true)
        {
            tracing::warn!(
                "every poll lists {} that lie in no folder of a day, such as 2026/01/31/; let old \
                 ones expire, or have the date put in their keys",
                counted(count, "object")
            );
        }
    }
}

fn folder_of(object: &BucketObject) -> &str {
    object.key.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl Feed for PrefixFeed {
    type Position = PrefixPosition;

    fn has_begun(position: &PrefixPosition) -> bool {
        position.past.is_some()
    }

    /// The *live file* of a writer is its latest folder, which is an hour for Firehose and Azure.
    fn begin(&mut self, inbox: &mut PrefixInbox) -> Result<()> {
        let (start, now) = (self.settings.start, now_millis());
        let layout = self.walker.layout(0)?;
        if layout.days.is_empty() && layout.undated.is_empty() {
            let url = printable(&self.bucket.url("")).into_owned();
            let is_object = self.bucket.has_prefix() && matches!(self.bucket.find(""), Ok(Some(_)));
            ensure!(!is_object, "{url} is one object; `tail` follows the folder that it is in");
            tracing::info!("there is nothing below {url}/ yet");
        }
        if start == StartPoint::OldestBackup {
            return inbox.commit(PrefixChange::of_past(Past::default()));
        }
        let mut past = self.past_after(&layout, now, Past::default());
        let mut change = PrefixChange::default();
        let mut leave_out = |day, object: &BucketObject| {
            change
                .objects
                .insert(object.key.clone(), position_of(day, object, progress_at_end(object)));
        };
        let mut live_folders = HashMap::new();
        // A day in the future is a mistake of its writer, and must not pass for the live one.
        let days = layout.days.iter().filter(|day| day.end > past.days);
        for day in days.filter(|day| day.end <= now + 2 * DAY_MILLIS).rev() {
            for object in self.walker.objects_of(day)?.iter().rev() {
                let live =
                    live_folders.entry(&day.series).or_insert_with(|| folder_of(object).to_owned());
                if start == StartPoint::End || folder_of(object) != live {
                    leave_out(Some(day.end), object);
                }
            }
        }
        match start {
            StartPoint::End => layout.undated.iter().for_each(|object| leave_out(None, object)),
            _ => past.undated = 0,
        }
        change.past = Some(past);
        inbox.commit(change)
    }

    fn poll(&mut self, inbox: &mut PrefixInbox) -> Result<Duration> {
        let (started, now) = (Instant::now(), now_millis());
        self.check_for_losses(inbox)?;
        let mut past = inbox.position().past.unwrap_or_default();
        self.walker.requests = 0;
        let layout = self.walker.layout(past.days)?;
        let past_after = self.past_after(&layout, now, past);
        self.warn_of_undated(layout.undated.len());

        let new_objects = NewObjects { bucket: &self.bucket, settings: &self.settings };
        let mut is_complete = true;
        for folders in layout.days.chunk_by(|one, other| one.end == other.end) {
            let end = folders[0].end;
            let is_last_look = end <= past_after.days;
            for folder in folders {
                let objects = (Some(end), self.walker.objects_of(folder)?);
                let at_end = if is_last_look { AtEnd::Finish } else { AtEnd::Wait };
                is_complete &= new_objects.read_new(inbox, objects, at_end)?;
            }
            // A long backlog is forgotten day by day.
            if is_complete && is_last_look {
                past.days = end;
                inbox.commit(PrefixChange::of_past(past))?;
            }
        }
        let listed: HashSet<&String> = layout.undated.iter().map(|object| &object.key).collect();
        let known =
            inbox.position().objects.iter().filter(|(_, it)| it.day.is_none() && it.is_done);
        let gone =
            Vec::from_iter(known.map(|(key, _)| key).filter(|key| !listed.contains(key)).cloned());
        is_complete &= new_objects.read_new(inbox, (None, layout.undated), AtEnd::Wait)?;
        if is_complete {
            if past_after != past || !gone.is_empty() {
                let mut change = PrefixChange::of_gone(gone);
                change.past = Some(past_after);
                inbox.commit(change)?;
            }
            self.complete_at = Some(started);
            self.settings.health.note_fetched_to(now);
        }
        let pause = Duration::from_secs(self.walker.requests as u64).max(SHORTEST_PAUSE);
        Ok(self.settings.poll_interval.unwrap_or(pause))
    }
}
