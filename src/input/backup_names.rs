//! The names that rotation gives to a log's backups, and the order of those backups.
//!
//! A rotation adds a *mark* to a name: a number or a date, at the end or before the extension. It
//! may add an extension too, and compress the file. A backup can be rotated in its turn, as when
//! logrotate's pattern also matches the backups that kube-apiserver makes.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

/// The most rotations that one name can show.
const MAX_MARKS: usize = 3;

/// The extensions that compressors add to a name.
#[rustfmt::skip]
const COMPRESSED: &[&str] = &[
    ".gz", ".zst", ".xz", ".bz2", ".gzip", ".zstd", ".bz", ".lz4", ".lz", ".lzma", ".lzo", ".br",
    ".Z", ".zip", ".7z",
];

/// With one of these after a backup's name, a file is unfinished or only describes the backup.
#[rustfmt::skip]
const NOT_ADDED_BY_ROTATION: &[&str] = &[
    ".tmp", ".temp", ".part", ".partial", ".swp", ".lock", ".md5", ".sha1", ".sha256", ".sha512",
    ".sha256sum", ".sig", ".asc",
];

/// What one rotation adds to a name. Marks of one kind sort oldest first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Mark {
    /// `-2026-07-23T18-32-12.345`, `-20260723` or `-1784831532`. Both fields are digits: `sortable`
    /// starts with the year, and `written` is as in the name.
    Time { sortable: String, written: String },
    /// A month or a week: `-2026-07`, `-2026-W30`.
    Period(String),
    /// `-23-07-2026`, or `-07-23-2026`. The name does not say which is the month.
    YearLast(String),
    /// `.2`
    Number(Reverse<u32>),
    /// Ends every list of marks, so that a file sorts after the backups that were made of it.
    End,
}

impl Mark {
    /// kube-apiserver gives the time to the millisecond, which logrotate cannot.
    fn is_by_server(&self) -> bool {
        matches!(self, Self::Time { written, .. } if written.len() == "20260723183212345".len())
    }

    fn parse(text: &str) -> Option<Self> {
        const YEAR: &str = r"(?:19|20)\d\d";
        const CLOCK: &str = r"(?:[-._T:+]?\d)*Z?";
        static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
            let patterns = [
                format!(r"{YEAR}[-._]?[01]\d[-._]?[0-3]\d{CLOCK}"),
                r"[12]\d{9}".to_owned(),
                format!(r"{YEAR}[-._]?W?[0-5]\d"),
                format!(r"[0-3]\d[-._]?[0-3]\d[-._]?{YEAR}{CLOCK}"),
            ];
            patterns.map(|it| Regex::new(&format!("(?-u)^[-._]?{it}$")).expect("it is valid"))
        });
        let number = || Some(Self::Number(Reverse(text.strip_prefix('.')?.parse().ok()?)));
        let digits: String = text.chars().filter(char::is_ascii_digit).collect();
        if digits.len() < 6 {
            return number();
        }
        let [time, unix_time, period, year_last] = &*PATTERNS;
        if time.is_match(text) {
            Some(Self::Time { sortable: digits.clone(), written: digits })
        } else if unix_time.is_match(text) {
            let time = jiff::Timestamp::from_second(digits.parse().ok()?).ok()?;
            let sortable = time.strftime("%Y%m%d%H%M%S").to_string();
            Some(Self::Time { sortable, written: digits })
        } else if period.is_match(text) {
            Some(Self::Period(digits))
        } else if year_last.is_match(text) {
            let year_first = [&digits[4..8], &digits[2..4], &digits[..2], &digits[8..]];
            Some(Self::YearLast(year_first.concat()))
        } else {
            number()
        }
    }
}

/// A file's place among those of one log. Within one naming scheme, older files sort first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Age {
    /// The marks, in the order in which rotations added them.
    marks: Vec<Mark>,
    /// Whether the first mark stands before the extension.
    is_inside: bool,
}

impl Age {
    /// The digits of the time at which the file stopped being live, as its name has them.
    pub fn time_digits(&self) -> Option<&str> {
        match &self.marks[0] {
            Mark::Time { written, .. } => Some(written),
            _ => None,
        }
    }

    pub fn is_numbered(&self) -> bool {
        matches!(self.marks[0], Mark::Number(_))
    }

    /// Whether the name passes to another file at the next rotation.
    pub fn has_number(&self) -> bool {
        self.marks.iter().any(|mark| matches!(mark, Mark::Number(_)))
    }

    pub fn is_rotated_twice(&self) -> bool {
        self.marks.len() > 2
    }

    pub fn is_by_server(&self) -> bool {
        self.marks[0].is_by_server()
    }

    fn has_scheme_of(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.marks[0]) == std::mem::discriminant(&other.marks[0])
            && self.is_inside == other.is_inside
    }
}

/// One way to take a name for that of a backup.
#[derive(Debug, Clone)]
pub struct BackupReading {
    /// The name of the live file.
    pub log: String,
    pub age: Age,
    /// Whether this reading assumes that logrotate's `addextension` added the name's extension.
    pub has_added_extension: bool,
}

impl BackupReading {
    /// Whether the name shows a backup even if there is no live file. `part.2.json` does not.
    pub fn is_evident(&self) -> bool {
        !(self.has_added_extension || self.age.is_numbered() && self.age.is_inside)
    }
}

/// The name of the file that was compressed to make this one, if the name shows that.
pub fn before_compression(name: &str) -> Option<&str> {
    COMPRESSED.iter().find_map(|suffix| name.strip_suffix(suffix))
}

pub fn without_compression(mut name: &str) -> &str {
    while let Some(shorter) = before_compression(name) {
        name = shorter;
    }
    name
}

/// Splits a name before its last dot.
pub fn split_extension(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').unwrap_or(name.len()))
}

/// Every log that `name` can be a backup of. Those that take fewer rotations come first.
pub fn readings(name: &str) -> Vec<BackupReading> {
    let (log, age) = (name.to_owned(), Age { marks: vec![Mark::End], is_inside: false });
    let mut all = vec![BackupReading { log, age, has_added_extension: false }];
    let mut next = 0;
    while let Some(outer) = all.get(next).filter(|it| it.age.marks.len() <= MAX_MARKS) {
        for reading in without_last_mark(outer) {
            if all.iter().all(|known| known.log != reading.log) {
                all.push(reading);
            }
        }
        next += 1;
    }
    all.split_off(1)
}

fn without_last_mark(outer: &BackupReading) -> Vec<BackupReading> {
    let name = without_compression(&outer.log);
    let mut readings = Vec::new();
    let mut add = |log: String, mark: &Mark, is_inside, has_added_extension| {
        let marks = [std::slice::from_ref(mark), &outer.age.marks].concat();
        let has_added_extension = has_added_extension || outer.has_added_extension;
        readings.push(BackupReading { log, age: Age { marks, is_inside }, has_added_extension });
    };
    for (rest, mark) in final_marks(name) {
        add(rest.to_owned(), &mark, false, false);
    }
    let (stem, extension) = split_extension(name);
    if !extension.is_empty() {
        for (rest, mark) in final_marks(stem) {
            add(format!("{rest}{extension}"), &mark, true, false);
            if !NOT_ADDED_BY_ROTATION.contains(&extension) && !mark.is_by_server() {
                add(rest.to_owned(), &mark, false, true);
            }
        }
    }
    readings
}

/// Each mark that `name` can end in, longest first, with what stands before it.
fn final_marks(name: &str) -> impl Iterator<Item = (&str, Mark)> {
    let is_separator = |byte: u8| b"-._".contains(&byte);
    let bytes = name.as_bytes();
    let is_in_mark = |byte: &&u8| byte.is_ascii_digit() || b"-._:+TWZ".contains(byte);
    let earliest = bytes.len() - bytes.iter().rev().take_while(is_in_mark).count();
    (earliest.max(1)..bytes.len()).filter_map(move |start| {
        let (before, first) = (bytes[start - 1], bytes[start]);
        let starts_number = !before.is_ascii_digit() && !is_separator(before);
        if !(is_separator(first) || first.is_ascii_digit() && starts_number) {
            return None;
        }
        Some((&name[..start], Mark::parse(&name[start..])?))
    })
}

/// The age of `name`, if it is a backup of the file `live`.
pub fn backup_age(live: &str, name: &str) -> Option<Age> {
    readings(name).into_iter().find(|reading| reading.log == live).map(|reading| reading.age)
}

/// Puts the backups of one log in order, oldest first. Names do not tell the order if the log has
/// more than one scheme, or dates that end in the year. The first events then do, if all have one.
pub fn sort_backups<T>(
    backups: &mut Vec<T>,
    age: impl Fn(&T) -> &Age,
    first_event_time: impl Fn(&T) -> Option<i64>,
) {
    backups.sort_by(|one, other| age(one).cmp(age(other)));
    let is_unclear = |pair: &[T]| {
        let (one, other) = (age(&pair[0]), age(&pair[1]));
        !one.has_scheme_of(other) || matches!(one.marks[0], Mark::YearLast(_))
    };
    if !backups.windows(2).any(is_unclear) {
        return;
    }
    let Some(times) = backups.iter().map(first_event_time).collect::<Option<Vec<_>>>() else {
        return;
    };
    let mut timed: Vec<_> = times.into_iter().zip(backups.drain(..)).collect();
    timed.sort_by_key(|(time, _)| *time);
    backups.extend(timed.into_iter().map(|(_, backup)| backup));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backups_are_known_and_ordered_by_name() {
        let logs = [
            "audit.log audit-2026-01-09T23-00-00.000.log.gz audit-2026-01-10T01-00-00.000.log",
            "audit audit-2026-01-09T23-00-00.001 audit-2026-01-09T23-00-00.002.gz",
            "a.b.log a.b.log.10.gz a.b.log.2.zst a.b.log.1 a.b.log.0",
            "audit.log audit.log-20251231.gz audit.log-20260101 audit.log.2026-01-02",
            "audit.log audit.log-20251231 audit.log-1767225600 audit.log-20260102",
            "0.log 0.log.20260101-090000.gz 0.log.20260101-120000",
            "a-20260101.log a-20260101-2026-01-09T23-00-00.000.log a-20260101.log.1",
        ];
        for log in logs {
            let (live, backups) = log.split_once(' ').unwrap();
            let ages: Vec<_> = backups.split(' ').map(|name| backup_age(live, name)).collect();
            assert!(ages[0].is_some() && ages.is_sorted_by(|a, b| a < b), "{log}: {ages:?}");
        }
    }

    #[test]
    fn files_of_logs_with_similar_names_are_no_backups() {
        let others = "audit.log audit.log.gz audit-2.log audit2.log.1 audit.json.1 audit.log.bak \
                      audit-b-2026-01-09T23-00-00.000.log audit-2-2026-01-09T23-00-00.000.log \
                      audit-2026-01-09T23-00-00.000.json audit.log.20260101.tmp audit-6443.log \
                      audit.log.1.gz.sha256 audit-é.log";
        for name in others.split_whitespace() {
            assert_eq!(backup_age("audit.log", name), None, "{name}");
        }
    }
}
