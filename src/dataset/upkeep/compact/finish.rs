//! The steps of a compaction after its record, for its own process or for a later one.
//!
//! A store's word that it has copied a file is not enough to delete on. No file is removed until
//! those that have its rows have been read back whole from their final places.

use std::collections::HashSet;
use std::io;

use anyhow::{Result, bail};

use crate::dataset::manifest::hash_file;
use crate::dataset::manifest::{
    Chain, FileFate, Finding, Inventory, ManifestRecord, RecordedFile, Sha256, WriterCommand,
};
use crate::dataset::upkeep::day_editor::{DayEditor, staged_key};
use crate::storage::Store;
use crate::sys::failpoint;

/// Finishes the compaction that this process has just recorded.
pub fn complete(editor: &mut DayEditor, compaction: &ManifestRecord) -> Result<()> {
    publish(editor, &compaction.added)?;
    if let Some(finding) = check_in_place(editor.root, &compaction.added)?.first() {
        let outcome = match cancel(editor, compaction)?.is_empty() {
            true => "the compaction is cancelled, and the old files stay",
            false => "no old file was removed",
        };
        bail!("a merged file has not arrived whole ({finding}); {outcome}");
    }
    let keys: Vec<_> = compaction.replaced.iter().map(|file| file.path.as_str()).collect();
    editor.remove_and_close(WriterCommand::Compact, &keys)
}

fn publish(editor: &DayEditor, files: &[RecordedFile]) -> Result<()> {
    for file in files {
        editor.store.rename(&staged_key(&file.path), file.path.as_str())?;
        failpoint::reach("compact-file-published");
    }
    Ok(())
}

/// The files of a day that its compactions have done with, but which are still there.
pub fn leftovers<'a>(inventory: &Inventory<'a>, chain: &'a Chain) -> Vec<&'a str> {
    let records = chain.records.iter().map(|stored| &stored.record);
    let named = records.flat_map(|record| {
        record
            .replaced
            .iter()
            .map(|file| &file.path)
            .chain(record.added.iter().map(|file| &file.path))
    });
    let is_left = |key: &&str| {
        inventory.snapshot.files.contains_key(*key)
            && matches!(inventory.fates.get(key), Some(FileFate::Replaced | FileFate::NotInEffect))
    };
    named.map(|name| name.as_str()).filter(is_left).collect::<HashSet<_>>().into_iter().collect()
}

/// The size and hash of the object `key`, if there is one.
fn hash_of(root: &Store, key: &str) -> Result<Option<(u64, Sha256)>> {
    match root.find(key)? {
        Some(entry) => hash_file(root, &entry, &mut io::sink()),
        None => Ok(None),
    }
}

/// What is wrong with the object `key`, if it should hold `file`.
fn check(root: &Store, key: &str, file: &RecordedFile) -> Result<Option<Finding>> {
    Ok(Finding::unless_same(file, hash_of(root, key)?))
}

fn check_in_place(root: &Store, files: &[RecordedFile]) -> Result<Vec<Finding>> {
    let checked = root.in_parallel(files, |file| check(root, file.path.as_str(), file))?;
    Ok(checked.into_iter().flatten().collect())
}

/// The files that hold the rows of all that the day's compactions have replaced or made void.
fn successors(inventory: &Inventory, chain: &Chain, last: &ManifestRecord) -> Vec<RecordedFile> {
    let records = chain.records.iter().map(|stored| &stored.record);
    let named = records.flat_map(|record| {
        let added = record.added.iter().map(|file| &file.path);
        added.chain(record.replaced.iter().map(|file| &file.path))
    });
    let mut keys: HashSet<_> = named.map(|name| name.as_str()).collect();
    keys.retain(|key| !inventory.fates.contains_key(key));
    for name in last.removed().chain(last.added.iter().map(|file| &file.path)) {
        keys.remove(name.as_str());
    }
    let listed = keys.iter().filter_map(|key| Some(inventory.listed.get(key)?.file));
    listed.chain(&last.added).cloned().collect()
}

/// Takes a day's unfinished compaction further. Returns what stands in the way.
pub fn resume(
    editor: &mut DayEditor,
    inventory: &Inventory,
    chain: &Chain,
) -> Result<Vec<Finding>> {
    let root = editor.root;
    let Some(last) = chain.records.last().map(|stored| &stored.record) else {
        return Ok(Vec::new());
    };
    let mut is_lost = false;
    for file in &last.added {
        // In this order, because another process may publish it in between.
        let is_staged = check(root, &staged_key(&file.path), file)?.is_none();
        let is_published = root.find(file.path.as_str())?.is_some();
        if is_published && let Some(finding) = check(root, file.path.as_str(), file)? {
            return Ok(vec![finding]);
        }
        is_lost |= !is_staged && !is_published;
    }
    if is_lost {
        return cancel(editor, last);
    }
    publish(editor, &last.added)?;
    let damaged = check_in_place(root, &successors(inventory, chain, last))?;
    if !damaged.is_empty() {
        return Ok(damaged);
    }

    let mut keys = leftovers(inventory, chain);
    keys.retain(|key| last.added.iter().all(|file| file.path.as_str() != *key));
    keys.extend(last.replaced.iter().map(|file| file.path.as_str()));
    keys.sort_unstable();
    keys.dedup();
    // To remove a file that was changed would remove the evidence.
    let changed = root.in_parallel(&keys, |key| match inventory.listed.get(key) {
        Some(listing) => check(root, key, listing.file),
        None => Ok(None),
    })?;
    let changed: Vec<_> = changed.into_iter().flatten().filter(Finding::is_change).collect();
    if changed.is_empty() {
        editor.remove_and_close(WriterCommand::Compact, &keys)?;
    }
    Ok(changed)
}

/// A staged file can be lost to a lifecycle rule. The inputs then stay, if they are all whole.
fn cancel(editor: &mut DayEditor, compaction: &ManifestRecord) -> Result<Vec<Finding>> {
    for input in &compaction.replaced {
        if hash_of(editor.root, input.path.as_str())?.is_none_or(|(_, hash)| hash != input.sha256) {
            return check_in_place(editor.root, &compaction.added);
        }
    }
    editor
        .append(ManifestRecord { cancels: true, ..editor.next_record(WriterCommand::Compact) })?;
    failpoint::reach("compact-cancelled");
    for file in &compaction.added {
        editor.store.delete(&staged_key(&file.path))?;
    }
    let keys: Vec<_> = compaction.added.iter().map(|file| file.path.as_str()).collect();
    editor.remove_and_close(WriterCommand::Compact, &keys).map(|()| Vec::new())
}
