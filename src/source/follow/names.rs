//! The names that rotation gives to a log's backups.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

/// Orders the backups of one naming scheme, oldest first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Age {
    /// kube-apiserver's `audit-2026-07-23T18-32-12.345.log`, or logrotate's `audit.log-20260723`:
    /// the digits of the time.
    Dated(String),
    /// logrotate's `audit.log.2`.
    Numbered(Reverse<u32>),
}

/// A separator, and then a date with or without a time, or the seconds since 1970.
const DATE: &str = r"[-._](?:(?:19|20)\d\d[-._]?[01]\d[-._]?[0-3]\d(?:[-._T:]?\d)*Z?|[12]\d{9})";

pub fn without_compression(name: &str) -> &str {
    [".gz", ".zst"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// A name without its last dot and what follows, and that extension.
pub fn split_extension(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').unwrap_or(name.len()))
}

/// The age of `name`, if it is a backup of the file `live`.
pub fn backup_age(live: &str, name: &str) -> Option<Age> {
    static WHOLE_DATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?-u)^{DATE}$")).expect("it is valid"));
    let dated = |part: &str| {
        let digits = || part.chars().filter(char::is_ascii_digit).collect();
        WHOLE_DATE.is_match(part).then(|| Age::Dated(digits()))
    };
    let numbered = |part: &str| Some(Age::Numbered(Reverse(part.strip_prefix('.')?.parse().ok()?)));

    let name = without_compression(name);
    let (stem, extension) = split_extension(live);
    let before_extension = || dated(name.strip_prefix(stem)?.strip_suffix(extension)?);
    let appended = name.strip_prefix(live).filter(|part| !part.is_empty());
    appended.and_then(|part| dated(part).or_else(|| numbered(part))).or_else(before_extension)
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
            "audit.log audit.log-1767225600 audit.log-1767312000",
            "0.log 0.log.20260101-090000.gz 0.log.20260101-120000",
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
                      audit-2026-01-09T23-00-00.000.json audit.log.20260101.tmp audit-6443.log";
        for name in others.split(' ') {
            assert_eq!(backup_age("audit.log", name), None, "{name}");
        }
    }
}
