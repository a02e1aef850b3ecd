//! The names in the folders that hold logs, sorted out by log once for all the logs of a folder.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io};

use crate::input::backup_names::{Age, BackupReading, readings};
use crate::input::local_file::FileStamp;
use crate::sys::disk::if_found;

/// Up to this many logs each list their folder anew, and so need not trust its modification time.
const FEW_LOGS: usize = 16;

/// With more logs, a listing serves them for this long, while its folder shows no change.
const SHARED_FOR: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FolderEntry {
    pub name: String,
    pub path: PathBuf,
    pub inode: u64,
}

/// What one pass over a folder has found.
#[derive(Default)]
pub struct FolderNames {
    /// The folder's entries, in order of name.
    pub entries: Vec<FolderEntry>,
    /// The backups of each live file's name, as indexes into `entries`.
    backups: HashMap<String, Vec<(Age, usize)>>,
    /// The entries that are neither followed, nor a backup of a file that exists or is followed.
    unclaimed: Vec<FolderEntry>,
}

impl FolderNames {
    pub fn backups_of(&self, live: &str) -> impl Iterator<Item = (&Age, &FolderEntry)> {
        let backups = self.backups.get(live).into_iter().flatten();
        backups.map(|(age, index)| (age, &self.entries[*index]))
    }

    pub fn unclaimed_starting_with(&self, start: &str) -> &[FolderEntry] {
        let rest = &self.unclaimed[self.unclaimed.partition_point(|it| *it.name < *start)..];
        &rest[..rest.partition_point(|it| it.name.starts_with(start))]
    }
}

/// The latest listing of each folder, which all followed logs share.
#[derive(Default)]
pub struct Folders {
    /// The file names of the logs, at both ends of their links.
    followed: HashSet<String>,
    is_shared: bool,
    latest: Mutex<HashMap<PathBuf, LatestPass>>,
}

#[derive(Default)]
struct LatestPass {
    names: Arc<FolderNames>,
    /// The readings of each name. They are kept from pass to pass, since a rotation changes few
    /// names.
    readings: HashMap<String, Vec<BackupReading>>,
    /// The folder's stamp, and when it was first seen.
    stamp: Option<(FileStamp, Instant)>,
    /// When `names` was listed. `None` if a later change to the folder could leave its stamp as it
    /// was.
    trusted_since: Option<Instant>,
}

impl Folders {
    pub fn new(followed: HashSet<String>, logs: usize) -> Self {
        Self { followed, is_shared: logs > FEW_LOGS, latest: Mutex::default() }
    }

    /// Lists a folder, or reuses a recent listing. A missing folder counts as empty.
    pub fn names(&self, folder: &Path) -> io::Result<Arc<FolderNames>> {
        let mut latest = self.latest.lock().expect("one worker at a time reads the logs");
        let pass = latest.entry(folder.to_owned()).or_default();
        let now = FileStamp::at(folder);
        if now != pass.stamp.map(|(stamp, _)| stamp) {
            pass.stamp = now.map(|stamp| (stamp, Instant::now()));
            pass.trusted_since = None;
        }
        if self.is_shared && pass.trusted_since.is_some_and(|at| at.elapsed() < SHARED_FOR) {
            return Ok(pass.names.clone());
        }
        let is_settled =
            pass.stamp.is_some_and(|(stamp, seen)| seen.elapsed() > mtime_resolution(&stamp));
        let entries = read_entries(folder)?;
        if entries != pass.names.entries {
            pass.names = Arc::new(self.group_by_log(entries, &mut pass.readings));
        }
        pass.trusted_since = is_settled.then(Instant::now);
        Ok(pass.names.clone())
    }

    fn group_by_log(
        &self,
        entries: Vec<FolderEntry>,
        known: &mut HashMap<String, Vec<BackupReading>>,
    ) -> FolderNames {
        let mut earlier = std::mem::take(known);
        let is_log = |name: &String| {
            self.followed.contains(name) || entries.binary_search_by(|it| it.name.cmp(name)).is_ok()
        };
        let mut names = FolderNames::default();
        for (index, entry) in entries.iter().enumerate() {
            let readings = earlier.remove(&entry.name).unwrap_or_else(|| readings(&entry.name));
            // `audit.1.log` is a backup of `audit` only if there is no `audit.log`.
            let has_plain_owner =
                readings.iter().any(|it| !it.has_added_extension && is_log(&it.log));
            let is_plausible = |it: &&BackupReading| !(it.has_added_extension && has_plain_owner);
            for BackupReading { log, age, .. } in readings.iter().filter(is_plausible) {
                names.backups.entry(log.clone()).or_default().push((age.clone(), index));
            }
            if !self.followed.contains(&entry.name) && !readings.iter().any(|it| is_log(&it.log)) {
                names.unclaimed.push(entry.clone());
            }
            known.insert(entry.name.clone(), readings);
        }
        FolderNames { entries, ..names }
    }
}

/// Two changes within this time may give a folder the same modification time.
fn mtime_resolution(folder: &FileStamp) -> Duration {
    let has_fractions = folder.modified.1 != 0;
    if has_fractions { Duration::from_millis(12) } else { Duration::from_secs(2) }
}

fn read_entries(folder: &Path) -> io::Result<Vec<FolderEntry>> {
    let mut entries = Vec::new();
    for entry in if_found(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        entries.push(FolderEntry { name, path: entry.path(), inode: entry.ino() });
    }
    entries.sort_unstable();
    Ok(entries)
}
