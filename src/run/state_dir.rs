//! Chooses the state folder of `tail` and `serve`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::config::LiveConfig;
use super::destination::Destination;
use super::location::location_of;
use crate::dataset::manifest::WriterCommand;
use crate::input::follow::{self, in_real_folder};
use crate::state::State;
use crate::sys::disk;
use crate::sys::hash::short_hash;

/// Opens the state folder. Only stdout can do without one. `logs` are those that `tail` follows.
pub fn open_state(
    config: &LiveConfig,
    command: WriterCommand,
    logs: &[PathBuf],
) -> Result<Option<State>> {
    let name = if command == WriterCommand::Tail { "tail" } else { "serve" };
    // Offsets in a spool mean nothing to another source, so a cloud has the folder to itself.
    let owner = config.cloud.as_ref().map_or(name.into(), |it| format!("{name} {}", it.source));
    if let Some(folder) = &config.state_dir {
        return State::open(folder, &owner).map(Some);
    }
    ensure!(!config.has_names(), "--config needs --state-dir, on a disk that lasts");
    let destination = &config.outputs[0].destination;
    let folder = match (destination, &config.cloud) {
        (Destination::Folder(folder), _) => {
            return State::open(&folder.join("_state"), &owner).map(Some);
        }
        (Destination::Bucket(_), _) => {
            bail!("output to a bucket needs --state-dir, on a disk that lasts")
        }
        (_, Some(_)) if config.processes_before_spool(command) => {
            let hash = short_hash(format!("{owner} {}", location_of(destination)?));
            in_state_home(&format!("cloud-{hash}"), &[])
        }
        (Destination::Http(_), _) => {
            let name = format!("{name}-{}", short_hash(location_of(destination)?));
            let logs = follow::targets(logs, None)?;
            in_state_home(&name, &Vec::from_iter(logs.iter().map(|it| in_real_folder(&it.path))))
        }
        (Destination::Stdout | Destination::File(_), _) => return Ok(None),
    };
    let state = folder.and_then(|folder| State::open(&folder, &owner));
    let state = state.context("cannot keep state by default; name a folder with --state-dir")?;
    tracing::info!("keeping state in {}", state.folder().display());
    Ok(Some(state))
}

/// Processes that send different logs to one URL each need a folder. It is named after the first
/// log, and is found again by any of its logs, so that the list of logs can change.
fn in_state_home(name: &str, logs: &[PathBuf]) -> Result<PathBuf> {
    let home = state_home()?.join("audit-proc");
    let Some(first) = logs.first() else { return Ok(home.join(name)) };
    let mut known = Vec::new();
    for folder in disk::list(&home)? {
        let is_of_url = folder.file_name().is_some_and(|it| it.to_string_lossy().starts_with(name));
        let is_named = |log: &String| logs.contains(&in_real_folder(Path::new(log)));
        if is_of_url && State::streams_in(&folder)?.iter().any(is_named) {
            known.push(folder);
        }
    }
    if let [one, other, ..] = &known[..] {
        bail!("both {} and {} have positions of these logs", one.display(), other.display());
    }
    let new = || home.join(format!("{name}-{}", short_hash(first.as_os_str().as_encoded_bytes())));
    Ok(known.pop().unwrap_or_else(new))
}

/// The user's state directory, as the XDG Base Directory Specification defines it.
fn state_home() -> Result<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let in_home = || Some(std::env::home_dir().filter(|it| it.is_absolute())?.join(".local/state"));
    absolute("XDG_STATE_HOME").or_else(in_home).context("neither XDG_STATE_HOME nor HOME is set")
}
