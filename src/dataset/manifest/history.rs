//! All chains of a dataset. Only the `dataset` commands read this much.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::chain::{Chain, StoredRecord, chain_of};
use super::finding::{Finding, FindingKind};
use super::identity::{DatasetId, IDENTITY_KEY, Identity};
use super::keys::PublicKey;
use super::record::FOLDER;
use crate::storage::Store;

/// The names of a million chains fit in this.
const MAX_IDENTITY_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct ManifestHistory {
    pub chains: BTreeMap<String, Chain>,
    /// `None` if the dataset has only been written in format 1, which has no ID.
    pub identity: Option<Identity>,
    /// What is wrong with the file that should hold `identity`.
    pub identity_fault: Option<Finding>,
}

impl ManifestHistory {
    /// Signatures are checked if there are `keys`. The records of `earlier` are not read again.
    pub fn read(store: &Store, keys: &[PublicKey], earlier: Self) -> Result<Self> {
        let earlier = earlier.chains.into_values().flat_map(|chain| chain.records);
        let mut known: HashMap<_, _> =
            earlier.map(|stored| (stored.entry.key.clone(), stored)).collect();
        let (mut entries, folders) = store.list_level(FOLDER)?;
        // There is a folder for each run of `convert`, and in a bucket each listing is a request.
        match store.local_path() {
            None => entries = store.list(FOLDER)?,
            Some(_) => entries.extend(store.in_parallel(&folders, |it| store.list(it))?.concat()),
        }
        // File managers and NFS clients leave such files in any folder.
        entries.retain(|entry| !entry.key.contains("/."));
        entries.retain(|entry| entry.key.ends_with(".jsonl") || !entry.is_empty_object());

        let mut history = Self::default();
        entries.retain(|entry| {
            let Some(stored) = known.remove(&entry.key) else { return true };
            let stored = StoredRecord { trust: stored.signature, is_disowned: false, ..stored };
            history.chain_for(&entry.key).records.push(stored);
            false
        });
        // The records are read in batches, so that they are not all in memory twice.
        for entries in entries.chunks(8192) {
            let read =
                store.in_parallel(entries, |entry| StoredRecord::read(store, entry, keys))?;
            for (entry, read) in entries.iter().zip(read) {
                let chain = history.chain_for(&entry.key);
                match read {
                    Some(Ok(stored)) => chain.records.push(stored),
                    Some(Err(cause)) => {
                        let cause = format!("{cause:#}");
                        chain.faults.push(Finding::new(FindingKind::BadRecord, &*entry.key, cause));
                    }
                    None => {}
                }
            }
        }
        history.chains.values_mut().for_each(Chain::check_links);
        // The ID is written before any record that names it, so it is read after the records.
        history.read_identity(store)?;
        if let Some(identity) = &history.identity {
            history.chains.values_mut().for_each(|chain| chain.check_dataset(identity));
        }
        history.apply_seals();
        Ok(history)
    }

    fn chain_for(&mut self, key: &str) -> &mut Chain {
        let name = chain_of(key);
        let new = || Chain { name: name.to_owned(), ..Chain::default() };
        self.chains.entry(name.to_owned()).or_insert_with(new)
    }

    fn read_identity(&mut self, store: &Store) -> Result<()> {
        let bytes = match store.find(IDENTITY_KEY)? {
            Some(entry) => store.read_up_to(&entry, MAX_IDENTITY_BYTES)?,
            None => None,
        };
        let fault = match bytes.map(|bytes| Identity::parse(&bytes)) {
            Some(Ok(identity)) => {
                self.identity = Some(identity);
                return Ok(());
            }
            Some(Err(cause)) => {
                Finding::new(FindingKind::BadRecord, IDENTITY_KEY, format!("{cause:#}"))
            }
            None => {
                let message = "it is not there; the next writer makes it again from the records";
                Finding::new(FindingKind::Missing, IDENTITY_KEY, message)
            }
        };
        let named = self.records().find_map(|stored| stored.record.dataset.clone());
        let is_of_format_1 =
            |chain: &&Chain| chain.records.first().is_some_and(|first| first.record.format == 1);
        let inherited = self.chains.values().filter(is_of_format_1).map(|chain| chain.name.clone());
        self.identity = named.map(|id| Identity::recovered(id, inherited.collect()));
        let is_expected = self.records().any(|stored| stored.record.format > 1);
        self.identity_fault =
            Some(fault).filter(|fault| is_expected || fault.kind != FindingKind::Missing);
        Ok(())
    }

    fn apply_seals(&mut self) {
        // An unsigned seal can itself be accepted by a signed one, and then counts.
        for _ in 0..2 {
            let seals = self.records().filter(|stored| stored.trust.is_trusted());
            let accepted: Vec<_> = seals.flat_map(|seal| &seal.record.accepted).cloned().collect();
            for head in accepted {
                if let Some(chain) = self.chains.get_mut(&head.writer) {
                    chain.accept(&head, self.identity.as_ref());
                }
            }
        }
    }

    pub fn dataset(&self) -> Option<&DatasetId> {
        self.identity.as_ref().map(|identity| &identity.id)
    }

    pub fn records(&self) -> impl Iterator<Item = &StoredRecord> {
        self.chains.values().flat_map(|chain| &chain.records)
    }
}
