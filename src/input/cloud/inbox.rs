//! Takes a feed's events together with the change of position that they bring.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::health::CloudHealth;
use super::intake::{NoRoom, PendingFrame, SpoolIntake};
use crate::event::time::exact_time;
use crate::input::spool::{CloudPosition, PositionJournal, gap_payload};
use crate::pipeline::{Block, Gap, Source};
use crate::sys::backoff::Backoff;
use crate::sys::signals::Stop;
use crate::untrusted::printable;

const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(50);

/// A shorter wait for room is usual while a backlog is fetched.
const WARN_OF_NO_ROOM_AFTER: Duration = Duration::from_secs(30);

/// The longest time that the source of [`InboxTarget::direct`] takes to notice a stop.
const HEARTBEAT: Duration = Duration::from_millis(100);

pub enum InboxTarget {
    Spool(Arc<SpoolIntake>),
    /// Without a state folder, blocks go straight to the one output.
    Direct(SyncSender<Block>),
}

/// The command is stopping, so what was added is not stored.
#[derive(Debug, thiserror::Error)]
#[error("stopped before the events were stored")]
pub struct InboxClosed;

pub struct Inbox<P> {
    position: P,
    store: InboxStore,
    /// The bytes of the blocks that were added since the last commit.
    added_bytes: usize,
    health: Arc<CloudHealth>,
    stop: Stop,
}

enum InboxStore {
    Spool { intake: Arc<SpoolIntake>, journal: PositionJournal, frame: PendingFrame },
    Direct { output: SyncSender<Block>, blocks: Vec<Block> },
}

impl InboxTarget {
    /// Also returns the source at the other end, which ends once `closed` is set.
    pub fn direct(closed: Stop) -> (Self, Box<dyn Source>) {
        let (sender, blocks) = mpsc::sync_channel(4);
        (Self::Direct(sender), Box::new(DirectSource { blocks, closed }))
    }
}

impl<P: CloudPosition> Inbox<P> {
    pub fn open(target: InboxTarget, health: Arc<CloudHealth>, stop: Stop) -> Result<Self> {
        let (store, position) = match target {
            InboxTarget::Spool(intake) => {
                let (journal, position) = PositionJournal::open(&intake.spool)?;
                (InboxStore::Spool { intake, journal, frame: PendingFrame::default() }, position)
            }
            InboxTarget::Direct(output) => {
                (InboxStore::Direct { output, blocks: Vec::new() }, P::default())
            }
        };
        Ok(Self { position, store, added_bytes: 0, health, stop })
    }

    /// The position as of the last commit.
    pub fn position(&self) -> &P {
        &self.position
    }

    pub fn added_bytes(&self) -> usize {
        self.added_bytes
    }

    /// Takes the records of `block` for the next commit, and clears it.
    pub fn add(&mut self, block: &mut Block) {
        self.added_bytes += size_of::<Block>() + block.bytes().len();
        self.added_bytes += block.rejects.iter().map(|reject| reject.memory()).sum::<usize>();
        match &mut self.store {
            InboxStore::Spool { intake, frame, .. } => intake.process(block, frame),
            InboxStore::Direct { blocks, .. } => {
                let mut bytes = block.take_bytes();
                bytes.shrink_to_fit();
                block.put_bytes(bytes);
                blocks.push(std::mem::take(block));
            }
        }
        block.clear();
    }

    /// Forgets what was added since the last commit.
    pub fn discard(&mut self) {
        self.added_bytes = 0;
        match &mut self.store {
            InboxStore::Spool { frame, .. } => *frame = PendingFrame::default(),
            InboxStore::Direct { blocks, .. } => blocks.clear(),
        }
    }

    /// Stores what was added and `change`, both or neither. It waits out a full spool or a failing
    /// disk, so its only error is [`InboxClosed`].
    pub fn commit(&mut self, change: P::Change) -> Result<()> {
        self.added_bytes = 0;
        let mut payload = Vec::new();
        match &mut self.store {
            InboxStore::Spool { intake, frame, .. } => {
                let PendingFrame { lines, receipt, outcomes } = std::mem::take(frame);
                payload = lines;
                receipt.append_to(&mut payload);
                // Rejects are kept before the position passes them.
                for outcome in &outcomes {
                    keep_trying(&self.stop, &self.health, || intake.common.account(outcome))?;
                }
            }
            InboxStore::Direct { output, blocks } => {
                blocks.drain(..).try_for_each(|block| output.send(block).or(Err(InboxClosed)))?;
            }
        }
        self.store(&payload, change)
    }

    /// Records that events may be missing between two times in milliseconds, in one step with
    /// `change`. `cause` says what became of them.
    pub fn commit_gap(
        &mut self,
        cause: &str,
        (after, before): (Option<i64>, Option<i64>),
        change: P::Change,
    ) -> Result<()> {
        let [after, before] = [after, before].map(|time| Some(time?.saturating_mul(1000)));
        let [last, next] =
            [after, before].map(|time| time.map_or("an unknown time".into(), exact_time));
        let cause = printable(cause).into_owned();
        tracing::error!("gap: {cause}; events may be missing between {last} and {next}");
        self.store(&gap_payload(&Gap { cause, after, before }), change)?;
        self.health.note_gap();
        Ok(())
    }

    fn store(&mut self, payload: &[u8], change: P::Change) -> Result<()> {
        if let InboxStore::Spool { intake, journal, .. } = &mut self.store {
            let entry = keep_trying(&self.stop, &self.health, || {
                intake.append(payload, |events| journal.write(&self.position, &change, events))
            })?;
            journal.confirm(entry);
        }
        self.position.apply(change);
        Ok(())
    }
}

fn keep_trying<T>(
    stop: &Stop,
    health: &CloudHealth,
    mut step: impl FnMut() -> Result<T>,
) -> Result<T> {
    let (mut backoff, mut waiting_since) = (Backoff::default(), Some(Instant::now()));
    loop {
        let is_stopped = match step() {
            Ok(done) => return Ok(done),
            Err(_) if stop.is_set() => true,
            Err(error) if error.is::<NoRoom>() => {
                if waiting_since.take_if(|it| it.elapsed() > WARN_OF_NO_ROOM_AFTER).is_some() {
                    tracing::warn!("{error}; fetching pauses until the outputs have caught up");
                }
                stop.wait(LOOK_FOR_ROOM_EVERY)
            }
            Err(error) => {
                health.note_failure();
                backoff.log_and_pause(&error, stop)
            }
        };
        if is_stopped {
            return Err(InboxClosed.into());
        }
    }
}

struct DirectSource {
    blocks: Receiver<Block>,
    closed: Stop,
}

impl Source for DirectSource {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        match self.blocks.recv_timeout(HEARTBEAT) {
            Ok(next) => *block = next,
            Err(RecvTimeoutError::Timeout) => return Ok(!self.closed.is_set()),
            Err(RecvTimeoutError::Disconnected) => return Ok(false),
        }
        Ok(true)
    }
}
