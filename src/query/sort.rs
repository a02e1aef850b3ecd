//! Sorts rows in bounded memory. Rows that compare as equal keep their order.
//!
//! A log is nearly in order already. Such rows make one long run, which needs no merging.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use super::spill::{RowHead, SpillFile, SpillReader, SpillWriter};

/// Each run that is being merged holds a descriptor, and nearly a megabyte for decompression.
const MAX_MERGED_RUNS: usize = 32;

/// Below this many rows in memory, it is not worth dropping those that are not wanted.
const MIN_ROWS_TO_TRIM: usize = if cfg!(test) { 8 } else { 1024 };

/// A row on its way out of the sorter. Its bytes are usually an event.
#[derive(Debug, Clone, Copy)]
pub struct SortedRow<'a, const N: usize> {
    pub key: [i64; N],
    pub cluster: Option<&'a Arc<str>>,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SortOrder {
    ByKey,
    ByKeyThenBytes,
}

/// Sorted rows in a temporary file.
struct SortedRun<const N: usize> {
    file: SpillFile<N>,
    /// How often its rows have been merged.
    tier: u32,
}

/// The run that rows are still added to.
struct OpenRun<const N: usize> {
    out: SpillWriter<N>,
    last_key: [i64; N],
}

pub struct Sorter<const N: usize> {
    memory: usize,
    order: SortOrder,
    /// How many rows are wanted, from the end unless `wants_first` is set.
    wanted: u64,
    wants_first: bool,
    /// The number of rows in memory and in runs.
    held: u64,
    bytes: Vec<u8>,
    /// The rows in memory, each with its part of `bytes`, in the order in which they came. A tag is
    /// the number of the row's cluster, or 0 for none.
    rows: Vec<(RowHead<N>, Range<usize>)>,
    longest_row: usize,
    /// The runs on disk, oldest first.
    runs: Vec<SortedRun<N>>,
    open_run: Option<OpenRun<N>>,
    cluster_numbers: HashMap<Arc<str>, u32>,
}

type TakeRow<'a, const N: usize> = &'a mut dyn FnMut(RowHead<N>, &[u8]) -> Result<()>;

impl<const N: usize> Sorter<N> {
    /// With `last`, only so many rows come out, and most others are never stored.
    pub fn new(memory: usize, last: Option<u64>) -> Self {
        Self {
            memory,
            order: SortOrder::ByKey,
            wanted: last.unwrap_or(u64::MAX),
            wants_first: false,
            held: 0,
            bytes: Vec::with_capacity(memory),
            rows: Vec::new(),
            longest_row: 0,
            runs: Vec::new(),
            open_run: None,
            cluster_numbers: HashMap::new(),
        }
    }

    /// Rows with the same key come out in the order of their bytes.
    pub fn by_bytes(memory: usize) -> Self {
        Self { order: SortOrder::ByKeyThenBytes, ..Self::new(memory, None) }
    }

    /// Only the first `count` rows will come out, and most others are never stored.
    pub fn keep_first(&mut self, count: u64) {
        (self.wanted, self.wants_first) = (count, true);
    }

    pub fn push(&mut self, key: [i64; N], cluster: Option<&str>, bytes: &[u8]) -> Result<()> {
        // A trim at least halves the rows, so its cost is constant for each row that is pushed.
        if self.rows.len() as u64 / 2 >= self.wanted
            && (self.rows.len() >= MIN_ROWS_TO_TRIM || self.lacks_room_for(bytes))
        {
            self.trim();
        }
        while self.lacks_room_for(bytes) {
            self.spill()?;
        }
        let (head, start) = (RowHead { key, tag: self.number_of(cluster) }, self.bytes.len());
        self.bytes.extend_from_slice(bytes);
        self.rows.push((head, start..self.bytes.len()));
        self.longest_row = self.longest_row.max(bytes.len());
        self.held += 1;
        Ok(())
    }

    fn lacks_room_for(&self, bytes: &[u8]) -> bool {
        !self.rows.is_empty()
            && self.bytes.len() + size_of_val(&*self.rows) + bytes.len() > self.memory
    }

    fn number_of(&mut self, cluster: Option<&str>) -> u32 {
        let Some(name) = cluster else { return 0 };
        let next = self.cluster_numbers.len() as u32 + 1;
        match self.cluster_numbers.get(name) {
            Some(&number) => number,
            None => *self.cluster_numbers.entry(name.into()).or_insert(next),
        }
    }

    /// Forgets the rows in memory that cannot be among those wanted.
    fn trim(&mut self) {
        let unwanted = self.rows.len() - self.wanted as usize;
        self.sort_buffer();
        let start = if self.wants_first { self.wanted as usize } else { 0 };
        self.rows.drain(start..start + unwanted);
        self.held -= unwanted as u64;
        self.close_gaps();
    }

    /// Puts the rows that are left in memory back into the order in which they came.
    fn close_gaps(&mut self) {
        self.rows.sort_by_key(|(_, range)| (range.start, range.end));
        let mut end = 0;
        for (_, range) in &mut self.rows {
            self.bytes.copy_within(range.clone(), end);
            *range = end..end + range.len();
            end = range.end;
        }
        self.bytes.truncate(end);
    }

    fn sort_buffer(&mut self) {
        match self.order {
            SortOrder::ByKey => self.rows.sort_by_key(|(head, _)| head.key),
            SortOrder::ByKeyThenBytes => {
                self.rows.sort_by_key(|(head, range)| (head.key, &self.bytes[range.clone()]));
            }
        }
    }

    /// Makes room in memory. Rows that the next ones may yet come before stay, if they are few.
    fn spill(&mut self) -> Result<()> {
        let newest = &self.rows[self.rows.len() * 3 / 4..];
        let unsettled = newest.iter().map(|(head, _)| head.key).min();
        self.sort_buffer();
        let settled = self.rows.partition_point(|(head, _)| Some(head.key) < unsettled);
        if settled <= self.rows.len() / 2 {
            self.write_first(self.rows.len())?;
            return self.close_run();
        }
        self.write_first(settled)
    }

    /// Moves the first rows of the sorted buffer to a run. There must be at least one.
    fn write_first(&mut self, count: usize) -> Result<()> {
        let (first_key, last_key) = (self.rows[0].0.key, self.rows[count - 1].0.key);
        if self.open_run.as_ref().is_some_and(|run| run.last_key >= first_key) {
            self.close_run()?;
        }
        let mut out =
            self.open_run.take().map_or_else(|| SpillWriter::new(0), |run| Ok(run.out))?;
        for (head, range) in self.rows.drain(..count) {
            out.push(head, &self.bytes[range])?;
        }
        self.open_run = Some(OpenRun { out, last_key });
        self.close_gaps();
        Ok(())
    }

    fn close_run(&mut self) -> Result<()> {
        let Some(run) = self.open_run.take() else { return Ok(()) };
        self.runs.push(SortedRun { file: run.out.finish()?, tier: 0 });
        let merged_runs = match self.order {
            SortOrder::ByKey => MAX_MERGED_RUNS,
            // Such a merge holds a whole row of each run.
            SortOrder::ByKeyThenBytes => {
                (self.memory / self.longest_row.max(1)).clamp(2, MAX_MERGED_RUNS)
            }
        };
        // Only runs of one tier are merged, so each row is merged only a few times.
        while let Some(first) = self.runs.len().checked_sub(merged_runs)
            && let tier = self.runs[first].tier
            && self.runs.last().is_some_and(|last| last.tier == tier)
        {
            let runs = self.runs.split_off(first);
            let mut out = SpillWriter::new(0)?;
            merge(runs, self.order, &mut |head, bytes| out.push(head, bytes))?;
            self.runs.push(SortedRun { file: out.finish()?, tier: tier + 1 });
        }
        Ok(())
    }

    /// Hands the rows to `take`, in order.
    pub fn finish(mut self, take: &mut dyn FnMut(SortedRow<N>) -> Result<()>) -> Result<()> {
        let mut clusters = vec![None; self.cluster_numbers.len() + 1];
        for (name, number) in self.cluster_numbers.drain() {
            clusters[number as usize] = Some(name);
        }
        let start = if self.wants_first { 0 } else { self.held.saturating_sub(self.wanted) };
        let (wanted, mut passed) = (start..start.saturating_add(self.wanted), 0);
        let take: TakeRow<N> = &mut |head, bytes| {
            passed += 1;
            if !wanted.contains(&(passed - 1)) {
                return Ok(());
            }
            take(SortedRow { key: head.key, cluster: clusters[head.tag as usize].as_ref(), bytes })
        };
        self.sort_buffer();
        if self.runs.is_empty() && self.open_run.is_none() {
            return self
                .rows
                .drain(..)
                .try_for_each(|(head, range)| take(head, &self.bytes[range]));
        }
        if !self.rows.is_empty() {
            self.write_first(self.rows.len())?;
        }
        self.close_run()?;
        let (runs, order) = (std::mem::take(&mut self.runs), self.order);
        drop(self);
        merge(runs, order, take)
    }
}

/// Splits the big-endian number off the end of a row that was pushed with one.
pub fn split_last_figure(row: &[u8]) -> (&[u8], u64) {
    let (rest, figure) = row.split_last_chunk().expect("it was pushed so");
    (rest, u64::from_be_bytes(*figure))
}

/// The next row of a run. The order of the fields is that of the merge.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NextRow<const N: usize> {
    key: [i64; N],
    /// The bytes are read ahead only if the order needs them. Otherwise one row at a time is in
    /// memory.
    bytes: Vec<u8>,
    run: usize,
    tag: u32,
}

fn merge<const N: usize>(
    runs: Vec<SortedRun<N>>,
    order: SortOrder,
    take: TakeRow<N>,
) -> Result<()> {
    let read_next = |reader: &mut SpillReader<N>, run, mut bytes| -> Result<_> {
        let Some(RowHead { key, tag }) = reader.read_head()? else { return Ok(None) };
        if order == SortOrder::ByKeyThenBytes {
            reader.read_bytes(&mut bytes)?;
        }
        Ok(Some(Reverse(NextRow { key, bytes, run, tag })))
    };
    let (mut readers, mut next) = (Vec::new(), BinaryHeap::new());
    for (index, run) in runs.into_iter().enumerate() {
        let mut reader = run.file.read()?;
        next.extend(read_next(&mut reader, index, Vec::new())?);
        readers.push(reader);
    }
    let mut read_late = Vec::new();
    while let Some(Reverse(NextRow { key, bytes, run, tag })) = next.pop() {
        let reader = &mut readers[run];
        if order == SortOrder::ByKey {
            reader.read_bytes(&mut read_late)?;
        }
        take(RowHead { key, tag }, if order == SortOrder::ByKey { &read_late } else { &bytes })?;
        next.extend(read_next(reader, run, bytes)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_out_as_from_a_stable_sort_whatever_the_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut row = |number: u32| {
            let key = [random.i64(-5..5), random.i64(-2..2)];
            let cluster = (number > 0).then(|| number.to_string());
            (key, cluster, vec![number as u8; random.usize(1..40)])
        };
        let rows: Vec<_> = (0..1200).map(&mut row).collect();
        let mut expected = rows.clone();
        expected.sort_by_key(|row| row.0);
        // With no memory each row is a run, which makes three tiers.
        let cases = [(0, 1200), (2000, 5000), (1 << 20, 1200), (1 << 20, 70), (400, 3), (2000, 90)];
        let both_ends = cases.into_iter().flat_map(|case| [(case, false), (case, true)]);
        for ((memory, last), wants_first) in both_ends {
            let (mut sorter, mut sorted) = (Sorter::new(memory, Some(last as u64)), Vec::new());
            if wants_first {
                sorter.keep_first(last as u64);
            }
            for (key, cluster, bytes) in &rows {
                sorter.push(*key, cluster.as_deref(), bytes).unwrap();
                assert!(sorter.runs.len() < 3 * MAX_MERGED_RUNS);
                assert!(sorter.rows.len() <= MIN_ROWS_TO_TRIM.max(2 * last));
            }
            let mut take = |row: SortedRow<2>| {
                sorted.push((
                    row.key,
                    row.cluster.map(|name| name.to_string()),
                    row.bytes.to_vec(),
                ));
                Ok(())
            };
            sorter.finish(&mut take).unwrap();
            let start = if wants_first { 0 } else { rows.len().saturating_sub(last) };
            assert_eq!(sorted, expected[start..][..last.min(rows.len())]);
        }
    }

    #[test]
    fn logs_that_are_nearly_in_order_make_a_run_or_two_each_and_stragglers_find_their_place() {
        let mut random = fastrand::Rng::with_seed(1);
        for (stragglers, by_bytes) in [(0, false), (0, true), (40, false), (40, true)] {
            let log = (0..5000).map(|number| number / 3);
            let times = log.clone().chain(log.clone()).chain(log);
            let mut row = |time: i64| {
                let late = if random.u32(..15_000) < stragglers { 500 } else { 3 };
                ([time - random.i64(0..late)], vec![random.u8(..); random.usize(..20)])
            };
            let rows = Vec::from_iter(times.map(&mut row));
            let (mut expected, mut sorted) = (rows.clone(), Vec::new());
            let mut sorter =
                if by_bytes { Sorter::by_bytes(6000) } else { Sorter::new(6000, None) };
            expected.sort_by_key(|(key, bytes)| (*key, by_bytes.then(|| bytes.clone())));
            rows.iter().for_each(|(key, bytes)| sorter.push(*key, None, bytes).unwrap());
            if stragglers == 0 {
                assert!(sorter.runs.len() < 6 && sorter.runs.iter().all(|run| run.tier == 0));
            }
            let mut take = |row: SortedRow<1>| {
                sorted.push((row.key, row.bytes.to_vec()));
                Ok(())
            };
            sorter.finish(&mut take).unwrap();
            assert_eq!(sorted, expected);
        }
    }

    #[test]
    fn bytes_break_ties_and_long_rows_are_merged_a_few_at_a_time() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut row = |_| {
            let bytes = Vec::from_iter((0..random.usize(..100)).map(|_| random.u8(..2)));
            ([random.i64(0..2)], bytes)
        };
        let rows = Vec::from_iter((0..500).map(&mut row));
        let mut expected = rows.clone();
        expected.sort();
        for memory in [100, 1000, 1 << 20] {
            let (mut sorter, mut sorted) = (Sorter::by_bytes(memory), Vec::new());
            for (key, bytes) in &rows {
                sorter.push(*key, None, bytes).unwrap();
                assert!(sorter.runs.len() < MAX_MERGED_RUNS);
            }
            let mut take = |row: SortedRow<1>| {
                sorted.push((row.key, row.bytes.to_vec()));
                Ok(())
            };
            sorter.finish(&mut take).unwrap();
            assert_eq!(sorted, expected);
        }
    }
}
