//! From the paths that were named to the logs that they belong to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::listing::cannot_read;
use super::saved::{Alias, aliases, in_real_folder, owners, saved_positions};
use crate::input::local_file::follow_links;
use crate::state::State;

/// One log to follow.
#[derive(Debug, Clone)]
pub struct LogTarget {
    /// The path of the live file. It is absolute, but links in it are kept, as they may be swapped.
    pub path: PathBuf,
    /// The log's backups that were named too.
    pub(super) named_backups: Vec<PathBuf>,
}

/// Returns each log once, however many of its names and backups are among `paths`.
pub fn targets(paths: &[PathBuf], state: Option<&State>) -> Result<Vec<LogTarget>> {
    ensure!(!paths.iter().any(|it| it == "-"), "`tail` follows files; `filter` reads stdin");
    let absolute = |path| std::path::absolute(path).with_context(|| cannot_read(path));
    let named: Vec<PathBuf> = paths.iter().map(|path| absolute(path)).collect::<Result<_>>()?;
    // A glob that was expanded in the middle of a rotation has only backups.
    let saved = saved_positions(state)?;
    let saved = saved.iter().map(|(_, position)| Path::new(&position.log));
    let mut logs: HashMap<PathBuf, &Path> = HashMap::new();
    for log in named.iter().map(PathBuf::as_path).chain(saved) {
        logs.entry(in_real_folder(log)).or_insert(log);
        logs.entry(follow_links(log)).or_insert(log);
    }

    let mut targets: Vec<LogTarget> = Vec::new();
    let mut places: HashMap<Alias, usize> = HashMap::new();
    for path in &named {
        let owner = owners(path).iter().find_map(|owner| logs.get(owner).copied());
        let log = owner.unwrap_or(path);
        let aliases = aliases(log);
        let place = aliases.iter().find_map(|alias| places.get(alias).copied());
        let place = place.unwrap_or_else(|| {
            places.extend(aliases.into_iter().map(|alias| (alias, targets.len())));
            targets.push(LogTarget { path: log.to_owned(), named_backups: Vec::new() });
            targets.len() - 1
        });
        targets[place].named_backups.extend(owner.map(|_| path.clone()));
    }
    Ok(targets)
}
