//! The position of one log, as it is saved. `docs/delivery.md` describes the format.

use std::collections::{HashMap, HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::head::LogFingerprint;
use super::listing::FoundLog;
use super::trail::Trail;
use crate::input::backup_names::Age;

/// This many finished files keep their cursor, in case their writer has not let go of them.
pub const KEPT_CURSORS: usize = 4;

/// This many fingerprints are kept even if they are no longer needed.
const REMEMBERED: usize = 128;

/// The version of the rules for backups' names. It goes up when more files come to count as
/// backups. See [`super::upgrade`].
pub const BACKUP_RULES: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LogPosition {
    /// The absolute path that the log was last followed by.
    pub log: String,
    /// A *cursor* for each file that is being read or was finished lately, in the order in which
    /// the files were begun.
    pub cursors: Vec<FilePosition>,
    /// Older backups, which have been read or which a first start left out.
    pub done: Vec<LogFingerprint>,
    /// All backups whose names have a time up to this one, as digits, count as done too.
    pub done_until: Option<String>,
    /// The numbered backups before the first one in `done` count as done too, unless their first
    /// event is later than this time, in microseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub done_numbered_until: Option<i64>,
    /// The [`BACKUP_RULES`] that the position was made under.
    #[serde(default)]
    pub backup_rules: u32,
}

/// How far one file has been read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FilePosition {
    pub file: LogFingerprint,
    /// Where the file was last seen. The path and the inode are only hints.
    pub path: String,
    pub inode: u64,
    /// The offset in the text, after any decompression. It is never in the middle of a record.
    pub offset: u64,
    /// The number of the line at `offset`.
    pub line: u64,
    pub trail: Trail,
    /// The time of the last event before `offset`, in microseconds.
    pub time: Option<i64>,
    /// The log has moved on to a later file, so this one may disappear without a gap.
    pub finished: bool,
}

impl FilePosition {
    pub fn at_start_of(file: &FoundLog) -> Self {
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

/// What [`LogPosition::compact`] needs to know of a listing. The oldest backups are taken out as
/// they are folded into the position.
#[derive(Default)]
pub struct KnownBackups {
    /// How many files have each fingerprint.
    counts: HashMap<LogFingerprint, usize>,
    /// The dated backups with the digits of their names, oldest first.
    dated: VecDeque<(String, LogFingerprint)>,
    /// The numbered backups with the times of their first events, oldest first.
    numbered: VecDeque<(Option<i64>, LogFingerprint)>,
}

impl KnownBackups {
    /// While a backup cannot be read, no range of backups may count as done: it could be in it.
    pub fn new(files: &[FoundLog], has_unreadable: bool) -> Self {
        let mut known = Self::default();
        for file in files {
            *known.counts.entry(file.head.fingerprint).or_default() += 1;
        }
        if !has_unreadable {
            let dated = files.iter().filter_map(|file| {
                Some((file.age.as_ref()?.time_digits()?.to_owned(), file.head.fingerprint))
            });
            known.dated = dated.collect();
            known.dated.make_contiguous().sort_by(|one, other| one.0.cmp(&other.0));
            let mut numbered: Vec<_> = files.iter().filter(|file| is_numbered(file)).collect();
            numbered.sort_by_key(|file| &file.age);
            known.numbered =
                numbered.iter().map(|it| (it.head.time, it.head.fingerprint)).collect();
        }
        known
    }
}

impl LogPosition {
    pub fn is_done_by_date(&self, file: &FoundLog) -> bool {
        file.age.as_ref().is_some_and(|age| is_dated_until(age, self.done_until.as_ref()))
    }

    /// Whether `done` still has every file that was ever read or left out.
    pub fn has_forgotten_nothing(&self) -> bool {
        self.done.len() < REMEMBERED && self.done_until.is_none()
    }

    /// Takes out of a listing the backups that `done_numbered_until` stands for.
    pub fn drop_done_by_number(&self, files: &mut Vec<FoundLog>) {
        let Some(until) = self.done_numbered_until else { return };
        let done: HashSet<_> = self.done.iter().collect();
        let remembered =
            files.iter().filter(|it| is_numbered(it) && done.contains(&it.head.fingerprint));
        let Some(first) = remembered.map(|file| file.age.clone()).min() else { return };
        files.retain(|file| {
            let is_done = is_numbered(file) && file.age < first && file.head.time <= Some(until);
            !is_done || self.cursors.iter().any(|cursor| file.head.continues(&cursor.file))
        });
    }

    /// Keeps the position small however many backups there are. `known` is the whole log, now.
    pub fn compact(&mut self, known: &mut KnownBackups) {
        self.retire_cursors();
        let mut excess = self.done.len().saturating_sub(REMEMBERED);
        self.done.retain(|done| {
            let forget = excess > 0 && !known.counts.contains_key(done);
            excess -= usize::from(forget);
            !forget
        });
        self.fold_oldest(known);
    }

    /// As [`Self::compact`], but forgets no file, since an old listing does not show which are
    /// gone.
    pub fn compact_between_listings(&mut self, known: &mut KnownBackups) {
        self.retire_cursors();
        self.fold_oldest(known);
    }

    fn retire_cursors(&mut self) {
        let finished = self.cursors.iter().filter(|cursor| cursor.finished).count();
        let retired = self.cursors.extract_if(.., |cursor| cursor.finished);
        self.done.extend(retired.take(finished.saturating_sub(KEPT_CURSORS)).map(|it| it.file));
    }

    /// Replaces the fingerprints of the oldest backups by `done_until` and `done_numbered_until`.
    fn fold_oldest(&mut self, known: &mut KnownBackups) {
        if self.done.len() <= REMEMBERED {
            return;
        }
        let mut done: HashSet<_> = self.done.iter().copied().collect();
        while done.len() > REMEMBERED
            && let Some((date, _)) = known.dated.front().cloned()
        {
            let alike = known.dated.iter().take_while(|(other, _)| *other == date).count();
            let files: Vec<_> = known.dated.iter().take(alike).map(|(_, file)| *file).collect();
            if !digits_are_until(&date, self.done_until.as_ref()) {
                // A fingerprint that a later file has too must stay.
                let may_go = |file| done.contains(file) && known.counts[file] <= alike;
                let is_comparable =
                    self.done_until.as_ref().is_none_or(|it| is_unix(it) == is_unix(&date));
                if !(is_comparable && files.iter().all(may_go)) {
                    break;
                }
                self.done_until = Some(date);
            }
            for file in &files {
                done.remove(file);
            }
            known.dated.drain(..alike);
        }
        while done.len() > REMEMBERED
            && let (Some(&(time, file)), Some((_, next))) =
                (known.numbered.front(), known.numbered.get(1))
            && done.contains(&file)
            && done.contains(next)
            && known.counts[&file] == 1
        {
            self.done_numbered_until = self.done_numbered_until.max(Some(time.unwrap_or(0)));
            done.remove(&file);
            known.numbered.pop_front();
        }
        self.done.retain(|file| done.contains(file));
    }
}

fn is_numbered(file: &FoundLog) -> bool {
    file.age.as_ref().is_some_and(Age::is_numbered)
}

pub fn is_dated_until(age: &Age, until: Option<&String>) -> bool {
    age.time_digits().is_some_and(|digits| digits_are_until(digits, until))
}

fn digits_are_until(digits: &str, until: Option<&String>) -> bool {
    until.is_some_and(|until| digits <= until.as_str() && is_unix(digits) == is_unix(until))
}

/// Seconds since 1970 sort before every date, so the two are never compared.
fn is_unix(digits: &str) -> bool {
    digits.len() == 10 && digits.starts_with('1')
}
