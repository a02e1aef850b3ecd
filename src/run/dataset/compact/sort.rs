//! Sorts events by time in bounded memory. Events of one time keep their order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result};

/// Each run that is being merged holds a descriptor, and about a megabyte for decompression.
const MAX_MERGED_RUNS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Row<'a> {
    pub time: i64,
    /// The caller's number for the row's cluster.
    pub cluster: u32,
    pub json: &'a [u8],
}

struct Buffered {
    time: i64,
    cluster: u32,
    json: std::ops::Range<usize>,
}

/// Sorted rows in a temporary file that has no name.
struct Run {
    file: File,
    /// How often its rows have been merged.
    tier: u32,
}

pub struct Sorter {
    memory: usize,
    bytes: Vec<u8>,
    rows: Vec<Buffered>,
    /// Oldest first.
    runs: Vec<Run>,
}

type Take<'a> = &'a mut dyn FnMut(Row) -> Result<()>;

fn cannot_sort() -> String {
    format!("cannot sort in {}; set TMPDIR to a folder with room", std::env::temp_dir().display())
}

impl Sorter {
    pub fn new(memory: usize) -> Self {
        Self { memory, bytes: Vec::with_capacity(memory), rows: Vec::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, Row { time, cluster, json }: Row) -> Result<()> {
        let used = self.bytes.len() + size_of_val(&*self.rows);
        if used + json.len() > self.memory && !self.rows.is_empty() {
            self.spill()?;
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(json);
        self.rows.push(Buffered { time, cluster, json: start..self.bytes.len() });
        Ok(())
    }

    fn drain_buffer(&mut self, take: Take) -> Result<()> {
        self.rows.sort_by_key(|row| row.time);
        for Buffered { time, cluster, json } in self.rows.drain(..) {
            take(Row { time, cluster, json: &self.bytes[json] })?;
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
            self.runs.push(write_run(tier + 1, |take| merge(runs, take))?);
        }
        Ok(())
    }

    /// Hands all rows to `take`, in order.
    pub fn finish(mut self, take: Take) -> Result<()> {
        if self.runs.is_empty() {
            return self.drain_buffer(take);
        }
        self.spill()?;
        let runs = std::mem::take(&mut self.runs);
        drop(self);
        merge(runs, take)
    }
}

fn write_run(tier: u32, fill: impl FnOnce(Take) -> Result<()>) -> Result<Run> {
    let encoder = tempfile::tempfile().and_then(|file| zstd::Encoder::new(file, 1));
    let mut out = BufWriter::with_capacity(128 << 10, encoder.with_context(cannot_sort)?);
    fill(&mut |row| write_row(&mut out, row).with_context(cannot_sort))?;
    let finish = || -> io::Result<File> {
        let mut file = out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        file.rewind().map(|()| file)
    };
    Ok(Run { file: finish().with_context(cannot_sort)?, tier })
}

fn write_row(out: &mut impl Write, row: Row) -> io::Result<()> {
    out.write_all(&row.time.to_le_bytes())?;
    out.write_all(&row.cluster.to_le_bytes())?;
    out.write_all(&(row.json.len() as u64).to_le_bytes())?;
    out.write_all(row.json)
}

fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

/// Only the time of a run's next row is read ahead, so one event at a time is in memory.
fn read_time(reader: &mut impl BufRead) -> io::Result<Option<i64>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    read_array(reader).map(i64::from_le_bytes).map(Some)
}

fn read_rest_of_row(reader: &mut impl Read, json: &mut Vec<u8>) -> io::Result<u32> {
    let cluster = u32::from_le_bytes(read_array(reader)?);
    json.resize(u64::from_le_bytes(read_array(reader)?) as usize, 0);
    reader.read_exact(json).map(|()| cluster)
}

fn merge(runs: Vec<Run>, take: Take) -> Result<()> {
    let (mut readers, mut next) = (Vec::new(), BinaryHeap::new());
    for (index, run) in runs.into_iter().enumerate() {
        let mut reader = BufReader::new(zstd::Decoder::new(run.file).with_context(cannot_sort)?);
        let time = read_time(&mut reader).with_context(cannot_sort)?;
        next.extend(time.map(|time| Reverse((time, index))));
        readers.push(reader);
    }
    let mut json = Vec::new();
    while let Some(Reverse((time, index))) = next.pop() {
        let reader = &mut readers[index];
        let cluster = read_rest_of_row(reader, &mut json).with_context(cannot_sort)?;
        take(Row { time, cluster, json: &json })?;
        let time = read_time(reader).with_context(cannot_sort)?;
        next.extend(time.map(|time| Reverse((time, index))));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_out_as_from_a_stable_sort_whatever_the_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut row =
            |number: u32| (random.i64(-20..20), number, vec![number as u8; random.usize(..40)]);
        let rows: Vec<_> = (0..1200).map(&mut row).collect();
        let mut expected = rows.clone();
        expected.sort_by_key(|row| row.0);
        // With no memory each row is a run, which makes three tiers.
        for memory in [0, 2000, 1 << 20] {
            let (mut sorter, mut sorted) = (Sorter::new(memory), Vec::new());
            for (time, cluster, json) in &rows {
                sorter.push(Row { time: *time, cluster: *cluster, json }).unwrap();
                assert!(sorter.runs.len() < 3 * MAX_MERGED_RUNS);
            }
            let mut take = |row: Row| {
                sorted.push((row.time, row.cluster, row.json.to_vec()));
                Ok(())
            };
            sorter.finish(&mut take).unwrap();
            assert_eq!(sorted, expected);
        }
    }
}
