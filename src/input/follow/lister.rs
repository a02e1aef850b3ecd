//! Lists the files of one log at one moment, although they may be rotated while they are listed.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind::NotFound, ErrorKind::PermissionDenied};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::folders::{FolderNames, Folders};
use super::head::{LogFingerprint, LogHead, why_unreadable};
use super::listing::{FoundLog, LogListing, cannot_read, file_name, open, shown};
use super::position::is_dated_until;
use super::reported::is_first_report;
use crate::input::backup_names::{Age, before_compression, sort_backups, split_extension};
use crate::input::local_file::{FileStamp, follow_links};
use crate::sys::disk::{if_found, parent};

#[derive(Default)]
pub struct Lister {
    pub live: PathBuf,
    folders: Arc<Folders>,
    /// A cache of how each backup starts, so that it is opened only once.
    contents: HashMap<FileStamp, LogContent>,
    /// The backups that have been reported as impossible to open.
    reported: HashSet<PathBuf>,
    /// Files with a name like the log's that need no further look, with their inodes.
    pub examined: HashSet<(PathBuf, u64)>,
    /// The folders as the last listing saw them, each with the live file's name in it.
    seen: Vec<(String, Arc<FolderNames>)>,
}

#[derive(Clone)]
enum LogContent {
    Text(Arc<LogHead>),
    Empty,
    /// An archive that gives no text at all, and why.
    Unreadable(String),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ListerEntry {
    age: Age,
    path: PathBuf,
    inode: u64,
}

type Backups = Vec<(Age, FoundLog)>;

impl Lister {
    pub fn new(live: PathBuf, folders: Arc<Folders>) -> Self {
        Self { live, folders, ..Self::default() }
    }

    /// Lists the log's files, except for backups dated up to `done_until`. `None` if files were
    /// moved meanwhile.
    pub fn list(&mut self, done_until: Option<&String>) -> Result<Option<LogListing>> {
        let (target, live, live_head) = self.look_at_live()?;
        // One pass over a folder can miss a file that is being renamed.
        let entries = self.entries(&target)?;
        let is_same = |now: Option<FileStamp>| now.map(|it| it.inode) == live.map(|it| it.inode);
        if self.entries(&target)? != entries || !is_same(FileStamp::at(&self.live)) {
            return Ok(None);
        }

        let wanted = entries.iter().filter(|entry| !is_dated_until(&entry.age, done_until));
        let Some((mut files, has_unreadable)) = self.look_at_backups(wanted)? else {
            return Ok(None);
        };
        // A number, unlike a date, may have passed to another file meanwhile.
        let is_numbered = entries.iter().any(|entry| entry.age.has_number());
        if is_numbered && self.entries(&target)? != entries {
            return Ok(None);
        }
        // Copy-and-truncate keeps the inode. A head that was read across it is that of no file.
        if !starts_alike(live_head.as_ref(), self.look_at_live()?.2.as_ref()) {
            return Ok(None);
        }
        // A link may lead to a file with a backup's name.
        files.retain(|(_, file)| live.is_none_or(|live| !live.is_same_file(&file.stamp)));
        sort_backups(&mut files, |(age, _)| age, |(_, file)| file.head.time);
        let mut files: Vec<_> = files.into_iter().map(|(_, file)| file).collect();
        if let Some((stamp, head)) = live.zip(live_head) {
            let head = Arc::new(head);
            files.push(FoundLog { path: target, age: None, is_live: true, stamp, head });
        }
        Ok(Some(LogListing { files, live, has_unreadable }))
    }

    /// The path that links lead to, what is there, and its head once that has a whole line.
    fn look_at_live(&self) -> Result<(PathBuf, Option<FileStamp>, Option<LogHead>)> {
        let cannot = || cannot_read(&self.live);
        let target = follow_links(&self.live);
        // Opening a named pipe would wait for its writer.
        let is_file =
            if_found(target.metadata()).with_context(cannot)?.is_none_or(|it| it.is_file());
        ensure!(is_file, "{} is no regular file; `filter` reads folders and pipes", shown(&target));
        let Some((file, stamp)) = open(&target).with_context(cannot)? else {
            return Ok((target, None, None));
        };
        let head = LogHead::read(&file).with_context(cannot)?;
        Ok((target, Some(stamp), head.filter(|head| head.is_whole)))
    }

    /// Lists the backups by name. They lie beside the path that the writer uses, which may be
    /// either end of a link. An archive sorts after the plain file of its name.
    fn entries(&mut self, target: &Path) -> Result<Vec<ListerEntry>> {
        let mut entries = Vec::new();
        self.seen.clear();
        for live in [&*self.live].into_iter().chain((target != self.live).then_some(target)) {
            let (folder, name) = (parent(live), file_name(live));
            let cannot = || format!("cannot list {} to find backups", shown(folder));
            let names = self.folders.names(folder).with_context(cannot)?;
            for (age, backup) in names.backups_of(&name) {
                let path = backup.path.clone();
                entries.push(ListerEntry { age: age.clone(), path, inode: backup.inode });
            }
            self.seen.push((name, names));
        }
        entries.sort();
        Ok(entries)
    }

    /// Returns the backups that have text, and whether any other cannot be read. `None` if a file
    /// has moved meanwhile.
    fn look_at_backups<'a>(
        &mut self,
        entries: impl Iterator<Item = &'a ListerEntry>,
    ) -> Result<Option<(Backups, bool)>> {
        let (mut backups, mut has_unreadable, mut stamps) = (Vec::new(), false, HashSet::new());
        let mut heads: HashMap<String, Arc<LogHead>> = HashMap::new();
        for ListerEntry { age, path, .. } in entries {
            let (stamp, content) = match self.look_at(path) {
                Ok(Some(found)) => found,
                Ok(None) => continue,
                Err(error) if error.kind() == NotFound && !path.is_symlink() => return Ok(None),
                Err(error) if matches!(error.kind(), PermissionDenied | NotFound) => {
                    // An archive is often private until it is whole.
                    let is_twin = plain_twin(path, &heads).is_some();
                    if !is_twin && self.reported.insert(path.clone()) {
                        tracing::error!("{}: {error}; going on without it", cannot_read(path));
                    }
                    has_unreadable |= !is_twin;
                    continue;
                }
                Err(error) => return Err(error).with_context(|| cannot_read(path)),
            };
            let is_unfinished = plain_twin(path, &heads)
                .is_some_and(|plain| is_unfinished_archive(&content, &stamp, plain));
            if let LogContent::Text(head) = &content {
                heads.insert(path.to_string_lossy().into_owned(), head.clone());
            }
            if !stamps.insert(stamp) || is_unfinished {
                continue;
            }
            let cause = match content {
                LogContent::Empty => continue,
                LogContent::Unreadable(cause) => cause,
                LogContent::Text(head) if let Some(format) = head.foreign_format => {
                    format!("it seems to be {format}")
                }
                LogContent::Text(head) => {
                    let (path, own_age) = (path.clone(), Some(age.clone()));
                    let found = FoundLog { path, age: own_age, is_live: false, stamp, head };
                    backups.push((age.clone(), found));
                    continue;
                }
            };
            has_unreadable = true;
            if is_first_report(&stamp) {
                let path = shown(path);
                tracing::warn!("the backup {path} is not read, and may hold events: {cause}");
            }
        }
        self.contents.retain(|stamp, _| stamps.contains(stamp));
        Ok(Some((backups, has_unreadable)))
    }

    /// Reads how the file at `path` starts. `None` if it is no regular file.
    fn look_at(&mut self, path: &Path) -> io::Result<Option<(FileStamp, LogContent)>> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Ok(None);
        }
        if let Some((stamp, content)) = self.contents.get_key_value(&FileStamp::of(&metadata))
            // Within one tick of the clock, a new file can get the inode and stamp of an old one.
            && metadata.modified()?.elapsed().is_ok_and(|age| age.as_secs() > 1)
        {
            return Ok(Some((*stamp, content.clone())));
        }
        let (file, stamp) = open(path)?.ok_or(NotFound)?;
        let content = match LogHead::read(&file)? {
            Some(head) => LogContent::Text(Arc::new(head)),
            None => why_unreadable(&file)?.map_or(LogContent::Empty, LogContent::Unreadable),
        };
        self.contents.insert(stamp, content.clone());
        Ok(Some((stamp, content)))
    }

    /// Looks for a file that has no name of this log: one that was moved aside by hand, or that a
    /// link led to before.
    pub fn find_stray(
        &mut self,
        last_seen: &Path,
        inode: u64,
        start: &LogFingerprint,
    ) -> Option<FoundLog> {
        let stem = split_extension(&file_name(last_seen)).0.to_owned();
        let names = self.folders.names(parent(last_seen)).ok()?;
        let same_inode = names.entries.iter().filter(|it| it.inode == inode);
        let same_stem = names.entries.iter().filter(|it| it.name.starts_with(&stem));
        same_inode.chain(same_stem).find_map(|entry| match self.look_at(&entry.path) {
            Ok(Some((stamp, LogContent::Text(head)))) if head.continues(start) => {
                Some(FoundLog { path: entry.path.clone(), age: None, is_live: false, stamp, head })
            }
            _ => None,
        })
    }

    /// The files of the last listing's folders whose names start like the log's, but are no
    /// backups. With each comes whether its name starts with the log's extension too.
    pub fn new_siblings(&mut self) -> Vec<(PathBuf, bool)> {
        let mut siblings = Vec::new();
        let earlier = std::mem::take(&mut self.examined);
        for (live, names) in &self.seen {
            for entry in names.unclaimed_starting_with(split_extension(live).0) {
                let key = (entry.path.clone(), entry.inode);
                if earlier.contains(&key) {
                    self.examined.insert(key);
                } else {
                    siblings.push((key.0, entry.name.starts_with(live)));
                }
            }
        }
        siblings
    }
}

/// The head of the file that has this archive's name without its compression.
fn plain_twin<'a>(archive: &Path, heads: &'a HashMap<String, Arc<LogHead>>) -> Option<&'a LogHead> {
    heads.get(before_compression(&archive.to_string_lossy())?).map(Arc::as_ref)
}

/// Whether `archive` is still being made of `plain`. An archive is written under its final name,
/// and its plain twin is removed once it is whole. An archive with other events only shares that
/// name.
fn is_unfinished_archive(archive: &LogContent, stamp: &FileStamp, plain: &LogHead) -> bool {
    match archive {
        // A few bytes are too little even to show that the archive is one.
        LogContent::Text(head) => head.is_copy_of(plain) || stamp.size < 4,
        LogContent::Empty | LogContent::Unreadable(_) => true,
    }
}

fn starts_alike(before: Option<&LogHead>, after: Option<&LogHead>) -> bool {
    match (before, after) {
        (Some(before), Some(after)) => {
            after.hole == before.hole && after.continues(&before.fingerprint)
        }
        _ => before.is_none() && after.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::{Seek, Write};

    use super::*;

    #[test]
    fn a_truncation_during_a_listing_gives_no_head_that_the_file_never_had() {
        let folder = tempfile::tempdir().unwrap();
        let mut lister =
            Lister::new(folder.path().join("audit.log"), Arc::new(Folders::new(HashSet::new(), 1)));
        let mut log = File::create(&lister.live).unwrap();
        // It takes many reads, between any two of which the file may change.
        let padding = " ".repeat(200_000);
        let time = "2026-03-01T12:00:00.000000Z";
        let line =
            format!(r#"{{"auditID":"a","verb":"get",{padding}"stageTimestamp":"{time}"}}"#) + "\n";
        let is_real = |found: &FoundLog| found.head.time.is_some();
        for round in 0..300 {
            log.set_len(0).and_then(|()| log.rewind()).unwrap();
            log.write_all(line.as_bytes()).unwrap();
            assert!(is_real(&lister.list(None).unwrap().unwrap().files[0]));
            std::thread::scope(|scope| {
                // The writer goes on at its old offset, as after copy-and-truncate.
                let writer =
                    scope.spawn(|| log.set_len(0).and_then(|()| log.write_all(line.as_bytes())));
                while !writer.is_finished() {
                    let listing = lister.list(None).unwrap();
                    assert!(listing.iter().flat_map(|it| &it.files).all(is_real), "round {round}");
                }
            });
        }
    }
}
