//! Takes over a position from a release that knew fewer kinds of backups.
//!
//! A backup that such a release did not recognise is unknown to the position. If it comes after a
//! file with a cursor, it has certainly not been read, and is read now. An older one may predate
//! the first start, or have been read under an earlier name and forgotten since.

use std::cmp::Ordering;

use super::listing::{FoundLog, file_name, shown};
use super::plan::{self, Role};
use super::position::{BACKUP_RULES, LogPosition};
use crate::input::backup_names::before_compression;

/// Brings `position` up to the current rules. `followed_alone` are the positions of backups that
/// were taken for logs of their own. `wants_oldest` is whether the user asks for all that has not
/// been read.
pub fn upgrade(
    position: &mut LogPosition,
    files: &[FoundLog],
    followed_alone: &[&LogPosition],
    wants_oldest: bool,
) {
    let reads_older = wants_oldest && position.has_forgotten_nothing();
    let roles = plan::roles(position, files, None);
    let first_begun = roles.iter().position(|role| matches!(role, Role::Begun(_)));
    let times = position.cursors.iter().filter_map(|cursor| cursor.time);
    let earliest = times.chain(first_begun.and_then(|place| files[place].head.time)).min();
    // A file is older than the position only if neither its place nor its time says otherwise.
    let is_older = |place: usize, file: &FoundLog| {
        let by_time = file.head.time.zip(earliest).map(|(own, earliest)| own.cmp(&earliest));
        match first_begun {
            Some(first) => place < first && by_time != Some(Ordering::Greater),
            None => by_time == Some(Ordering::Less),
        }
    };
    followed_alone.iter().for_each(|other| take_over(position, other, files));

    for (place, (file, role)) in files.iter().zip(plan::roles(position, files, None)).enumerate() {
        let is_left_out = match role {
            Role::Unread => !file.is_live && !reads_older && is_older(place, file),
            Role::Ignored => position.is_done_by_date(file) && has_new_kind_of_name(file),
            Role::Begun(_) => false,
        };
        if is_left_out {
            tracing::warn!(
                "the backup {} is older than the saved position and is not read; an earlier \
                 release may have passed over it, so check it with `filter`",
                shown(&file.path)
            );
        }
        if is_left_out && role == Role::Unread {
            position.done.push(file.head.fingerprint);
        }
    }
    position.backup_rules = BACKUP_RULES;
}

/// Merges `other` into `position`. Of two cursors in one file, the further one counts.
fn take_over(position: &mut LogPosition, other: &LogPosition, files: &[FoundLog]) {
    position.done.extend(&other.done);
    for cursor in &other.cursors {
        let Some(file) = files.iter().find(|file| file.head.continues(&cursor.file)) else {
            continue;
        };
        match position.cursors.iter_mut().find(|own| file.head.continues(&own.file)) {
            Some(own) if own.offset < cursor.offset => *own = cursor.clone(),
            Some(_) => {}
            None if position.done.contains(&file.head.fingerprint) => {}
            None => position.cursors.push(cursor.clone()),
        }
    }
}

fn has_new_kind_of_name(file: &FoundLog) -> bool {
    let name = file_name(&file.path);
    let is_old_compression = name.ends_with(".gz") || name.ends_with(".zst");
    file.age.as_ref().is_some_and(|age| age.is_rotated_twice())
        || before_compression(&name).is_some() && !is_old_compression
}
