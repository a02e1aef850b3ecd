//! Holds matched events, in bounded memory, until they can be given in the order of time.

use std::num::NonZeroUsize;
use std::sync::{Arc, mpsc};
use std::thread::Builder;

use anyhow::{Context, Result};

use crate::detect::{MatchedEvents, RuleSet};
use crate::pipeline::Cancelled;
use crate::query::sort::Sorter;
use crate::sys::threads;

/// More than this waits in a temporary file.
const MEMORY: usize = 8 << 20;

/// The events come out so many at a time.
const EVENTS_AT_ONCE: usize = 256;

pub struct TimeOrder {
    rules: Arc<RuleSet>,
    threads: NonZeroUsize,
    sorter: Sorter<2>,
    /// A block without events, which has all that the others said of blind rules.
    remarks: MatchedEvents,
    /// The latest time among the events that are held.
    pub latest: Option<i64>,
}

impl TimeOrder {
    pub fn new(rules: Arc<RuleSet>, threads: NonZeroUsize) -> Self {
        let (sorter, remarks) = (Sorter::new(MEMORY, None), MatchedEvents::none(rules.clone()));
        Self { rules, threads, sorter, remarks, latest: None }
    }

    pub fn add(&mut self, mut block: MatchedEvents) -> Result<()> {
        self.remarks.blind.append(&mut block.blind);
        for (place @ [time, _], bytes) in block.packed() {
            self.sorter.push(place, None, bytes)?;
            self.latest = self.latest.max((time < i64::MAX).then_some(time));
        }
        Ok(())
    }

    /// Hands all that is held to `take`. If there may be a second thread, that reads ahead.
    pub fn release(&mut self, mut take: impl FnMut(MatchedEvents) -> Result<()>) -> Result<()> {
        let held = std::mem::replace(self, Self::new(self.rules.clone(), self.threads));
        if held.threads.get() == 1 {
            return held.read_in_order(&mut take);
        }
        let (sender, blocks) = mpsc::sync_channel(2);
        std::thread::scope(|scope| {
            let read = move || {
                held.read_in_order(&mut |block| sender.send(block).or(Err(Cancelled.into())))
            };
            let reader =
                Builder::new().spawn_scoped(scope, read).context("cannot start a thread")?;
            blocks.into_iter().try_for_each(take).and(threads::join(reader))
        })
    }

    fn read_in_order(self, take: &mut dyn FnMut(MatchedEvents) -> Result<()>) -> Result<()> {
        let Self { rules, sorter, remarks: mut block, .. } = self;
        sorter.finish(&mut |row| {
            block.push_packed(row.key, row.bytes);
            match block.count() {
                EVENTS_AT_ONCE => {
                    take(std::mem::replace(&mut block, MatchedEvents::none(rules.clone())))
                }
                _ => Ok(()),
            }
        })?;
        take(block)
    }
}
