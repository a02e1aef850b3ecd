//! The files of one log at one moment, although they may be rotated while they are listed.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::head::{Fingerprint, Head};
use super::names::{Age, backup_age, split_extension, without_compression};
use crate::sys::disk::{if_found, parent};
use crate::sys::untrusted::printable;

/// Changes when a file is written to or replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    device: u64,
    pub inode: u64,
    pub size: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        let modified = (file.mtime(), file.mtime_nsec());
        Self { device: file.dev(), inode: file.ino(), size: file.len(), modified }
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }
}

/// A file that has text.
#[derive(Debug, Clone)]
pub struct Found {
    pub path: PathBuf,
    /// `None` unless it has the name of a backup.
    pub age: Option<Age>,
    pub is_live: bool,
    pub stamp: Stamp,
    pub head: Arc<Head>,
}

impl Found {
    /// `None` if the path leads to another file by now.
    pub fn open(&self) -> Result<Option<Arc<File>>> {
        let opened = open(&self.path).with_context(|| cannot_read(&self.path))?;
        Ok(opened.filter(|(_, stamp)| stamp.is_same_file(&self.stamp)).map(|(file, _)| file))
    }
}

pub struct Listing {
    /// Oldest first. The live file is the last, once it has a whole line.
    pub files: Vec<Found>,
    pub live: Option<Stamp>,
}

pub struct Lister {
    pub live: PathBuf,
    /// So that a backup is opened only once. `None` is a file without text.
    heads: HashMap<Stamp, Option<Arc<Head>>>,
    /// Backups that have been reported as unreadable.
    reported: HashSet<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    age: Age,
    path: PathBuf,
    inode: u64,
}

pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", shown(path))
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn open(path: &Path) -> io::Result<Option<(Arc<File>, Stamp)>> {
    let Some(file) = if_found(File::open(path))? else { return Ok(None) };
    let stamp = Stamp::of(&file.metadata()?);
    Ok(Some((Arc::new(file), stamp)))
}

impl Lister {
    pub fn new(live: PathBuf) -> Self {
        Self { live, heads: HashMap::new(), reported: HashSet::new() }
    }

    /// `None` if files were moved meanwhile. Backups dated up to `done_until` are left out.
    pub fn list(&mut self, done_until: Option<&String>) -> Result<Option<Listing>> {
        let (target, live, live_head) = self.look_at_live()?;
        // One pass over a folder can miss a file that is being renamed.
        let entries = self.entries(&target)?;
        let is_same = |now: Option<Stamp>| now.map(|it| it.inode) == live.map(|it| it.inode);
        if self.entries(&target)? != entries || !is_same(Stamp::at(&self.live)) {
            return Ok(None);
        }

        let wanted = |entry: &Entry| match (&entry.age, done_until) {
            (Age::Dated(digits), Some(until)) => digits > until,
            _ => true,
        };
        let backups = without_unfinished_archives(entries.clone()).into_iter().filter(wanted);
        let Some(mut files) = self.look_at_backups(backups)? else { return Ok(None) };
        // A number, unlike a date, may have passed to another file meanwhile.
        let is_numbered = entries.iter().any(|entry| matches!(entry.age, Age::Numbered(_)));
        if is_numbered && self.entries(&target)? != entries {
            return Ok(None);
        }
        // Copy-and-truncate keeps the inode. A head that was read across it is that of no file.
        if !starts_alike(live_head.as_ref(), self.look_at_live()?.2.as_ref()) {
            return Ok(None);
        }
        // A link may lead to a file with a backup's name.
        files.retain(|file| live.is_none_or(|live| !live.is_same_file(&file.stamp)));
        order_mixed_schemes(&mut files);
        if let Some((stamp, head)) = live.zip(live_head) {
            files.push(Found { path: target, age: None, is_live: true, stamp, head: head.into() });
        }
        Ok(Some(Listing { files, live }))
    }

    /// The path that links lead to, what is there, and its head once that has a whole line.
    fn look_at_live(&self) -> Result<(PathBuf, Option<Stamp>, Option<Head>)> {
        let cannot = || cannot_read(&self.live);
        let target = follow_links(&self.live);
        // Opening a named pipe would wait for its writer.
        let is_file =
            if_found(target.metadata()).with_context(cannot)?.is_none_or(|it| it.is_file());
        ensure!(is_file, "{} is no regular file; `filter` reads folders and pipes", shown(&target));
        let Some((file, stamp)) = open(&target).with_context(cannot)? else {
            return Ok((target, None, None));
        };
        Ok((
            target,
            Some(stamp),
            Head::read(&file).with_context(cannot)?.filter(|head| head.is_whole),
        ))
    }

    /// Backups lie beside the path that the writer uses, which may be either end of a link.
    fn entries(&self, target: &Path) -> Result<Vec<Entry>> {
        let mut entries = backups_beside(&self.live)?;
        if target != self.live {
            entries.extend(backups_beside(target)?);
        }
        entries.sort();
        Ok(entries)
    }

    fn look_at_backups(&mut self, all: impl Iterator<Item = Entry>) -> Result<Option<Vec<Found>>> {
        let (mut files, mut stamps) = (Vec::new(), HashSet::new());
        for Entry { age, path, .. } in all {
            match self.look_at(&path) {
                Ok(Some((stamp, head))) if stamps.insert(stamp) => {
                    let age = Some(age);
                    files.extend(head.map(|head| Found { path, age, is_live: false, stamp, head }));
                }
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                    return Ok(None);
                }
                Err(error) if is_lasting(&error) => {
                    if self.reported.insert(path.clone()) {
                        tracing::error!("{}: {error}; going on without it", cannot_read(&path));
                    }
                }
                Err(error) => return Err(error).with_context(|| cannot_read(&path)),
            }
        }
        self.heads.retain(|stamp, _| stamps.contains(stamp));
        Ok(Some(files))
    }

    /// `None` for anything but a regular file.
    fn look_at(&mut self, path: &Path) -> io::Result<Option<(Stamp, Option<Arc<Head>>)>> {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Ok(None);
        }
        if let Some((stamp, head)) = self.heads.get_key_value(&Stamp::of(&metadata))
            // Within one tick of the clock, a new file can get the inode and stamp of an old one.
            && metadata.modified()?.elapsed().is_ok_and(|age| age.as_secs() > 1)
        {
            return Ok(Some((*stamp, head.clone())));
        }
        let (file, stamp) = open(path)?.ok_or(io::ErrorKind::NotFound)?;
        let head = Head::read(&file)?.map(Arc::new);
        self.heads.insert(stamp, head.clone());
        Ok(Some((stamp, head)))
    }

    /// Looks for a file that has no name of this log: one that was moved aside by hand, or that a
    /// link led to before.
    pub fn find_stray(
        &mut self,
        last_seen: &Path,
        inode: u64,
        start: &Fingerprint,
    ) -> Option<Found> {
        let stem = split_extension(&file_name(last_seen)).0.to_owned();
        let entries = fs::read_dir(parent(last_seen)).ok()?.flatten();
        let mut paths: Vec<_> = entries
            .filter(|it| it.ino() == inode || file_name(&it.path()).starts_with(&stem))
            .map(|entry| (entry.ino() != inode, entry.path()))
            .collect();
        paths.sort();
        paths.into_iter().find_map(|(_, path)| {
            let (stamp, head) = self.look_at(&path).ok()??;
            let head = head.filter(|head| head.continues(start))?;
            Some(Found { path, age: None, is_live: false, stamp, head })
        })
    }
}

fn starts_alike(before: Option<&Head>, after: Option<&Head>) -> bool {
    match (before, after) {
        (Some(before), Some(after)) => {
            after.hole == before.hole && after.continues(&before.fingerprint)
        }
        _ => before.is_none() && after.is_none(),
    }
}

fn is_lasting(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound)
}

/// If both the server and logrotate rotate a log, names do not tell the order. Events do.
fn order_mixed_schemes(backups: &mut [Found]) {
    let scheme = |file: &Found| {
        let ends_in_digit = without_compression(&file_name(&file.path)).ends_with(char::is_numeric);
        (file.age.as_ref().map(std::mem::discriminant), ends_in_digit)
    };
    let is_mixed = backups.windows(2).any(|pair| scheme(&pair[0]) != scheme(&pair[1]));
    if is_mixed && backups.iter().all(|file| file.head.time.is_some()) {
        backups.sort_by_key(|file| file.head.time);
    }
}

/// Unlike `canonicalize`, this works while the file at the end is missing.
pub fn follow_links(path: &Path) -> PathBuf {
    let follow = |path: &PathBuf| Some(parent(path).join(fs::read_link(path).ok()?));
    let end = std::iter::successors(Some(path.to_owned()), follow).take(40).last();
    let end = end.unwrap_or_default();
    parent(&end).canonicalize().ok().zip(end.file_name()).map_or(end.clone(), |(a, b)| a.join(b))
}

fn backups_beside(live: &Path) -> Result<Vec<Entry>> {
    let (folder, live) = (parent(live), file_name(live));
    let list = || {
        let mut backups = Vec::new();
        for entry in if_found(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            if let Some(age) = backup_age(&live, &entry.file_name().to_string_lossy()) {
                backups.push(Entry { age, path: entry.path(), inode: entry.ino() });
            }
        }
        io::Result::Ok(backups)
    };
    list().with_context(|| format!("cannot list {} to find backups", shown(folder)))
}

/// An archive is written under its final name, and its plain twin is removed once it is whole.
fn without_unfinished_archives(mut entries: Vec<Entry>) -> Vec<Entry> {
    let text = |entry: &Entry| entry.path.to_string_lossy().into_owned();
    let paths: HashSet<_> = entries.iter().map(text).collect();
    entries.retain(|entry| {
        let path = text(entry);
        let plain = without_compression(&path);
        plain == path || !paths.contains(plain)
    });
    entries
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, Write};

    use super::*;

    #[test]
    fn a_truncation_during_a_listing_gives_no_head_that_the_file_never_had() {
        let folder = tempfile::tempdir().unwrap();
        let mut lister = Lister::new(folder.path().join("audit.log"));
        let mut log = File::create(&lister.live).unwrap();
        // It takes many reads, between any two of which the file may change.
        let padding = " ".repeat(200_000);
        let time = "2026-03-01T12:00:00.000000Z";
        let line =
            format!(r#"{{"auditID":"a","verb":"get",{padding}"stageTimestamp":"{time}"}}"#) + "\n";
        let is_real = |found: &Found| found.head.time.is_some();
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
