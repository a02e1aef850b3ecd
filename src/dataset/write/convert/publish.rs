//! Publishes what a record has committed. Any run can do that for any other, and more than once.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, bail};

use super::run_folder::{self, staged_key};
use crate::dataset::converted::{ConvertRecord, FORMAT, NumberedRecords, record_key};
use crate::dataset::manifest::was_removed;
use crate::dataset::{FileName, day_index};
use crate::storage::{STAGING, Store};
use crate::sys::failpoint;

/// An uploaded file waits for its record for minutes at most. Older ones are from a dead run.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Publishes a record that this run has just saved.
pub fn own(store: &Store, number: u64, record: &ConvertRecord) -> Result<()> {
    publish_manifest_record(store, record)?;
    failpoint::reach("manifest-published");
    store.in_parallel(&record.files, |name| {
        publish_file(store, number, record, name)?;
        failpoint::reach("file-published");
        Ok(())
    })?;
    Ok(())
}

/// Publishes what is left of other runs' records, and deletes the uploads that no record names.
/// The records must have been read before, so that the listing here has all their staged files.
pub fn others(store: &Store, records: &NumberedRecords) -> Result<()> {
    let mut listing = store.list(STAGING)?;
    listing.retain(|entry| run_folder::contains_key(&entry.key));
    let staged: HashSet<&str> = listing.iter().map(|entry| entry.key.as_str()).collect();
    let runs_with_folder: HashSet<&str> =
        staged.iter().filter_map(|key| key.split('/').nth(1)).collect();
    // A run publishes one commit before it saves the next, so only its last can be unfinished.
    let last_of_run: HashMap<&str, u64> =
        records.iter().map(|(number, record)| (record.run.as_str(), *number)).collect();

    for (&number, record) in records {
        let is_last = last_of_run[record.run.as_str()] == number;
        // Under format 1, old days were removed without a trace. A missing file shows a loss only
        // if its run did not live to remove its folder.
        let must_be_whole =
            is_last && (record.format == FORMAT || runs_with_folder.contains(record.run.as_str()));
        if is_last {
            publish_manifest_record(store, record)?;
        }
        store.in_parallel(&record.files, |name| {
            let key = staged_key(&record.run, name);
            let is_staged = staged.contains(key.as_str());
            if is_staged && was_removed(store, name)? {
                // It had been published, and a crash has left its staged name behind.
                store.discard(&key)?;
            } else if is_staged || must_be_whole && !store.exists(name.as_str())? {
                publish_file(store, number, record, name)?;
            } else if record.format != FORMAT
                && records.keys().next_back() == Some(&number)
                && !store.exists(name.as_str())?
                && !was_removed(store, name)?
            {
                tracing::warn!(
                    "{} was committed by an earlier release, and is missing. Unless it was removed \
                     on purpose, remove {} and its other files to convert their events again",
                    store.describe(name.as_str()),
                    store.describe(&record_key(number))
                );
            }
            Ok(())
        })?;
    }

    if store.local_staging()?.is_none() {
        for entry in &listing {
            let age = store.modified(entry).and_then(|written| written.elapsed().ok());
            if age.is_some_and(|age| age > ABANDONED_AFTER) {
                store.discard(&entry.key)?;
            }
        }
    }
    Ok(())
}

fn publish_manifest_record(store: &Store, record: &ConvertRecord) -> Result<()> {
    if let Some(manifest) = &record.manifest {
        day_index::create_record(store, manifest.key.as_str(), manifest.text.as_bytes())?;
    }
    Ok(())
}

fn publish_file(store: &Store, number: u64, record: &ConvertRecord, name: &FileName) -> Result<()> {
    let staged = staged_key(&record.run, name);
    let Err(error) = store.rename(&staged, name.as_str()) else { return Ok(()) };
    if store.exists(&staged)? || store.exists(name.as_str())? {
        return Err(error);
    }
    if !was_removed(store, name)? {
        bail!(
            "{} was committed, but is missing, and is not staged as {} either. Restore it, or \
             remove {} and its other files, after which their events are converted again",
            store.describe(name.as_str()),
            store.describe(&staged),
            store.describe(&record_key(number))
        );
    }
    Ok(())
}
