//! Which files of a day are to be merged, as far as the manifest can tell.

use anyhow::Result;
use jiff::civil::Date;

use super::merge::MAX_FILE_SIZE;
use crate::dataset::manifest::{
    Chain, ChainHead, FileListing, Finding, FindingKind, Inventory, RecordedFile, Sha256,
    WriterCommand,
};
use crate::storage::StoreEntry;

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
}

impl DayMergePlan {
    pub fn new(
        inventory: &Inventory,
        day: Date,
        current: &[FileListing],
        dedupe: bool,
    ) -> Result<Self> {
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
            } else if file.rows > 0 && (dedupe || file.size < SMALL_FILE) {
                let compaction = (stored.record.command == WriterCommand::Compact)
                    .then_some((stored.sha256, stored.record.has_deduped()));
                plan.inputs.push(MergeInput { entry, file: (*file).clone(), compaction });
            }
        }
        Ok(plan)
    }
}

/// Whether merging would give anything but the same files again.
pub fn is_worthwhile(inputs: &[&MergeInput], dedupe: bool) -> bool {
    let Some(first) = inputs.first() else { return false };
    match first.compaction {
        Some((_, was_deduped))
            if inputs.iter().all(|input| input.compaction == first.compaction) =>
        {
            dedupe && !was_deduped
        }
        _ => dedupe || inputs.len() > 1,
    }
}
