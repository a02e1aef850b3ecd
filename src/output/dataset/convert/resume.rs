//! A source that leaves out the records a dataset already has, and marks its blocks with positions.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::Shared;
use crate::dataset::converted::InputPosition;
use crate::forms;
use crate::pipeline::{Block, LineNumbers, Position, Source};
use crate::source::files::Input;
use crate::sys::untrusted::printable;

/// Which inputs this run has started on.
#[derive(Default)]
pub struct Claims {
    ids: HashSet<String>,
    postponed: Vec<Input>,
    pub unchanged: usize,
}

impl Claims {
    pub fn next_round(&mut self) -> Vec<Input> {
        self.ids.clear();
        std::mem::take(&mut self.postponed)
    }
}

fn hash(parts: &[&[u8]]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

fn records(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', rest).map_or(rest.len(), |newline| newline + 1);
        rest.split_off(..end).filter(|record| !record.is_empty())
    })
}

pub struct Resuming {
    input: Input,
    run: Arc<Shared>,
    /// `None` once there is nothing more to read.
    source: Option<Box<dyn Source>>,
    /// `None` until the first record has told which input this is.
    reading: Option<Reading>,
}

struct Reading {
    id: Arc<str>,
    /// How many records are still to be left out.
    skip: u64,
    /// The position after the last block, left out or not.
    reached: InputPosition,
    has_news: bool,
    /// The source has found no damage, so a later run has nothing to report either.
    is_sound: bool,
}

impl Resuming {
    pub fn new(input: Input, run: Arc<Shared>) -> Self {
        Self { source: Some(input.source()), input, run, reading: None }
    }

    /// Lets an input that has not changed since it was read to its end be passed over unread.
    fn version(&self) -> String {
        let Input { name, size, modified, .. } = &self.input;
        let modified = modified.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let (size, modified) = (size.unwrap_or(0), modified.unwrap_or_default().as_nanos());
        hash(&[name.as_bytes(), &size.to_le_bytes(), &modified.to_le_bytes()])
    }

    /// Decides where to start, given the input's first record. `None` if there is nothing to read.
    fn start(&self, first: &[u8], own_cluster: Option<&str>) -> Result<Option<Reading>> {
        let Shared { settings, cluster, .. } = &*self.run;
        let name = printable(&self.input.name);
        let id = hash(&[
            first.trim_ascii(),
            cluster.as_deref().or(own_cluster).unwrap_or_default().as_bytes(),
        ]);
        let known = self.run.log().positions(&id);
        if let Some(other) = known.iter().find(|known| known.settings != *settings) {
            bail!(
                "{name} is in this dataset already (as {}), with another policy, other selectors \
                 or other redaction; use the same ones, or another --output",
                printable(&other.name)
            );
        }
        if known.iter().any(|known| known.whole == Some(self.version())) {
            self.run.claims().unchanged += 1;
            return Ok(None);
        }
        if !self.run.claims().ids.insert(id.clone()) {
            self.run.claims().postponed.push(self.input.clone());
            return Ok(None);
        }

        let skip = self.records_converted(&known)?;
        if let (None, Some(other)) = (skip, known.last()) {
            tracing::warn!(
                "{name} starts like {}, which is in this dataset, but is shorter or goes on \
                 differently; it is converted whole, so events that they share are there twice",
                printable(&other.name)
            );
        }
        let reached = InputPosition {
            name: self.input.name.to_string(),
            settings: settings.clone(),
            records: 0,
            last_length: 0,
            last_hash: String::new(),
            whole: None,
        };
        Ok(Some(Reading {
            id: id.into(),
            skip: skip.unwrap_or(0),
            reached,
            has_news: false,
            is_sound: true,
        }))
    }

    /// Reads ahead to find the furthest known position that this input really passes through.
    fn records_converted(&self, known: &[InputPosition]) -> Result<Option<u64>> {
        let mut known: Vec<_> = known.iter().collect();
        known.sort_by_key(|known| std::cmp::Reverse(known.records));
        let (mut source, mut block) = (self.input.source(), Block::default());
        let (mut count, mut converted) = (0, None);
        while !known.is_empty() && source.read(&mut block)? {
            for record in records(block.bytes()).map(<[u8]>::trim_ascii_end) {
                if count == 0 && record.is_empty() {
                    continue;
                }
                count += 1;
                while let Some(position) = known.pop_if(|known| known.records <= count) {
                    let same_start = record
                        .get(..position.last_length)
                        .is_some_and(|start| hash(&[start]) == position.last_hash);
                    if same_start {
                        // If it has grown since, it was half a line, and was rejected.
                        converted = converted
                            .max(Some(count - u64::from(record.len() > position.last_length)));
                    }
                }
            }
            block.clear();
        }
        Ok(converted)
    }
}

impl Reading {
    /// Moves the position past `block`, and drops the records in it that are to be left out.
    fn pass(&mut self, block: &mut Block) {
        self.is_sound &= block.rejects.is_empty();
        let whole = whole_records(block.bytes());
        let unterminated = !whole.is_empty() && !whole.ends_with(b"\n");
        let count = memchr::memchr_iter(b'\n', whole).count() as u64 + u64::from(unterminated);
        if count > 0 {
            let lines = whole.strip_suffix(b"\n").unwrap_or(whole);
            let last = lines[memchr::memrchr(b'\n', lines).map_or(0, |newline| newline + 1)..]
                .trim_ascii_end();
            self.reached.records += count;
            (self.reached.last_length, self.reached.last_hash) = (last.len(), hash(&[last]));
        }

        if self.skip > 0 {
            let left_out = self.skip.min(count) as usize;
            self.skip -= left_out as u64;
            drop_records(block, left_out);
            (block.skipped, block.pruned) = (0, 0);
        }
        if !block.bytes().is_empty() {
            self.has_news = true;
            block.position = Some(Position::new(self.id.clone(), &self.reached));
        }
    }
}

fn drop_records(block: &mut Block, count: usize) {
    let length: usize = records(block.bytes()).take(count).map(<[u8]>::len).sum();
    let mut bytes = block.take_bytes();
    bytes.drain(..length);
    let numbers = (0..records(&bytes).count()).map(|index| block.lines.of(count + index));
    block.lines = LineNumbers::Each(numbers.collect());
    block.put_bytes(bytes);
}

/// All of a block but the pieces of a record that the input has not finished yet.
fn whole_records(bytes: &[u8]) -> &[u8] {
    let length = match bytes.last() {
        None => 0,
        Some(b'\n') => forms::whole_records_len(bytes),
        Some(_) => forms::whole_records_len(&[bytes, b"\n"].concat()).min(bytes.len()),
    };
    &bytes[..length]
}

impl Source for Resuming {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        let Some(source) = &mut self.source else { return Ok(false) };
        if !source.read(block)? {
            self.source = None;
            let Some(mut reading) = self.reading.take() else { return Ok(false) };
            self.run.claims().unchanged += usize::from(!reading.has_news);
            reading.reached.whole = reading.is_sound.then(|| self.version());
            block.position = Some(Position::new(reading.id, &reading.reached));
            return Ok(true);
        }

        if self.reading.is_none() {
            // Blank lines at the start are not counted, wherever the blocks happen to be cut.
            drop_records(
                block,
                records(block.bytes()).take_while(|r| r.trim_ascii().is_empty()).count(),
            );
            let Some(first) = records(block.bytes()).next() else { return Ok(true) };
            self.reading = self.start(first, block.cluster.as_deref())?;
        }
        match &mut self.reading {
            Some(reading) => reading.pass(block),
            None => {
                self.source = None;
                block.clear();
                block.stored_bytes = self.input.size.unwrap_or(0);
            }
        }
        Ok(true)
    }

    fn is_slow(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.is_slow())
    }
}
