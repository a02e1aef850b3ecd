//! The positions in the state, and which log each belongs to, whatever path it is named by now.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::listing::{FoundLog, file_name};
use super::position::LogPosition;
use crate::input::backup_names::readings;
use crate::input::local_file::{FileStamp, follow_links};
use crate::state::State;
use crate::sys::disk::parent;

/// Two paths that share one of these lead to the same file.
#[derive(PartialEq, Eq, Hash)]
pub enum Alias {
    RealPath(PathBuf),
    Identity((u64, u64)),
}

pub fn aliases(path: &Path) -> Vec<Alias> {
    let identity = FileStamp::at(path).map(|stamp| Alias::Identity(stamp.identity()));
    [Alias::RealPath(follow_links(path))].into_iter().chain(identity).collect()
}

/// Resolves the links in the folder of `path`, but not in its last part.
pub fn in_real_folder(path: &Path) -> PathBuf {
    parent(path).canonicalize().map_or(path.to_owned(), |folder| folder.join(file_name(path)))
}

/// The logs that `path` can be a backup of, each in its real folder. The likeliest is the first.
pub fn owners(path: &Path) -> Vec<PathBuf> {
    let mut readings = readings(&file_name(path));
    readings.sort_by_key(|reading| (reading.has_added_extension, reading.log.len()));
    let real = in_real_folder(path);
    readings.iter().map(|reading| real.with_file_name(&reading.log)).collect()
}

/// Returns the saved positions, each with the name of its stream.
pub fn saved_positions(state: Option<&State>) -> Result<Vec<(String, LogPosition)>> {
    let Some(state) = state else { return Ok(Vec::new()) };
    let saved = |stream: String| Ok((stream.clone(), state.position(&stream)?.unwrap_or_default()));
    state.streams().into_iter().map(saved).collect()
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Path(String),
    Alias(Alias),
    FirstLine(u128),
    BackupOf(PathBuf),
}

/// The saved positions, indexed so that finding one does not take longer with more logs.
pub struct SavedLogs {
    /// Each position with its stream, or `None` once a log has taken it.
    positions: Vec<Option<(String, LogPosition)>>,
    index: HashMap<Key, Vec<usize>>,
    streams: HashSet<String>,
}

impl SavedLogs {
    pub fn new(state: Option<&State>) -> Result<Self> {
        let positions = saved_positions(state)?;
        let mut index: HashMap<Key, Vec<usize>> = HashMap::new();
        for (place, (_, position)) in positions.iter().enumerate() {
            let log = Path::new(&position.log);
            let mut keys = vec![Key::Path(position.log.clone())];
            keys.extend(aliases(log).into_iter().map(Key::Alias));
            keys.extend(owners(log).into_iter().map(Key::BackupOf));
            keys.extend(position.cursors.iter().map(|it| Key::FirstLine(it.file.first_line)));
            for key in keys {
                index.entry(key).or_default().push(place);
            }
        }
        let streams = positions.iter().map(|(stream, _)| stream.clone()).collect();
        Ok(Self { positions: positions.into_iter().map(Some).collect(), index, streams })
    }

    fn find(&self, key: Key) -> impl Iterator<Item = (usize, &LogPosition)> {
        let places = self.index.get(&key).into_iter().flatten();
        places.filter_map(|&place| Some((place, &self.positions[place].as_ref()?.1)))
    }

    /// The position of the log that was last followed by this very path.
    pub fn take_own(&mut self, log: &Path) -> Option<(String, LogPosition)> {
        let (place, _) = self.find(Key::Path(log.to_string_lossy().into_owned())).next()?;
        self.positions[place].take()
    }

    /// The position that the log has under another path. `files` are the log's.
    pub fn take_moved(&mut self, log: &Path, files: &[FoundLog]) -> Option<(String, LogPosition)> {
        let by_alias = aliases(log).into_iter().flat_map(|alias| self.find(Key::Alias(alias)));
        let mut places: Vec<_> = by_alias.map(|(place, _)| place).collect();
        for file in files {
            for (place, other) in self.find(Key::FirstLine(file.head.fingerprint.first_line)) {
                if other.cursors.iter().any(|cursor| file.head.continues(&cursor.file)) {
                    places.push(place);
                }
            }
        }
        let backups: HashSet<_> =
            self.find(Key::BackupOf(in_real_folder(log))).map(|(place, _)| place).collect();
        let place = places.into_iter().filter(|place| !backups.contains(place)).min()?;
        self.positions[place].take()
    }

    /// The positions of the log's backups that were followed as logs of their own.
    pub fn of_backups(&self, log: &Path) -> Vec<&LogPosition> {
        self.find(Key::BackupOf(in_real_folder(log))).map(|(_, position)| position).collect()
    }

    /// Names the stream of a new log after its path. A `+` is added if a log that has moved since
    /// was first known by that path.
    pub fn new_stream(&mut self, path: &str) -> String {
        let mut stream = path.to_owned();
        while !self.streams.insert(stream.clone()) {
            stream.push('+');
        }
        stream
    }
}
