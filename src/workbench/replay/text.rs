//! The result of a replay, for a person.

use std::fmt::{self, Formatter};

use indicatif::{DecimalBytes, HumanDuration};
use unicode_width::UnicodeWidthStr;

use super::Volume;
use super::report::{Changes, Comparison, Report, Row, Total};
use crate::untrusted::printable;
use crate::workbench::percent;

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
        write_table(f, ["Rule", "Line", "Level", "Matched", "Kept", "Bytes kept", "Share"], rows)?;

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
    write_table(f, ["User", "Verb", "Resource", "Requests", "Events", "Bytes"], cells.collect())?;
    if rows.len() > ROWS_SHOWN {
        writeln!(f, "and {} more rows; --format json has them all", rows.len() - ROWS_SHOWN)?;
    }
    unlisted.map_or(Ok(()), |rest| {
        writeln!(f, "The rows are incomplete: {} events are in the total only", rest.events)
    })
}

/// Three columns of words, then numbers.
fn write_table<const N: usize>(
    f: &mut Formatter<'_>,
    header: [&str; N],
    mut rows: Vec<[String; N]>,
) -> fmt::Result {
    rows.insert(0, header.map(String::from));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.width());
            if column < 3 { format!("{cell}{padding}") } else { padding + cell }
        });
        writeln!(f, "{}", Vec::from_iter(cells).join("  "))
    })
}
