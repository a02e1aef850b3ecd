//! The steps of a compaction after its record, for its own process or for a later one.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use anyhow::Result;

use crate::dataset::manifest::{
    Chain, Command, Fate, Finding, Inventory, ListedFile, Record, Root,
};
use crate::dataset::store::STAGING;
use crate::run::dataset::day_editor::{DayEditor, STAGED_PREFIX, staged_key};
use crate::sys::failpoint;

/// No compaction of one day takes this long. If one does, it is cancelled, and loses nothing.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

pub fn publish(editor: &DayEditor, files: &[ListedFile]) -> Result<()> {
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
            && matches!(inventory.fates.get(key), Some(Fate::Replaced | Fate::NotInEffect))
    };
    named.map(|name| name.as_str()).filter(is_left).collect::<HashSet<_>>().into_iter().collect()
}

/// What is wrong with the object `key`, if it should hold `file`.
fn check(root: &Root, key: &str, file: &ListedFile) -> Result<Option<Finding>> {
    let found = match root.find(key)? {
        Some(entry) => root.hash(&entry, &mut io::sink())?,
        None => None,
    };
    Ok(Finding::unless_same(file, found))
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
        editor.remove_and_close(Command::Compact, &keys)?;
    }
    Ok(changed)
}

/// A staged file can be lost to a lifecycle rule. The inputs then stay, if they are all there.
fn cancel(editor: &mut DayEditor, compaction: &Record) -> Result<Vec<Finding>> {
    for input in &compaction.replaced {
        if editor.root.find(input.path.as_str())?.is_none() {
            let mut missing = Vec::new();
            for file in &compaction.added {
                missing.extend(check(editor.root, file.path.as_str(), file)?);
            }
            return Ok(missing);
        }
    }
    editor.append(Record { cancels: true, ..editor.next_record(Command::Compact) })?;
    failpoint::reach("compact-cancelled");
    for file in &compaction.added {
        editor.store.delete(&staged_key(&file.path))?;
    }
    let keys: Vec<_> = compaction.added.iter().map(|file| file.path.as_str()).collect();
    editor.remove_and_close(Command::Compact, &keys).map(|()| Vec::new())
}

/// Removes what compactions staged that died before their records.
pub fn remove_abandoned(inventory: &Inventory) -> Result<()> {
    let root = inventory.root;
    let days = inventory.snapshot.history.chains.values().filter(|chain| chain.is_of_a_day());
    let waiting = days.filter_map(|chain| chain.records.last()).flat_map(|last| &last.record.added);
    let waiting: HashSet<_> = waiting.map(|file| staged_key(&file.path)).collect();
    for entry in root.list_level(STAGING)?.0 {
        let age = root.modified(&entry).and_then(|time| time.elapsed().ok());
        if entry.key.starts_with(&format!("{STAGING}/{STAGED_PREFIX}"))
            && age.is_some_and(|age| age > ABANDONED_AFTER)
            && !waiting.contains(&entry.key)
        {
            root.store(&entry.key)?.delete(&entry.key)?;
        }
    }
    Ok(())
}
