//! Gives each output its commit record, also when outputs were added, removed, renamed or swapped.
//!
//! A record has two parts that may go different ways: the position, which follows the destination,
//! and the writer with its waiting files, which follows the dataset.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use super::location::{STDOUT, canonical, without_query};
use super::succession::{Former, Wanted, predecessors};
use crate::dataset::write::refuse_to_forget;
use crate::input::spool::Spool;
use crate::state::{CommitRecord, State};

/// Whether an output has been started with this record.
pub fn has_run(record: &CommitRecord) -> bool {
    record.destination.is_some() || !record.positions.is_empty()
}

/// Returns a state for each of `wanted`.
pub fn assign_states(
    root: &Arc<State>,
    wanted: &[Wanted],
    take_over: Option<&str>,
    abandon: &[String],
) -> Result<Vec<Arc<State>>> {
    if let Some(name) = take_over.filter(|_| wanted[0].name.is_some()) {
        let is_configured = wanted.iter().any(|output| output.name == take_over);
        ensure!(is_configured, "--take-over {name}: the config has no output of that name");
    }
    let formers = former_outputs(root)?;
    let predecessors = predecessors(&formers, wanted, take_over, root.root())?;
    let has_spooled = Spool::has_segments(root)?;

    // When `--config` comes or goes, a position that nobody takes over is most likely a mistake.
    let is_config_change = formers.iter().any(|it| it.name.is_some() != wanted[0].name.is_some());
    let has_position = has_spooled || formers.iter().any(|it| !it.record.positions.is_empty());
    if is_config_change && has_position && predecessors.iter().all(Option::is_none) {
        return Err(unclear_succession(root, &formers));
    }

    let mut change = OutputsChange {
        root,
        writers: writers(root, &formers, wanted, &predecessors),
        is_first_start: !has_spooled && !formers.iter().any(|it| has_run(&it.record)),
        formers: &formers,
        wanted,
        predecessors,
        messages: Vec::new(),
    };
    change.check_removals(abandon)?;
    let mut changed = BTreeMap::new();
    for (index, output) in wanted.iter().enumerate() {
        changed.extend(change.new_record(index)?.map(|record| (output.name, record)));
    }
    change.save_left_positions()?;
    let states = save(root, wanted, changed)?;
    change.messages.iter().for_each(|message| tracing::warn!("{message}"));
    Ok(states)
}

fn former_outputs(root: &State) -> Result<Vec<Former>> {
    let Some(names) = root.record().outputs.clone() else {
        return Ok(vec![Former { name: None, record: root.record() }]);
    };
    let open =
        |name: String| Ok(Former { record: root.open_output(&name)?.record(), name: Some(name) });
    names.into_iter().map(open).collect()
}

/// For each of `wanted`, the index of the former output whose writer it gets. That is its
/// predecessor, unless a writer belongs to the dataset of another output.
fn writers(
    root: &State,
    formers: &[Former],
    wanted: &[Wanted],
    predecessors: &[Option<usize>],
) -> Vec<Option<usize>> {
    let fits = |former: usize, output: usize| {
        formers[former].writes_dataset_of(&wanted[output], root.root())
    };
    let own = predecessors.iter().enumerate();
    let mut writers = Vec::from_iter(own.map(|(output, own)| own.filter(|&own| fits(own, output))));
    for output in 0..wanted.len() {
        let mut free = (0..formers.len()).filter(|&former| !writers.contains(&Some(former)));
        writers[output] = writers[output].or(free.find(|&former| fits(former, output)));
    }
    for output in 0..wanted.len() {
        let own = predecessors[output].filter(|&own| !writers.contains(&Some(own)));
        writers[output] = writers[output].or(own);
    }
    writers
}

/// The way from the outputs of the last run to those of this one.
struct OutputsChange<'a> {
    root: &'a State,
    formers: &'a [Former],
    wanted: &'a [Wanted<'a>],
    /// For each of `wanted`, the index of the one among `formers` whose position it gets.
    predecessors: Vec<Option<usize>>,
    /// For each of `wanted`, the index of the one among `formers` whose writer it gets.
    writers: Vec<Option<usize>>,
    is_first_start: bool,
    /// What the user is told once the change has been saved.
    messages: Vec<String>,
}

impl OutputsChange<'_> {
    /// The logs of `tail` may still have what a destination has missed. The spool of `serve` is
    /// freed of it.
    fn remembers_destinations(&self) -> bool {
        self.root.record().command == "tail"
    }

    fn check_removals(&mut self, abandon: &[String]) -> Result<()> {
        for (index, former) in self.formers.iter().enumerate() {
            let old = describe(former.name.as_deref());
            if !self.writers.contains(&Some(index)) {
                refuse_to_forget(self.root.root(), &former.record, abandon)
                    .with_context(|| format!("cannot remove {old}"))?;
            }
            if former.name.is_some() && !self.predecessors.contains(&Some(index)) {
                self.messages
                    .push(format!("{old} was removed; what it had not delivered is given up"));
            }
        }
        Ok(())
    }

    /// The record of the wanted output with this index, or `None` if the one under its name is
    /// right.
    fn new_record(&mut self, index: usize) -> Result<Option<CommitRecord>> {
        let (output, formers) = (&self.wanted[index], self.formers);
        let namesake = formers.iter().position(|former| former.has_name_of(output));
        // A new destination under a known name goes on from there, even if another output does too.
        let source = self.predecessors[index].or(namesake);
        let mut record = match source {
            Some(source) => CommitRecord::clone(&formers[source].record),
            None => CommitRecord {
                starts_at_present: !self.is_first_start,
                ..CommitRecord::new(&self.root.record().command)?
            },
        };
        record = match self.writers[index] {
            Some(writer) => record.with_writer_of(&formers[writer].record),
            None => record.with_new_writer()?,
        };

        let name = describe(output.name);
        let left_at = self.former_location(index);
        if self.remembers_destinations()
            && record.destination.as_deref().map(canonical).as_ref() != Some(&left_at)
            && let Some(left) = self.root.former(&left_at)?
        {
            let place = without_query(output.location);
            self.messages.push(format!("{name} goes on from where {place} was left"));
            let destination = Some(output.location.to_owned());
            let left_behind = record.left_behind.clone();
            return Ok(Some(CommitRecord {
                destination,
                left_behind,
                ..left.with_writer_of(&record)
            }));
        }
        match source {
            Some(_) if source == namesake && self.writers[index] == source => return Ok(None),
            _ if self.is_first_start => {}
            Some(source) => {
                let old = describe(formers[source].name.as_deref());
                let is_own = Some(source) == namesake;
                self.messages
                    .extend((!is_own).then(|| format!("{name} takes over the position of {old}")));
            }
            None => self.messages.push(format!("{name} is new, and starts at the present")),
        }
        Ok(Some(record))
    }

    /// The location that a wanted output's destination had when it was last used. A dataset may
    /// have been moved since.
    fn former_location(&self, index: usize) -> String {
        let output = &self.wanted[index];
        let writer = self.writers[index].map(|writer| &self.formers[writer]);
        let writer = writer.filter(|writer| writer.writes_dataset_of(output, self.root.root()));
        canonical(writer.and_then(|it| it.record.dataset.as_deref()).unwrap_or(output.location))
    }

    /// This comes before the change is saved. If a crash keeps a destination in force after all,
    /// its own record counts, and this one is replaced when it is really left.
    fn save_left_positions(&self) -> Result<()> {
        let in_force = Vec::from_iter((0..self.wanted.len()).map(|it| self.former_location(it)));
        for Former { record, .. } in self.formers.iter().filter(|_| self.remembers_destinations()) {
            let Some(location) = record.destination.as_deref().map(canonical) else { continue };
            if location != STDOUT && !record.positions.is_empty() && !in_force.contains(&location) {
                self.root.save_former(&location, &record.with_new_writer()?)?;
            }
        }
        Ok(())
    }
}

/// Puts `wanted` in force, with the `changed` records, and opens their states.
fn save(
    root: &Arc<State>,
    wanted: &[Wanted],
    mut changed: BTreeMap<Option<&str>, CommitRecord>,
) -> Result<Vec<Arc<State>>> {
    let Some(names) =
        Option::<Vec<_>>::from_iter(wanted.iter().map(|it| it.name.map(String::from)))
    else {
        if let Some(record) = changed.remove(&None) {
            root.update(|own| *own = record)?;
        }
        return Ok(vec![root.clone()]);
    };
    if !changed.is_empty() || root.record().outputs.as_ref() != Some(&names) {
        let named =
            changed.into_iter().filter_map(|(name, record)| Some((name?.to_owned(), record)));
        root.reassign(names.clone(), named.collect())?;
    }
    names.iter().map(|name| root.open_output(name).map(Arc::new)).collect()
}

fn describe(name: Option<&str>) -> String {
    name.map_or_else(|| "the output without a name".to_owned(), |name| format!("the output {name}"))
}

fn unclear_succession(root: &State, formers: &[Former]) -> anyhow::Error {
    let folder = root.root().display();
    let names: Vec<&str> = formers.iter().filter_map(|former| former.name.as_deref()).collect();
    if names.is_empty() {
        return anyhow!(
            "{folder} has the position of a run without --config, and it is not clear which output \
             goes on from there; name it with --take-over NAME"
        );
    }
    anyhow!(
        "{folder} has the positions of the outputs {}, and none has this destination; give \
         --config again, or name the one to go on from with --take-over NAME",
        names.join(", ")
    )
}
