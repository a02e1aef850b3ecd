//! The events that the dataset holds, or that earlier inputs of this run have added to it.
//!
//! At first only spans of time are known: those of a day's files, then of a file's row groups, and
//! of the chunks that this run has added. Such a part is loaded into the [`table`] when an input
//! has an event within its span. So a log that is newer than all of them loads nothing.
//!
//! Of a row group, only the keys are loaded. The rest of its fingerprints follows when an input has
//! one of those keys, which the log of another server never has.

mod added;
mod stored;
mod table;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::added::{AddedChunk, AddedEvents};
use self::stored::{StoredFiles, StoredGroup};
use self::table::{FingerprintEntry, FingerprintTable};
use crate::dataset::FileName;
use crate::event::time::{self, MICROS_PER_DAY};
use crate::parquet::{Fingerprint, span_of_both};
use crate::storage::Store;

/// How many held events with the same audit ID and times are tried as the redacted or unredacted
/// copy of an event. Only made-up events come near this limit, and an event without a copy is
/// added.
const MAX_TWINS_TRIED: usize = 256;

const FILTER_BITS: usize = 1 << 16;

/// The earliest and the latest event time, in microseconds.
type TimeSpan = (i64, i64);

#[derive(Clone, Copy)]
enum HeldPart {
    File(u32),
    RowGroup(StoredGroup),
    Added(AddedChunk),
}

/// What the dataset has of one event of an input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Match {
    New,
    Held,
    InAnotherCluster,
}

/// Decides for each event of an input whether the dataset has it already.
pub struct HeldEvents {
    stored: StoredFiles,
    added: AddedEvents,
    /// The parts that are not loaded, with their earliest times, by their latest time and a number.
    unloaded: BTreeMap<(i64, u64), (i64, HeldPart)>,
    parts: u64,
    /// The row groups whose whole fingerprints are in the table.
    completed: HashSet<StoredGroup>,
    table: FingerprintTable,
    /// The number of the input that is being compared.
    input: u32,
    /// The first chunk of that input. An input is not compared with itself, so its own repeats
    /// stay.
    first_own_chunk: usize,
    folder: PathBuf,
}

/// Gathers the events by day, and gives each day's span and events.
fn by_day(events: &mut [Fingerprint]) -> impl Iterator<Item = (TimeSpan, &[Fingerprint])> {
    let day = |event: &Fingerprint| event.time.div_euclid(MICROS_PER_DAY);
    if !events.is_sorted_by_key(day) {
        events.sort_by_key(day);
    }
    events.chunk_by(move |one, other| day(one) == day(other)).filter_map(|events| {
        Some((events.iter().map(|event| (event.time, event.time)).reduce(span_of_both)?, events))
    })
}

fn overlap(one: TimeSpan, other: TimeSpan) -> bool {
    one.0 <= other.1 && other.0 <= one.1
}

impl HeldEvents {
    /// Temporary files go to `folder`.
    pub fn open(store: Store, folder: &Path) -> Result<Self> {
        Ok(Self {
            stored: StoredFiles::open(store)?,
            added: AddedEvents::new(folder),
            unloaded: BTreeMap::new(),
            parts: 0,
            completed: HashSet::new(),
            table: FingerprintTable::new(folder.to_owned()),
            input: 0,
            first_own_chunk: 0,
            folder: folder.to_owned(),
        })
    }

    /// From now on, what the last input has added counts as held.
    pub fn begin_input(&mut self) -> Result<()> {
        self.with_temporary_files(|this| this.added.flush())?;
        for index in self.first_own_chunk..self.added.chunks.len() {
            let chunk = self.added.chunks[index];
            self.note_part(chunk.span, HeldPart::Added(chunk));
        }
        self.first_own_chunk = self.added.chunks.len();
        self.input += 1;
        Ok(())
    }

    pub fn add(&mut self, events: impl Iterator<Item = Fingerprint>) -> Result<()> {
        self.with_temporary_files(|this| this.added.extend(events))
    }

    /// The indexes of those `events` whose key some held event has.
    pub fn candidates(&mut self, events: &[Fingerprint]) -> Result<Vec<usize>> {
        // To walk through the few entries of a batch's span is quicker than to look up each event.
        let mut filter = vec![0_u64; FILTER_BITS / 64];
        let bit =
            |event: &Fingerprint| (event.key as usize % FILTER_BITS / 64, 1 << (event.key % 64));
        let (mut steps_left, mut is_any_held) = (16 * events.len(), false);
        for (span, _) in by_day(&mut events.to_vec()) {
            self.load(span)?;
            self.visit(&Fingerprint::of_key(span.0, 0), |entry| {
                let is_within = entry.fingerprint.time <= span.1 && steps_left > 0;
                if is_within {
                    let (word, mask) = bit(&entry.fingerprint);
                    filter[word] |= mask;
                    (steps_left, is_any_held) = (steps_left - 1, true);
                }
                is_within
            })?;
        }
        let mut places = Vec::new();
        for (place, event) in events.iter().enumerate().filter(|_| is_any_held) {
            let (word, mask) = bit(event);
            if (steps_left == 0 || filter[word] & mask != 0) && self.complete_key(event)? {
                places.push(place);
            }
        }
        Ok(places)
    }

    /// Pairs one of the [`Self::candidates`] with a held event that no other event of this input is
    /// paired with yet, if there is one.
    pub fn try_match(&mut self, event: &Fingerprint) -> Result<Match> {
        let (input, mut is_matched) = (self.input, false);
        self.visit(event, |entry| {
            is_matched = entry.fingerprint == *event && entry.try_match(input);
            false
        })?;
        let (mut tries, mut in_this_cluster, mut in_another) = (0, false, false);
        if !is_matched {
            let first =
                Fingerprint { kind: event.kind, ..Fingerprint::of_key(event.time, event.key) };
            self.visit(&first, |entry| {
                if entry.fingerprint.fits(event) {
                    let is_same_cluster = entry.fingerprint.cluster == event.cluster;
                    in_this_cluster |= is_same_cluster;
                    in_another |= !is_same_cluster;
                    is_matched = is_same_cluster && entry.try_match(input);
                }
                tries += 1;
                !is_matched && entry.fingerprint.key == event.key && tries < MAX_TWINS_TRIED
            })?;
        }
        Ok(match (is_matched, in_another && !in_this_cluster) {
            (true, _) => Match::Held,
            (false, true) => Match::InAnotherCluster,
            (false, false) => Match::New,
        })
    }

    /// Takes note of the files that other runs have published since this one started. Returns
    /// whether they may have an event that this run has added already.
    pub fn shares_events_with(&mut self, names: &[&FileName]) -> Result<bool> {
        self.with_temporary_files(|this| this.added.flush())?;
        let mut files = self.stored.add_published(names)?;
        files.iter().for_each(|&(file, span)| self.note_part(span, HeldPart::File(file)));
        let own_chunks = self.added.chunks.clone();
        let within =
            |span: TimeSpan| own_chunks.iter().filter(move |chunk| overlap(chunk.span, span));
        files.retain(|&(_, span)| within(span).next().is_some());
        for (group, span) in self.stored.row_groups(&Vec::from_iter(files.iter().map(|it| it.0)))? {
            if within(span).next().is_none() {
                continue;
            }
            let keys: HashSet<u64> = self.stored.keys(group)?.iter().map(|it| it.key).collect();
            for &chunk in within(span) {
                if self.read_added(chunk)?.iter().any(|event| keys.contains(&event.key)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn note_part(&mut self, (first, last): TimeSpan, part: HeldPart) {
        self.parts += 1;
        self.unloaded.insert((last, self.parts), (first, part));
    }

    /// Loads all parts that overlap `span`, which lies within one day.
    fn load(&mut self, span: TimeSpan) -> Result<()> {
        for (file, span) in self.stored.list_day_once(time::date(span.0))? {
            self.note_part(span, HeldPart::File(file));
        }
        let end_of_day = span.0.div_euclid(MICROS_PER_DAY) * MICROS_PER_DAY + MICROS_PER_DAY;
        loop {
            let later = (span.0, 0)..(end_of_day, 0);
            let parts = self.unloaded.extract_if(later, |_, (first, _)| *first <= span.1);
            let mut files = Vec::new();
            for (_, (_, part)) in Vec::from_iter(parts) {
                let events = match part {
                    HeldPart::File(file) => {
                        files.push(file);
                        continue;
                    }
                    HeldPart::Added(chunk) => self.read_added(chunk)?,
                    HeldPart::RowGroup(group) => {
                        // An entry that is only a key says in its details where the rest is.
                        let details = [group.file, group.index, 0, 0, 0, 0, 0];
                        let keys = self.stored.keys(group)?.into_iter();
                        keys.map(|key| Fingerprint { details, ..key }).collect()
                    }
                };
                self.with_temporary_files(|this| this.table.insert(events))?;
            }
            if files.is_empty() {
                return Ok(());
            }
            for (group, (first, last)) in self.stored.row_groups(&files)? {
                self.note_part((first, last.min(end_of_day - 1)), HeldPart::RowGroup(group));
            }
        }
    }

    fn read_added(&mut self, chunk: AddedChunk) -> Result<Vec<Fingerprint>> {
        self.with_temporary_files(|this| this.added.read(chunk))
    }

    /// Loads the whole fingerprints of the held events with this key. Returns whether there are
    /// any.
    fn complete_key(&mut self, event: &Fingerprint) -> Result<bool> {
        let (mut groups, mut is_held) = (Vec::new(), false);
        self.visit(&Fingerprint::of_key(event.time, event.key), |entry| {
            let Fingerprint { time, key, kind, details: [file, index, ..], .. } = entry.fingerprint;
            let has_key = (time, key) == (event.time, event.key);
            is_held |= has_key;
            groups.extend((has_key && kind == 0).then_some(StoredGroup { file, index }));
            has_key && kind == 0
        })?;
        for group in groups {
            if self.completed.insert(group) {
                let events = self.stored.fingerprints(group)?;
                self.with_temporary_files(|this| this.table.insert(events))?;
            }
        }
        Ok(is_held)
    }

    fn visit(
        &mut self,
        from: &Fingerprint,
        visit: impl FnMut(&mut FingerprintEntry) -> bool,
    ) -> Result<()> {
        self.with_temporary_files(|this| this.table.visit(from, visit))
    }

    fn with_temporary_files<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> Result<T> {
        work(self)
            .with_context(|| format!("cannot write a temporary file in {}", self.folder.display()))
    }
}
