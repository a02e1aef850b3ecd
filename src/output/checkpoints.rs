//! Delivery at least once: a position is saved only after its events were handed over.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;

use crate::pipeline::{Position, Positions};
use crate::state::State;
use crate::sys::backoff::Backoff;
use crate::sys::guard::lock;
use crate::sys::signals::Stop;

/// A crash repeats the events of about this long.
const SAVE_EVERY: Duration = Duration::from_millis(500);

pub struct Checkpoints {
    state: Arc<State>,
    /// Makes the delivered events durable. It is called before a position past them is saved.
    sync_output: fn() -> Result<()>,
    /// The positions that have been delivered and not yet saved.
    delivered: Mutex<Positions>,
}

impl Checkpoints {
    pub fn new(state: Arc<State>, sync_output: fn() -> Result<()>) -> Self {
        Self { state, sync_output, delivered: Mutex::default() }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Notes that all events before `position` have been handed over.
    pub fn note_delivered(&self, position: Position) {
        lock(&self.delivered).insert(position.stream.clone(), position);
    }

    /// Runs `deliver`, and saves positions meanwhile and afterwards. That is done on a thread of
    /// its own, so that a slow disk does not delay events.
    pub fn while_saving(&self, deliver: impl FnOnce() -> Result<()>) -> Result<()> {
        let ended = Stop::default();
        let keep_saving = || {
            let mut backoff = Backoff::default();
            while !ended.wait(SAVE_EVERY) {
                match self.save() {
                    Ok(()) => backoff = Backoff::default(),
                    Err(error) => _ = backoff.log_and_pause(&error, &ended),
                }
            }
        };
        let span = tracing::Span::current();
        let delivered = std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || span.in_scope(keep_saving))?;
            let _end = ended.set_on_drop();
            deliver()
        });
        // What was delivered before a failure need not be repeated.
        delivered.and(self.save())
    }

    pub fn save(&self) -> Result<()> {
        let mut reached = std::mem::take(&mut *lock(&self.delivered));
        if reached.is_empty() {
            return Ok(());
        }
        let saved = (self.sync_output)().and_then(|()| self.commit(&reached));
        if saved.is_err() {
            // Positions that were noted meanwhile are later, and take the place of these.
            let mut delivered = lock(&self.delivered);
            reached.append(&mut delivered);
            *delivered = reached;
        }
        saved
    }

    /// Saves positions, and for alerts the correlation windows in their bundle. An output of events
    /// has no bundle, and so clears any windows left from a run with `--detect`.
    fn commit(&self, reached: &Positions) -> Result<()> {
        let bundle = reached.values().find_map(|position| position.bundle.as_deref());
        let windows = bundle.map(|bundle| bundle.windows.clone());
        let positions = bundle.map_or(reached, |bundle| &bundle.positions);
        self.state.commit(positions, |record| record.windows = windows)
    }
}
