//! An incident as JSON or as text.

use std::fmt::{self, Write};

use serde::Serialize;

use super::incident::Incident;
use crate::detect::Severity;
use crate::event::time;
use crate::output::alerts::{AlertJson, paint, painted_severity, whence_and_context};
use crate::sys::plural::counted;
use crate::untrusted::printable;

#[derive(Serialize)]
pub struct IncidentJson<'a> {
    id: String,
    severity: Severity,
    first: Option<String>,
    last: Option<String>,
    users: Vec<&'a str>,
    summary: String,
    links: Vec<String>,
    command: String,
    alerts: Vec<AlertJson<'a>>,
    alerts_left_out: u64,
}

impl<'a> IncidentJson<'a> {
    /// `inputs` are for the command that shows its requests.
    pub fn new(incident: &'a Incident, inputs: &[String]) -> Self {
        Self {
            id: incident.id(),
            severity: incident.severity(),
            first: incident.period.map(|(first, _)| time::exact_time(first)),
            last: incident.period.map(|(_, last)| time::exact_time(last)),
            users: incident.users(),
            summary: incident.summary(),
            links: incident.links(),
            command: incident.command(inputs),
            alerts: incident.alerts.iter().map(AlertJson::new).collect(),
            alerts_left_out: incident.count - incident.alerts.len() as u64,
        }
    }
}

/// Writes the headline, the timeline and the command. `number` is its rank, from 1.
pub fn write_text(
    out: &mut String,
    number: usize,
    incident: &Incident,
    inputs: &[String],
    has_colour: bool,
) -> fmt::Result {
    let severity = painted_severity(incident.severity(), 0, has_colour);
    let summary = paint("1", &printable(&incident.summary()), has_colour);
    writeln!(out, "{number}. {severity}: {summary}")?;
    incident.links().iter().try_for_each(|link| writeln!(out, "   {}.", printable(link)))?;
    let mut last_whence = String::new();
    for alert in &incident.alerts {
        let moment = alert
            .time
            .map_or("-".to_owned(), |it| time::timestamp(it).strftime("%F %T").to_string());
        let (moment, severity) =
            (paint("2", &moment, has_colour), painted_severity(alert.severity, 6, has_colour));
        writeln!(out, "   {moment} {severity} {}", printable(&alert.message))?;
        // The licence of Sigma's rules wants the author shown wherever a match is.
        let whence = whence_and_context(alert).into_iter().chain(alert.credit());
        let whence = Vec::from_iter(whence).join("; ");
        if whence != last_whence && !whence.is_empty() {
            writeln!(out, "{:30}{}", "", paint("2", &printable(&whence), has_colour))?;
        }
        last_whence = whence;
    }
    if let more @ 1.. = incident.count - incident.alerts.len() as u64 {
        writeln!(out, "   and {} of these rules", counted(more, "further alert"))?;
    }
    writeln!(out, "   Its requests: {}", printable(&incident.command(inputs)))
}
