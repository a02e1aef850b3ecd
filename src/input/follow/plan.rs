//! Matches a log's files with its position. There is no I/O here.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::listing::FoundLog;
use super::position::{FilePosition, LogPosition};

/// How a listed file relates to the saved position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The file of the cursor with this index.
    Begun(usize),
    Unread,
    /// The file has been read, was left out, or is a copy of another.
    Ignored,
}

/// The role of each file. `held` is a cursor whose file is known to be open and unharmed.
pub fn roles(position: &LogPosition, files: &[FoundLog], held: Option<usize>) -> Vec<Role> {
    let done: HashSet<_> = position.done.iter().collect();
    let is_done =
        |file: &FoundLog| position.is_done_by_date(file) || done.contains(&file.head.fingerprint);
    let mut plan = FollowPlan { position, files, roles: vec![Role::Unread; files.len()] };
    let same_start = |cursor: &FilePosition, file: &FoundLog| file.head.continues(&cursor.file);
    let is_in_backup =
        |cursor: &FilePosition| files.iter().any(|it| !it.is_live && same_start(cursor, it));

    // An inode is proof only while its file is open. Otherwise it may have been used again.
    plan.claim(|index, cursor, file| {
        file.stamp.inode == cursor.inode && (held == Some(index) || same_start(cursor, file))
    });
    plan.ignore_earlier_copies();
    // The file was compressed or copied. If a backup has it, a live file that looks the same is
    // new.
    plan.claim(|_, cursor, file| match file.is_live {
        true => same_start(cursor, file) && !is_in_backup(cursor),
        false => same_start(cursor, file) && !is_done(file),
    });
    // The file was cut short within the bytes of its fingerprint.
    plan.claim(|index, cursor, file| {
        let is_missing = !cursor.finished && held != Some(index);
        is_missing && file.head.has_first_line_of(&cursor.file) && !is_done(file)
    });
    plan.ignore_what_is_known(is_done);
    plan.roles
}

struct FollowPlan<'a> {
    position: &'a LogPosition,
    files: &'a [FoundLog],
    roles: Vec<Role>,
}

impl FollowPlan<'_> {
    /// Gives each cursor that has no file yet the oldest free one that fits.
    fn claim(&mut self, fits: impl Fn(usize, &FilePosition, &FoundLog) -> bool) {
        let mut cursors: Vec<_> = self.position.cursors.iter().enumerate().collect();
        // A short fingerprint fits more files, so it chooses last.
        cursors.sort_by_key(|(_, cursor)| (Reverse(cursor.file.following_len), cursor.finished));
        for (index, cursor) in cursors {
            if !self.roles.contains(&Role::Begun(index))
                && let Some((role, _)) = (self.roles.iter_mut().zip(self.files))
                    .find(|(role, file)| **role == Role::Unread && fits(index, cursor, file))
            {
                *role = Role::Begun(index);
            }
        }
    }

    /// Of backups that start alike, the latest has all that the others have.
    fn ignore_earlier_copies(&mut self) {
        let mut later = HashSet::new();
        for (role, file) in self.roles.iter_mut().zip(self.files).rev() {
            if !file.is_live && !later.insert(file.head.fingerprint) && *role == Role::Unread {
                *role = Role::Ignored;
            }
        }
    }

    fn ignore_what_is_known(&mut self, is_done: impl Fn(&FoundLog) -> bool) {
        let live = self.files.last().filter(|file| file.is_live);
        for (role, file) in self.roles.iter_mut().zip(self.files) {
            let is_known = || {
                is_done(file)
                    || self.position.cursors.iter().any(|it| it.file == file.head.fingerprint)
                    // Copy-and-truncate has not come to its second half yet.
                    || live.is_some_and(|live| file.head.is_copy_of(&live.head))
            };
            if *role == Role::Unread && !file.is_live && is_known() {
                *role = Role::Ignored;
            }
        }
    }
}
