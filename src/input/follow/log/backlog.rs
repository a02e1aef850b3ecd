//! Works through more unread backups than may be open at once, without listing them again.

use std::sync::Arc;

use super::FollowedLog;
use crate::input::follow::listing::FoundLog;
use crate::input::follow::position::{FilePosition, KEPT_CURSORS};
use crate::input::follow::reader::FileReader;

/// An unread file that is not open yet.
pub struct BacklogFile {
    pub found: FoundLog,
    pub is_superseded: bool,
}

impl FollowedLog {
    /// Moves files from the backlog to the queue, after a finished file has left it.
    pub(super) fn refill_queue(&mut self) {
        while self.queue.len() < self.queued_files
            && let Some(file) = self.backlog.front().and_then(|next| next.found.open_unchanged())
            && let Some(BacklogFile { found, is_superseded }) = self.backlog.pop_front()
        {
            self.backlog_bytes -= if found.is_live { 0 } else { found.stamp.size };
            let mut reader = FileReader::new(found, file, None);
            reader.is_superseded = is_superseded;
            self.queue.push_back(reader);
        }
        self.publish_open_files();
        if self.queue.is_empty() {
            // With a cursor, the next scan either finds the file that has changed or reports a gap.
            let next = self.backlog.pop_front();
            self.position.cursors.extend(next.map(|next| FilePosition::at_start_of(&next.found)));
            self.scanned = None;
        } else if self.queue.iter().all(|reader| reader.cursor.is_none()) {
            // Every block carries the position, so it must stay small. This renumbers its cursors.
            self.position.compact_between_listings(&mut self.known_backups);
            if let Some(scanned) = &mut self.scanned {
                scanned.finished.drain(..scanned.finished.len().saturating_sub(KEPT_CURSORS));
            }
        }
    }

    pub(super) fn publish_open_files(&self) {
        let open_files = self.queue.iter().map(|reader| Arc::downgrade(&reader.file)).collect();
        self.health.set_unread(&self.lister.live, open_files, self.backlog_bytes);
    }
}
