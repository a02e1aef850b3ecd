//! Sorts events in bounded memory. Events with the same key keep their order.
//!
//! What does not fit in memory goes to temporary files that have no name, so no other user can open
//! them and no crash leaves them behind.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};

/// Each run that is being merged holds a descriptor, and about a megabyte for decompression.
const MAX_MERGED_RUNS: usize = 32;

/// With fewer rows in memory, it is not worth looking for those that are not among the last.
const MIN_ROWS_TO_TRIM: usize = if cfg!(test) { 8 } else { 1024 };

/// An event on its way out of the sorter.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a, const N: usize> {
    pub key: [i64; N],
    pub cluster: Option<&'a Arc<str>>,
    pub json: &'a [u8],
}

/// All of a row but its JSON.
#[derive(Clone, Copy)]
struct Head<const N: usize> {
    key: [i64; N],
    /// 0 stands for none.
    cluster: u32,
}

/// Sorted rows in a temporary file.
struct Run {
    file: File,
    /// How often its rows have been merged.
    tier: u32,
}

pub struct Sorter<const N: usize> {
    memory: usize,
    /// How many rows are wanted, from the end.
    last: u64,
    /// In memory and in runs.
    held: u64,
    bytes: Vec<u8>,
    /// Each with its part of `bytes`, in the order in which they came.
    rows: Vec<(Head<N>, Range<usize>)>,
    /// Oldest first.
    runs: Vec<Run>,
    cluster_numbers: HashMap<Arc<str>, u32>,
}

type Take<'a, const N: usize> = &'a mut dyn FnMut(Head<N>, &[u8]) -> Result<()>;

fn cannot_sort() -> String {
    format!("cannot sort in {}; set TMPDIR to a folder with room", std::env::temp_dir().display())
}

impl<const N: usize> Sorter<N> {
    /// With `last`, only so many rows come out, and most others are never stored.
    pub fn new(memory: usize, last: Option<u64>) -> Self {
        Self {
            memory,
            last: last.unwrap_or(u64::MAX),
            held: 0,
            bytes: Vec::with_capacity(memory),
            rows: Vec::new(),
            runs: Vec::new(),
            cluster_numbers: HashMap::new(),
        }
    }

    pub fn push(&mut self, key: [i64; N], cluster: Option<&str>, json: &[u8]) -> Result<()> {
        // A trim at least halves the rows, so its cost is constant for each row that is pushed.
        if self.rows.len() as u64 / 2 >= self.last
            && (self.rows.len() >= MIN_ROWS_TO_TRIM || self.lacks_room_for(json))
        {
            self.trim();
        }
        if self.lacks_room_for(json) {
            self.spill()?;
        }
        let (head, start) = (Head { key, cluster: self.number_of(cluster) }, self.bytes.len());
        self.bytes.extend_from_slice(json);
        self.rows.push((head, start..self.bytes.len()));
        self.held += 1;
        Ok(())
    }

    fn lacks_room_for(&self, json: &[u8]) -> bool {
        !self.rows.is_empty()
            && self.bytes.len() + size_of_val(&*self.rows) + json.len() > self.memory
    }

    fn number_of(&mut self, cluster: Option<&str>) -> u32 {
        let Some(name) = cluster else { return 0 };
        let next = self.cluster_numbers.len() as u32 + 1;
        match self.cluster_numbers.get(name) {
            Some(&number) => number,
            None => *self.cluster_numbers.entry(name.into()).or_insert(next),
        }
    }

    /// Forgets the rows in memory that cannot be among the last.
    fn trim(&mut self) {
        let unwanted = self.rows.len() - self.last as usize;
        self.rows.sort_by_key(|(head, _)| head.key);
        self.rows.drain(..unwanted);
        self.held -= unwanted as u64;
        self.rows.sort_by_key(|(_, json)| json.start);
        let mut end = 0;
        for (_, json) in &mut self.rows {
            self.bytes.copy_within(json.clone(), end);
            *json = end..end + json.len();
            end = json.end;
        }
        self.bytes.truncate(end);
    }

    fn drain_buffer(&mut self, take: Take<N>) -> Result<()> {
        self.rows.sort_by_key(|(head, _)| head.key);
        for (head, json) in self.rows.drain(..) {
            take(head, &self.bytes[json])?;
        }
        self.bytes.clear();
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let run = write_run(0, |take| self.drain_buffer(take))?;
        self.runs.push(run);
        // Tiers only fall towards the end, so these runs are all of one tier.
        while let Some(first) = self.runs.len().checked_sub(MAX_MERGED_RUNS)
            && let tier = self.runs[first].tier
            && self.runs.last().is_some_and(|last| last.tier == tier)
        {
            let runs = self.runs.split_off(first);
            self.runs.push(write_run::<N>(tier + 1, |take| merge(runs, take))?);
        }
        Ok(())
    }

    /// Hands the rows to `take`, in order.
    pub fn finish(mut self, take: &mut dyn FnMut(Row<N>) -> Result<()>) -> Result<()> {
        let mut clusters = vec![None; self.cluster_numbers.len() + 1];
        for (name, number) in self.cluster_numbers.drain() {
            clusters[number as usize] = Some(name);
        }
        let mut unwanted = self.held.saturating_sub(self.last);
        let take: Take<N> = &mut |head, json| {
            if unwanted > 0 {
                unwanted -= 1;
                return Ok(());
            }
            take(Row { key: head.key, cluster: clusters[head.cluster as usize].as_ref(), json })
        };
        if self.runs.is_empty() {
            return self.drain_buffer(take);
        }
        self.spill()?;
        let runs = std::mem::take(&mut self.runs);
        drop(self);
        merge(runs, take)
    }
}

fn write_run<const N: usize>(tier: u32, fill: impl FnOnce(Take<N>) -> Result<()>) -> Result<Run> {
    let encoder = tempfile::tempfile().and_then(|file| zstd::Encoder::new(file, 1));
    let mut out = BufWriter::with_capacity(128 << 10, encoder.with_context(cannot_sort)?);
    fill(&mut |head, json| write_row(&mut out, head, json).with_context(cannot_sort))?;
    let finish = || -> io::Result<File> {
        let mut file = out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        file.rewind().map(|()| file)
    };
    Ok(Run { file: finish().with_context(cannot_sort)?, tier })
}

fn write_row<const N: usize>(out: &mut impl Write, head: Head<N>, json: &[u8]) -> io::Result<()> {
    out.write_all(head.key.map(i64::to_le_bytes).as_flattened())?;
    out.write_all(&head.cluster.to_le_bytes())?;
    out.write_all(&(json.len() as u64).to_le_bytes())?;
    out.write_all(json)
}

fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

/// Only the key of a run's next row is read ahead, so one event at a time is in memory.
fn read_key<const N: usize>(reader: &mut impl BufRead) -> io::Result<Option<[i64; N]>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut key = [[0; 8]; N];
    reader.read_exact(key.as_flattened_mut())?;
    Ok(Some(key.map(i64::from_le_bytes)))
}

fn read_rest_of_row(reader: &mut impl Read, json: &mut Vec<u8>) -> io::Result<u32> {
    let cluster = u32::from_le_bytes(read_array(reader)?);
    json.resize(u64::from_le_bytes(read_array(reader)?) as usize, 0);
    reader.read_exact(json).map(|()| cluster)
}

fn merge<const N: usize>(runs: Vec<Run>, take: Take<N>) -> Result<()> {
    let (mut readers, mut next) = (Vec::new(), BinaryHeap::new());
    for (index, run) in runs.into_iter().enumerate() {
        let mut reader = BufReader::new(zstd::Decoder::new(run.file).with_context(cannot_sort)?);
        let key = read_key(&mut reader).with_context(cannot_sort)?;
        next.extend(key.map(|key| Reverse((key, index))));
        readers.push(reader);
    }
    let mut json = Vec::new();
    while let Some(Reverse((key, index))) = next.pop() {
        let reader = &mut readers[index];
        let cluster = read_rest_of_row(reader, &mut json).with_context(cannot_sort)?;
        take(Head { key, cluster }, &json)?;
        let key = read_key(reader).with_context(cannot_sort)?;
        next.extend(key.map(|key| Reverse((key, index))));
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
        for (memory, last) in cases {
            let (mut sorter, mut sorted) = (Sorter::new(memory, Some(last as u64)), Vec::new());
            for (key, cluster, json) in &rows {
                sorter.push(*key, cluster.as_deref(), json).unwrap();
                assert!(sorter.runs.len() < 3 * MAX_MERGED_RUNS);
                assert!(sorter.rows.len() <= MIN_ROWS_TO_TRIM.max(2 * last));
            }
            let mut take = |row: Row<2>| {
                sorted.push((row.key, row.cluster.map(|name| name.to_string()), row.json.to_vec()));
                Ok(())
            };
            sorter.finish(&mut take).unwrap();
            assert_eq!(sorted, expected[rows.len().saturating_sub(last)..]);
        }
    }
}
