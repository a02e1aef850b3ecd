//! The files of a folder at one moment, although they may be rotated while they are listed.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::datasets::InputListing;
use super::listed::ListedFile;
use super::order::{in_read_order, is_hidden};
use super::parquet::day_may_match;
use super::successors::Successors;
use super::{Input, cannot_read};
use crate::dataset::{day_of_key, manifest};
use crate::input::backup_names::readings;
use crate::input::local_file::FileStamp;
use crate::select::Selectors;
use crate::sys::disk;
use crate::untrusted::printable;

/// A folder is listed up to this often, until two passes agree.
const ATTEMPTS: usize = 40;

/// From this attempt on, passes agree even if the second has more files, unless those are backups:
/// some folders never stop getting new files.
const ATTEMPTS_WITH_NEW_FILES: usize = 5;

/// One pass over a folder and all below it.
#[derive(Default)]
struct FolderWalk {
    files: Vec<(PathBuf, Metadata)>,
    /// Links that lead nowhere, or in a circle. They hide no events.
    dead_ends: Vec<String>,
    day_folders: Vec<PathBuf>,
    datasets: Vec<PathBuf>,
    has_left_out_days: bool,
}

/// Every file under `root` that is to be read. One that links lead to twice is read once.
pub fn list(
    root: &Path,
    selectors: &Selectors,
    successors: &Arc<Successors>,
) -> Result<InputListing> {
    let mut walk = FolderWalk::new(root, selectors)?;
    let mut earlier: HashMap<FileStamp, ListedFile> = HashMap::new();
    let mut inputs = Vec::new();
    for attempt in 1..=ATTEMPTS {
        let list_file =
            |(path, metadata): &(PathBuf, Metadata)| match earlier.get(&FileStamp::of(metadata)) {
                Some(file) => file.renamed(path.clone()),
                None => ListedFile::new(path.clone(), metadata, successors),
            };
        let files: Vec<_> = walk.files.iter().map(list_file).collect();
        inputs = walk.inputs(root, &files);

        let again = FolderWalk::new(root, selectors)?;
        let has_all = again.files.len() == files.len()
            || attempt >= ATTEMPTS_WITH_NEW_FILES && !again.has_more_backups_than(&walk);
        if again.still_has(&walk, &files) && has_all {
            break;
        } else if attempt == ATTEMPTS {
            inputs.push(Input::unsettled(root));
        }
        earlier = files.into_iter().filter_map(|file| Some((file.stamp()?, file))).collect();
        walk = again;
    }
    for name in &walk.dead_ends {
        tracing::info!("skipped {}: it leads to no file", printable(name));
    }
    if inputs.is_empty() && !walk.has_left_out_days {
        tracing::warn!("{} has no files to read", printable(&root.to_string_lossy()));
    }
    Ok(InputListing { inputs, day_folders: walk.day_folders, datasets: walk.datasets })
}

impl FolderWalk {
    fn new(root: &Path, selectors: &Selectors) -> Result<Self> {
        // If walkdir were to sort, it would list each folder whole before it is left out.
        let entries = WalkDir::new(root).follow_links(true);
        let (mut has_left_out_days, mut datasets) = (false, Vec::new());
        let is_wanted = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            if name == manifest::FOLDER && entry.depth() > 0 && entry.file_type().is_dir() {
                datasets.push(disk::parent(entry.path()).to_owned());
            }
            // Outside a dataset, such a folder may hold logs of any time.
            let is_other_day = !day_may_match(&name, selectors)
                && entry.path().with_file_name(manifest::FOLDER).is_dir();
            has_left_out_days |= is_other_day;
            !is_other_day && (entry.depth() == 0 || !is_hidden(&name))
        };
        let mut walk = Self::default();
        for entry in entries.into_iter().filter_entry(is_wanted) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok((metadata, path)) if metadata.is_file() => walk.files.push((path, metadata)),
                Ok((_, path)) => {
                    let day = path.file_name().and_then(|name| day_of_key(name.to_str()?));
                    walk.day_folders.extend(day.map(|_| path));
                }
                Err(error) => {
                    let name = error.path().unwrap_or(root).to_string_lossy().into_owned();
                    match error.into_io_error() {
                        Some(error) if error.kind() != io::ErrorKind::NotFound => {
                            return Err(error).context(cannot_read(&name));
                        }
                        _ => walk.dead_ends.push(name),
                    }
                }
            }
        }
        walk.files.sort_by(|(one, _), (other, _)| one.cmp(other));
        walk.dead_ends.sort();
        Ok(Self { datasets, has_left_out_days, ..walk })
    }

    /// Returns the inputs in reading order. `files` are this pass's own files, in the same order.
    fn inputs(&self, root: &Path, files: &[ListedFile]) -> Vec<Input> {
        let mut identities = HashMap::new();
        let mut named = Vec::new();
        for ((path, metadata), file) in self.files.iter().zip(files) {
            let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
            let input = Input::listed(file.clone(), metadata);
            identities.insert(path.as_path(), FileStamp::of(metadata).identity());
            named.push((name.clone(), Input { name_in_folder: name, in_folder: true, ..input }));
        }
        let mut seen = HashSet::new();
        let mut inputs = in_read_order(named);
        inputs.retain(|input| input.local_file().is_none_or(|it| seen.insert(identities[&**it])));
        inputs
    }

    /// Whether a backup has appeared since `before`. That pass may have missed a file that was
    /// being renamed.
    fn has_more_backups_than(&self, before: &Self) -> bool {
        let known: HashSet<&Path> = before.files.iter().map(|(path, _)| &**path).collect();
        let mut new = self.files.iter().map(|(path, _)| path).filter(|it| !known.contains(&***it));
        new.any(|path| {
            let readings = readings(&path.file_name().unwrap_or_default().to_string_lossy());
            readings.iter().any(|it| {
                it.is_evident() && it.age.has_number() || path.with_file_name(&it.log).exists()
            })
        })
    }

    /// Whether each of `files`, which were opened after the pass `before`, has kept its name.
    fn still_has(&self, before: &Self, files: &[ListedFile]) -> bool {
        let now: HashMap<&Path, FileStamp> =
            self.files.iter().map(|(path, metadata)| (&**path, FileStamp::of(metadata))).collect();
        before.files.iter().zip(files).all(|((path, metadata), file)| {
            file.was(&FileStamp::of(metadata))
                && now.get(&**path).is_some_and(|it| file.is_still(it))
        })
    }
}
