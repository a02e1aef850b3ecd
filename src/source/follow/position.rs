//! The position of one log, as it is saved. `docs/delivery.md` describes the format.

use serde::{Deserialize, Serialize};

use super::head::Fingerprint;
use super::listing::Found;
use super::names::Age;
use super::trail::Trail;

/// This many finished files keep their cursor, in case their writer has not let go of them.
const LINGERING: usize = 4;

/// This many fingerprints are kept even if they are no longer needed.
const REMEMBERED: usize = 128;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LogPosition {
    /// The absolute path that the log was last followed by.
    pub log: String,
    /// In the order in which they were begun.
    pub cursors: Vec<FilePosition>,
    /// Older backups, which have been read or which a first start left out.
    pub done: Vec<Fingerprint>,
    /// So are all backups whose names have a time up to this one, as digits.
    pub done_until: Option<String>,
}

/// How far one file has been read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FilePosition {
    pub file: Fingerprint,
    /// Where the file was last seen. Both are only hints.
    pub path: String,
    pub inode: u64,
    /// In the text, after any decompression. It is never in the middle of a record.
    pub offset: u64,
    /// The number of the line at `offset`.
    pub line: u64,
    pub trail: Trail,
    /// Of the last event before `offset`, in microseconds.
    pub time: Option<i64>,
    /// The log has moved on to a later file, so this one may disappear without a gap.
    pub finished: bool,
}

impl FilePosition {
    pub fn at_start_of(file: &Found) -> Self {
        Self {
            file: file.head.fingerprint,
            path: file.path.to_string_lossy().into_owned(),
            inode: file.stamp.inode,
            offset: file.head.hole,
            line: 1,
            trail: Trail::default(),
            time: None,
            finished: false,
        }
    }

    pub fn finish(&mut self) {
        self.finished = true;
        self.trail.keep_only_last();
    }
}

impl LogPosition {
    pub fn is_done(&self, file: &Found) -> bool {
        date(file).is_some_and(|date| Some(date) <= self.done_until.as_ref())
            || self.done.contains(&file.head.fingerprint)
    }

    /// Keeps the position small however many backups there are. `files` is the whole log.
    pub fn compact(&mut self, files: &[Found]) {
        let finished = self.cursors.iter().filter(|cursor| cursor.finished).count();
        let retired = self.cursors.extract_if(.., |cursor| cursor.finished);
        self.done.extend(retired.take(finished.saturating_sub(LINGERING)).map(|it| it.file));

        let mut excess = self.done.len().saturating_sub(REMEMBERED);
        self.done.retain(|done| {
            let forget = excess > 0 && !files.iter().any(|file| file.head.fingerprint == *done);
            excess -= usize::from(forget);
            !forget
        });

        let mut dated: Vec<_> = files.iter().filter_map(|it| Some((date(it)?, it))).collect();
        dated.sort_by_key(|(date, _)| *date);
        let old = dated.iter().take(excess).take_while(|(_, file)| self.is_done(file)).count();
        for (date, file) in &dated[..old] {
            self.done.retain(|done| *done != file.head.fingerprint);
            self.done_until = Some((*date).clone());
        }
    }
}

fn date(file: &Found) -> Option<&String> {
    match &file.age {
        Some(Age::Dated(digits)) => Some(digits),
        _ => None,
    }
}
