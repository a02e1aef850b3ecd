//! The files that a dataset has, compared with those that its manifest says it should have.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::time::Duration;

use anyhow::Result;
use jiff::civil::Date;

use super::chain::{Chain, StoredRecord};
use super::day::{FileFate, fates};
use super::history::ManifestHistory;
use super::keys::PublicKey;
use super::record::{FOLDER, RecordedFile, day_chain};
use crate::dataset::day_of_key;
use crate::storage::{STAGING, Store, StoreEntry};

/// No writer takes this long to upload one commit, unless it has stopped.
pub const LONGEST_UPLOAD: Duration = Duration::from_secs(3600);

/// What was found in a dataset, while others may have been writing to it.
#[derive(Debug, Default)]
pub struct DatasetSnapshot {
    /// Every file that our readers or an engine's `**/*.parquet` would read, by key.
    pub files: HashMap<String, StoreEntry>,
    /// The last parts of the keys in [`STAGING`]. `None` without the right to see them.
    staged: Option<HashSet<String>>,
    pub history: ManifestHistory,
}

impl DatasetSnapshot {
    /// Files are listed before records, so a file that a writer has published has its record.
    pub fn take(
        store: &Store,
        keys: &[PublicKey],
        wants_day: impl Fn(Date) -> bool,
        earlier: ManifestHistory,
    ) -> Result<Self> {
        let (mut files, mut folders) = store.list_level("")?;
        folders.retain(|folder| {
            ![FOLDER, STAGING].contains(&&**folder) && day_of_key(folder).is_none_or(&wants_day)
        });
        let listed = store.in_parallel(&folders, |folder| match store.list(folder) {
            // Only root can open a volume's `lost+found`, and no reader opens a hidden folder.
            Err(error) if is_denied(&error) && (is_hidden(folder) || folder == "lost+found") => {
                Ok(Vec::new())
            }
            listed => listed,
        })?;
        files.extend(listed.into_iter().flatten());
        let history = ManifestHistory::read(store, keys, earlier)?;

        // A writer's staging folder is private, even in a dataset that a group may read.
        let staged = match store.list(STAGING) {
            Err(error) if is_denied(&error) => None,
            listed => Some(listed?),
        };
        let name = |entry: &StoreEntry| entry.key.rsplit('/').next().unwrap_or_default().to_owned();
        let names = staged.as_ref().map(|staged| staged.iter().map(name).collect());
        files.extend(staged.into_iter().flatten());

        files.retain(|file| {
            file.key.ends_with(".parquet") || !is_hidden(&file.key) && !file.is_empty_object()
        });
        let files = files.into_iter().map(|file| (file.key.clone(), file)).collect();
        Ok(Self { files, staged: names, history })
    }
}

fn is_hidden(key: &str) -> bool {
    key.split('/').any(|part| part.starts_with(['.', '_']))
}

fn is_denied(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::PermissionDenied)
}

/// What one record says of a file that it adds.
#[derive(Debug, Clone, Copy)]
pub struct FileListing<'a> {
    pub file: &'a RecordedFile,
    pub stored: &'a StoredRecord,
    pub chain: &'a Chain,
}

/// A snapshot's records, indexed by the files that they name.
pub struct Inventory<'a> {
    pub store: &'a Store,
    pub snapshot: &'a DatasetSnapshot,
    /// Every file that was ever added, by key.
    pub listed: HashMap<&'a str, FileListing<'a>>,
    /// Further listings of a file, which disagree with the one in `listed`.
    pub contradictions: HashMap<&'a str, FileListing<'a>>,
    /// The files that are no longer part of the dataset, and why. Only trusted records count here.
    pub fates: HashMap<&'a str, FileFate>,
}

impl<'a> Inventory<'a> {
    pub fn new(store: &'a Store, snapshot: &'a DatasetSnapshot) -> Self {
        let mut inventory = Self {
            store,
            snapshot,
            listed: HashMap::with_capacity(snapshot.files.len()),
            contradictions: HashMap::new(),
            fates: HashMap::new(),
        };
        // Where two records list one file, a trusted one goes first.
        for is_trusted in [true, false] {
            for chain in snapshot.history.chains.values() {
                let records =
                    chain.records.iter().filter(|stored| stored.trust.is_trusted() == is_trusted);
                records.for_each(|stored| inventory.add(chain, stored));
            }
        }
        for chain in snapshot.history.chains.values().filter(|chain| chain.is_of_a_day()) {
            let records: Vec<_> = chain.trusted().map(|stored| &stored.record).collect();
            inventory.fates.extend(fates(&records, |key| snapshot.files.contains_key(key)));
        }
        inventory
    }

    fn add(&mut self, chain: &'a Chain, stored: &'a StoredRecord) {
        for file in &stored.record.added {
            let listing = FileListing { file, stored, chain };
            if self.listed.entry(file.path.as_str()).or_insert(listing).file != file {
                self.contradictions.insert(file.path.as_str(), listing);
            }
        }
    }

    /// The files that should be there now, by day and in order of name.
    pub fn current_by_day(&self) -> BTreeMap<Date, Vec<FileListing<'a>>> {
        let mut days = BTreeMap::<_, Vec<FileListing>>::new();
        for (key, listing) in self.listed.iter().filter(|(key, _)| !self.fates.contains_key(*key)) {
            if let Some(day) = day_of_key(key) {
                days.entry(day).or_default().push(*listing);
            }
        }
        for listings in days.values_mut() {
            listings.sort_by_key(|listing| listing.file.path.as_str());
        }
        days
    }

    /// The files that no record names, in order of name.
    pub fn unlisted(&self) -> Vec<&'a StoreEntry> {
        let is_named = |key: &str| self.listed.contains_key(key) || self.fates.contains_key(key);
        let mut files: Vec<_> =
            self.snapshot.files.values().filter(|file| !is_named(&file.key)).collect();
        files.sort_by_key(|file| &file.key);
        files
    }

    /// Asks the store if the snapshot lacks the file, which may have been published since.
    pub fn find(&self, key: &str) -> Result<Option<StoreEntry>> {
        self.snapshot.files.get(key).map_or_else(|| self.store.find(key), |it| Ok(Some(it.clone())))
    }

    pub fn day_chain(&self, day: Date) -> Option<&'a Chain> {
        self.snapshot.history.chains.get(&day_chain(day))
    }

    /// Whether the file's writer may be about to publish it, for the first time or again after a
    /// crash. A writer publishes in order, so that can only be a file of its last record.
    pub fn may_be_in_flight(&self, listing: &FileListing) -> bool {
        let FileListing { file, stored, chain } = listing;
        let is_last = chain.records.last().is_some_and(|last| last.sha256 == stored.sha256);
        if !is_last || chain.is_of_a_day() || stored.record.closes {
            return false;
        }
        let staged = self.snapshot.staged.as_ref();
        // `tail` and `serve` stage their uploads in their state folders.
        let is_unseen = staged.is_none()
            || self.store.local_path().is_none() && stored.record.command.is_live();
        staged.is_some_and(|staged| staged.contains(&file.path.staged()))
            || is_unseen && stored.was_stored_within(self.store, LONGEST_UPLOAD)
    }
}
