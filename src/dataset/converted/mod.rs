//! The commit records of `convert`: `_converted/0000000001.json`, and so on.
//!
//! Each is written once, under the next free number, and never changed. It names the files of one
//! commit, and says for each input how far the dataset then reaches. A run reads only the records
//! that the index does not cover yet, and those that the index names for its own inputs.

mod index;
mod record;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use self::index::{BrokenIndex, ConvertedIndex, IndexEntries, starting_with};
use self::record::NewerFormat;
pub use self::record::{
    ConvertRecord, ConvertedLog, FORMAT, Format1Position, InputPrefix, PendingManifestRecord,
    format_1_key, hash, log_key,
};
use crate::storage::Store;
use crate::untrusted::printable;

pub const FOLDER: &str = "_converted";

/// How many numbers are tried at once, at first and at most, in search of the last record.
const FIRST_PROBES: u64 = 3;
const MAX_READS: u64 = 4096;

/// Records by their numbers.
pub type NumberedRecords = BTreeMap<u64, Arc<ConvertRecord>>;

/// One run's view of the records: it looks inputs up in them, and appends its own.
pub struct ConvertRecords {
    store: Store,
    index: ConvertedIndex,
    /// The highest number that is taken.
    last: u64,
    /// The index keys of the records that the index does not cover.
    unindexed: IndexEntries,
    /// The unindexed records that other runs wrote, and whose files may still be staged.
    unconfirmed: NumberedRecords,
    /// The logs that other runs have committed since this one looked them up.
    contested: HashSet<String>,
    /// Every record that has been looked up, by number. `None` means that it has expired.
    read: HashMap<u64, Option<Arc<ConvertRecord>>>,
    /// The index was found broken, so the next run has to read all records unless this one saves
    /// it.
    pub was_rebuilt: bool,
}

/// What the index and the records know under one key.
pub struct KnownInput {
    pub key: String,
    pub number: u64,
    /// `None` if it has expired.
    pub record: Option<Arc<ConvertRecord>>,
}

pub fn record_key(number: u64) -> String {
    format!("{FOLDER}/{number:010}.json")
}

impl ConvertRecords {
    pub fn open(store: Store) -> Result<Self> {
        let (index, covered) = ConvertedIndex::open(store.clone())?;
        let mut records = Self {
            store,
            index,
            last: covered.unwrap_or(0),
            unindexed: IndexEntries::new(),
            unconfirmed: NumberedRecords::new(),
            contested: HashSet::new(),
            read: HashMap::new(),
            was_rebuilt: false,
        };
        if covered.is_some() {
            records.catch_up()?;
        } else {
            let numbers = records.list_numbers()?;
            for (number, record) in records.read_all(&numbers)? {
                records.add_foreign(number, record);
            }
        }
        Ok(records)
    }

    fn list_numbers(&self) -> Result<Vec<u64>> {
        let list = || -> Result<Vec<u64>> {
            let number = |key: &str| {
                key.strip_prefix(FOLDER)?.strip_prefix('/')?.strip_suffix(".json")?.parse().ok()
            };
            Ok(self.store.keys(FOLDER)?.iter().filter_map(|key| number(key)).collect())
        };
        let numbers = list()?;
        let last = numbers.iter().copied().max().unwrap_or(0);
        if numbers.len() as u64 == last {
            return Ok(numbers);
        }
        // A listing may miss a record that is written meanwhile, and yet show the one after it.
        Ok(list()?.into_iter().filter(|number| *number <= last).collect())
    }

    /// Reads the records with these numbers, and leaves out those that do not exist.
    fn read_all(&mut self, numbers: &[u64]) -> Result<NumberedRecords> {
        let unread = numbers.iter().filter(|number| !self.read.contains_key(number));
        let unread: Vec<u64> = unread.copied().collect();
        for numbers in unread.chunks(MAX_READS as usize) {
            let keys: Vec<_> = numbers.iter().copied().map(record_key).collect();
            for (&number, text) in numbers.iter().zip(self.store.read_many(&keys)?) {
                if let Some(text) = text {
                    self.read.insert(number, Some(Arc::new(self.parse(number, &text)?)));
                } else if number <= self.last {
                    self.read.insert(number, None);
                }
            }
        }
        let record = |number: &u64| Some((*number, self.read.get(number)?.clone()?));
        Ok(numbers.iter().filter_map(record).collect())
    }

    fn parse(&self, number: u64, text: &[u8]) -> Result<ConvertRecord> {
        ConvertRecord::parse(text).or_else(|error| {
            let place = self.store.describe(&record_key(number));
            ensure!(!error.is::<NewerFormat>(), "cannot use {place}: {error}");
            bail!(
                "cannot use {place}: {}. Restore it, or remove it to forget what it says was \
                 converted, after which those inputs would be added again",
                printable(&format!("{error:#}"))
            )
        })
    }

    /// Reads the records that follow the last known one.
    fn catch_up(&mut self) -> Result<()> {
        let mut probes = FIRST_PROBES;
        loop {
            let mut numbers: Vec<u64> =
                (1..=probes).filter_map(|step| self.last.checked_add(step)).collect();
            let Some(highest) = self.read_all(&numbers)?.into_keys().last() else { return Ok(()) };
            // A lower number that was free has either been taken since, or has lost its record.
            numbers.retain(|number| *number <= highest);
            for (number, record) in self.read_all(&numbers)? {
                self.add_foreign(number, record);
            }
            probes = (2 * numbers.len() as u64).clamp(FIRST_PROBES, MAX_READS);
        }
    }

    fn add(&mut self, number: u64, record: Arc<ConvertRecord>) {
        self.last = self.last.max(number);
        self.unindexed.extend(record.index_keys(number).into_iter().map(|key| (key, number)));
        self.read.insert(number, Some(record));
    }

    fn add_foreign(&mut self, number: u64, record: Arc<ConvertRecord>) {
        self.contested.extend(record.logs.keys().cloned());
        self.unconfirmed.insert(number, record.clone());
        self.add(number, record);
    }

    /// Takes other runs' records whose files are not known to be published. The caller must publish
    /// them before [`Self::save_index`], since no later run looks at the files of an indexed
    /// record.
    pub fn take_unconfirmed(&mut self) -> NumberedRecords {
        std::mem::take(&mut self.unconfirmed)
    }

    /// Makes the index cover all records that this run has read or written.
    pub fn save_index(&mut self, run: &str) -> Result<()> {
        ensure!(self.unconfirmed.is_empty(), "unpublished records cannot be indexed");
        self.with_index(|this| this.index.update(&this.unindexed, this.last, run))?;
        self.unindexed.clear();
        Ok(())
    }

    /// Runs `task`. If that finds the index broken, reads all records and runs it again without the
    /// index.
    fn with_index<T>(&mut self, task: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        match task(self) {
            Err(error) if error.is::<BrokenIndex>() => {
                tracing::info!("{error}, so the index of converted inputs is built again");
                self.index.clear();
                self.was_rebuilt = true;
                let mut numbers = self.list_numbers()?;
                numbers.retain(|number| *number <= self.last);
                for (number, record) in self.read_all(&numbers)? {
                    self.add(number, record);
                }
                task(self)
            }
            result => result,
        }
    }

    /// The keys that start with `start`, each with its record.
    pub fn find(&mut self, start: &str) -> Result<Vec<KnownInput>> {
        let mut entries = self.with_index(|this| this.index.find(start))?;
        entries.extend(starting_with(&self.unindexed, start));
        let records = self.read_all(&Vec::from_iter(entries.values().copied()))?;
        let found =
            |(key, number)| KnownInput { key, number, record: records.get(&number).cloned() };
        Ok(entries.into_iter().map(found).collect())
    }

    /// Like [`Self::log`], but a later commit of this log fails if another run commits it first.
    pub fn watch(&mut self, key: &str) -> Result<Option<ConvertedLog>> {
        self.contested.remove(key);
        self.log(key)
    }

    /// What the dataset holds of the log `key`.
    pub fn log(&mut self, key: &str) -> Result<Option<ConvertedLog>> {
        let record = self.find(key)?.pop().and_then(|found| found.record);
        Ok(record.and_then(|record| record.logs.get(key).cloned()))
    }

    /// The latest record, unless it is gone or cannot be read.
    pub fn last_record(&mut self) -> Option<Arc<ConvertRecord>> {
        let last = Some(self.last).filter(|&last| last > 0)?;
        self.read_all(&[last]).ok()?.remove(&last)
    }

    /// Saves `record` under the next number, and returns that. If another run has taken the number,
    /// the newer records are read instead, and are then among [`Self::take_unconfirmed`].
    pub fn try_append(&mut self, record: &Arc<ConvertRecord>) -> Result<Option<u64>> {
        let contested = record.logs.iter().find(|(key, _)| self.contested.contains(*key));
        if let Some((_, log)) = contested {
            bail!(
                "another `convert` has meanwhile written {} to this dataset; \
                 run again to add what is still missing",
                printable(log.name())
            );
        }
        let (number, text) = (self.last.saturating_add(1), serde_json::to_vec(&**record)?);
        ensure!(number > self.last, "{} has no free number", self.store.describe(FOLDER));
        let held = self.store.create(&record_key(number), &text)?;
        if held == text {
            self.add(number, record.clone());
            return Ok(Some(number));
        }
        let other = self.parse(number, &held)?;
        self.add_foreign(number, Arc::new(other));
        self.catch_up().map(|()| None)
    }
}
