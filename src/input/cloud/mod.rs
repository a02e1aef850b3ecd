//! Managed clusters, whose events have to be fetched from their cloud.
//!
//! ```text
//! CloudWatch, Pub/Sub or a bucket -> feed -> inbox -> spool -> each output, as for `serve`
//!                                              \-> journal of the feed's position
//! ```
//!
//! One [`Feed`] serves all outputs, since a cloud's calls are metered, and a message of Pub/Sub can
//! be had only once. The [`Inbox`] stores events and the position behind them in one step.

pub mod cloudwatch;
mod health;
mod inbox;
mod intake;
mod prefix;
mod pubsub;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};

use self::cloudwatch::{CloudWatchFeed, LogGroup};
pub use self::health::CloudHealth;
pub use self::inbox::InboxTarget;
use self::inbox::{Inbox, InboxClosed};
pub use self::intake::SpoolIntake;
use self::prefix::PrefixFeed;
use self::pubsub::{PubSubFeed, Subscription};
use super::follow::StartPoint;
use super::spool::CloudPosition;
use crate::storage::bucket::{self, Bucket};
use crate::sys::backoff::Backoff;
use crate::sys::signals::Stop;
use crate::untrusted::printable;

/// What `tail` follows in a cloud. It has a client, but has made no request.
pub enum CloudSource {
    CloudWatch(Arc<LogGroup>),
    PubSub(Arc<Subscription>),
    Prefix(Bucket),
}

#[derive(Clone)]
pub struct FeedSettings {
    /// Where to begin if there is no saved position.
    pub start: StartPoint,
    /// The time of `--since`, in microseconds.
    pub since: Option<i64>,
    /// `None` leaves each of these two to the kind of source.
    pub max_lateness: Option<Duration>,
    pub poll_interval: Option<Duration>,
    pub stop: Stop,
    pub health: Arc<CloudHealth>,
}

/// Fetches the events of one source.
trait Feed {
    type Position: CloudPosition;

    /// Whether the position is a saved one, or the result of [`Self::begin`].
    fn has_begun(position: &Self::Position) -> bool;

    /// Sees that the source can be read, and commits the starting point.
    fn begin(&mut self, inbox: &mut Inbox<Self::Position>) -> Result<()>;

    /// Commits what is new, and returns the pause before the next call. After an error it is called
    /// again, and goes on from the committed position.
    fn poll(&mut self, inbox: &mut Inbox<Self::Position>) -> Result<Duration>;

    /// Is called once after a stop.
    fn finish(&mut self, _inbox: &mut Inbox<Self::Position>) {}
}

impl CloudSource {
    /// `None` if `name` is a path.
    pub fn open(name: &str) -> Result<Option<Self>> {
        Ok(Some(match name.split_once("://") {
            _ if bucket::is_url(name) => Self::Prefix(Bucket::new(name)?),
            Some(("eks", _)) => Self::CloudWatch(LogGroup::open(name)?),
            Some(("pubsub", _)) => Self::PubSub(Subscription::open(name)?),
            Some((scheme, _)) if !scheme.contains('/') => bail!(
                "{}: the URLs that can be followed are eks://, pubsub://, s3://, gs:// and az://",
                printable(name)
            ),
            _ => return Ok(None),
        }))
    }

    /// Whether the cloud forgets what has been fetched, so that it has to be kept on disk.
    pub fn needs_state(&self) -> bool {
        matches!(self, Self::PubSub(_))
    }

    /// Returns the work of fetching into `target`, which goes on until the stop.
    pub fn fetcher(
        &self,
        target: InboxTarget,
        settings: &FeedSettings,
    ) -> Result<Box<dyn FnOnce() -> Result<()> + Send>> {
        let (name, own) = (self.to_string(), settings.clone());
        match self {
            Self::CloudWatch(group) => {
                fetcher(CloudWatchFeed::new(group.clone(), own), name, target, settings)
            }
            Self::PubSub(subscription) => {
                fetcher(PubSubFeed::new(subscription.clone(), own), name, target, settings)
            }
            Self::Prefix(bucket) => {
                fetcher(PrefixFeed::new(bucket.clone(), own), name, target, settings)
            }
        }
    }
}

/// The one spelling of its URL, by which a state folder knows it.
impl fmt::Display for CloudSource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CloudWatch(group) => out.write_str(&group.url),
            Self::PubSub(subscription) => out.write_str(&subscription.url),
            Self::Prefix(bucket) => out.write_str(&bucket.canonical_url()),
        }
    }
}

fn fetcher<F: Feed<Position: Send> + Send + 'static>(
    mut feed: F,
    name: String,
    target: InboxTarget,
    settings: &FeedSettings,
) -> Result<Box<dyn FnOnce() -> Result<()> + Send>> {
    let FeedSettings { stop, health, .. } = settings.clone();
    let mut inbox = Inbox::open(target, health.clone(), stop.clone())?;
    Ok(Box::new(move || {
        // At a first start, a wrong name or permission is likelier than an outage.
        if !F::has_begun(inbox.position()) {
            match feed.begin(&mut inbox) {
                Err(error) if error.is::<InboxClosed>() => return Ok(()),
                begun => begun?,
            }
        }
        tracing::info!("following {}", printable(&name));
        let (mut backoff, mut pause) = (Backoff::default(), Duration::ZERO);
        while !stop.wait(pause) {
            pause = match feed.poll(&mut inbox) {
                Ok(pause) => pause,
                Err(error) if error.is::<InboxClosed>() => break,
                Err(error) => {
                    inbox.discard();
                    if !health.note_failure() {
                        backoff = Backoff::default();
                    }
                    let pause = backoff.next_pause();
                    tracing::error!("{error:#}; the position is kept, trying again in {pause:.1?}");
                    pause
                }
            };
        }
        feed.finish(&mut inbox);
        Ok(())
    }))
}

/// The positions in all clouds count in milliseconds since 1970.
fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn millis(duration: Duration) -> i64 {
    // The limit is a thousand years, so that no sum of times overflows.
    duration.as_millis().min(1 << 45) as i64
}

const HOUR_MILLIS: i64 = 3_600_000;
const DAY_MILLIS: i64 = 24 * HOUR_MILLIS;
