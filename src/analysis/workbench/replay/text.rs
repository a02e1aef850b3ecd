//! The result of a replay, for a person.

use std::fmt::{self, Formatter};

use indicatif::{DecimalBytes, HumanDuration};

use super::Volume;
use super::report::{Changes, Comparison, Report, Row, Total};
use crate::analysis::table::{Cell, Layout, Style, write_table};
use crate::analysis::workbench::percent;
use crate::sys::untrusted::printable;

const ROWS_SHOWN: usize = 20;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_rules(f)?;
        let Volume { events, bytes, .. } = self.total.volume;
        let span = HumanDuration(std::time::Duration::from_secs_f64(self.seconds));
        writeln!(f, "\nInput: {events} events, {}, over {span}", exact(bytes))?;
        write_total(f, "Kept", &self.total)?;
        let Some(Comparison { total, stops, starts, lowers, raises }) = &self.against else {
            return Ok(());
        };
        write_total(f, "Kept by the old policy", total)?;
        write_changes(f, "Stops recording", stops)?;
        write_changes(f, "Starts recording", starts)?;
        write_changes(f, "Records at a lower level", lowers)?;
        write_changes(f, "Records at a higher level", raises)
    }
}

impl Report {
    fn write_rules(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let row = |rule: String, line: String, level: &str, volume: &Volume| {
            let at_least = if volume.lacking_bodies > 0 { ">= " } else { "" };
            [
                rule,
                line,
                level.to_owned(),
                volume.events.to_string(),
                volume.kept_events.to_string(),
                format!("{at_least}{}", volume.kept_bytes),
                percent(volume.kept_bytes, self.total.volume.kept_bytes),
            ]
        };
        let mut rows = Vec::from_iter(self.rules.iter().map(|each| {
            row(each.rule.to_string(), each.line.to_string(), each.level, &each.volume)
        }));
        if self.unmatched.events > 0 {
            rows.push(row("none".into(), "-".into(), "None", &self.unmatched));
        }
        write_rows(f, ["Rule", "Line", "Level", "Matched", "Kept", "Bytes kept", "Share"], rows)?;

        let unused = self.rules.iter().filter(|each| each.volume.events == 0);
        let unused =
            Vec::from_iter(unused.map(|each| format!("rule {} (line {})", each.rule, each.line)));
        if unused.is_empty() { Ok(()) } else { writeln!(f, "\nNever hit: {}", unused.join(", ")) }
    }
}

fn exact(bytes: u64) -> String {
    format!("{bytes} bytes ({})", DecimalBytes(bytes))
}

fn write_total(f: &mut Formatter<'_>, title: &str, total: &Total) -> fmt::Result {
    let Volume { bytes, kept_events, kept_bytes, lacking_bodies, .. } = total.volume;
    let share = percent(kept_bytes, bytes);
    writeln!(f, "{title}: {kept_events} events, {}, {share} of the input", exact(kept_bytes))?;
    if let Some(rate) = &total.kept_per_day {
        writeln!(
            f,
            "  At this rate: {} events and {} per day",
            rate.events,
            DecimalBytes(rate.bytes)
        )?;
    }
    if total.lower_bound {
        writeln!(
            f,
            "  The size is a lower bound: for {lacking_bodies} events the policy wants bodies \
             that the input did not record"
        )?;
    }
    Ok(())
}

fn write_changes(f: &mut Formatter<'_>, title: &str, changes: &Changes) -> fmt::Result {
    let Changes { total, rows, unlisted } = changes;
    if total.events == 0 {
        return writeln!(f, "\n{title}: nothing");
    }
    let bytes = exact(total.bytes);
    writeln!(f, "\n{title}: {} requests, {} events, {bytes}", total.requests, total.events)?;
    let cells = rows.iter().take(ROWS_SHOWN).map(|Row { user, verb, resource, amount }| {
        let user = if user.is_empty() { "(failed login)" } else { user };
        let [user, verb, resource] =
            [user, verb, resource].map(|text| printable(text).into_owned());
        let [requests, events, bytes] =
            [amount.requests, amount.events, amount.bytes].map(|n| n.to_string());
        [user, verb, resource, requests, events, bytes]
    });
    write_rows(f, ["User", "Verb", "Resource", "Requests", "Events", "Bytes"], cells.collect())?;
    if rows.len() > ROWS_SHOWN {
        writeln!(f, "and {} more rows; --format json has them all", rows.len() - ROWS_SHOWN)?;
    }
    unlisted.map_or(Ok(()), |rest| {
        writeln!(f, "The rows are incomplete: {} events are in the total only", rest.events)
    })
}

/// The first three columns are words, and the others numbers.
fn write_rows<const N: usize>(
    f: &mut Formatter<'_>,
    headings: [&str; N],
    rows: Vec<[String; N]>,
) -> fmt::Result {
    let cell =
        |(column, text)| Cell::new(text, if column < 3 { Style::Text } else { Style::Number });
    let cells = |row: [String; N]| Vec::from_iter(row.into_iter().enumerate().map(cell));
    let layout = Layout { indent: "", max_padded_width: usize::MAX };
    let rows: Vec<_> = rows.into_iter().map(cells).collect();
    write_table(f, &layout, &cells(headings.map(String::from)), &rows)
}
