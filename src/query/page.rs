//! One page of events, newest first, from a cursor on. A dataset reads only the row groups that the
//! page can have rows of, and makes events of no more rows than fit on it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::pipeline::{DeferredWork, Encoder, Kept, Needs, NewestRows, Position, Sink};

/// An event's time, and a hash of it that orders those of one microsecond. Neither depends on the
/// file that has it, so a cursor outlasts a compaction.
type PageKey = (i64, u128);

/// Where a page has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    key: PageKey,
    /// How many events with this key have been given. An input may have one several times.
    given: usize,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageRow {
    key: PageKey,
    pub cluster: Option<Arc<str>>,
    pub json: Vec<u8>,
}

pub struct PageSink {
    after: Option<Cursor>,
    /// How many events with the cursor's key have been read.
    repeats: usize,
    newest: Arc<NewestRows>,
    /// One more than the page holds, which shows whether another follows. The oldest is on top.
    rows: BinaryHeap<Reverse<PageRow>>,
}

impl PageSink {
    pub fn new(size: NonZeroUsize, after: Option<Cursor>) -> Self {
        let until = after.map_or(i64::MAX, |cursor| cursor.key.0);
        let newest =
            NewestRows { count: size.get().saturating_add(1), until, from: i64::MIN.into() };
        Self { after, repeats: 0, newest: newest.into(), rows: BinaryHeap::new() }
    }

    /// The rows, and the cursor of the next page if there is one.
    pub fn into_page(self) -> (Vec<PageRow>, Option<Cursor>) {
        let mut rows = Vec::from_iter(self.rows.into_sorted_vec().into_iter().map(|row| row.0));
        let has_more = rows.len() == self.newest.count;
        rows.truncate(self.newest.count - 1);
        let next = rows.last().filter(|_| has_more).map(|&PageRow { key, .. }| {
            let earlier =
                self.after.filter(|cursor| cursor.key == key).map_or(0, |cursor| cursor.given);
            Cursor { key, given: earlier + rows.iter().filter(|row| row.key == key).count() }
        });
        (rows, next)
    }
}

impl Sink for PageSink {
    type Encoder = PageEncoder;

    fn needs(&self) -> Needs {
        Needs { newest: Some(self.newest.clone()), ..Needs::default() }
    }

    fn encoder(&self) -> PageEncoder {
        PageEncoder { newest: self.newest.clone(), rows: Vec::new() }
    }

    fn write(&mut self, rows: Vec<PageRow>, _: Option<Position>) -> Result<Option<DeferredWork>> {
        for row in rows {
            if let Some(cursor) = self.after.filter(|cursor| row.key >= cursor.key) {
                self.repeats += usize::from(row.key == cursor.key);
                if row.key > cursor.key || self.repeats <= cursor.given {
                    continue;
                }
            }
            self.rows.push(Reverse(row));
            if self.rows.len() > self.newest.count {
                self.rows.pop();
            }
        }
        if let Some(oldest) = self.rows.peek().filter(|_| self.rows.len() == self.newest.count) {
            self.newest.from.store(oldest.0.key.0, Ordering::Relaxed);
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

pub struct PageEncoder {
    newest: Arc<NewestRows>,
    rows: Vec<PageRow>,
}

impl Encoder for PageEncoder {
    type Batch = Vec<PageRow>;

    fn push(&mut self, kept: &Kept) {
        // An event without a time is the oldest.
        let time = kept.event().time().unwrap_or(i64::MIN);
        if (self.newest.from()..=self.newest.until).contains(&time) {
            let seed = xxh3_64(kept.cluster_name().unwrap_or_default().as_bytes());
            let key = (time, xxh3_128_with_seed(kept.json, seed));
            self.rows.push(PageRow { key, cluster: kept.cluster.cloned(), json: kept.json.into() });
        }
    }

    fn take(&mut self) -> (Vec<PageRow>, usize) {
        let memory = self.rows.iter().map(|row| size_of::<PageRow>() + row.json.len()).sum();
        (std::mem::take(&mut self.rows), memory)
    }
}

/// A cursor is written so that it can stand in a URL.
impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{:x}.{}", self.key.0, self.key.1, self.given)
    }
}

impl FromStr for Cursor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            let [time, hash, given] = Vec::from_iter(text.split('.')).try_into().ok()?;
            let key = (time.parse().ok()?, u128::from_str_radix(hash, 16).ok()?);
            Some(Self { key, given: given.parse().ok()? })
        };
        read().context("that is no cursor of a page")
    }
}
