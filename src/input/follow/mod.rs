//! Follows live logs through rotation, as one source of blocks.
//!
//! A *log* is a live file and the *backups* that rotation makes of it. Names and inodes change, so
//! a file is known by how it starts ([`head`]). A log's position ([`position`]) says how far each
//! of its files has been read, and one rule covers every kind of rotation, crash and downtime:
//! list the files ([`lister`]), match them with the position ([`plan`]), and read what is left of
//! each, oldest first ([`reader`]). [`log`] applies it whenever the files have moved.

mod folders;
mod head;
mod health;
mod lister;
mod listing;
mod log;
mod plan;
mod position;
mod reader;
mod reported;
mod saved;
mod siblings;
mod start;
mod targets;
mod trail;
mod upgrade;
mod wake;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

pub use health::Health;
use log::FollowedLog;
pub use saved::in_real_folder;
pub use start::StartPoint;
pub use targets::{LogTarget, targets};
use wake::Waker;

use crate::pipeline::{Block, Source};
use crate::state::State;
use crate::sys::signals::Stop;

/// The time between looks at a log that has been read to its end. A busy server's writes gather
/// for this long, instead of each making a block of its own.
const POLL_EVERY: Duration = Duration::from_millis(40);

/// After this long without a record, change events are worth their cost.
const QUIET_AFTER: Duration = Duration::from_secs(1);

/// How long a stop may be put off to read what was written before it.
const LAST_LOOK: Duration = Duration::from_millis(500);

pub struct FollowSettings {
    pub targets: Vec<LogTarget>,
    /// Where to begin a log that has no saved position.
    pub start: StartPoint,
    pub state: Option<Arc<State>>,
    /// The longest time without a block, so that the sink can commit on time.
    pub heartbeat: Duration,
    pub stop: Stop,
    pub health: Health,
}

pub struct Follower {
    logs: Vec<FollowedLog>,
    /// The index of the log that has the next turn.
    next_log: usize,
    waker: Waker,
    heartbeat: Duration,
    stop: Stop,
    last_poll: Instant,
    last_block: Instant,
    stopping_since: Option<Instant>,
}

impl Follower {
    /// Opens each log at its committed position.
    pub fn open(settings: &FollowSettings) -> Result<Self> {
        let paths = settings.targets.iter().map(|target| target.path.clone()).collect();
        Ok(Self {
            logs: start::open_logs(settings)?,
            next_log: 0,
            waker: Waker::new(paths),
            heartbeat: settings.heartbeat,
            stop: settings.stop.clone(),
            last_poll: Instant::now(),
            last_block: Instant::now(),
            stopping_since: None,
        })
    }

    fn poll(&mut self) {
        self.last_poll = Instant::now();
        self.logs.iter_mut().for_each(FollowedLog::wake);
    }

    /// Reads one block from any log. The logs take turns, so that the backlog of one does not hold
    /// up another.
    fn read_any(&mut self, block: &mut Block) -> bool {
        let mut in_turn = (self.next_log..self.logs.len()).chain(0..self.next_log);
        let Some(index) = in_turn.find(|&index| self.logs[index].read(block)) else {
            return false;
        };
        self.next_log = index + 1;
        self.last_block = Instant::now();
        true
    }
}

impl Source for Follower {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let called = Instant::now();
        loop {
            if self.stopping_since.is_none() && self.stop.is_set() {
                self.stopping_since = Some(Instant::now());
                self.poll();
            }
            if let Some(since) = self.stopping_since {
                return Ok(since.elapsed() < LAST_LOOK && self.read_any(block));
            }
            if self.last_poll.elapsed() >= POLL_EVERY {
                self.poll();
            }
            if self.read_any(block) || called.elapsed() >= self.heartbeat {
                return Ok(true);
            }
            self.waker.listen(self.last_block.elapsed() > QUIET_AFTER);
            self.waker.wait(POLL_EVERY.saturating_sub(self.last_poll.elapsed()));
            self.poll();
        }
    }
}
