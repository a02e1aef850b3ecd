//! Follows CloudWatch, in which an event can show up behind later ones.
//!
//! CloudWatch can only be asked by the events' times. To read the whole allowance for lateness at
//! every poll would take many times the quota. So a few *passes* trail the present, each by its own
//! delay, and each reads every moment once. Only the last, at the allowance, moves the position.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::DEFAULT_LATENESS;
use super::client::{CallLimits, GroupFacts, LogGroup};
use super::period::start_for;
use super::position::{CloudWatchChange, CloudWatchPosition, TimeMarks};
use super::slices::{SliceStep, Slices};
use crate::cloud::api::ApiFailure;
use crate::input::cloud::inbox::Inbox;
use crate::input::cloud::{DAY_MILLIS, Feed, FeedSettings, HOUR_MILLIS, millis};
use crate::input::follow::StartPoint;
use crate::pipeline::Block;
use crate::sys::signals::Stop;

/// The delays of the passes before the last, in milliseconds.
const EARLY_DELAYS: [i64; 3] = [90_000, 15_000, 0];

/// A pass runs three times within its delay, but at least once in this many milliseconds.
const LONGEST_PASS_INTERVAL: i64 = 60_000;

const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// After this long, a failure goes to the loop that reports it and tries again.
const PATIENCE: Duration = Duration::from_secs(3);

const ASK_FOR_FACTS_EVERY: Duration = Duration::from_secs(600);

/// CloudWatch keeps events for at least a day.
const SHORTEST_RETENTION_MILLIS: i64 = DAY_MILLIS;

pub struct CloudWatchFeed {
    group: Arc<LogGroup>,
    settings: FeedSettings,
    /// The delay of each pass, longest first, and the time up to which it has read.
    passes: Vec<(i64, i64)>,
    /// The time up to which any pass has read.
    fetched_to: i64,
    /// The last answer about the group, which is `None` if it was denied, and when it came.
    facts: Option<(Option<GroupFacts>, Instant)>,
}

type CloudWatchInbox = Inbox<CloudWatchPosition>;

impl CloudWatchFeed {
    pub fn new(group: Arc<LogGroup>, settings: FeedSettings) -> Self {
        let lateness = millis(settings.max_lateness.unwrap_or(DEFAULT_LATENESS));
        let early = EARLY_DELAYS.into_iter().filter(|delay| *delay < lateness);
        let passes = [lateness].into_iter().chain(early).map(|delay| (delay, 0)).collect();
        Self { group, settings, passes, fetched_to: 0, facts: None }
    }

    /// `None` if they may not be asked for, unless they are `needed`.
    fn facts(&mut self, are_needed: bool) -> Result<Option<GroupFacts>> {
        if let Some((facts, asked_at)) = self.facts
            && asked_at.elapsed() < ASK_FOR_FACTS_EVERY
            && !are_needed
        {
            return Ok(facts);
        }
        let limits = CallLimits { patience: PATIENCE, cancelled: Stop::default() };
        let facts = match self.group.facts(&limits) {
            Err(error)
                if !are_needed && ApiFailure::of(&error).is_some_and(|it| it.is_denial()) =>
            {
                if self.facts.is_none() {
                    tracing::warn!("{error:#}; without it, tail cannot go on after a day's pause");
                }
                None
            }
            facts => Some(facts?),
        };
        self.facts = Some((facts, Instant::now()));
        Ok(facts)
    }

    /// Records a gap if events have expired unread, or went with their log group.
    fn check_retention(&mut self, inbox: &mut CloudWatchInbox) -> Result<()> {
        let Some(marks) = inbox.position().marks else { return Ok(()) };
        let owed_from = marks.settled.max(marks.owed_from);
        let may_have_expired = owed_from < self.group.now() - SHORTEST_RETENTION_MILLIS;
        let has_facts =
            matches!(self.facts, Some((Some(_), at)) if at.elapsed() < ASK_FOR_FACTS_EVERY);
        let Some(facts) = self.facts(may_have_expired && !has_facts)? else { return Ok(()) };

        let (url, created) = (&self.group.url, facts.creation_time);
        let marks_now = TimeMarks { group_created: Some(created), ..marks };
        if let Some(expired) = facts.expired_before(self.group.now()).filter(|it| *it > owed_from) {
            // Expiry goes on while the oldest events are read, and an hour of that is counted in.
            let owed_from_now = expired + HOUR_MILLIS;
            let cause = format!("events of {url} expired before they were read");
            let change = TimeMarks { owed_from: owed_from_now, ..marks_now }.into();
            inbox.commit_gap(&cause, (Some(owed_from), Some(owed_from_now)), change)
        } else if marks.group_created.is_some_and(|known| known != created) {
            let cause = format!("the log group of {url} was deleted and created again");
            inbox.commit_gap(
                &cause,
                (Some(marks.settled.min(created)), Some(created)),
                marks_now.into(),
            )
        } else if marks_now != marks {
            inbox.commit(marks_now.into())
        } else {
            Ok(())
        }
    }

    /// Stores the events from `start` to `end` that are new. The last pass settles that time.
    fn read(
        &mut self,
        inbox: &mut CloudWatchInbox,
        (start, end): (i64, i64),
        is_last_pass: bool,
    ) -> Result<()> {
        let mut slices = Slices::new(self.group.clone(), start..end, PATIENCE);
        let mut block = Block::default();
        while !self.settings.stop.is_set()
            && let Some(step) = slices.next_step()?
        {
            match step {
                SliceStep::Events(mut events) => {
                    events.retain(|event| !inbox.position().has_stored(event));
                    if !events.is_empty() {
                        block.origin = self.group.url.clone();
                        events.iter().for_each(|event| event.write_line(&mut block));
                        inbox.add(&mut block);
                        inbox.commit(CloudWatchChange::storing(&events))?;
                    }
                }
                SliceStep::Reached(time) => {
                    // Events can expire during a long pass too, while a full spool holds it up.
                    if is_last_pass {
                        self.check_retention(inbox)?;
                    }
                    if let Some(marks) = inbox.position().marks.filter(|_| is_last_pass) {
                        inbox.commit(TimeMarks { settled: time, ..marks }.into())?;
                    }
                    self.fetched_to = self.fetched_to.max(time);
                    self.settings.health.note_fetched_to(self.fetched_to);
                }
            }
        }
        Ok(())
    }
}

impl Feed for CloudWatchFeed {
    type Position = CloudWatchPosition;

    fn has_begun(position: &CloudWatchPosition) -> bool {
        position.marks.is_some()
    }

    fn begin(&mut self, inbox: &mut CloudWatchInbox) -> Result<()> {
        let facts = self.facts(self.settings.start == StartPoint::OldestBackup)?;
        let now = self.group.now();
        // This call only shows that events may be read.
        Slices::new(self.group.clone(), now - 1..now, PATIENCE).next_step()?;
        let start = match self.settings.start {
            StartPoint::OldestBackup => facts.map_or(0, |facts| facts.earliest_event()),
            StartPoint::LiveFile => now - HOUR_MILLIS,
            StartPoint::End => now,
        };
        let expired = facts.and_then(|facts| facts.expired_before(now));
        let marks = TimeMarks {
            settled: start.max(self.settings.since.map_or(0, start_for).min(now)),
            owed_from: expired.map_or(0, |expired| expired + HOUR_MILLIS),
            group_created: facts.map(|facts| facts.creation_time),
        };
        inbox.commit(marks.into())
    }

    fn poll(&mut self, inbox: &mut CloudWatchInbox) -> Result<Duration> {
        self.check_retention(inbox).inspect_err(|_| self.facts = None)?;
        let interval = self.settings.poll_interval.unwrap_or(DEFAULT_POLL_INTERVAL);
        // What a later pass has just read, an earlier one need not. So a feed that is behind reads
        // each moment fewer times, and catches up.
        let mut start = inbox.position().marks.map_or(0, |marks| marks.settled);
        for index in 0..self.passes.len() {
            let (delay, read_to) = self.passes[index];
            start = start.max(if index == 0 { 0 } else { read_to });
            let end = self.group.now() - delay;
            if end - start > (delay / 3).min(LONGEST_PASS_INTERVAL) {
                // After a failure, the group may turn out to be another one.
                self.read(inbox, (start, end), index == 0).inspect_err(|_| self.facts = None)?;
                (self.passes[index].1, start) = (end, end);
            }
        }
        Ok(interval)
    }
}
