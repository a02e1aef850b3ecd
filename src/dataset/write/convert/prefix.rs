//! The proof that an input starts with what was converted: a hash of all its records so far.
//!
//! Records are hashed as the source gives them, before any unwrapping. Blank lines, the space
//! around a record and NULs before it are left out, so it does not matter where blocks are cut, how
//! lines end, or whether the last one has its newline yet.

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use crate::dataset::converted::{ConvertedLog, InputPrefix};
use crate::input::files::Input;
use crate::input::formats::{self, Unwrapped, Unwrapper};
use crate::pipeline::Block;

/// The lines of `bytes`, each with its newline if it has one.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', rest).map_or(rest.len(), |newline| newline + 1);
        rest.split_off(..end).filter(|line| !line.is_empty())
    })
}

/// The part of a line that is hashed. It is empty for a line that is no record.
pub fn record_in(line: &[u8]) -> &[u8] {
    let start = line.iter().position(|&byte| byte != 0 && !byte.is_ascii_whitespace());
    line[start.unwrap_or(line.len())..].trim_ascii_end()
}

/// Takes up to `count` records off the start of `bytes`, and lowers `count` by as many.
pub fn take_records<'a>(bytes: &mut &'a [u8], count: &mut u64) -> &'a [u8] {
    let mut length = 0;
    for line in lines(bytes) {
        if *count == 0 {
            break;
        }
        *count -= u64::from(!record_in(line).is_empty());
        length += line.len();
    }
    let (taken, rest) = bytes.split_at(length);
    *bytes = rest;
    taken
}

pub fn count_records(bytes: &[u8]) -> u64 {
    lines(bytes).filter(|line| !record_in(line).is_empty()).count() as u64
}

/// The length of a block without a last record that is still being written: half a line, or some of
/// the pieces of one. That record is rejected now, and must be read again once it is whole.
pub fn finished_length(bytes: &[u8]) -> usize {
    let ended_lines = &bytes[..memchr::memrchr(b'\n', bytes).map_or(0, |newline| newline + 1)];
    let whole = formats::whole_records_len(ended_lines);
    let mut unwrapper = Unwrapper::default();
    let mut has_event = false;
    let mut note = |found: Unwrapped| has_event |= matches!(found, Unwrapped::Event(_));
    lines(&bytes[whole..]).for_each(|line| unwrapper.line(line, &mut note));
    unwrapper.end_block(&mut note);
    if has_event { bytes.len() } else { whole }
}

/// The hash of an input's records so far. It is XXH3-128 for speed, because it covers every byte of
/// input and runs in the serial read.
#[derive(Default)]
pub struct RunningHash {
    hasher: Xxh3Default,
    pub records: u64,
}

impl RunningHash {
    pub fn add(&mut self, bytes: &[u8]) {
        // Ordinary lines are hashed many at a time, which is faster.
        let (mut hashed, mut end) = (0, 0);
        for line in lines(bytes) {
            let record = record_in(line);
            let is_ordinary = !record.is_empty() && line[record.len()..] == *b"\n";
            if !is_ordinary {
                self.hasher.update(&bytes[hashed..end]);
                hashed = end + line.len();
                if !record.is_empty() {
                    self.hasher.update(record);
                    self.hasher.update(b"\n");
                }
            }
            self.records += u64::from(!record.is_empty());
            end += line.len();
        }
        self.hasher.update(&bytes[hashed..]);
    }

    pub fn prefix(&self) -> InputPrefix {
        InputPrefix { records: self.records, hash: format!("{:032x}", self.hasher.digest128()) }
    }
}

/// Reads ahead to find the longest converted prefix that `input` really has. `preamble` is the
/// number of records before its first event.
pub fn longest_converted(
    input: &Input,
    mut preamble: u64,
    log: &ConvertedLog,
) -> Result<Option<InputPrefix>> {
    let mut candidates = log.prefixes.iter().peekable();
    let (mut source, mut block) = (input.source(), Block::default());
    let mut hash = RunningHash::default();
    let mut longest = None;
    while candidates.peek().is_some() && source.read(&mut block)? {
        let mut rest = block.bytes();
        take_records(&mut rest, &mut preamble);
        while let Some(&(&records, by_hash)) = candidates.peek() {
            let mut missing = records.saturating_sub(hash.records);
            hash.add(take_records(&mut rest, &mut missing));
            if missing > 0 {
                break;
            }
            let prefix = hash.prefix();
            if by_hash.contains_key(&prefix.hash) {
                longest = Some(prefix);
            }
            candidates.next();
        }
        block.clear();
    }
    Ok(longest)
}
