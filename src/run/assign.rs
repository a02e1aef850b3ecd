//! Gives each output its commit record, also when outputs were added, removed or renamed.
//!
//! The state folder's own record says which outputs are in force. New records are written first,
//! and count once that one names them, so a crash leaves either the old set or the new.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use crate::output::dataset::{is_dataset_of, refuse_to_forget};
use crate::source::spool::Spool;
use crate::state::{CommitRecord, State};

/// An output of this run.
pub struct Wanted<'a> {
    pub name: Option<&'a str>,
    /// As [`CommitRecord::destination`] has it.
    pub location: &'a str,
    pub is_dataset: bool,
}

/// An output of the last run.
struct Former {
    name: Option<String>,
    state: Arc<State>,
}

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
    let mut formers = former_outputs(root)?;
    let has_spooled = Spool::has_segments(root)?;
    let is_first_start = !has_spooled && !formers.iter().any(|it| has_run(&it.state.record()));
    let same_name = |output: &Wanted| {
        formers.extract_if(.., |former| former.name.as_deref() == output.name).next()
    };
    let kept: Vec<Option<Former>> = wanted.iter().map(same_name).collect();

    // What is left of `formers` has either a successor among the new outputs, or is removed.
    let mut inherited: Vec<Option<Arc<CommitRecord>>> = vec![None; wanted.len()];
    let (mut removed, mut messages) = (Vec::new(), Vec::new());
    for former in &formers {
        let record = former.state.record();
        let is_free = |index: &usize| kept[*index].is_none() && inherited[*index].is_none();
        let free: Vec<usize> = (0..wanted.len()).filter(is_free).collect();
        if let Some(index) = successor(former, wanted, &free, take_over, root.root()) {
            let (new, old) = (describe(wanted[index].name), describe(former.name.as_deref()));
            if !is_first_start {
                messages.push(format!("{new} takes over the position of {old}"));
            }
            inherited[index] = Some(record);
            continue;
        }
        removed.push(former);
    }

    // When `--config` comes or goes, a position that nobody takes over is most likely a mistake.
    let is_config_change = formers.iter().any(|it| it.name.is_some() != wanted[0].name.is_some());
    let has_position =
        has_spooled || formers.iter().any(|it| !it.state.record().positions.is_empty());
    if is_config_change && has_position && removed.len() == formers.len() {
        return Err(unclear_succession(root, &formers));
    }
    for former in removed {
        let old = describe(former.name.as_deref());
        refuse_to_forget(root.root(), &former.state.record(), abandon)
            .with_context(|| format!("cannot remove {old}"))?;
        if former.name.is_some() {
            messages.push(format!("{old} was removed; what it had not delivered is given up"));
        }
    }

    let command = root.record().command.clone();
    let mut states = Vec::new();
    for ((output, kept), inherited) in wanted.iter().zip(kept).zip(inherited) {
        let record = match (kept, inherited) {
            (Some(kept), _) => {
                states.push(kept.state);
                continue;
            }
            (None, Some(record)) => CommitRecord { outputs: None, ..CommitRecord::clone(&record) },
            (None, None) => {
                if !is_first_start {
                    messages.push(format!(
                        "{} is new, and starts at the present",
                        describe(output.name)
                    ));
                }
                CommitRecord { starts_at_present: !is_first_start, ..CommitRecord::new(&command)? }
            }
        };
        states.push(match output.name {
            Some(name) => Arc::new(root.create_output(name, record)?),
            None => root.update(|own| *own = record).map(|()| root.clone())?,
        });
    }

    let names: Option<Vec<String>> = wanted.iter().map(|it| it.name.map(str::to_owned)).collect();
    if root.record().outputs != names {
        let emptied = CommitRecord { outputs: names, ..CommitRecord::new(&command)? };
        root.update(|own| *own = emptied)?;
    }
    messages.iter().for_each(|message| tracing::warn!("{message}"));
    Ok(states)
}

fn former_outputs(root: &Arc<State>) -> Result<Vec<Former>> {
    let Some(names) = root.record().outputs.clone() else {
        return Ok(vec![Former { name: None, state: root.clone() }]);
    };
    let open =
        |name: String| Ok(Former { state: Arc::new(root.open_output(&name)?), name: Some(name) });
    names.into_iter().map(open).collect()
}

/// The one of the outputs `free` that goes on where `former` stopped.
fn successor(
    former: &Former,
    wanted: &[Wanted],
    free: &[usize],
    take_over: Option<&str>,
    state_root: &Path,
) -> Option<usize> {
    let only = |fits: &dyn Fn(&Wanted) -> bool| {
        let fitting: Vec<usize> =
            free.iter().copied().filter(|&index| fits(&wanted[index])).collect();
        (fitting.len() == 1).then(|| fitting[0])
    };
    match (take_over, former.name.as_deref(), wanted[0].name) {
        (Some(_), None, _) => return only(&|output| output.name == take_over),
        (Some(chosen), Some(name), None) => return only(&|_| name == chosen),
        _ => {}
    }
    let record = former.state.record();
    let has_dataset =
        |output: &Wanted| output.is_dataset && is_dataset_of(state_root, &record, output.location);
    match &record.destination {
        Some(known) if record.dataset.as_ref() != Some(known) => {
            only(&|output| output.location == known)
        }
        Some(_) => only(&has_dataset),
        // Format 1 does not name its destination. One without any sign of a dataset was stdout.
        None if wanted.iter().any(has_dataset) => only(&has_dataset),
        None if record.files.is_empty() && !state_root.join(&record.staging).exists() => {
            only(&|output| output.location == "-")
        }
        None => None,
    }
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
