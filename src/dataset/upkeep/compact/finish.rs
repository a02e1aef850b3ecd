//! The steps of a compaction after its record, for its own process or for a later one.
//!
//! A store may report a copy as done that is not whole. So no file is removed until the files that
//! have its rows have been read back from their final places.

use std::collections::HashSet;

use anyhow::{Result, bail};

use crate::dataset::manifest::{
    Chain, FileFate, Finding, Inventory, ManifestRecord, RecordedFile, WriterCommand, hash_at,
};
use crate::dataset::upkeep::day_editor::{DayEditor, staged_key};
use crate::storage::Store;
use crate::sys::failpoint;

/// Finishes the compaction that this process has just recorded.
pub fn complete(editor: &mut DayEditor, compaction: &ManifestRecord) -> Result<()> {
    publish(editor, &compaction.added)?;
    if let Some(finding) = check_in_place(editor.store, &compaction.added)?.first() {
        let outcome = match cancel(editor, compaction)?.is_empty() {
            true => "the compaction is cancelled, and the old files stay",
            false => "no old file was removed",
        };
        bail!("a merged file has not arrived whole ({finding}); {outcome}");
    }
    editor.remove_and_close(WriterCommand::Compact, &Vec::from_iter(compaction.replaced_keys()))
}

fn publish(editor: &DayEditor, files: &[RecordedFile]) -> Result<()> {
    for file in files {
        editor.writable.rename(&staged_key(&file.path), file.path.as_str())?;
        failpoint::reach("compact-file-published");
    }
    Ok(())
}

/// The keys of all files that a day's compactions have added or replaced.
fn compacted_keys(chain: &Chain) -> HashSet<&str> {
    let records = chain.records.iter().map(|stored| &stored.record);
    records.flat_map(|record| record.added_keys().chain(record.replaced_keys())).collect()
}

/// The files of a day that its compactions have replaced or made void, but which are still there.
pub fn leftovers<'a>(inventory: &Inventory<'a>, chain: &'a Chain) -> Vec<&'a str> {
    let is_left = |key: &&str| {
        inventory.snapshot.files.contains_key(*key)
            && matches!(inventory.fates.get(key), Some(FileFate::Replaced | FileFate::NotInEffect))
    };
    compacted_keys(chain).into_iter().filter(is_left).collect()
}

/// What is wrong with the object `key`, if it should hold `file`.
fn check(store: &Store, key: &str, file: &RecordedFile) -> Result<Option<Finding>> {
    Ok(Finding::unless_same(file, hash_at(store, key)?))
}

fn check_in_place(store: &Store, files: &[RecordedFile]) -> Result<Vec<Finding>> {
    let checked = store.in_parallel(files, |file| check(store, file.path.as_str(), file))?;
    Ok(checked.into_iter().flatten().collect())
}

/// The files that hold the rows of all that the day's compactions have replaced or made void.
fn successors(inventory: &Inventory, chain: &Chain, last: &ManifestRecord) -> Vec<RecordedFile> {
    let mut keys = compacted_keys(chain);
    keys.retain(|key| !inventory.fates.contains_key(key));
    for name in last.removed().chain(last.added.iter().map(|file| &file.path)) {
        keys.remove(name.as_str());
    }
    let listed = keys.iter().filter_map(|key| Some(inventory.listed.get(key)?.file));
    listed.chain(&last.added).cloned().collect()
}

/// Continues a day's unfinished compaction from `last`, the last record of `chain`. Returns the
/// findings that keep it from being finished.
pub fn resume(
    editor: &mut DayEditor,
    inventory: &Inventory,
    chain: &Chain,
    last: &ManifestRecord,
) -> Result<Vec<Finding>> {
    let store = editor.store;
    let mut is_lost = false;
    for file in &last.added {
        // The staged name is checked first, because another process may publish the file in
        // between.
        let is_staged = check(store, &staged_key(&file.path), file)?.is_none();
        let is_published = store.find(file.path.as_str())?.is_some();
        if is_published && let Some(finding) = check(store, file.path.as_str(), file)? {
            return Ok(vec![finding]);
        }
        is_lost |= !is_staged && !is_published;
    }
    if is_lost {
        return cancel(editor, last);
    }
    publish(editor, &last.added)?;
    let damaged = check_in_place(store, &successors(inventory, chain, last))?;
    if !damaged.is_empty() {
        return Ok(damaged);
    }

    let mut keys = leftovers(inventory, chain);
    keys.retain(|key| last.added_keys().all(|added| added != *key));
    keys.extend(last.replaced_keys());
    keys.sort_unstable();
    keys.dedup();
    // To remove a file that was changed would remove the evidence.
    let changed = store.in_parallel(&keys, |key| match inventory.listed.get(key) {
        Some(listing) => check(store, key, listing.file),
        None => Ok(None),
    })?;
    let changed: Vec<_> = changed.into_iter().flatten().filter(Finding::is_change).collect();
    if changed.is_empty() {
        editor.remove_and_close(WriterCommand::Compact, &keys)?;
    }
    Ok(changed)
}

/// Cancels a compaction whose new file is lost, as to a lifecycle rule, so that its inputs stay. If
/// an input is not whole either, nothing is changed, and the faults of the new files are returned.
fn cancel(editor: &mut DayEditor, compaction: &ManifestRecord) -> Result<Vec<Finding>> {
    for input in &compaction.replaced {
        if hash_at(editor.store, input.path.as_str())?.is_none_or(|(_, hash)| hash != input.sha256)
        {
            return check_in_place(editor.store, &compaction.added);
        }
    }
    editor
        .append(ManifestRecord { cancels: true, ..editor.next_record(WriterCommand::Compact) })?;
    failpoint::reach("compact-cancelled");
    for file in &compaction.added {
        editor.writable.delete(&staged_key(&file.path))?;
    }
    let keys: Vec<_> = compaction.added_keys().collect();
    editor.remove_and_close(WriterCommand::Compact, &keys).map(|()| Vec::new())
}
