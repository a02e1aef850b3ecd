//! Reads fingerprints from the files that the dataset has.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use jiff::civil::Date;

use super::TimeSpan;
use crate::dataset::missing::indexed_files;
use crate::dataset::{FileName, UNDATED, day_of_key, span_of_day};
use crate::event::Event;
use crate::input::files::{Input, day_files};
use crate::parquet::{Fingerprint, ParquetFile, RowEncoder, StorageError, UnreadableFile};
use crate::pipeline::{BodyUse, Encoder, Kept, StoredRows};
use crate::storage::Store;
use crate::sys::hash::short_hash;
use crate::untrusted::printable;

/// A row group, by the number of its file and its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StoredGroup {
    pub file: u32,
    pub index: u32,
}

pub struct StoredFiles {
    store: Store,
    /// The days that have a folder.
    days: BTreeSet<Date>,
    /// The days in which this run has read an event. Each is listed before this run adds a file to
    /// it.
    listed_days: HashSet<Date>,
    /// A file's number is its place here.
    files: Vec<(Date, Input)>,
    keys: HashSet<String>,
    /// The file that was read last, with its number.
    open: Option<(u32, ParquetFile)>,
}

impl StoredFiles {
    pub fn open(store: Store) -> Result<Self> {
        let days = store.list_level("")?.1.iter().filter_map(|folder| day_of_key(folder)).collect();
        let (listed_days, files, keys) = Default::default();
        Ok(Self { store, days, listed_days, files, keys, open: None })
    }

    /// The files of `day`, each with the span of its events. Later calls for that day return none.
    pub fn list_day_once(&mut self, day: Date) -> Result<Vec<(u32, TimeSpan)>> {
        if !(self.listed_days.insert(day) && self.days.contains(&day)) {
            return Ok(Vec::new());
        }
        self.list(day, |_| true)
    }

    /// Of the files that another run has just published, adds and returns those in days that have
    /// been listed.
    pub fn add_published(&mut self, names: &[&FileName]) -> Result<Vec<(u32, TimeSpan)>> {
        let days: BTreeSet<Date> = names.iter().filter_map(|name| name.day()).collect();
        let keys: HashSet<&str> = names.iter().map(|name| name.as_str()).collect();
        let mut files = Vec::new();
        for day in days {
            self.days.insert(day);
            if self.listed_days.contains(&day) {
                files.extend(self.list(day, |key| keys.contains(key))?);
            }
        }
        Ok(files)
    }

    /// Adds the wanted files of `day` that are not known yet. Their spans come from the index by
    /// day, which saves opening the files whose events are all older.
    fn list(
        &mut self,
        day: Date,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(u32, TimeSpan)>> {
        let indexed = indexed_files(&self.store, day)?.into_iter().filter(|_| day != UNDATED);
        let spans: HashMap<_, _> = indexed.filter_map(|it| Some((it.file, it.times?))).collect();
        let mut found = Vec::new();
        for (key, input) in day_files(&self.store, day)? {
            let span = spans.get(&short_hash(&key)).copied().unwrap_or(span_of_day(day));
            if is_wanted(&key) && self.keys.insert(key) {
                found.push((self.files.len() as u32, span));
                self.files.push((day, input));
            }
        }
        Ok(found)
    }

    /// The row groups of these files, each with the span of its events.
    pub fn row_groups(&self, files: &[u32]) -> Result<Vec<(StoredGroup, TimeSpan)>> {
        let groups = self.store.in_parallel(files, |&number| {
            let (day, input) = &self.files[number as usize];
            let groups = open(input).map(|file| {
                let group = |index| {
                    let times = file.footer.times_in(index).filter(|_| *day != UNDATED);
                    let span = times.unwrap_or(span_of_day(*day));
                    (StoredGroup { file: number, index: index as u32 }, span)
                };
                (0..file.footer.row_groups()).map(group).collect::<Vec<_>>()
            });
            unless_damaged(input, groups)
        })?;
        Ok(groups.concat())
    }

    /// Only the time and the key of each event, which takes three columns.
    pub fn keys(&mut self, group: StoredGroup) -> Result<Vec<Fingerprint>> {
        self.read(group, ParquetFile::keys_in)
    }

    pub fn fingerprints(&mut self, group: StoredGroup) -> Result<Vec<Fingerprint>> {
        self.read(group, |file, index| {
            let (mut encoder, mut all) = (RowEncoder::default().with_fingerprints(), Vec::new());
            let mut selected = file.read(index, BodyUse::Inspected)?;
            while let Some(rows) = selected.next_rows()? {
                rows.for_each(&mut |row| {
                    // A damaged row is an event that the dataset lacks.
                    let Ok((line, layout)) = row else { return };
                    let text = line.strip_suffix(b"\n").unwrap_or(line);
                    if let Ok(event) =
                        layout.map_or_else(|| Event::parse(text), |it| Ok(it.event(text)))
                    {
                        let mut kept = Kept::unchanged(&event);
                        kept.cluster = rows.cluster.as_ref();
                        encoder.push(&kept);
                    }
                });
                all.extend(encoder.take().0.take_fingerprints());
            }
            Ok(all)
        })
    }

    fn read(
        &mut self,
        group: StoredGroup,
        read: impl FnOnce(&ParquetFile, usize) -> Result<Vec<Fingerprint>>,
    ) -> Result<Vec<Fingerprint>> {
        let (_, input) = &self.files[group.file as usize];
        let file = match self.open.take().filter(|(number, _)| *number == group.file) {
            Some((_, file)) => Ok(file),
            None => open(input),
        };
        let read = file
            .and_then(|file| read(&self.open.insert((group.file, file)).1, group.index as usize));
        unless_damaged(input, read)
    }
}

fn open(input: &Input) -> Result<ParquetFile> {
    let stored = input.stored().map_err(|error| StorageError(error.into()))?;
    ParquetFile::open(stored.context("it is no file")?)
}

/// Treats a damaged file as empty: its events are lost to the dataset, so an input that has them
/// adds them again.
fn unless_damaged<T: Default>(input: &Input, read: Result<T>) -> Result<T> {
    let Err(error) = read else { return read };
    let name = printable(&input.name);
    let is_unsupported =
        matches!(error.downcast_ref(), Some(UnreadableFile::Newer(_) | UnreadableFile::Codec(_)));
    if error.is::<StorageError>() || is_unsupported {
        return Err(error.context(format!("cannot compare the input with {name}")));
    }
    tracing::warn!("{name} is damaged, so events that cannot be read from it are added: {error:#}");
    Ok(T::default())
}
