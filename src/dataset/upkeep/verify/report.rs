//! The summary that can be handed to an auditor.

use std::fmt::{self, Write};

use anyhow::Result;
use indicatif::DecimalBytes;
use jiff::Timestamp;
use serde::Serialize;

use super::files::FileTotals;
use super::settings::{self, NOT_RECORDED, SettingsUse};
use super::{VerifyConfig, VerifyRound};
use crate::dataset::manifest::{Chain, DatasetId, Finding, Inventory, Sha256, WriterCommand};
use crate::event::time;
use crate::query::table::{Cell, CellStyle, TableLayout, write_table};
use crate::sys::plural::counted;
use crate::untrusted::printable;

/// `convert` makes a writer of each run, so the text lists only this many, the latest.
const MAX_RUNS_SHOWN: usize = 10;

#[derive(Serialize)]
pub struct VerifyReport {
    dataset: String,
    dataset_id: Option<DatasetId>,
    verified_at: Timestamp,
    pub ok: bool,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    first_event: Option<Timestamp>,
    last_event: Option<Timestamp>,
    signatures_checked: bool,
    keys: Vec<Sha256>,
    heads_checked: usize,
    records: usize,
    #[serde(flatten)]
    totals: FileTotals,
    rejects: u64,
    /// The events that selectors and policies have dropped, as far as the records say.
    dropped: u64,
    settings: Vec<SettingsUse>,
    replaced_files: usize,
    duplicates_dropped: u64,
    expired_files: usize,
    pruned_days: Vec<String>,
    writers: Vec<WriterSummary>,
    findings: Vec<Finding>,
    notes: Vec<Finding>,
}

#[derive(Serialize)]
struct WriterSummary {
    name: String,
    command: WriterCommand,
    first_record: Timestamp,
    last_record: Timestamp,
    closed: bool,
    records: usize,
    /// All files that the writer has ever added, even if they were compacted or pruned since.
    files: usize,
    events: u64,
    head: String,
}

fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

impl WriterSummary {
    fn of(chain: &Chain) -> Option<Self> {
        let (first, last) = (&chain.records.first()?.record, &chain.records.last()?.record);
        let added = || chain.records.iter().flat_map(|stored| &stored.record.added);
        Some(Self {
            name: chain.name.clone(),
            command: last.command,
            first_record: first.time,
            last_record: last.time,
            closed: last.closes,
            records: chain.records.len(),
            files: added().count(),
            events: sum(added().map(|file| file.rows)),
            head: chain.head().to_string(),
        })
    }

    fn row(&self) -> Vec<Cell> {
        vec![
            Cell::new(printable(&self.name), CellStyle::Code),
            Cell::new(self.command.name(), CellStyle::Text),
            Cell::new(format!("{:.0}", self.first_record), CellStyle::Time),
            Cell::new(format!("{:.0}", self.last_record), CellStyle::Time),
            Cell::new(self.files.to_string(), CellStyle::Number),
            Cell::new(self.events.to_string(), CellStyle::Number),
            Cell::new(if self.closed { "closed" } else { "open" }, CellStyle::Text),
        ]
    }
}

impl VerifyReport {
    pub fn new(
        verify: &VerifyConfig,
        inventory: &Inventory,
        totals: FileTotals,
        round: VerifyRound,
        heads_checked: usize,
    ) -> Self {
        let VerifyRound { mut findings, mut notes, .. } = round;
        findings.sort();
        notes.sort();
        let history = &inventory.snapshot.history;
        let (days, writers): (Vec<_>, Vec<_>) =
            history.chains.values().partition(|chain| chain.is_of_a_day());
        let mut writers: Vec<_> = writers.into_iter().filter_map(WriterSummary::of).collect();
        writers.sort_by_key(|writer| writer.first_record);

        let mut edits = Vec::new();
        for chain in days {
            for record in chain.trusted().map(|stored| &stored.record) {
                if record.cancels {
                    edits.pop();
                } else {
                    edits.push(record);
                }
            }
        }
        let prunes = edits.iter().filter_map(|record| record.expired.first()?.day());
        let mut pruned_days: Vec<_> = prunes.map(|day| day.to_string()).collect();
        pruned_days.dedup();
        let settings = settings::uses(history);
        Self {
            dataset: inventory.store.describe(""),
            dataset_id: history.dataset().cloned(),
            verified_at: Timestamp::now(),
            ok: findings.is_empty(),
            since: verify.period.since.map(time::timestamp),
            until: verify.period.until.map(time::timestamp),
            first_event: totals.times.map(|(first, _)| time::timestamp(first)),
            last_event: totals.times.map(|(_, last)| time::timestamp(last)),
            signatures_checked: !verify.keys.is_empty(),
            keys: verify.keys.iter().map(|key| key.fingerprint).collect(),
            heads_checked,
            records: history.records().count(),
            totals,
            rejects: sum(history.records().map(|stored| stored.record.rejects)),
            dropped: sum(settings.iter().filter_map(|used| used.dropped)),
            settings,
            replaced_files: edits.iter().map(|record| record.replaced.len()).sum(),
            duplicates_dropped: sum(edits.iter().filter_map(|record| record.duplicates)),
            expired_files: edits.iter().map(|record| record.expired.len()).sum(),
            pruned_days,
            writers,
            findings,
            notes,
        }
    }

    pub fn json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    pub fn text(&self) -> Result<String> {
        let mut text = String::new();
        let out = &mut text;
        for (label, value) in self.facts() {
            writeln!(out, "{label:<12}{value}")?;
        }
        self.write_writers(out)?;
        settings::write(out, &self.settings)?;
        for (title, list) in [("Notes", &self.notes), ("Findings", &self.findings)] {
            if !list.is_empty() {
                writeln!(out, "\n{title}")?;
                list.iter().try_for_each(|finding| writeln!(out, "  {finding}"))?;
            }
        }
        match self.findings.len() {
            0 => writeln!(out, "\nOK: no findings")?,
            count => writeln!(out, "\nFAILED: {}", counted(count, "finding"))?,
        }
        Ok(text)
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = vec![("Dataset", self.dataset.clone())];
        facts.extend(self.dataset_id.as_ref().map(|id| ("ID", id.to_string())));
        facts.push(("Verified", format!("{:.0}", self.verified_at)));
        let mut period = match self.first_event.zip(self.last_event) {
            Some((first, last)) => format!("{first:.0} to {last:.0}"),
            None => "no events".to_owned(),
        };
        if self.since.is_some() || self.until.is_some() {
            period += ", of the days";
            period.extend(self.since.map(|since| format!(" from {since:.0}")));
            period.extend(self.until.map(|until| format!(" before {until:.0}")));
        }
        let FileTotals { files, bytes, events, sealed_files, .. } = self.totals;
        let mut files = format!("{files} intact ({})", DecimalBytes(bytes));
        if sealed_files > 0 {
            files += &format!(", {sealed_files} of them sealed after the fact");
        }
        facts.extend([("Period", period), ("Files", files), ("Events", events.to_string())]);
        let unrecorded = self.settings.iter().filter(|used| used.dropped.is_none()).count();
        let dropped = format!("{} by selectors or a policy", counted(self.dropped, "event"));
        let dropped = match unrecorded {
            0 => dropped,
            count if count == self.settings.len() => NOT_RECORDED.to_owned(),
            _ => format!("{dropped}; {NOT_RECORDED} for some files"),
        };
        let writers = counted(self.writers.len(), "writer");
        let manifest = format!("{}, {writers}", counted(self.records, "record"));
        let keys: Vec<_> = self.keys.iter().map(Sha256::short).collect();
        let signatures = match keys.is_empty() {
            true => "not checked: no --public-key was given".to_owned(),
            false => format!("checked with key {}", keys.join(", ")),
        };
        let heads = match self.heads_checked {
            0 => "not checked: without earlier --heads, the loss of a chain's end cannot be seen"
                .into(),
            count => format!("{count} checked"),
        };
        facts.extend([("Dropped", dropped), ("Manifest", manifest)]);
        facts.extend([("Signatures", signatures), ("Heads", heads)]);
        if self.rejects > 0 {
            let rejects = counted(self.rejects, "input record");
            facts.push(("Rejects", format!("{rejects} that writers could not read")));
        }
        if self.replaced_files > 0 {
            let files = counted(self.replaced_files, "file");
            let duplicates = counted(self.duplicates_dropped, "duplicate");
            facts.push(("Compacted", format!("{files}, {duplicates} dropped")));
        }
        if let Some((first, last)) = self.pruned_days.first().zip(self.pruned_days.last()) {
            let (files, days) =
                (counted(self.expired_files, "file"), counted(self.pruned_days.len(), "day"));
            let span = if first == last { first.clone() } else { format!("{first} to {last}") };
            facts.push(("Pruned", format!("{files} of {days}: {span}")));
        }
        facts
    }

    fn write_writers(&self, out: &mut String) -> fmt::Result {
        if self.writers.is_empty() {
            return Ok(());
        }
        let (live, runs): (Vec<_>, Vec<_>) =
            self.writers.iter().partition(|writer| writer.command.is_live());
        let left_out = runs.len().saturating_sub(MAX_RUNS_SHOWN);
        let rows: Vec<_> =
            live.iter().chain(&runs[left_out..]).map(|writer| writer.row()).collect();
        let headings =
            ["Writer", "Command", "First record", "Last record", "Files", "Events", "State"];
        let headings = headings.map(|text| match text {
            "Files" | "Events" => Cell::new(text, CellStyle::Number),
            _ => Cell::new(text, CellStyle::Text),
        });
        writeln!(out)?;
        write_table(out, &TableLayout { indent: "", max_padded_width: 60 }, &headings, &rows)?;
        if left_out > 0 {
            writeln!(out, "and {}, which --format json lists", counted(left_out, "earlier run"))?;
        }
        Ok(())
    }
}
