//! The cap on connections. At the cap, the one that has been of least use makes way for the new
//! one, so that idle and stalled clients cannot keep the API server out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::task::{AbortHandle, Id, JoinSet};

use crate::sys::guard::{OnDrop, lock};
use crate::sys::open_files;

/// The time allowed for the handshake and the headers of the first request with good credentials.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// This is longer than the 90 s after which Go closes an idle connection. If we closed first, a
/// request could cross with that and would only be repeated ten seconds later.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// By how much a connection that has shown good credentials counts as more recently used.
const TRUSTED_BONUS: Duration = Duration::from_secs(10);

const MAX_CONNECTIONS: usize = 1024;

/// File descriptors left for the spool, the dataset and the metrics.
const OTHER_FILES: usize = 64;

/// How many connections there may be, if each of them also has a file open.
pub fn cap() -> usize {
    (open_files::limit().saturating_sub(OTHER_FILES) / 2).clamp(4, MAX_CONNECTIONS)
}

/// What a connection has been doing. Only requests with good credentials count.
pub struct Activity(Mutex<ConnectionUse>);

struct ConnectionUse {
    last: Instant,
    in_flight: usize,
    is_trusted: bool,
}

impl Activity {
    pub fn new() -> Arc<Self> {
        let unused = ConnectionUse { last: Instant::now(), in_flight: 0, is_trusted: false };
        Arc::new(Self(Mutex::new(unused)))
    }

    /// Counts a request as in flight until the result is dropped.
    pub fn begin_request(&self) -> impl Drop {
        let mut used = lock(&self.0);
        (used.last, used.in_flight) = (Instant::now(), used.in_flight + 1);
        OnDrop(|| {
            let mut used = lock(&self.0);
            (used.last, used.in_flight) = (Instant::now(), used.in_flight - 1);
            used.is_trusted = true;
        })
    }

    /// How long the connection has had no request in flight.
    pub fn idle_for(&self) -> Duration {
        let used = lock(&self.0);
        if used.in_flight > 0 { Duration::ZERO } else { used.last.elapsed() }
    }

    /// How much longer the connection may stay idle.
    pub fn time_left(&self) -> Duration {
        let limit = if lock(&self.0).is_trusted { IDLE_TIMEOUT } else { FIRST_REQUEST_TIMEOUT };
        limit.saturating_sub(self.idle_for())
    }

    /// At the cap, the connection with the lowest rank is closed.
    fn rank(&self) -> Instant {
        let used = lock(&self.0);
        if used.is_trusted { used.last + TRUSTED_BONUS } else { used.last }
    }
}

#[derive(Default)]
pub struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (Arc<Activity>, AbortHandle)>,
}

impl Connections {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// Whether a connection that was closed may still hold its descriptor.
    pub fn is_closing_one(&self) -> bool {
        self.tasks.len() > self.open.len()
    }

    pub fn add(
        &mut self,
        activity: Arc<Activity>,
        serve: impl Future<Output = ()> + Send + 'static,
    ) {
        let task = self.tasks.spawn(serve);
        self.open.insert(task.id(), (activity, task));
    }

    pub fn close_least_useful(&mut self) {
        let least = self.open.iter().min_by_key(|(_, (activity, _))| activity.rank());
        if let Some((_, task)) = least.map(|(&id, _)| id).and_then(|id| self.open.remove(&id)) {
            task.abort();
        }
    }

    /// Waits for a connection to end. Returns `None` if there are no connections.
    pub async fn ended(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?;
        self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        Some(())
    }
}
