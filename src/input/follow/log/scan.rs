//! Builds a log's queue from the files that are there now.

use std::collections::VecDeque;
use std::io::{Seek, SeekFrom};
use std::time::Instant;

use anyhow::{Context, Result};

use super::backlog::BacklogFile;
use super::{FollowedLog, LastScan};
use crate::input::follow::listing::{FoundLog, LogListing, cannot_read, shown};
use crate::input::follow::plan::{self, Role};
use crate::input::follow::position::{KEPT_CURSORS, KnownBackups};
use crate::input::follow::reader::FileReader;
use crate::input::follow::siblings::report_siblings;

/// A listing is tried this often in a row if files move under it, and then again at the next poll.
const ATTEMPTS: usize = 5;

impl FollowedLog {
    pub(super) fn scan(&mut self) -> Result<()> {
        self.scanned = None;
        for _ in 0..ATTEMPTS {
            if let Some(listing) = self.lister.list(self.position.done_until.as_ref())?
                && self.plan(listing)?
            {
                break;
            }
        }
        Ok(())
    }

    /// Builds the queue from a listing. Returns `false` if a file has moved since the listing.
    fn plan(&mut self, LogListing { mut files, live, has_unreadable }: LogListing) -> Result<bool> {
        report_siblings(&mut self.lister, &self.position, &files);
        self.position.drop_done_by_number(&mut files);
        self.known_backups = KnownBackups::new(&files, has_unreadable);
        let held = self.compact();
        self.position.drop_done_by_number(&mut files);
        let mut roles = plan::roles(&self.position, &files, held);
        let lost = self.add_strays(&mut files, &mut roles, held);
        let Some(mut queue) = self.open_files(&files, &roles)? else { return Ok(false) };

        for (file, role) in files.iter().zip(&roles) {
            if let Role::Begun(index) = *role {
                let cursor = &mut self.position.cursors[index];
                cursor.path = file.path.to_string_lossy().into_owned();
                (cursor.file, cursor.inode) = (file.head.fingerprint, file.stamp.inode);
                cursor.finished &= !(file.is_live && file.is_plain());
            }
        }
        let next = files.iter().zip(&roles).find(|(_, role)| **role == Role::Unread);
        if let Some((next, _)) = next {
            lost.into_iter().for_each(|index| self.finish_lost(index, next));
        }
        if let Some(reader) = self.queue.pop_front().filter(|_| held.is_some()) {
            // Backups are deleted oldest first, so those between it and the next may be gone too.
            let is_overtaken =
                next.is_some_and(|(next, _)| !next.is_live) && roles.first() == Some(&Role::Unread);
            self.keep_reading(reader, &mut queue, is_overtaken);
        }

        self.queue = queue;
        self.publish_open_files();
        let cursors = &self.position.cursors;
        let finished = (files.into_iter().zip(roles))
            .filter(|(_, role)| matches!(role, Role::Begun(index) if cursors[*index].finished))
            .map(|(file, _)| (file.path, file.stamp));
        self.scanned = Some(LastScan { at: Instant::now(), live, finished: finished.collect() });
        if live.is_none() && !self.is_missing {
            tracing::info!("waiting for {}, which does not exist yet", shown(&self.lister.live));
        }
        self.is_missing = live.is_none();
        Ok(true)
    }

    /// Compacts the position, which renumbers its cursors. Leaves only the file that was being read
    /// in the queue, if it is unharmed, and returns its cursor.
    fn compact(&mut self) -> Option<usize> {
        let cursors = &self.position.cursors;
        let held = self.queue.pop_front().and_then(|reader| {
            let index = reader.cursor?;
            let is_held = !cursors[index].finished && reader.holds(&cursors[index]).ok()?;
            is_held.then(|| (reader, cursors[..index].iter().filter(|it| !it.finished).count()))
        });
        self.queue.clear();
        self.backlog.clear();
        self.backlog_bytes = 0;
        self.position.compact(&mut self.known_backups);
        let (mut reader, rank) = held?;
        let cursors = self.position.cursors.iter().enumerate();
        reader.cursor = cursors.filter(|(_, it)| !it.finished).nth(rank).map(|(index, _)| index);
        self.queue.push_back(reader);
        self.queue[0].cursor
    }

    /// Looks further for the unfinished files that the listing lacks. Returns those still missing.
    fn add_strays(
        &mut self,
        files: &mut Vec<FoundLog>,
        roles: &mut Vec<Role>,
        held: Option<usize>,
    ) -> Vec<usize> {
        let mut lost = Vec::new();
        for (index, cursor) in self.position.cursors.iter().enumerate() {
            if cursor.finished || held == Some(index) || roles.contains(&Role::Begun(index)) {
                continue;
            }
            let is_listed =
                |stray: &FoundLog| files.iter().any(|it| it.stamp.is_same_file(&stray.stamp));
            let stray = self.lister.find_stray(cursor.path.as_ref(), cursor.inode, &cursor.file);
            match stray.filter(|stray| !is_listed(stray)) {
                Some(stray) => {
                    let place = roles.iter().position(|role| *role == Role::Unread);
                    let place = place.unwrap_or(files.len());
                    files.insert(place, stray);
                    roles.insert(place, Role::Begun(index));
                }
                None => lost.push(index),
            }
        }
        lost
    }

    /// Opens the first files that may have unread text, and puts those after them in the backlog.
    /// `None` if one has moved.
    fn open_files(
        &mut self,
        files: &[FoundLog],
        roles: &[Role],
    ) -> Result<Option<VecDeque<FileReader>>> {
        let newest = roles.iter().rposition(|role| *role != Role::Ignored);
        let (mut queue, mut unread) = (VecDeque::new(), 0);
        for (place, (found, role)) in files.iter().zip(roles).enumerate() {
            let is_superseded = newest != Some(place);
            let is_full =
                unread == self.queued_files || queue.len() > self.queued_files + KEPT_CURSORS;
            let index = match *role {
                Role::Ignored => continue,
                Role::Unread if is_full => {
                    self.backlog_bytes += if found.is_live { 0 } else { found.stamp.size };
                    self.backlog.push_back(BacklogFile { found: found.clone(), is_superseded });
                    continue;
                }
                Role::Unread => None,
                // The index of its cursor would not last, so the next scan must queue it.
                Role::Begun(_) if !self.backlog.is_empty() => break,
                Role::Begun(_) if queue.len() > self.queued_files + KEPT_CURSORS => break,
                Role::Begun(index) => Some(index),
            };
            let Some(file) = found.open()? else { return Ok(None) };
            let mut reader = FileReader::new(found.clone(), file, index);
            reader.is_superseded = is_superseded;
            if self.may_have_more(&mut reader).with_context(|| cannot_read(&found.path))? {
                queue.push_back(reader);
            }
            unread += usize::from(index.is_none());
        }
        Ok(Some(queue))
    }

    fn may_have_more(&self, reader: &mut FileReader) -> std::io::Result<bool> {
        let Some(cursor) = reader.cursor.map(|index| &self.position.cursors[index]) else {
            return Ok(true);
        };
        let is_plain = reader.found.is_plain();
        if is_plain {
            // The file's own offset is what the backlog is measured by.
            reader.file.seek(SeekFrom::Start(cursor.offset))?;
        }
        let is_spent = !is_plain && self.spent.contains(&reader.found.stamp);
        Ok(!cursor.finished
            || reader.found.is_live && is_plain
            || !(is_spent || reader.ends_at(cursor)?))
    }

    /// Finishes the cursor of a lost file, and reports the gap. This waits until there is a `next`
    /// file, since a log that is missing altogether may come back.
    fn finish_lost(&mut self, index: usize, next: &FoundLog) {
        // A writer that goes on at its old offset shows exactly how much was truncated.
        if next.head.hole == 0 || next.head.hole != self.position.cursors[index].offset {
            let cause = "was deleted or truncated, and no backup has the saved position";
            self.report_gap(index, cause, next.head.time);
        }
        self.position.cursors[index].finish();
        self.has_moved = true;
    }

    /// Puts the file that was being read back in the queue. An open file outlives its name, and is
    /// cheaper to read on than its archive.
    fn keep_reading(
        &mut self,
        mut held: FileReader,
        queue: &mut VecDeque<FileReader>,
        is_overtaken: bool,
    ) {
        let Some(index) = held.cursor else { return };
        if let Some(listed) = queue.iter_mut().find(|reader| reader.cursor == Some(index)) {
            let is_same = listed.found.stamp.is_same_file(&held.found.stamp);
            if held.found.is_plain() && (is_same || !listed.found.is_plain()) {
                held.found.is_live = listed.found.is_live;
                held.found.path = listed.found.path.clone();
                held.is_superseded = listed.is_superseded;
                *listed = held;
            }
            return;
        }
        let next = queue.iter().position(|reader| reader.cursor.is_none());
        if let Some(next) = next.filter(|_| is_overtaken && held.is_deleted()) {
            let cause = "was deleted while it was read, and later backups may have gone unread";
            self.report_gap(index, cause, queue[next].found.head.time);
        }
        held.found.is_live = false;
        held.is_superseded = !queue.is_empty();
        queue.push_front(held);
    }
}
