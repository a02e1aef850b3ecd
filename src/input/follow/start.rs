//! Gives each log its position: the saved one, or a first one.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::FollowSettings;
use super::folders::Folders;
use super::lister::Lister;
use super::listing::{FoundLog, LogListing, cannot_read, file_name, shown};
use super::log::FollowedLog;
use super::plan::{self, Role};
use super::position::{BACKUP_RULES, FilePosition, KnownBackups, LogPosition};
use super::reader::FileReader;
use super::saved::SavedLogs;
use super::targets::LogTarget;
use super::upgrade::upgrade;
use crate::input::backup_names::backup_age;
use crate::input::local_file::follow_links;
use crate::pipeline::{Position, Positions};
use crate::sys::open_files;

/// A log has up to this many unread files open at once, which saves them from being deleted unread.
const MAX_QUEUED_FILES: usize = 32;

/// Where a log without a saved position is begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartPoint {
    OldestBackup,
    LiveFile,
    End,
}

/// Opens every log. One that is new to the state has its starting point saved before anything is
/// read. Otherwise a crash before the first commit, and a rotation, would turn unread events into
/// an old backup.
pub(super) fn open_logs(settings: &FollowSettings) -> Result<Vec<FollowedLog>> {
    let (state, targets) = (settings.state.as_deref(), &settings.targets);
    let queued_files = (open_files::limit() / 8 / targets.len().max(1)).clamp(1, MAX_QUEUED_FILES);
    let names =
        |target: &LogTarget| [file_name(&target.path), file_name(&follow_links(&target.path))];
    let folders = Arc::new(Folders::new(targets.iter().flat_map(names).collect(), targets.len()));
    let mut saved = SavedLogs::new(state)?;
    let own: Vec<_> = targets.iter().map(|target| saved.take_own(&target.path)).collect();

    let (mut logs, mut changed) = (Vec::new(), Positions::new());
    for (target, own) in targets.iter().zip(own) {
        let mut lister = Lister::new(target.path.clone(), folders.clone());
        let is_changed = own.as_ref().is_none_or(|(_, it)| it.backup_rules < BACKUP_RULES);
        let (stream, mut position) = match own {
            Some(own) => list(&mut lister, own.1.done_until.as_ref()).map(|_| own)?,
            None => adopt_or_begin(target, settings.start, &mut lister, &mut saved)?,
        };
        if position.backup_rules < BACKUP_RULES {
            let files = list(&mut lister, None)?.files;
            let wants_oldest = settings.start == StartPoint::OldestBackup;
            upgrade(&mut position, &files, &saved.of_backups(&target.path), wants_oldest);
        }
        if is_changed && state.is_some() {
            let mut start = Position::new(stream.as_str().into(), &position);
            start.unsynced = std::fs::File::open(&target.path).ok().map(Arc::new);
            changed.insert(start.stream.clone(), start);
        }
        let stream = state.map(|_| stream.into());
        let health = settings.health.clone();
        logs.push(FollowedLog::new(lister, position, stream, health, queued_files));
    }
    if let Some(state) = state.filter(|_| !changed.is_empty()) {
        state.commit_positions(&changed)?;
    }
    for target in targets {
        tracing::info!("following {}", shown(&target.path));
    }
    Ok(logs)
}

/// Lists the log again and again, until no file moves during a listing.
fn list(lister: &mut Lister, done_until: Option<&String>) -> Result<LogListing> {
    loop {
        if let Some(listing) = lister.list(done_until)? {
            return Ok(listing);
        }
    }
}

/// Takes over the position that the log has under another path, if it has one.
fn adopt_or_begin(
    target: &LogTarget,
    start: StartPoint,
    lister: &mut Lister,
    saved: &mut SavedLogs,
) -> Result<(String, LogPosition)> {
    let log = target.path.to_string_lossy().into_owned();
    loop {
        let listing = list(lister, None)?;
        if let Some((stream, other)) = saved.take_moved(&target.path, &listing.files) {
            return Ok((stream, LogPosition { log, ..other }));
        }
        // Backups that were followed on their own before are not read again.
        let backups = saved.of_backups(&target.path);
        let position = LogPosition {
            log: log.clone(),
            cursors: backups.iter().flat_map(|other| other.cursors.clone()).collect(),
            backup_rules: BACKUP_RULES,
            ..LogPosition::default()
        };
        if let Some(mut position) = begin(target, start, &listing.files, position)? {
            position.compact(&mut KnownBackups::new(&listing.files, listing.has_unreadable));
            return Ok((saved.new_stream(&log), position));
        }
    }
}

/// Marks what a first start leaves out. `None` if a file has moved since it was listed.
fn begin(
    target: &LogTarget,
    start: StartPoint,
    files: &[FoundLog],
    mut position: LogPosition,
) -> Result<Option<LogPosition>> {
    let age = |path: &PathBuf| backup_age(&file_name(&target.path), &file_name(path));
    let named: HashSet<_> = target.named_backups.iter().filter_map(age).collect();
    let is_left_out = |file: &FoundLog| match start {
        StartPoint::OldestBackup => false,
        StartPoint::LiveFile => file.age.as_ref().is_some_and(|age| !named.contains(age)),
        StartPoint::End => true,
    };
    let roles = plan::roles(&position, files, None);
    let mut is_first_to_read = true;
    for (place, (file, role)) in files.iter().zip(roles).enumerate() {
        // While the live file is empty, its writer may still have the newest backup open.
        let may_grow = file.is_live || place + 1 == files.len() && file.is_plain();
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
    Ok(Some(position))
}
