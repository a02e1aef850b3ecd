//! Drops the rows that equal an earlier one in every column, from rows that come in time order.
//!
//! Equal rows have equal times, so only the rows of the latest time need to be remembered.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use blake3::Hasher;

use crate::event::{Event, EventKey};
use crate::query::sort::{SortedRow, Sorter};

/// How many rows of one time are remembered. Further ones are sorted on disk. There can be many,
/// since all events without a time count as having the same.
const MAX_REMEMBERED: usize = if cfg!(test) { 4 } else { 200_000 };
const SORT_MEMORY: usize = 8 << 20;

/// A row's BLAKE3 hash, in the form of a sorter's key.
type RowHash = [i64; 4];

type Keep<'a> = &'a mut dyn FnMut(Option<&Arc<str>>, &Event) -> Result<()>;

pub struct Repeats<'a> {
    /// Whether rows without an audit ID are dropped too. Two such requests can look the same.
    without_ids: bool,
    keep: Keep<'a>,
    time: i64,
    seen: HashSet<RowHash>,
    /// The rows of `time` that came after `seen` was full.
    overflow: Option<Sorter<4>>,
    dropped: u64,
}

impl<'a> Repeats<'a> {
    pub fn new(without_ids: bool, keep: Keep<'a>) -> Self {
        Self { without_ids, keep, time: 0, seen: HashSet::new(), overflow: None, dropped: 0 }
    }

    pub fn push(&mut self, row: SortedRow<1>) -> Result<()> {
        if row.key[0] != self.time {
            self.end_time()?;
            self.time = row.key[0];
        }
        let event = Event::parse(row.bytes)?;
        if self.without_ids || event.text(EventKey::AuditId).is_some_and(|id| !id.is_empty()) {
            let cluster = row.cluster.map(|name| &**name);
            let hash = hash_of(cluster, row.bytes);
            if self.seen.contains(&hash) {
                self.dropped += 1;
                return Ok(());
            }
            if self.seen.len() == MAX_REMEMBERED {
                let overflow = self.overflow.get_or_insert_with(|| Sorter::new(SORT_MEMORY, None));
                return overflow.push(hash, cluster, row.bytes);
            }
            self.seen.insert(hash);
        }
        (self.keep)(row.cluster, &event)
    }

    fn end_time(&mut self) -> Result<()> {
        self.seen.clear();
        self.seen.shrink_to(16);
        let Some(overflow) = self.overflow.take() else { return Ok(()) };
        let mut last = None;
        overflow.finish(&mut |row| {
            if last.replace(row.key) == Some(row.key) {
                self.dropped += 1;
                return Ok(());
            }
            (self.keep)(row.cluster, &Event::parse(row.bytes)?)
        })
    }

    /// Returns how many rows were dropped.
    pub fn finish(mut self) -> Result<u64> {
        self.end_time().map(|()| self.dropped)
    }
}

/// Adds one row to `hasher`. The cluster's length keeps it apart from the event.
pub fn hash_row<'a>(hasher: &'a mut Hasher, cluster: Option<&str>, json: &[u8]) -> &'a mut Hasher {
    let length = cluster.map_or(u64::MAX, |name| name.len() as u64);
    hasher.update(&length.to_le_bytes()).update(cluster.unwrap_or_default().as_bytes()).update(json)
}

fn hash_of(cluster: Option<&str>, json: &[u8]) -> RowHash {
    let hash = hash_row(&mut Hasher::new(), cluster, json).finalize();
    let (words, _) = hash.as_bytes().as_chunks();
    std::array::from_fn(|index| i64::from_le_bytes(words[index]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_rows_of_one_time_than_are_remembered_still_come_out_once_and_in_time_order() {
        let line = |id: i64| format!(r#"{{"kind":"Event","auditID":"{id:02}","stage":"Panic"}}"#);
        let mut kept = Vec::new();
        let mut keep = |_: Option<&Arc<str>>, event: &Event| {
            kept.push(String::from_utf8(event.as_bytes().to_vec())?);
            Ok(())
        };
        let mut repeats = Repeats::new(false, &mut keep);
        for id in (0..10).chain(0..10).chain(10..20).chain(10..20) {
            repeats
                .push(SortedRow { key: [id / 10], cluster: None, bytes: line(id).as_bytes() })
                .unwrap();
        }
        assert_eq!(repeats.finish().unwrap(), 20);
        kept.chunks_mut(10).for_each(<[String]>::sort);
        assert_eq!(kept, Vec::from_iter((0..20).map(line)));
    }
}
