//! The threads that talk to Pub/Sub while the feed stores: they pull, extend the deadlines of what
//! has been pulled, and acknowledge what has been stored.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::client::{MESSAGES_IN_REQUEST, Message, MessageKey, Subscription};
use crate::cloud::api::ApiFailure;
use crate::sys::backoff::Backoff;
use crate::sys::failpoint;
use crate::sys::guard::lock;
use crate::sys::signals::Stop;

/// Each thread holds one pull, of up to 10 MB.
const PULLS_AT_ONCE: usize = 4;
const ACKNOWLEDGEMENTS_AT_ONCE: usize = 4;

/// Pulling pauses while this many stored messages wait to be acknowledged.
const MAX_UNACKNOWLEDGED: usize = 20 * MESSAGES_IN_REQUEST;

/// A subscription's own deadline is at least 10 s. Most messages are acknowledged before the first
/// extension. A short one brings messages back soon after a crash.
const FIRST_EXTENSION_AFTER: Duration = Duration::from_secs(2);
const EXTEND_EVERY: Duration = Duration::from_secs(8);
const EXTEND_BY: Duration = Duration::from_secs(30);

const LOOK_EVERY: Duration = Duration::from_millis(25);
const LOOK_FOR_DEADLINES_EVERY: Duration = Duration::from_millis(500);

pub struct Leases {
    subscription: Arc<Subscription>,
    books: Mutex<LeaseBooks>,
    /// Ends the threads.
    ended: Stop,
}

#[derive(Default)]
struct LeaseBooks {
    /// The messages that are pulled and not stored, each with the time for its next extension.
    held: HashMap<Arc<str>, Instant>,
    stored: VecDeque<(Arc<str>, MessageKey)>,
    /// How many have been taken from `stored`, and are being acknowledged.
    under_way: usize,
    acknowledged: Vec<MessageKey>,
    /// The latest failure that the feed has not reported.
    failure: Option<anyhow::Error>,
}

impl LeaseBooks {
    /// Pub/Sub fails a call now and then, so an outage is reported only once it lasts. `in_a_row`
    /// counts the failures of one thread.
    fn note_failure(&mut self, error: anyhow::Error, in_a_row: &mut u32) {
        *in_a_row += 1;
        if *in_a_row > 2 || !ApiFailure::of(&error).is_some_and(ApiFailure::may_pass) {
            self.failure = Some(error);
        }
    }
}

impl Leases {
    /// Starts the threads. `pause` follows a pull that has found nothing.
    pub fn start(
        subscription: Arc<Subscription>,
        pause: Duration,
        stop: &Stop,
    ) -> Result<(Arc<Self>, Receiver<Vec<Message>>)> {
        let leases =
            Arc::new(Self { subscription, books: Mutex::default(), ended: Stop::default() });
        let (sender, pulled) = mpsc::sync_channel(0);
        let spawn = |work: Box<dyn FnOnce(&Self) + Send>| {
            let own = leases.clone();
            let thread = std::thread::Builder::new().spawn(move || work(&own));
            thread.map(drop).inspect_err(|_| leases.ended.set()).context("cannot start a thread")
        };
        for _ in 0..PULLS_AT_ONCE {
            let (sender, stop) = (sender.clone(), stop.clone());
            spawn(Box::new(move |leases| leases.keep_pulling(&sender, pause, &stop)))?;
        }
        for _ in 0..ACKNOWLEDGEMENTS_AT_ONCE {
            spawn(Box::new(Self::keep_acknowledging))?;
        }
        spawn(Box::new(Self::keep_extending))?;
        Ok((leases, pulled))
    }

    pub fn hold(&self, messages: &[Message]) {
        let extend_at = Instant::now() + FIRST_EXTENSION_AFTER;
        lock(&self.books).held.extend(messages.iter().map(|it| (it.ack_id.clone(), extend_at)));
    }

    /// Stops extending a delivery that a later one has replaced.
    pub fn forget(&self, ack_id: &str) {
        lock(&self.books).held.remove(ack_id);
    }

    /// The messages must have been synced.
    pub fn acknowledge(&self, messages: Vec<(Arc<str>, MessageKey)>) {
        let books = &mut *lock(&self.books);
        for (ack_id, _) in &messages {
            books.held.remove(ack_id);
        }
        books.stored.extend(messages);
    }

    /// The messages whose acknowledgement Pub/Sub has confirmed since the last call.
    pub fn take_acknowledged(&self) -> Vec<MessageKey> {
        std::mem::take(&mut lock(&self.books).acknowledged)
    }

    pub fn take_failure(&self) -> Result<()> {
        lock(&self.books).failure.take().map_or(Ok(()), Err)
    }

    /// Waits up to `limit` for the last acknowledgements, and gives back what was not stored.
    pub fn finish(&self, limit: Duration) {
        let started = Instant::now();
        while self.unacknowledged() > 0 && started.elapsed() < limit {
            std::thread::sleep(LOOK_EVERY);
        }
        self.ended.set();
        let held = Vec::from_iter(std::mem::take(&mut lock(&self.books).held).into_keys());
        for ack_ids in held.chunks(MESSAGES_IN_REQUEST) {
            // If this fails, they come again at their deadline.
            self.subscription.set_deadline(ack_ids, Duration::ZERO).ok();
        }
    }

    fn unacknowledged(&self) -> usize {
        let books = lock(&self.books);
        books.stored.len() + books.under_way
    }

    fn keep_pulling(&self, feed: &SyncSender<Vec<Message>>, idle_pause: Duration, stop: &Stop) {
        let (mut backoff, mut pause, mut failures) = (Backoff::default(), Duration::ZERO, 0);
        while !self.ended.wait(pause) && !stop.is_set() {
            if self.unacknowledged() > MAX_UNACKNOWLEDGED {
                pause = LOOK_EVERY;
                continue;
            }
            match self.subscription.pull(true) {
                Ok(messages) => {
                    (backoff, failures) = (Backoff::default(), 0);
                    pause = if messages.is_empty() { idle_pause } else { Duration::ZERO };
                    self.hold(&messages);
                    if feed.send(messages).is_err() {
                        return;
                    }
                }
                Err(error) => {
                    lock(&self.books).note_failure(error, &mut failures);
                    pause = backoff.next_pause();
                }
            }
        }
    }

    fn keep_acknowledging(&self) {
        let (mut backoff, mut pause, mut failures) = (Backoff::default(), Duration::ZERO, 0);
        while !self.ended.wait(pause) {
            let (ack_ids, keys): (Vec<_>, Vec<_>) = {
                let books = &mut *lock(&self.books);
                let count = books.stored.len().min(MESSAGES_IN_REQUEST);
                books.under_way += count;
                books.stored.drain(..count).unzip()
            };
            if keys.is_empty() {
                pause = LOOK_EVERY;
                continue;
            }
            let result = self.subscription.acknowledge(&ack_ids);
            failpoint::reach("messages-acknowledged");
            let books = &mut *lock(&self.books);
            books.under_way -= keys.len();
            match result {
                Ok(()) => {
                    books.acknowledged.extend(keys);
                    (backoff, pause, failures) = (Backoff::default(), Duration::ZERO, 0);
                }
                // The messages come again, and are known.
                Err(error) if has_expired(&error) => {}
                Err(error) => {
                    books.stored.extend(ack_ids.into_iter().zip(keys));
                    books.note_failure(error, &mut failures);
                    pause = backoff.next_pause();
                }
            }
        }
    }

    fn keep_extending(&self) {
        while !self.ended.wait(LOOK_FOR_DEADLINES_EVERY) {
            let (now, mut due) = (Instant::now(), Vec::new());
            for (ack_id, extend_at) in &mut lock(&self.books).held {
                if *extend_at <= now {
                    *extend_at = now + EXTEND_EVERY;
                    due.push(ack_id.clone());
                }
            }
            for ack_ids in due.chunks(MESSAGES_IN_REQUEST) {
                // A missed deadline only costs a redelivery, and pulls report what is wrong.
                self.subscription.set_deadline(ack_ids, EXTEND_BY).ok();
            }
        }
    }
}

/// A subscription with exactly-once delivery refuses an ID whose deadline has passed.
fn has_expired(error: &anyhow::Error) -> bool {
    ApiFailure::of(error).is_some_and(|failure| failure.status == Some(400))
}
