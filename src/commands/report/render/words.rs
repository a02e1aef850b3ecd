//! Numbers, times and remarks as people read them.

use indicatif::HumanCount;

use crate::commands::report::alerts::Alerts;
use crate::commands::report::lists::ReportList;
use crate::commands::report::scope::ReportScope;
use crate::commands::report::summary::Report;
use crate::commands::report::tokens::Tokens;
use crate::event::time;
use crate::untrusted::printable;

pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// Like [`crate::sys::plural::counted`], but with thousands separators: `1,200 requests`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Formats `value` with three digits, in the first of `units` that needs no more. Each unit is 1000
/// of the one before.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let needed = usize::from(value < 99.95) + usize::from(value < 9.995);
    let decimals = if value.fract() == 0.0 { 0 } else { needed };
    let digits = format!("{value:.decimals$}");
    let digits =
        if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{}", units[unit])
}

pub fn short_count(count: u64) -> String {
    scaled(count as f64, &["", "k", "M", "G"])
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, &[" B", " kB", " MB", " GB", " TB", " PB"])
}

pub fn millis(millis: f64) -> String {
    scaled(millis, &[" ms", " s"])
}

/// Formats a duration, as in `3 hours`. It is rounded to the largest unit of which it has exactly
/// one, or at least two.
pub fn duration(seconds: i64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let fitting = units.into_iter().find(|&(unit, _)| seconds >= 2 * unit || seconds == unit);
    let (unit, noun) = fitting.unwrap_or((1, "second"));
    counted(((seconds + unit / 2) / unit) as u64, noun)
}

/// The width of the timeline's intervals, worded to follow `per`: `minute` or `5 minutes`.
pub fn interval(report: &Report) -> String {
    let words = duration(report.timeline.seconds);
    words.strip_prefix("1 ").unwrap_or(&words).to_owned()
}

pub fn moment(micros: i64) -> String {
    time::timestamp(micros).strftime("%F %T").to_string()
}

pub fn period(report: &Report) -> String {
    let Some((first, last)) = report.total.period() else { return "No dated events".into() };
    format!("{} to {} UTC ({})", moment(first), moment(last), duration((last - first) / 1_000_000))
}

/// The bytes of a day at this rate, if the log is long enough to tell.
pub fn daily_bytes(report: &Report) -> Option<String> {
    let (first, last) = report.total.period().filter(|(first, last)| last - first >= 60_000_000)?;
    let days = (last - first) as f64 / time::MICROS_PER_DAY as f64;
    Some(format!("{} a day", bytes((report.total.bytes as f64 / days) as u64)))
}

pub fn shortfall(report: &Report, list: ReportList) -> Option<String> {
    let shortfall = report.table(list).rows.shortfall?;
    let size =
        if list.is_ranking() { format!(" and {}", bytes(shortfall.bytes)) } else { String::new() };
    Some(format!(
        "Approximate: too many different values to keep. A row may be missing or short by up to {}{size}.",
        counted(shortfall.requests, "request")
    ))
}

/// Says whether alerts were left out, and how many rules lacked a body or forgot requests, so that
/// a short list does not mislead.
pub fn alert_limits(report: &Report) -> Option<String> {
    let Alerts { left_out, lowered, lacking_bodies, incomplete, .. } = &report.alerts;
    let mut remarks = Vec::new();
    if *lowered > 0 {
        remarks.push(format!(
            "Routine or repeats, and not among these: {}.",
            counted(*lowered, "alert")
        ));
    }
    if *left_out > 0 {
        let alerts = counted(*left_out, "alert");
        remarks.push(format!(
            "Too many to keep: the list lacks {alerts}, which `audit-proc detect` shows."
        ));
    }
    if !lacking_bodies.is_empty() {
        let rules = counted(lacking_bodies.len() as u64, "rule");
        remarks.push(format!("{rules} needed bodies that the log lacks."));
    }
    if !incomplete.is_empty() {
        let rules = counted(incomplete.len() as u64, "rule");
        remarks.push(format!("{rules} had too many requests to count, and may have missed some."));
    }
    (!remarks.is_empty()).then(|| remarks.join(" "))
}

/// Says what the baseline could not judge, and whether incidents were left out.
pub fn incident_limits(report: &Report) -> Option<String> {
    let Alerts { without_incident, too_young_until, is_baseline_full, .. } = report.alerts;
    let remarks = [
        too_young_until.map(|time| {
            format!("The baseline is too young to call anything new before {}.", moment(time))
        }),
        is_baseline_full
            .then(|| "The baseline was full, so alerts of novelty may be missing.".to_owned()),
        (without_incident > 0).then(|| {
            format!(
                "Too many to keep: no incident has the last {}.",
                counted(without_incident, "alert")
            )
        }),
    ];
    Some(Vec::from_iter(remarks.into_iter().flatten()).join(" ")).filter(|text| !text.is_empty())
}

pub fn latency_shortfall(report: &Report) -> Option<String> {
    let requests = report.latencies.without_resource + report.webhooks.left_out;
    (requests > 0).then(|| {
        format!(
            "Too many resources or webhooks to keep: {} are in no row.",
            counted(requests, "request")
        )
    })
}

pub fn token_shortfall(report: &Report) -> Option<String> {
    let Tokens { left_out, maybe_short, .. } = report.tokens;
    let mut remarks = Vec::new();
    if left_out > 0 {
        remarks.push(format!("too many to keep, so the list lacks {}", counted(left_out, "token")));
    }
    if maybe_short > 0 {
        let tokens = counted(maybe_short, "token");
        remarks.push(format!("the log is out of order, so {tokens} may have had more uses"));
    }
    (!remarks.is_empty()).then(|| format!("Approximate: {}.", remarks.join("; ")))
}

/// What the report is of, as labels and texts that are safe for a terminal.
pub fn scope(report: &Report) -> [(&'static str, String); 3] {
    let ReportScope { inputs, files, selectors } = &report.scope;
    let names = inputs.iter().map(|name| if name == "-" { "stdin" } else { name });
    let mut names = Vec::from_iter(names).join(", ");
    if *files != inputs.len() {
        names += &format!(" ({})", counted(*files as u64, "file"));
    }
    let selectors = if selectors.is_empty() { "none".to_owned() } else { selectors.join(" ") };
    let lines = [("Inputs", names), ("Period", period(report)), ("Selectors", selectors)];
    lines.map(|(label, text)| (label, printable(&text).into_owned()))
}

/// What it means that a column is empty.
pub fn when_empty(list: ReportList, column: &str) -> &'static str {
    match (list, column) {
        (ReportList::Users, _) | (_, "user") => "(not authenticated)",
        (ReportList::Agents, _) | (_, "agent") => "(none)",
        (ReportList::Resources, _) => "(non-resource URLs)",
        (ReportList::Namespaces, _) => "(no namespace)",
        (ReportList::SecretReads, _) => "(all)",
        (_, "removed_in") => "(not set)",
        _ => "-",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_have_three_digits_and_a_unit() {
        let sizes = [0, 999, 1000, 1234, 100_400, 999_600, 88_909_149].map(super::bytes);
        assert_eq!(sizes, ["0 B", "999 B", "1 kB", "1.23 kB", "100 kB", "1 MB", "88.9 MB"]);
        let durations = [0, 60, 90, 152, 86_400].map(super::duration);
        assert_eq!(durations, ["0 seconds", "1 minute", "90 seconds", "3 minutes", "1 day"]);
    }
}
