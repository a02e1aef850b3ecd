//! The selector flags.

use anyhow::anyhow;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::selector_values::{CommaList, NameValue};
use super::units;
use crate::select::SelectorValues;

#[derive(clap::Args)]
#[command(
    next_help_heading = "Selectors (each can be repeated; * is a wildcard, a leading ! negates)"
)]
pub struct SelectorArgs {
    /// The caller, or the user it impersonated
    #[arg(long, value_name = "NAME", value_parser = NameValue::parse)]
    user: Vec<NameValue>,
    /// A group of the caller
    #[arg(long, value_name = "NAME", value_parser = NameValue::parse)]
    user_group: Vec<NameValue>,
    /// The verb, as in get or create,delete
    #[arg(long, value_parser = CommaList::of_some_words)]
    verb: Vec<CommaList>,
    /// The namespace that a policy would see; '' is cluster-wide
    #[arg(long, short, value_name = "NAME", value_parser = CommaList::of_words)]
    namespace: Vec<CommaList>,
    /// As in pods (with its subresources), pods/exec, deployments.apps, deploy or Deployment
    #[arg(long, value_parser = CommaList::of_words)]
    resource: Vec<CommaList>,
    /// The object's name
    #[arg(long, value_parser = NameValue::parse)]
    name: Vec<NameValue>,
    /// RequestReceived, ResponseStarted, ResponseComplete or Panic
    #[arg(long, value_parser = CommaList::of_any_text)]
    stage: Vec<CommaList>,
    /// The response status, as in 403 or 5xx
    #[arg(long, value_parser = CommaList::of_any_text)]
    code: Vec<CommaList>,
    /// Any of the source addresses, as in 10.1.2.3 or 10.0.0.0/8
    #[arg(long, value_name = "ADDR", value_parser = CommaList::of_any_text)]
    source_ip: Vec<CommaList>,
    /// The request's auditID
    #[arg(long, value_name = "ID", value_parser = CommaList::of_any_text)]
    audit_id: Vec<CommaList>,
    /// The ID of a token that was used or minted, with or without JTI=
    #[arg(long, value_name = "JTI", value_parser = CommaList::of_any_text)]
    credential: Vec<CommaList>,
    /// From this time on, as in '2026-03-01 12:00' (UTC), today, or 2h for how long ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<i64>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<i64>,
    /// A regular expression on the event's JSON
    #[arg(long, value_name = "REGEX")]
    grep: Vec<String>,
    /// A condition in Falco's grammar, as in 'requestObject.spec.replicas = 0'; all must hold
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<String>,
}

/// Parses a time into microseconds. It rounds up, so that the result compares with event times as
/// the exact time would.
pub(super) fn time(text: &str) -> Result<i64, String> {
    let time = timestamp(text.trim(), Timestamp::now()).ok_or(
        "expected a time such as 2026-03-01T12:00:00Z, '2026-03-01 12:00' (UTC), 2026-03-01, \
         today or 'yesterday 14:00', or how long ago, such as 90m, 2h or 7d",
    )?;
    Ok((time.as_nanosecond() + 999).div_euclid(1000) as i64)
}

/// A time without an offset is in UTC, as all that we print is.
fn timestamp(text: &str, now: Timestamp) -> Option<Timestamp> {
    if let Ok(ago) = units::duration(text.strip_suffix(" ago").unwrap_or(text)) {
        return now.checked_sub(ago).ok();
    }
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    let upper = text.to_ascii_uppercase();
    let mut words = upper.strip_suffix("UTC").unwrap_or(&upper).split_whitespace();
    let today = Offset::UTC.to_datetime(now).date();
    let mut joined = match words.next()? {
        "TODAY" => today.to_string(),
        "YESTERDAY" => today.yesterday().ok()?.to_string(),
        date => date.to_owned(),
    };
    for word in words {
        let is_offset = word.starts_with(['+', '-', 'Z']);
        joined += if is_offset { "" } else { "T" };
        joined += word;
    }
    joined.parse().ok().or_else(|| {
        // The parser of times without an offset would pass over a zone in brackets.
        let time: DateTime = joined.parse().ok().filter(|_| !joined.contains('['))?;
        Offset::UTC.to_timestamp(time).ok()
    })
}

impl SelectorArgs {
    /// Refuses a name that looks like a list, for `tail` and `serve`. A search warns at its end
    /// about a value that matched nothing, but these commands have no end.
    pub fn refuse_lists_of_names(&self) -> anyhow::Result<()> {
        let mut names = [&self.user, &self.user_group, &self.name].into_iter().flatten();
        names.try_for_each(|name| {
            name.refuse_list().map_err(|cause| anyhow!("cannot use {:?}: {cause}", name.text()))
        })
    }

    pub fn values(&self) -> SelectorValues {
        SelectorValues {
            user: self.user.iter().map(NameValue::text).collect(),
            user_group: self.user_group.iter().map(NameValue::text).collect(),
            verb: CommaList::joined(&self.verb),
            namespace: CommaList::joined(&self.namespace),
            resource: CommaList::joined(&self.resource),
            name: self.name.iter().map(NameValue::text).collect(),
            stage: CommaList::joined(&self.stage),
            code: CommaList::joined(&self.code),
            source_ip: CommaList::joined(&self.source_ip),
            audit_id: CommaList::joined(&self.audit_id),
            credential: CommaList::joined(&self.credential),
            since: self.since,
            until: self.until,
            grep: self.grep.clone(),
            conditions: self.conditions.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    fn read(text: &str) -> Option<String> {
        let now = "2026-03-01T00:30:00Z".parse().unwrap();
        super::timestamp(text, now).map(|time| time.to_string())
    }

    #[test]
    fn times_are_read_as_people_and_programs_write_them() {
        let noon = [
            "2026-02-28T12:00:00Z",
            "2026-02-28T12:00Z",
            "2026-02-28T12:00:00",
            "2026-02-28 12:00",
            "2026-02-28  12:00:00.000 utc",
            "2026-02-28 12:00UTC",
            "2026-02-28 13:00 +01:00",
            "2026-02-28 12:00:00 +0000 UTC",
            "yesterday 12:00",
            "12h30m",
            "750m ago",
        ];
        for text in noon {
            assert_eq!(read(text).as_deref(), Some("2026-02-28T12:00:00Z"), "{text}");
        }
        for text in ["today", "Today UTC", "2026-03-01", "20260301"] {
            assert_eq!(read(text).as_deref(), Some("2026-03-01T00:00:00Z"), "{text}");
        }
    }

    #[test]
    fn a_zone_that_is_not_understood_is_not_taken_for_utc() {
        for text in ["2026-02-28 12:00 CET", "2026-02-28T12:00[Europe/Berlin]", "12:00", "UTC", ""]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
