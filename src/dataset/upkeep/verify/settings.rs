//! Under which selectors, policies and redaction the events were written, so that a filtered
//! dataset does not pass for a whole one. Writers' records stay, so this outlasts a compaction.

use std::collections::HashMap;
use std::fmt::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use crate::dataset::manifest::{ManifestHistory, Trust, WriterCommand};
use crate::event::time;
use crate::pipeline::PipelineSettings;
use crate::sys::plural::counted;
use crate::untrusted::printable;

pub const NOT_RECORDED: &str = "not recorded";

/// Each run with a relative `--since` has settings of its own, so the text lists only this many.
const MAX_SHOWN: usize = 20;

/// The sum of all records that have the same settings.
#[derive(Serialize)]
pub struct SettingsUse {
    /// Whether the records name their settings. Those of format 1 and of `seal` do not.
    recorded: bool,
    #[serde(flatten)]
    settings: Option<PipelineSettings>,
    first_record: Timestamp,
    last_record: Timestamp,
    /// All events that were ever added, even if they were pruned since.
    events: u64,
    pub dropped: Option<u64>,
}

/// The distinct settings in the records, in the order of their first use.
pub fn uses(history: &ManifestHistory) -> Vec<SettingsUse> {
    let mut uses = HashMap::new();
    for stored in history.records().filter(|stored| stored.trust != Trust::Foreign) {
        let (record, settings) = (&stored.record, stored.record.settings.as_deref());
        if record.command == WriterCommand::Compact || settings.is_none() && record.added.is_empty()
        {
            continue;
        }
        let used = uses.entry(settings).or_insert_with(|| SettingsUse {
            recorded: settings.is_some(),
            settings: settings.cloned(),
            first_record: record.time,
            last_record: record.time,
            events: 0,
            dropped: settings.map(|_| 0),
        });
        used.first_record = used.first_record.min(record.time);
        used.last_record = used.last_record.max(record.time);
        used.events =
            record.added.iter().map(|file| file.rows).fold(used.events, u64::saturating_add);
        used.dropped = used.dropped.map(|dropped| dropped.saturating_add(record.dropped));
    }
    let mut uses: Vec<_> = uses.into_values().collect();
    uses.sort_by_key(|used| used.first_record);
    uses
}

pub fn write(out: &mut String, uses: &[SettingsUse]) -> fmt::Result {
    if uses.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nSettings")?;
    let left_out = uses.len().saturating_sub(MAX_SHOWN);
    for used in &uses[left_out..] {
        let (first, last) = (used.first_record, used.last_record);
        write!(out, "  {first:.0} to {last:.0}: {} stored", counted(used.events, "event"))?;
        let Some((settings, dropped)) = used.settings.as_ref().zip(used.dropped) else {
            writeln!(out, "; selectors, policy and redaction {NOT_RECORDED}")?;
            continue;
        };
        let redaction = match settings.redaction {
            None => "off".to_owned(),
            Some(redaction) if redaction.patterns == 0 => "on".to_owned(),
            Some(redaction) => format!("on, with {}", counted(redaction.patterns, "pattern")),
        };
        writeln!(out, ", {dropped} dropped")?;
        writeln!(out, "    selectors  {}", listed(settings.selectors.iter().map(|it| flag(it))))?;
        writeln!(out, "    policy     {}", listed(settings.policies.iter().cloned()))?;
        writeln!(out, "    redaction  {redaction}")?;
    }
    if left_out > 0 {
        writeln!(out, "  and {left_out} from before these, which --format json lists")?;
    }
    Ok(())
}

/// A selector as it would be typed. Records have its times in microseconds.
fn flag(selector: &str) -> String {
    let time = selector.split_once('=').filter(|(name, _)| ["since", "until"].contains(name));
    match time.and_then(|(name, micros)| Some((name, micros.parse().ok()?))) {
        Some((name, micros)) => format!("--{name}={}", time::timestamp(micros)),
        None => format!("--{selector}"),
    }
}

fn listed(items: impl Iterator<Item = String>) -> String {
    let text = Vec::from_iter(items).join(" ");
    if text.is_empty() { "none".to_owned() } else { printable(&text).into_owned() }
}
