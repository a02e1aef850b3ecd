//! Stores each message of a subscription once, and only then has it acknowledged.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::client::{Message, MessageKey, Subscription};
use super::join::join;
use super::leases::Leases;
use super::pieces::{PieceAdded, WaitingPieces};
use super::position::{MessageKeys, PubSubChange, PubSubMarks, PubSubPosition};
use crate::cloud::api::ApiFailure;
use crate::input::cloud::inbox::Inbox;
use crate::input::cloud::{DAY_MILLIS, Feed, FeedSettings, millis, now_millis};
use crate::input::follow::StartPoint;
use crate::json;
use crate::pipeline::Block;
use crate::sys::plural::counted;

/// How long the pieces of an entry wait for their rest, by default.
const DEFAULT_LATENESS: Duration = Duration::from_secs(15 * 60);

/// Pub/Sub itself holds a pull open, so this matters only where that is not so.
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_millis(500);

const DEFAULT_RETENTION_MILLIS: i64 = 7 * DAY_MILLIS;

/// Without messages, the position is saved this often. Messages are kept for at least 10 minutes.
const SAVE_EVERY: Duration = Duration::from_secs(60);

/// While messages keep expiring, one gap covers this many milliseconds of that.
const GAP_MARGIN_MILLIS: i64 = 60_000;

const LOOK_FOR_STOP_EVERY: Duration = Duration::from_millis(100);
const WAIT_FOR_LAST_ACKNOWLEDGEMENTS: Duration = Duration::from_secs(1);

pub struct PubSubFeed {
    subscription: Arc<Subscription>,
    settings: FeedSettings,
    /// The threads are started by the first poll.
    running: Option<(Arc<Leases>, Receiver<Vec<Message>>)>,
    /// What the call that tried the subscription has brought.
    first_pull: Option<Vec<Message>>,
    retention: Option<i64>,
    /// Whether a pull has found no such subscription since the last one that did.
    was_missing: bool,
    waiting: WaitingPieces,
    /// The time for [`PubSubMarks::fetched_to`], which is not saved at every pull.
    fetched_to: i64,
    saved_at: Instant,
}

type PubSubInbox = Inbox<PubSubPosition>;

/// The messages of one commit.
#[derive(Default)]
struct MessageBatch {
    block: Block,
    keys: HashSet<MessageKey>,
    to_acknowledge: Vec<(Arc<str>, MessageKey)>,
}

impl MessageBatch {
    fn pass_over(&mut self, message: Message) {
        self.keys.insert(message.key);
        self.to_acknowledge.push((message.ack_id, message.key));
    }

    fn push(&mut self, message: Message) {
        self.push_record(&message.data);
        self.pass_over(message);
    }

    fn push_record(&mut self, record: &[u8]) {
        let record = record.trim_ascii();
        // A message may be one record on several lines, or several records with a line each.
        if memchr::memchr(b'\n', record).is_some() && json::Value::parse(record).is_ok() {
            let mut line = Vec::new();
            json::write_compact(&mut line, record);
            self.block.extend(&line);
        } else {
            self.block.extend(record);
        }
        self.block.extend(b"\n");
    }

    fn push_pieces(&mut self, pieces: Vec<Message>) {
        match join(&Vec::from_iter(pieces.iter().map(|piece| &piece.data[..]))) {
            Some(whole) => {
                self.push_record(&whole);
                pieces.into_iter().for_each(|piece| self.pass_over(piece));
            }
            None => pieces.into_iter().for_each(|piece| self.push(piece)),
        }
    }
}

fn status_of(error: &anyhow::Error) -> Option<u16> {
    ApiFailure::of(error)?.status
}

impl PubSubFeed {
    pub fn new(subscription: Arc<Subscription>, settings: FeedSettings) -> Self {
        let (running, first_pull, retention, waiting, fetched_to) = Default::default();
        let saved_at = Instant::now();
        Self {
            subscription,
            settings,
            running,
            first_pull,
            retention,
            was_missing: false,
            waiting,
            fetched_to,
            saved_at,
        }
    }

    fn retention(&mut self) -> Result<i64> {
        if let Some(known) = self.retention {
            return Ok(known);
        }
        let retention = match self.subscription.retention() {
            // The role of a subscriber does not include this call, and pulls do not need it.
            Err(error) if matches!(status_of(&error), Some(403..=405 | 501)) => {
                tracing::info!(
                    "assuming that messages are kept for 7 days; with pubsub.subscriptions.get, \
                     gaps are judged by the real retention"
                );
                None
            }
            retention => retention?,
        };
        Ok(*self.retention.insert(retention.map_or(DEFAULT_RETENTION_MILLIS, millis)))
    }

    fn change(&mut self, inbox: &PubSubInbox, stored: Vec<MessageKey>) -> PubSubChange {
        self.saved_at = Instant::now();
        let acknowledged = self.running.as_ref().map(|(leases, _)| leases.take_acknowledged());
        let advance = |marks: PubSubMarks| PubSubMarks {
            fetched_to: marks.fetched_to.max(self.fetched_to),
            ..marks
        };
        PubSubChange {
            marks: inbox.position().marks.map(advance),
            time: now_millis(),
            stored: MessageKeys(stored),
            acknowledged: MessageKeys(acknowledged.unwrap_or_default()),
        }
    }

    /// Notes how far a pull has got, and records a gap if older messages have expired meanwhile.
    fn note_pull(
        &mut self,
        inbox: &mut PubSubInbox,
        pulled: &[Message],
        retention: i64,
    ) -> Result<()> {
        let saved = inbox.position().marks.map_or(0, |marks| marks.fetched_to);
        let (now, owed_from) = (now_millis(), saved.max(self.fetched_to));
        if owed_from < now - retention {
            self.fetched_to = now - retention + GAP_MARGIN_MILLIS.min(retention);
            let cause =
                format!("messages of {} expired before they were read", self.subscription.url);
            let change = self.change(inbox, Vec::new());
            inbox.commit_gap(&cause, (Some(owed_from), Some(self.fetched_to)), change)?;
        }
        if std::mem::take(&mut self.was_missing) {
            let cause = format!("{} did not exist for a while", self.subscription.url);
            let change = self.change(inbox, Vec::new());
            inbox.commit_gap(&cause, (Some(owed_from), Some(now)), change)?;
        }
        let oldest = pulled.iter().filter_map(|message| message.published).min();
        let reached = oldest.unwrap_or(now).min(now);
        self.fetched_to = self.fetched_to.max(reached);
        self.settings.health.note_fetched_to(reached);
        Ok(())
    }

    fn store(
        &mut self,
        inbox: &mut PubSubInbox,
        leases: &Leases,
        pulled: Vec<Message>,
    ) -> Result<()> {
        let wanted_from = inbox.position().marks.map_or(0, |marks| marks.wanted_from);
        let mut batch = MessageBatch::default();
        for mut message in pulled {
            if batch.keys.contains(&message.key)
                || inbox.position().has_stored(message.key)
                || message.published.is_some_and(|time| time < wanted_from)
            {
                batch.pass_over(message);
            } else if let Some(piece) = message.piece.take() {
                let (ack_id, key) = (message.ack_id.clone(), message.key);
                match self.waiting.add(piece, message) {
                    PieceAdded::Waits => {}
                    // It only claims the place of another piece.
                    PieceAdded::Replaces(other) if other.key != key => batch.push(other),
                    PieceAdded::Replaces(earlier) if earlier.ack_id == ack_id => {}
                    PieceAdded::Replaces(earlier) => leases.forget(&earlier.ack_id),
                    PieceAdded::Completes(pieces) => batch.push_pieces(pieces),
                }
            } else {
                batch.push(message);
            }
        }
        let overdue =
            self.waiting.take_overdue(self.settings.max_lateness.unwrap_or(DEFAULT_LATENESS));
        if !overdue.is_empty() {
            let pieces = counted(overdue.len(), "piece");
            tracing::warn!("storing {pieces} of split entries apart, as their rest has not come");
        }
        overdue.into_iter().for_each(|piece| batch.push(piece));

        if batch.keys.is_empty() && self.saved_at.elapsed() < SAVE_EVERY {
            return Ok(());
        }
        batch.block.origin = self.subscription.url.clone();
        inbox.add(&mut batch.block);
        let change = self.change(inbox, batch.keys.into_iter().collect());
        inbox.commit(change)?;
        leases.acknowledge(batch.to_acknowledge);
        Ok(())
    }
}

impl Feed for PubSubFeed {
    type Position = PubSubPosition;

    fn has_begun(position: &PubSubPosition) -> bool {
        position.marks.is_some()
    }

    fn begin(&mut self, inbox: &mut PubSubInbox) -> Result<()> {
        let now = now_millis();
        self.first_pull = match self.subscription.pull(false) {
            // A server that is only busy has shown that the address is right.
            Err(error) if ApiFailure::of(&error).is_some_and(ApiFailure::is_from_busy_server) => {
                None
            }
            pulled => Some(pulled?),
        };
        let wanted_from = if self.settings.start == StartPoint::End { now } else { 0 };
        let marks = Some(PubSubMarks { wanted_from, fetched_to: now });
        inbox.commit(PubSubChange { marks, ..PubSubChange::default() })
    }

    fn poll(&mut self, inbox: &mut PubSubInbox) -> Result<Duration> {
        let retention = self.retention()?;
        let pause = self.settings.poll_interval.unwrap_or(DEFAULT_POLL_INTERVAL);
        let (leases, pulls) = match &mut self.running {
            Some(running) => running,
            none => {
                none.insert(Leases::start(self.subscription.clone(), pause, &self.settings.stop)?)
            }
        };
        let leases = leases.clone();
        let first = self.first_pull.take().inspect(|messages| leases.hold(messages));
        let pulled = match first.map_or_else(|| pulls.recv_timeout(LOOK_FOR_STOP_EVERY), Ok) {
            Ok(pulled) => {
                self.note_pull(inbox, &pulled, retention)?;
                pulled
            }
            Err(RecvTimeoutError::Disconnected) if !self.settings.stop.is_set() => {
                bail!("a thread has failed")
            }
            Err(_) => Vec::new(),
        };
        self.store(inbox, &leases, pulled)?;
        let failure = leases.take_failure();
        self.was_missing |= failure.as_ref().is_err_and(|error| status_of(error) == Some(404));
        failure.map(|()| Duration::ZERO)
    }

    fn finish(&mut self, inbox: &mut PubSubInbox) {
        let Some((leases, _)) = &self.running else { return };
        leases.finish(WAIT_FOR_LAST_ACKNOWLEDGEMENTS);
        // Without this, the last messages only stay in doubt.
        let change = self.change(inbox, Vec::new());
        inbox.commit(change).ok();
    }
}
