//! Which files of a day are to be merged: the small ones, and those that lack aids.

use std::ops::Range;

use anyhow::Result;
use bytes::Bytes;
use jiff::civil::Date;

use super::merge::MAX_FILE_SIZE;
use crate::dataset::manifest::{
    Chain, ChainHead, FileListing, Finding, FindingKind, Inventory, RecordedFile, Sha256,
    WriterCommand,
};
use crate::parquet::{Footer, RandomAccess, StorageError};
use crate::storage::{Store, StoreEntry};

const SMALL_FILE: u64 = MAX_FILE_SIZE / 2;

pub struct DayMergePlan {
    pub day: Date,
    /// The head of the day's chain. The plan is valid for as long as that stays the same.
    pub head: ChainHead,
    pub inputs: Vec<MergeInput>,
    /// Why some of the day's files are left alone.
    pub findings: Vec<Finding>,
}

pub struct MergeInput {
    pub entry: StoreEntry,
    pub file: RecordedFile,
    /// The record of the compaction that wrote it, and whether that had `--dedupe`.
    compaction: Option<(Sha256, bool)>,
    /// Whether an earlier release has written it. That is looked up only where it decides.
    lacks_aids: bool,
}

impl DayMergePlan {
    pub fn new(inventory: &Inventory, day: Date, current: &[FileListing]) -> Result<Self> {
        let head = inventory.day_chain(day).map(Chain::head).unwrap_or_default();
        let mut plan = Self { day, head, inputs: Vec::new(), findings: Vec::new() };
        for listing in current {
            let FileListing { file, stored, .. } = listing;
            let key = file.path.as_str();
            // Its writer could publish it a second time after a crash.
            if inventory.may_be_in_flight(listing) {
                continue;
            }
            let Some(entry) = inventory.find(key)? else {
                plan.findings.extend(Finding::unless_same(file, None));
                continue;
            };
            if let Some(finding) = stored.trust_finding() {
                let message = format!("its record {}: {}", finding.path, finding.message);
                plan.findings.push(Finding::new(finding.kind, key, message));
            } else if stored.is_disowned || inventory.contradictions.contains_key(key) {
                let message = format!("another record contradicts its record {}", stored.entry.key);
                plan.findings.push(Finding::new(FindingKind::BrokenChain, key, message));
            } else if file.rows > 0 {
                let compaction = (stored.record.command == WriterCommand::Compact)
                    .then_some((stored.sha256, stored.record.has_deduped()));
                plan.inputs.push(MergeInput {
                    entry,
                    file: (*file).clone(),
                    compaction,
                    lacks_aids: false,
                });
            }
        }
        Ok(plan)
    }
}

/// Leaves out the large files of all `plans`, unless they lack aids or `dedupe` needs them.
pub fn choose_inputs(store: &Store, plans: &mut [DayMergePlan], dedupe: bool) -> Result<()> {
    let is_merged = |input: &MergeInput| dedupe || input.file.size < SMALL_FILE;
    let mut in_question = Vec::new();
    for DayMergePlan { inputs, .. } in &mut *plans {
        let merges =
            is_worthwhile(&Vec::from_iter(inputs.iter().filter(|it| is_merged(it))), dedupe);
        in_question.extend(inputs.iter_mut().filter(|input| !(merges && is_merged(input))));
    }
    // `verify` is the one to tell of a footer that cannot be read.
    let lacks_aids = |input: &&mut MergeInput| {
        let footer = Footer::read(&InStore(store, input));
        Ok(footer.is_ok_and(|footer| footer.is_as_written() && !footer.has_current_aids()))
    };
    let verdicts = store.in_parallel(&in_question, lacks_aids)?;
    in_question.into_iter().zip(verdicts).for_each(|(input, lacks)| input.lacks_aids = lacks);
    plans
        .iter_mut()
        .for_each(|plan| plan.inputs.retain(|input| is_merged(input) || input.lacks_aids));
    Ok(())
}

struct InStore<'a>(&'a Store, &'a MergeInput);

impl RandomAccess for InStore<'_> {
    fn size(&self) -> u64 {
        self.1.file.size
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes, StorageError> {
        self.0.read_part(&self.1.entry, range).map_err(StorageError)
    }
}

/// Whether merging would give anything but the same files again.
pub fn is_worthwhile(inputs: &[&MergeInput], dedupe: bool) -> bool {
    let Some(first) = inputs.first() else { return false };
    match first.compaction {
        _ if inputs.iter().any(|input| input.lacks_aids) => true,
        Some((_, was_deduped))
            if inputs.iter().all(|input| input.compaction == first.compaction) =>
        {
            dedupe && !was_deduped
        }
        _ => dedupe || inputs.len() > 1,
    }
}
