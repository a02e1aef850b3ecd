//! From the paths that were named to logs with positions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Settings;
use super::head::Packing;
use super::listing::{Found, Lister, Stamp, cannot_read, file_name, follow_links, shown};
use super::log::FollowedLog;
use super::names::backup_age;
use super::plan::{self, Role};
use super::position::{FilePosition, LogPosition};
use super::reader::FileReader;
use crate::pipeline::{Position, Positions};
use crate::state::State;
use crate::sys::disk::parent;

/// Where a log without a saved position is begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    OldestBackup,
    LiveFile,
    End,
}

/// One log to follow.
#[derive(Debug)]
pub struct Target {
    /// Of the live file. It is absolute, but links in it are kept, as they may be swapped.
    pub path: PathBuf,
    /// Its backups that were named too.
    named_backups: Vec<PathBuf>,
}

/// Each log once, however many of its names and backups are among `paths`.
pub fn targets(paths: &[PathBuf], state: Option<&State>) -> Result<Vec<Target>> {
    ensure!(!paths.iter().any(|it| it == "-"), "`tail` follows files; `filter` reads stdin");
    let absolute = |path| std::path::absolute(path).with_context(|| cannot_read(path));
    let named: Vec<PathBuf> = paths.iter().map(|path| absolute(path)).collect::<Result<_>>()?;
    // A glob that was expanded in the middle of a rotation has only backups.
    let saved = saved_positions(state)?.into_iter().map(|(_, position)| position.log.into());
    let mut logs: Vec<PathBuf> = named.iter().cloned().chain(saved).collect();
    logs.sort_by_cached_key(|log| file_name(log).len());
    let logs: Vec<_> = logs.iter().map(|log| (log, follow_links(log))).collect();

    let mut targets: Vec<Target> = Vec::new();
    for path in &named {
        let own = in_real_folder(path);
        let is_owner =
            |(log, end): &&(&PathBuf, PathBuf)| is_backup(&own, log) || is_backup(&own, end);
        let owner = logs.iter().find(is_owner).map(|(log, _)| *log);
        let log = owner.unwrap_or(path);
        let place = targets.iter().position(|target| is_same_file(&target.path, log));
        let place = place.unwrap_or_else(|| {
            targets.push(Target { path: log.clone(), named_backups: Vec::new() });
            targets.len() - 1
        });
        targets[place].named_backups.extend(owner.map(|_| path.clone()));
    }
    Ok(targets)
}

fn in_real_folder(path: &Path) -> PathBuf {
    parent(path).canonicalize().map_or(path.to_owned(), |folder| folder.join(file_name(path)))
}

/// `path` is in its real folder.
fn is_backup(path: &Path, log: &Path) -> bool {
    backup_age(&file_name(log), &file_name(path)).is_some()
        && parent(&in_real_folder(log)) == parent(path)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    follow_links(one) == follow_links(other)
        || Stamp::at(one).zip(Stamp::at(other)).is_some_and(|(a, b)| a.is_same_file(&b))
}

fn saved_positions(state: Option<&State>) -> Result<Vec<(String, LogPosition)>> {
    let Some(state) = state else { return Ok(Vec::new()) };
    let saved = |stream: String| Ok((stream.clone(), state.position(&stream)?.unwrap_or_default()));
    state.streams().into_iter().map(saved).collect()
}

/// A log that is new to the state has its starting point saved before anything is read. Otherwise
/// a crash before the first commit, and a rotation, would turn unread events into an old backup.
pub(super) fn open_logs(settings: &Settings) -> Result<Vec<FollowedLog>> {
    let state = settings.state.as_deref();
    let mut saved = saved_positions(state)?;
    let mut streams: Vec<String> = saved.iter().map(|(stream, _)| stream.clone()).collect();
    let take_own = |target: &Target| {
        saved.extract_if(.., |(_, it)| it.log == target.path.to_string_lossy()).next()
    };
    let own: Vec<_> = settings.targets.iter().map(take_own).collect();

    let (mut logs, mut changed) = (Vec::new(), Positions::new());
    for (target, own) in settings.targets.iter().zip(own) {
        let mut lister = Lister::new(target.path.clone());
        let (stream, position) = match own {
            Some(own) => list(&mut lister, own.1.done_until.as_ref()).map(|_| own)?,
            None => {
                let (stream, position) =
                    adopt_or_begin(target, settings.start, &mut lister, &mut saved)?;
                let stream = stream.unwrap_or_else(|| new_stream(&position.log, &mut streams));
                let mut start = Position::new(stream.as_str().into(), &position);
                start.unsynced = std::fs::File::open(&target.path).ok().map(Arc::new);
                changed.insert(start.stream.clone(), start);
                (stream, position)
            }
        };
        let stream = state.map(|_| stream.into());
        logs.push(FollowedLog::new(lister, position, stream, settings.health.clone()));
    }
    if let Some(state) = state.filter(|_| !changed.is_empty()) {
        state.commit_positions(&changed)?;
    }
    for target in &settings.targets {
        tracing::info!("following {}", shown(&target.path));
    }
    Ok(logs)
}

/// The path, unless a log that has moved since was first known by it.
fn new_stream(path: &str, taken: &mut Vec<String>) -> String {
    let mut stream = path.to_owned();
    while taken.contains(&stream) {
        stream.push('+');
    }
    taken.push(stream.clone());
    stream
}

/// Lists until the files keep still for long enough.
fn list(lister: &mut Lister, done_until: Option<&String>) -> Result<Vec<Found>> {
    loop {
        if let Some(listing) = lister.list(done_until)? {
            return Ok(listing.files);
        }
    }
}

/// Takes over the position that the log has under another path, if there is one among `others`.
fn adopt_or_begin(
    target: &Target,
    start: Start,
    lister: &mut Lister,
    others: &mut Vec<(String, LogPosition)>,
) -> Result<(Option<String>, LogPosition)> {
    let log = target.path.to_string_lossy().into_owned();
    let is_of_backup =
        |other: &LogPosition| is_backup(&in_real_folder(other.log.as_ref()), &target.path);
    loop {
        let files = list(lister, None)?;
        let is_same_log = |(_, other): &mut (String, LogPosition)| {
            let has = |it: &FilePosition| files.iter().any(|file| file.head.continues(&it.file));
            !is_of_backup(other)
                && (is_same_file(other.log.as_ref(), &target.path) || other.cursors.iter().any(has))
        };
        if let Some((stream, other)) = others.extract_if(.., is_same_log).next() {
            return Ok((Some(stream), LogPosition { log, ..other }));
        }
        // Backups that were followed on their own before are not read again.
        let backups = others.iter().map(|(_, other)| other).filter(|other| is_of_backup(other));
        let cursors = backups.flat_map(|other| other.cursors.clone()).collect();
        let position = LogPosition { log: log.clone(), cursors, ..LogPosition::default() };
        if let Some(position) = begin(target, start, &files, position)? {
            return Ok((None, position));
        }
    }
}

/// Marks what a first start leaves out. `None` if a file has moved since it was listed.
fn begin(
    target: &Target,
    start: Start,
    files: &[Found],
    mut position: LogPosition,
) -> Result<Option<LogPosition>> {
    let age = |path: &PathBuf| backup_age(&file_name(&target.path), &file_name(path));
    let named: Vec<_> = target.named_backups.iter().filter_map(age).collect();
    let is_left_out = |file: &Found| match start {
        Start::OldestBackup => false,
        Start::LiveFile => file.age.as_ref().is_some_and(|age| !named.contains(age)),
        Start::End => true,
    };
    let roles = plan::roles(&position, files, None);
    let mut is_first_to_read = true;
    for (place, (file, role)) in files.iter().zip(roles).enumerate() {
        // While the live file is empty, its writer may still have the newest backup open.
        let may_grow =
            file.is_live || place + 1 == files.len() && file.head.packing == Packing::Plain;
        match role {
            Role::Unread if is_left_out(file) && may_grow => {
                let Some(opened) = file.open()? else { return Ok(None) };
                let cursor = FileReader::new(file.clone(), opened, None).cursor_at_end();
                let cursor = cursor.with_context(|| cannot_read(&file.path))?;
                position.cursors.push(FilePosition { finished: !file.is_live, ..cursor });
            }
            Role::Unread if is_left_out(file) => position.done.push(file.head.fingerprint),
            Role::Unread if std::mem::take(&mut is_first_to_read) => {
                position.cursors.push(FilePosition::at_start_of(file));
            }
            _ => {}
        }
    }
    position.compact(files);
    Ok(Some(position))
}
