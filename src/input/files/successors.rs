//! Finds the file that rotation has made of a listed one, by renaming, copying or compressing it.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::sample::{ContentSample, Located, read_start};
use crate::input::compression::unpack;
use crate::input::local_file::{FileStamp, ReadAt, follow_links};
use crate::sys::disk::{self, parent};

/// A folder is indexed this often for one file, if rotation goes on meanwhile.
const ATTEMPTS: usize = 4;

/// An index of each folder in which a file was sought. All inputs share it, so that a rotation of
/// many files costs one pass over their folder.
#[derive(Debug, Default)]
pub struct Successors(Mutex<HashMap<PathBuf, FolderIndex>>);

#[derive(Debug, Default)]
struct FolderIndex {
    folder: PathBuf,
    /// The start of each file as it is stored, and under its compression.
    starts: BTreeSet<(Vec<u8>, PathBuf)>,
    /// A cache of those starts, so that a new pass opens only the files that have changed.
    starts_by_stamp: HashMap<FileStamp, [Vec<u8>; 2]>,
    /// Whether no name came or went during the last pass.
    is_complete: bool,
}

impl Successors {
    /// Looks beside `path` and, if that is a link, beside its target.
    pub fn find(
        &self,
        path: &Path,
        sample: &ContentSample,
        offset: u64,
    ) -> io::Result<Option<Located>> {
        let mut folders = self.0.lock().expect("no reader has panicked");
        let target = path.is_symlink().then(|| follow_links(path));
        for folder in target.as_deref().into_iter().chain([path]).map(parent) {
            let unindexed = || FolderIndex { folder: folder.to_owned(), ..FolderIndex::default() };
            let index = folders.entry(folder.to_owned()).or_insert_with(unindexed);
            if let Some(located) = index.find(sample, offset)? {
                return Ok(Some(located));
            }
        }
        Ok(None)
    }
}

impl FolderIndex {
    fn find(&mut self, sample: &ContentSample, offset: u64) -> io::Result<Option<Located>> {
        for attempt in 0..=ATTEMPTS {
            if attempt > 0 {
                self.rebuild();
            }
            let from = self.starts.range((sample.start.clone(), PathBuf::new())..);
            let alike = from.take_while(|(start, _)| start.starts_with(&sample.start));
            let paths: Vec<_> = alike.map(|(_, path)| path).collect();
            // A successor is whole before its original goes, so one of them is in every index.
            if paths.is_empty() && self.is_complete {
                break;
            }
            // A plain file sorts before its archive, which may be unfinished.
            for path in paths {
                if let Ok(file) = File::open(path)
                    && let Some(located) = sample.locate_in(Arc::new(file), offset)?
                {
                    return Ok(Some(located));
                }
            }
        }
        Ok(None)
    }

    /// Indexes the folder again. Files that cannot be read are left out, so one that is sought is
    /// reported as missing.
    fn rebuild(&mut self) {
        let files = regular_files(&self.folder);
        self.starts.clear();
        for (path, stamp) in &files {
            if !self.starts_by_stamp.contains_key(stamp)
                && let Ok((opened, starts)) = read_starts(path)
                && opened.is_same_file(stamp)
            {
                self.starts_by_stamp.insert(*stamp, starts);
            }
            let starts = self.starts_by_stamp.get(stamp).into_iter().flatten();
            self.starts.extend(starts.map(|start| (start.clone(), path.clone())));
        }
        let name_and_inode = |(path, stamp): (PathBuf, FileStamp)| (path, stamp.inode);
        let again = regular_files(&self.folder).into_iter().map(name_and_inode);
        self.is_complete = again.eq(files.into_iter().map(name_and_inode));
    }
}

fn regular_files(folder: &Path) -> Vec<(PathBuf, FileStamp)> {
    let with_stamp = |path: PathBuf| {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some((path, FileStamp::of(&metadata)))
    };
    disk::list(folder).unwrap_or_default().into_iter().filter_map(with_stamp).collect()
}

fn read_starts(path: &Path) -> io::Result<(FileStamp, [Vec<u8>; 2])> {
    let file = Arc::new(File::open(path)?);
    let stored = read_start(ReadAt(file.clone(), 0))?;
    let unpacked = read_start(unpack(ReadAt(file.clone(), 0))?.reader)?;
    Ok((FileStamp::of(&file.metadata()?), [stored, unpacked]))
}
