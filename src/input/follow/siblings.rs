//! Tells the operator of files beside a log that are not read, though they may hold events.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use super::head::LogHead;
use super::lister::Lister;
use super::listing::{FoundLog, file_name, open, shown};
use super::position::LogPosition;
use super::reported::is_first_report;
use crate::input::first_event::skip_hole;
use crate::input::formats::has_audit_marks;

/// This much of a file may be other programs' lines, before its first event.
const SEARCHED_BYTES: u64 = 64 << 10;

/// Looks at the files that have a name like the log's but are no backups. `files` is the log.
pub fn report_siblings(lister: &mut Lister, position: &LogPosition, files: &[FoundLog]) {
    for (path, has_whole_name) in lister.new_siblings() {
        // Opening a named pipe would wait for its writer.
        let Some(Ok(Some((file, stamp)))) = path.is_file().then(|| open(&path)) else { continue };
        let Ok(Some(head)) = LogHead::read(&file) else { continue };
        if !head.is_whole && head.foreign_format.is_none() {
            continue;
        }
        lister.examined.insert((path.clone(), stamp.inode));
        let is_known = position.done.contains(&head.fingerprint)
            || position.cursors.iter().any(|cursor| head.continues(&cursor.file))
            || files.iter().any(|file| head.is_copy_of(&file.head));
        let finding = match head.foreign_format {
            _ if is_known => continue,
            Some(format) => format!("it seems to be {format}"),
            None if has_events(&file, &head) => {
                "it has audit events; name it too, or read it with `filter`".to_owned()
            }
            None => continue,
        };
        if !is_first_report(&stamp) {
            continue;
        }
        let (path, log) = (shown(&path), shown(file_name(&lister.live).as_ref()));
        let message = format!("{path} is not read, as its name is no backup's of {log}: {finding}");
        // `audit-2.log` is more likely another server's log than a part of `audit.log`.
        if has_whole_name {
            tracing::warn!("{message}");
        } else {
            tracing::info!("{message}");
        }
    }
}

fn has_events(file: &Arc<File>, head: &LogHead) -> bool {
    let mut start = Vec::new();
    if let Ok(mut text) = head.packing.peek(file)
        && skip_hole(&mut text).is_ok()
    {
        text.take(SEARCHED_BYTES).read_to_end(&mut start).ok();
    }
    head.time.is_some() || has_audit_marks(&start)
}
