//! `dataset compact`. [`crate::dataset::manifest`]'s `day.rs` lists the steps of one compaction.

mod finish;
mod merge;
mod partial;
mod plan;
mod repeats;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indicatif::DecimalBytes;
use jiff::civil::Date;

use self::merge::Merge;
use self::partial::PartialFiles;
use self::plan::{DayMergePlan, MergeInput, choose_inputs, is_worthwhile};
use super::day_editor::{
    DayChanged, DayEditor, MAX_ROUNDS, all_days, fault_of, has_moved_on, warn_unless_exclusive,
};
use super::file_copy::FileCopy;
use super::{Author, TimeBounds, open, print, warn_of};
use crate::dataset::day_of_key;
use crate::dataset::manifest::{
    Chain, DatasetSnapshot, Finding, Inventory, ManifestHistory, ManifestRecord, PublicKey,
    ReplacedFile, SigningKey, WriterCommand,
};
use crate::parquet::RandomAccess;
use crate::storage::Store;
use crate::sys::exit::Done;
use crate::sys::failpoint;
use crate::sys::plural::counted;

/// How many inputs are fetched side by side.
const FETCHED_AT_ONCE: usize = 32;

pub struct CompactConfig {
    pub key: Option<SigningKey>,
    /// The keys to check signatures with. If there are none, signatures are not checked.
    pub trusted: Vec<PublicKey>,
    pub period: TimeBounds,
    pub dedupe: bool,
    pub dry_run: bool,
}

/// The work that one snapshot of the dataset calls for.
#[derive(Default)]
struct Round<'a> {
    /// `None` in a dry run.
    author: Option<Author<'a>>,
    plans: Vec<DayMergePlan>,
    findings: Vec<Finding>,
    /// The days that have changed since the snapshot, and must be planned again.
    again: BTreeSet<Date>,
}

impl CompactConfig {
    pub fn run(&self, location: &Path) -> Result<Done> {
        let store = open(location)?;
        let partial = PartialFiles::default();
        if !self.dry_run {
            partial.remove_on_interrupt()?;
            warn_unless_exclusive(&store)?;
        }
        let (mut findings, mut merged_days) = (Vec::new(), 0);
        let mut only_days = None;
        for _ in 0..MAX_ROUNDS {
            let mut round = self.plan_round(&store, only_days.as_ref())?;
            findings.append(&mut round.findings);
            for mut plan in round.plans {
                let merged = self.carry_out(&store, round.author.as_ref(), &mut plan, &partial);
                partial.remove();
                match merged {
                    Ok(has_merged) => {
                        merged_days += usize::from(has_merged);
                        findings.append(&mut plan.findings);
                    }
                    Err(error) if error.is::<DayChanged>() => drop(round.again.insert(plan.day)),
                    Err(error) => return Err(error.context(format!("cannot compact {}", plan.day))),
                }
            }
            if round.again.is_empty() {
                if merged_days == 0 {
                    tracing::info!("no day has files to merge");
                }
                findings.sort();
                findings.dedup();
                return Ok(warn_of(&findings, "left alone"));
            }
            only_days = Some(round.again);
        }
        bail!(DayChanged)
    }

    /// Finishes what was cut short, and plans the rest. The history is freed before any merge.
    fn plan_round(&self, store: &Store, only_days: Option<&BTreeSet<Date>>) -> Result<Round<'_>> {
        let wants_day =
            |day| self.period.has_day(day) && only_days.is_none_or(|days| days.contains(&day));
        let snapshot =
            DatasetSnapshot::take(store, &self.trusted, wants_day, ManifestHistory::default())?;
        let inventory = Inventory::new(store, &snapshot);
        let mut round = Round::default();
        if !self.dry_run {
            round.author = Some(Author::admit(&inventory, self.key.as_ref())?);
            partial::remove_abandoned(&inventory)?;
        }
        let in_a_day =
            inventory.unlisted().into_iter().filter(|file| day_of_key(&file.key).is_some());
        round.findings.extend(in_a_day.map(|file| Finding::unlisted(&file.key)));

        let current = inventory.current_by_day();
        for day in all_days(&inventory).into_iter().filter(|&day| wants_day(day)) {
            if let Some(chain) = inventory.day_chain(day) {
                match self.finish_earlier(&inventory, round.author.as_ref(), day, chain) {
                    Ok(None) => {}
                    Ok(Some(mut findings)) => {
                        round.findings.append(&mut findings);
                        continue;
                    }
                    Err(error) if error.is::<DayChanged>() => {
                        round.again.insert(day);
                        continue;
                    }
                    Err(error) => return Err(error.context(format!("cannot compact {day}"))),
                }
            }
            let files = current.get(&day).map_or(&[][..], Vec::as_slice);
            round.plans.push(DayMergePlan::new(&inventory, day, files)?);
        }
        choose_inputs(store, &mut round.plans, self.dedupe)?;
        Ok(round)
    }

    /// Finishes the day's earlier compaction, if one was cut short. Returns `None` if the day is
    /// ready for a new one, or else the reasons to leave it alone. Fails with [`DayChanged`] if the
    /// day must be planned again, as it must after its compaction was finished.
    fn finish_earlier(
        &self,
        inventory: &Inventory,
        author: Option<&Author>,
        day: Date,
        chain: &Chain,
    ) -> Result<Option<Vec<Finding>>> {
        let unless_moved_on = |findings| {
            // A chain that cannot be read has not moved on.
            ensure!(
                !has_moved_on(inventory.store, day, &chain.head()).unwrap_or(false),
                DayChanged
            );
            Ok(Some(findings))
        };
        if let Some(fault) = fault_of(chain) {
            return unless_moved_on(vec![fault]);
        }
        let Some(last) = chain.records.last() else { return Ok(None) };
        if last.record.closes && finish::leftovers(inventory, chain).is_empty() {
            return Ok(None);
        }
        if last.record.command == WriterCommand::Prune && !last.record.closes {
            tracing::info!("{day} is being pruned");
            return Ok(Some(Vec::new()));
        }
        let Some(author) = author else {
            print(&format!("{day}: would finish an earlier compaction\n"))?;
            return Ok(Some(Vec::new()));
        };
        let mut editor = DayEditor::new(author, day, chain.head(), &last.entry.key)?;
        let resumed = finish::resume(&mut editor, inventory, chain, &last.record);
        let obstacles = editor.detect_race(resumed)?;
        if obstacles.is_empty() {
            print(&format!("{day}: finished an earlier compaction\n"))?;
        }
        unless_moved_on(obstacles)
    }

    /// Compacts one day. Returns whether files were merged, or would be in a dry run.
    fn carry_out(
        &self,
        store: &Store,
        author: Option<&Author>,
        plan: &mut DayMergePlan,
        partial: &PartialFiles,
    ) -> Result<bool> {
        let DayMergePlan { day, head, inputs, findings } = plan;
        let mut merge = Merge::new();
        let mut sound = Vec::new();
        if is_worthwhile(&inputs.iter().collect::<Vec<_>>(), self.dedupe) {
            sound = self.read_inputs(store, inputs, &mut merge, findings)?;
        }
        // A file that another compaction has just replaced is no finding.
        if !findings.is_empty() && has_moved_on(store, *day, head)? {
            bail!(DayChanged);
        }
        if !is_worthwhile(&sound, self.dedupe) {
            return Ok(false);
        }
        let size = DecimalBytes(sound.iter().map(|input| input.file.size).sum());
        let before = format!("{} ({size})", counted(sound.len(), "file"));
        let Some(author) = author else {
            return print(&format!("{day}: would merge {before}\n")).map(|()| true);
        };

        let mut editor = DayEditor::new(author, *day, head.clone(), &sound[0].entry.key)?;
        let record = self.stage(&editor, merge, &sound, partial)?;
        failpoint::reach("compact-files-staged");
        partial.save_record(&mut editor, record.clone())?;
        failpoint::reach("compact-recorded");
        let finished = finish::complete(&mut editor, &record);
        match editor.detect_race(finished) {
            // Whoever adds the next record has finished this one's work, or made it void.
            Err(error) if error.is::<DayChanged>() => {}
            finished => finished?,
        }

        let size = DecimalBytes(record.added.iter().map(|file| file.size).sum());
        let events = counted(record.added.iter().map(|file| file.rows).sum::<u64>(), "event");
        let dropped = record.duplicates.filter(|&count| count > 0 || self.dedupe);
        let dropped = dropped.map(|count| format!(", dropped {}", counted(count, "duplicate")));
        let (count, dropped) = (record.added.len(), dropped.unwrap_or_default());
        print(&format!("{day}: merged {before} into {count} ({size}), {events}{dropped}\n"))?;
        Ok(true)
    }

    /// Feeds `merge` the inputs that are as their records say, and returns those.
    fn read_inputs<'a>(
        &self,
        store: &Store,
        inputs: &'a [MergeInput],
        merge: &mut Merge,
        findings: &mut Vec<Finding>,
    ) -> Result<Vec<&'a MergeInput>> {
        let mut sound = Vec::new();
        for inputs in inputs.chunks(FETCHED_AT_ONCE) {
            let copies = store.in_parallel(inputs, |input| FileCopy::fetch(store, &input.entry))?;
            for (input, copy) in inputs.iter().zip(copies) {
                let found = copy.as_ref().map(|(copy, sha256)| (copy.size(), *sha256));
                if let Some(finding) = Finding::unless_same(&input.file, found) {
                    findings.push(finding);
                    continue;
                }
                if let Some((copy, _)) = copy.filter(|_| !self.dry_run) {
                    let name = store.describe(&input.entry.key);
                    let rows = merge.add(copy).with_context(|| format!("cannot merge {name}"))?;
                    ensure!(rows == input.file.rows, "{name} has other rows than its record says");
                }
                sound.push(input);
            }
        }
        Ok(sound)
    }

    /// Writes the new files to where any later run can find them, and returns their record.
    fn stage(
        &self,
        editor: &DayEditor,
        merge: Merge,
        inputs: &[&MergeInput],
        partial: &PartialFiles,
    ) -> Result<ManifestRecord> {
        let folder = partial.create_folder(editor.writable.clone())?;
        let mode = editor.store.mode_of(&inputs[0].entry.key);
        let merged = merge.write(&folder, mode, self.dedupe)?;
        ensure!(
            merged.files.iter().all(|file| file.path.day() == Some(editor.day)),
            "its files hold events of other days"
        );
        for file in &merged.files {
            partial.stage(&editor.writable, &merged.path(&file.path), &file.path)?;
        }
        let replaced = |MergeInput { file, .. }: &&MergeInput| ReplacedFile {
            path: file.path.clone(),
            sha256: file.sha256,
            rows: file.rows,
        };
        Ok(ManifestRecord {
            opens: true,
            added: merged.files,
            replaced: inputs.iter().map(replaced).collect(),
            duplicates: Some(merged.duplicates),
            dedupe: self.dedupe,
            ..editor.next_record(WriterCommand::Compact)
        })
    }
}
