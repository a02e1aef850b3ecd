//! All chains of a dataset. Only the `dataset` commands read this much.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::chain::{Chain, StoredRecord, Trust, chain_of};
use super::finding::{Finding, Kind};
use super::keys::PublicKey;
use super::record::FOLDER;
use super::root::Root;

#[derive(Debug, Default)]
pub struct History {
    pub chains: BTreeMap<String, Chain>,
}

impl History {
    /// Signatures are checked if there are `keys`. The records of `earlier` are not read again.
    pub fn read(root: &Root, keys: &[PublicKey], earlier: Self) -> Result<Self> {
        let earlier = earlier.chains.into_values().flat_map(|chain| chain.records);
        let mut known: HashMap<_, _> =
            earlier.map(|stored| (stored.entry.key.clone(), stored)).collect();
        let (mut entries, folders) = root.list_level(FOLDER)?;
        // There is a folder for each run of `convert`, and on S3 each listing is a request.
        match root {
            Root::S3(_) => entries = root.list(FOLDER)?,
            Root::Local(_) => {
                entries.extend(root.in_parallel(&folders, |folder| root.list(folder))?.concat());
            }
        }
        // File managers and NFS clients leave such files in any folder.
        entries.retain(|entry| !entry.key.contains("/."));

        let mut history = Self::default();
        entries.retain(|entry| {
            let Some(stored) = known.remove(&entry.key) else { return true };
            let stored = StoredRecord { trust: Trust::Unchecked, is_disowned: false, ..stored };
            history.chain_for(&entry.key).records.push(stored);
            false
        });
        // In pieces, so that the records are not in memory twice.
        for entries in entries.chunks(8192) {
            let read = root.in_parallel(entries, |entry| StoredRecord::read(root, entry))?;
            for (entry, read) in entries.iter().zip(read) {
                let chain = history.chain_for(&entry.key);
                match read {
                    Some(Ok(stored)) => chain.records.push(stored),
                    Some(Err(cause)) => {
                        let cause = format!("{cause:#}");
                        chain.faults.push(Finding::new(Kind::BadRecord, &*entry.key, cause));
                    }
                    None => {}
                }
            }
        }
        history.chains.values_mut().for_each(Chain::check_links);
        if !keys.is_empty() {
            history.check_signatures(root, keys)?;
        }
        history.apply_seals();
        Ok(history)
    }

    fn chain_for(&mut self, key: &str) -> &mut Chain {
        let name = chain_of(key);
        let new = || Chain { name: name.to_owned(), ..Chain::default() };
        self.chains.entry(name.to_owned()).or_insert_with(new)
    }

    fn check_signatures(&mut self, root: &Root, keys: &[PublicKey]) -> Result<()> {
        let chains: Vec<_> = self.chains.values().collect();
        let checked = root.in_parallel(&chains, |chain| chain.check_signatures(root, keys))?;
        for (chain, trust) in self.chains.values_mut().zip(checked) {
            chain.records.iter_mut().zip(trust).for_each(|(stored, trust)| stored.trust = trust);
        }
        Ok(())
    }

    fn apply_seals(&mut self) {
        // An unsigned seal can itself be accepted by a signed one, and then counts.
        for _ in 0..2 {
            let seals = self.records().filter(|stored| stored.trust.holds());
            let accepted: Vec<_> = seals.flat_map(|seal| &seal.record.accepted).cloned().collect();
            for head in accepted {
                if let Some(chain) = self.chains.get_mut(&head.writer) {
                    chain.accept(&head);
                }
            }
        }
    }

    pub fn records(&self) -> impl Iterator<Item = &StoredRecord> {
        self.chains.values().flat_map(|chain| &chain.records)
    }
}
