//! The checks before a writer adds a record: which dataset this is, and whether the record must be
//! signed. Only the first writer of a dataset reads any record for this.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::chain::chain_of;
use super::identity::{DatasetId, IDENTITY_KEY, Identity};
use super::record::{FOLDER, ManifestRecord};
use crate::storage::Store;
use crate::untrusted::printable;

/// This marker keeps a writer without a key from making records that `verify` would report. It is
/// no proof: `verify` does not depend on it.
const SIGNED_KEY: &str = "_dataset/signed";

/// How many records are in memory at once.
const READ_AT_ONCE: usize = 256;

/// A reason not to write to a dataset, which no further try will cure.
#[derive(Debug, thiserror::Error)]
pub enum WriterRefusal {
    #[error("{0} is signed, so all that is added to it must be signed too; pass --sign-key")]
    Unsigned(String),
    #[error(
        "{file} names the dataset {found}, but this writer's records are of {expected}. If that \
         file was overwritten, restore it"
    )]
    OtherDataset { file: String, found: DatasetId, expected: DatasetId },
    #[error(
        "cannot use {file}: {cause}. Restore it, or remove it to have it made from the records"
    )]
    Damaged { file: String, cause: String },
}

/// What a writer knows about itself when it asks to write to a dataset.
#[derive(Debug, Default, Clone)]
pub struct AdmissionRequest {
    pub signs: bool,
    /// The dataset that its earlier records name.
    pub dataset: Option<DatasetId>,
    /// The writer's chain, if that has records which name no dataset. They may not be published
    /// yet.
    pub nameless_chain: Option<String>,
}

impl AdmissionRequest {
    /// Returns the dataset's ID, or fails with a [`WriterRefusal`]. If several writers start on a
    /// new dataset, one of them creates the ID and the others adopt it.
    pub fn admit(&self, store: &Store) -> Result<DatasetId> {
        let bytes = match store.read(IDENTITY_KEY)? {
            Some(bytes) => bytes,
            None => store.create(IDENTITY_KEY, &serde_json::to_vec(&self.identify(store)?)?)?,
        };
        let file = store.describe(IDENTITY_KEY);
        let found = match Identity::parse(&bytes) {
            Ok(identity) => identity.id,
            Err(cause) => {
                let cause = printable(&format!("{cause:#}")).into_owned();
                bail!(WriterRefusal::Damaged { file, cause })
            }
        };
        if let Some(expected) = self.dataset.clone().filter(|expected| *expected != found) {
            bail!(WriterRefusal::OtherDataset { file, found, expected });
        }
        if !self.signs {
            refuse_if_signed(store)?;
        }
        Ok(found)
    }

    /// Works out the identity of a dataset that is new, has only records of format 1, or has lost
    /// the file with its ID.
    fn identify(&self, store: &Store) -> Result<Identity> {
        let (mut first_keys, mut last_keys) = (BTreeMap::new(), BTreeMap::new());
        for key in store.keys(FOLDER)? {
            if key.ends_with(".jsonl") && !key.contains("/.") {
                let chain = chain_of(&key).to_owned();
                first_keys.entry(chain.clone()).or_insert_with(|| key.clone());
                last_keys.insert(chain, key);
            }
        }
        let (mut named, mut is_signed) = (self.dataset.clone(), false);
        for_each_record(store, last_keys.into_values().collect(), |record| {
            is_signed |= record.key.is_some();
            named = named.take().or(record.dataset);
        })?;
        if is_signed {
            mark_signed(store)?;
        }
        let Some(id) = named else {
            let chains = first_keys.into_keys().chain(self.nameless_chain.clone());
            return Identity::new(chains.collect());
        };
        let mut inherited = BTreeSet::new();
        if id.has_inherited() {
            for_each_record(store, first_keys.into_values().collect(), |record| {
                inherited.extend((record.format == 1).then_some(record.writer));
            })?;
        }
        Ok(Identity::recovered(id, inherited))
    }
}

/// Hands `take` the records at `keys`. A damaged one is skipped, and left to `dataset verify`.
fn for_each_record(
    store: &Store,
    keys: Vec<String>,
    mut take: impl FnMut(ManifestRecord),
) -> Result<()> {
    for keys in keys.chunks(READ_AT_ONCE) {
        let texts = store.read_many(keys)?.into_iter().flatten();
        texts.flat_map(|text| ManifestRecord::parse(&text)).for_each(&mut take);
    }
    Ok(())
}

/// Refuses a writer without a key if the dataset is marked as signed. The records of a dataset that
/// has no ID yet are only examined by [`AdmissionRequest::admit`].
pub fn refuse_if_signed(store: &Store) -> Result<()> {
    if store.exists(SIGNED_KEY)? {
        bail!(WriterRefusal::Unsigned(store.describe("")));
    }
    Ok(())
}

/// Marks the dataset so that writers without a key are refused. This must be done before a signed
/// record is published.
pub fn mark_signed(store: &Store) -> Result<()> {
    if !store.exists(SIGNED_KEY)? {
        store.create(SIGNED_KEY, b"Writers of this dataset need --sign-key.\n")?;
    }
    Ok(())
}
