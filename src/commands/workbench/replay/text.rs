//! The result of a replay, for a person.

use std::fmt::{self, Formatter};

use indicatif::HumanDuration;

use super::LogVolume;
use super::blind_spots::BlindSpot;
use super::report::{ChangeRow, ChangeRows, KeptTotal, ReplayReport};
use crate::commands::cells::{number_cell, text_cell};
use crate::commands::figures::percent;
use crate::query::table::{Cell, TableLayout, write_table};
use crate::sys::plural::counted;

const ROWS_SHOWN: usize = 20;

/// All sizes of one replay are in one unit, so that they can be compared at a glance.
#[derive(Clone, Copy)]
struct SizeUnit {
    name: &'static str,
    bytes: u64,
}

impl SizeUnit {
    /// Picks the largest unit of which the input has at least ten.
    fn for_input(input_bytes: u64) -> Self {
        let units = [("GB", 1_000_000_000), ("MB", 1_000_000)];
        let fitting = units.into_iter().find(|(_, bytes)| input_bytes >= 10 * bytes);
        let (name, bytes) = fitting.unwrap_or(("kB", 1000));
        Self { name, bytes }
    }

    fn size(self, bytes: u64) -> String {
        let amount = bytes as f64 / self.bytes as f64;
        if bytes > 0 && amount < 0.01 {
            return format!("<0.01 {}", self.name);
        }
        format!("{amount:.2} {}", self.name)
    }
}

impl fmt::Display for ReplayReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let LogVolume { events, bytes, .. } = self.total.volume;
        let unit = SizeUnit::for_input(bytes);
        self.write_rules(f, unit)?;
        let span = HumanDuration(std::time::Duration::from_secs_f64(self.seconds));
        writeln!(f, "\nInput: {}, {}, over {span}", counted(events, "event"), unit.size(bytes))?;
        write_total(f, unit, "Kept", &self.total)?;
        if let Some(against) = &self.against {
            write_total(f, unit, "Kept by the old policy", &against.total)?;
            write_changes(f, unit, "Stops recording", &against.stops)?;
            write_changes(f, unit, "Starts recording", &against.starts)?;
            write_changes(f, unit, "Records at a lower level", &against.lowers)?;
            write_changes(f, unit, "Records at a higher level", &against.raises)?;
            write_blind_spots(f, &against.blind_spots)?;
        }
        writeln!(
            f,
            "\nA replay cannot see requests that were dropped when the log was recorded.\n\
             If the policy records any of those, a server will write more than this."
        )
    }
}

impl ReplayReport {
    fn write_rules(&self, f: &mut Formatter<'_>, unit: SizeUnit) -> fmt::Result {
        let row = |[rule, line, level, description]: [&str; 4], volume: &LogVolume| {
            let at_least = if volume.lacking_bodies > 0 { ">= " } else { "" };
            let numbers = [
                volume.events.to_string(),
                volume.kept_events.to_string(),
                format!("{at_least}{}", unit.size(volume.kept_bytes)),
                percent(volume.kept_bytes, self.total.volume.kept_bytes),
            ];
            Vec::from_iter(cells([rule, line, level], numbers).chain([text_cell(description)]))
        };
        let mut rows = Vec::from_iter(self.rules.iter().map(|each| {
            let (rule, line) = (each.rule.to_string(), each.line.to_string());
            row([&rule, &line, each.level, &each.description], &each.volume)
        }));
        if self.unmatched.events > 0 {
            rows.push(row(["none", "-", "None", "requests that match no rule"], &self.unmatched));
        }
        let headings = cells(["Rule", "Line", "Level"], ["Matched", "Kept", "Size kept", "Share"]);
        write_table(f, &LAYOUT, &Vec::from_iter(headings.chain([text_cell("Requests")])), &rows)?;

        let unused = self.rules.iter().filter(|each| each.volume.events == 0);
        let unused =
            Vec::from_iter(unused.map(|each| format!("rule {} (line {})", each.rule, each.line)));
        if unused.is_empty() { Ok(()) } else { writeln!(f, "\nNever hit: {}", unused.join(", ")) }
    }
}

fn write_total(
    f: &mut Formatter<'_>,
    unit: SizeUnit,
    title: &str,
    total: &KeptTotal,
) -> fmt::Result {
    let LogVolume { bytes, kept_events, kept_bytes, lacking_bodies, .. } = total.volume;
    let (events, size) = (counted(kept_events, "event"), unit.size(kept_bytes));
    writeln!(f, "{title}: {events}, {size}, {} of the input", percent(kept_bytes, bytes))?;
    if let Some(rate) = &total.kept_per_day {
        let (events, size) = (counted(rate.events, "event"), unit.size(rate.bytes));
        writeln!(f, "  At this rate: {events} and {size} per day")?;
    }
    if total.lower_bound {
        writeln!(
            f,
            "  The size is a lower bound: for {} the policy wants bodies \
             that the input did not record",
            counted(lacking_bodies, "event")
        )?;
    }
    Ok(())
}

fn write_changes(
    f: &mut Formatter,
    unit: SizeUnit,
    title: &str,
    changes: &ChangeRows,
) -> fmt::Result {
    let ChangeRows { total, rows, unlisted } = changes;
    if total.events == 0 {
        return writeln!(f, "\n{title}: nothing that this log shows");
    }
    let (requests, events) = (counted(total.requests, "request"), counted(total.events, "event"));
    writeln!(f, "\n{title}: {requests}, {events}, {}", unit.size(total.bytes))?;
    let shown = rows.iter().take(ROWS_SHOWN).map(|ChangeRow { user, verb, resource, amount }| {
        let user = if user.is_empty() { "(failed login)" } else { user };
        let numbers =
            [amount.requests.to_string(), amount.events.to_string(), unit.size(amount.bytes)];
        cells([user, verb, resource], numbers).collect()
    });
    let headings = cells(["User", "Verb", "Resource"], ["Requests", "Events", "Size"]);
    write_table(f, &LAYOUT, &Vec::from_iter(headings), &Vec::from_iter(shown))?;
    if rows.len() > ROWS_SHOWN {
        let more = counted(rows.len() - ROWS_SHOWN, "more row");
        writeln!(f, "and {more}; --format json has them all")?;
    }
    let Some(rest) = unlisted else { return Ok(()) };
    let more = counted(rest.events, "more event");
    writeln!(f, "The rows are incomplete: only the total has {more}")
}

fn write_blind_spots(f: &mut Formatter<'_>, spots: &[BlindSpot]) -> fmt::Result {
    if spots.is_empty() {
        return Ok(());
    }
    writeln!(
        f,
        "\nAlso starts recording, in amounts that this log cannot show, some or all of what these \
         rules of the old policy drop:"
    )?;
    let or_dash =
        |value: Option<usize>| value.map_or_else(|| "-".into(), |value| value.to_string());
    let rows = spots.iter().map(|BlindSpot { rule, line, description }| {
        Vec::from([&or_dash(*rule), &or_dash(*line), description].map(|text| text_cell(text)))
    });
    write_table(f, &LAYOUT, &["Rule", "Line", "Requests"].map(text_cell), &Vec::from_iter(rows))
}

const LAYOUT: TableLayout = TableLayout { indent: "", max_padded_width: usize::MAX };

fn cells<const N: usize>(
    texts: [&str; 3],
    numbers: [impl Into<String>; N],
) -> impl Iterator<Item = Cell> {
    texts.map(text_cell).into_iter().chain(numbers.map(number_cell))
}
