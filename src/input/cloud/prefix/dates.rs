//! The period that a folder is named after.

use std::sync::LazyLock;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use regex::Regex;

/// All times are in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FolderPeriod {
    Year {
        end: i64,
    },
    Month {
        end: i64,
    },
    /// `series_bytes` is the length of the URL before the date, which names the writer.
    Day {
        end: i64,
        series_bytes: usize,
    },
}

/// `url` ends in a slash. A folder below a day's has that day.
pub fn period_of(url: &str) -> Option<FolderPeriod> {
    // Firehose puts its prefix directly before the year. A date with dashes counts only as a whole
    // name, since `prod-2024-01-15` is more likely a cluster.
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let (year, number) = ("[^0-9](20[0-9]{2})", "/(?:[a-z]+=)?([0-9]{1,2})");
        [
            format!("{year}{number}{number}/"),
            "[/=](20[0-9]{2})-?([0-9]{2})-?([0-9]{2})(?:[-T]?[0-9]{2})?/".to_owned(),
            format!("{year}{number}/$"),
            format!("{year}/$"),
        ]
        .map(|pattern| Regex::new(&pattern).expect("it is valid"))
    });
    // The bucket's own name is no date.
    let path_start = url.match_indices('/').nth(2)?.0;
    let found = PATTERNS.iter().find_map(|pattern| pattern.captures_at(url, path_start))?;
    let number = |group| found.get(group).map_or(Some(1), |digits| digits.as_str().parse().ok());
    let start = Date::new(found[1].parse().ok()?, number(2)?, number(3)?).ok()?;
    let after = |length: jiff::Span| {
        let end = start.checked_add(length).ok()?.to_zoned_datetime(TimeZone::UTC).ok()?;
        Some(end.timestamp().as_millisecond())
    };
    Some(match found.len() {
        2 => FolderPeriod::Year { end: after(1.year())? },
        3 => FolderPeriod::Month { end: after(1.month())? },
        _ => FolderPeriod::Day { end: after(1.day())?, series_bytes: found.get(1)?.start() },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(date: &str) -> i64 {
        format!("{date}T00:00Z").parse::<jiff::Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn the_layouts_of_all_three_clouds_have_days() {
        let folders = [
            ("s3://b/", "2026/02/28/"),
            ("s3://b/audit", "2026/02/28/23/"),
            ("s3://b/year=", "2026/month=2/day=28/"),
            ("s3://b/dt=", "2026-02-28/"),
            ("s3://b/x/", "2026022823/"),
            ("az://c/resourceId=/SUBSCRIPTIONS/2024/MANAGEDCLUSTERS/P/y=", "2026/m=02/d=28/"),
            ("gs://b/cloudaudit.googleapis.com/activity/", "2026/02/28/"),
        ];
        for (series, date) in folders {
            let day = FolderPeriod::Day { end: millis("2026-03-01"), series_bytes: series.len() };
            assert_eq!(period_of(&format!("{series}{date}")), Some(day), "{series}");
        }
        assert_eq!(
            period_of("az://c/y=2026/m=12/"),
            Some(FolderPeriod::Month { end: millis("2027-01-01") })
        );
        assert_eq!(
            period_of("s3://b/2026/"),
            Some(FolderPeriod::Year { end: millis("2027-01-01") })
        );
    }

    #[test]
    fn other_numbers_are_no_dates() {
        for url in [
            "s3://2026/02/28/",
            "s3://b/prod-2024-01-15/",
            "s3://b/202401150000/",
            "s3://b/2026/13/",
            "s3://b/12026/",
        ] {
            assert_eq!(period_of(url), None, "{url}");
        }
    }
}
