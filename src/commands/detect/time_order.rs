//! Holds matched events, in bounded memory, until they can be given in the order of time.

use std::sync::Arc;

use anyhow::Result;

use crate::detect::{MatchedEvents, RuleSet};
use crate::query::sort::Sorter;

/// More than this waits in a temporary file.
const MEMORY: usize = 16 << 20;

/// The events come out so many at a time.
const EVENTS_AT_ONCE: usize = 256;

pub struct TimeOrder {
    rules: Arc<RuleSet>,
    sorter: Sorter<2>,
    /// A block without events, which has all that the others said of blind rules.
    remarks: MatchedEvents,
    /// The latest time among the events that are held.
    pub latest: Option<i64>,
    buffer: Vec<u8>,
}

impl TimeOrder {
    pub fn new(rules: Arc<RuleSet>) -> Self {
        let (sorter, remarks) = (Sorter::new(MEMORY, None), MatchedEvents::none(rules.clone()));
        Self { rules, sorter, remarks, latest: None, buffer: Vec::new() }
    }

    pub fn add(&mut self, mut block: MatchedEvents) -> Result<()> {
        self.remarks.blind.append(&mut block.blind);
        for matched in block.list {
            self.buffer.clear();
            self.buffer = postcard::to_extend(&matched, std::mem::take(&mut self.buffer))?;
            // If the baseline's input has a request too, its copy must not get there first. Events
            // without a time come last.
            let key = [matched.order_time.unwrap_or(i64::MAX), matched.only_teaches.into()];
            self.sorter.push(key, None, &self.buffer)?;
            self.latest = self.latest.max(matched.time);
        }
        Ok(())
    }

    /// Hands all that is held to `take`.
    pub fn release(&mut self, mut take: impl FnMut(MatchedEvents) -> Result<()>) -> Result<()> {
        let Self { rules, sorter, remarks: mut block, .. } =
            std::mem::replace(self, Self::new(self.rules.clone()));
        sorter.finish(&mut |row| {
            block.list.push(postcard::from_bytes(row.bytes)?);
            match block.list.len() {
                EVENTS_AT_ONCE => {
                    take(std::mem::replace(&mut block, MatchedEvents::none(rules.clone())))
                }
                _ => Ok(()),
            }
        })?;
        take(block)
    }
}
