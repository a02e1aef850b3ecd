//! An alert as a line: JSON, Falco's JSON, or text.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use jiff::civil::Date;
use serde::Serialize;
use serde_json::json;

use crate::detect::{Alert, Requester, Severity};
use crate::event::time;
use crate::untrusted::printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AlertFormat {
    Json,
    Falco,
    Text,
    /// Like `Text`, but with the date on a line of its own whenever it changes.
    Terminal {
        has_colour: bool,
    },
}

pub struct AlertWriter {
    format: AlertFormat,
    last_date: Option<Date>,
}

#[derive(Serialize)]
pub struct AlertJson<'a> {
    id: String,
    time: Option<String>,
    rule: &'a str,
    severity: Severity,
    message: &'a str,
    user: &'a str,
    ip: Option<&'a str>,
    agent: Option<&'a str>,
    credential: Option<&'a str>,
    context: &'a [String],
    audit_ids: &'a [Arc<str>],
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    tags: &'a [String],
    author: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    fields: BTreeMap<&'a str, serde_json::Value>,
}

impl AlertWriter {
    pub fn new(format: AlertFormat) -> Self {
        Self { format, last_date: None }
    }

    /// Appends the alert without a newline.
    pub fn write(&mut self, out: &mut Vec<u8>, alert: &Alert) {
        let written = match self.format {
            AlertFormat::Json => serde_json::to_writer(out, &AlertJson::new(alert)),
            AlertFormat::Falco => serde_json::to_writer(out, &as_falco_json(alert)),
            _ => return out.extend_from_slice(self.as_text(alert).as_bytes()),
        };
        written.expect("an alert is plain data, and writing to memory cannot fail");
    }

    fn as_text(&mut self, alert: &Alert) -> String {
        let has_colour = self.format == AlertFormat::Terminal { has_colour: true };
        let date = alert.time.map(time::date);
        let shown_date = date.map_or("-".to_owned(), |date| date.to_string());
        let mut line = match self.format {
            AlertFormat::Text => format!("{shown_date} "),
            _ if std::mem::replace(&mut self.last_date, date) == date => String::new(),
            _ => paint("1", &format!("{shown_date} (UTC)"), has_colour) + "\n",
        };
        let clock = alert.time.map_or("--:--:--".to_owned(), |time| strftime(time, "%T"));
        let (clock, severity) =
            (paint("2", &clock, has_colour), painted_severity(alert.severity, 5, has_colour));
        // The licence of Sigma's rules wants the author shown wherever a match is.
        let aside = alert.credit().unwrap_or_else(|| whence_and_context(alert).join("; "));
        line += &format!("{clock} {severity} {}", printable(&alert.message));
        if !aside.is_empty() {
            line += &paint("2", &printable(&format!("  [{aside}]")), has_colour);
        }
        line
    }
}

/// `colour` is one of a terminal's numbers for colours and styles.
pub fn paint(colour: &str, text: &str, has_colour: bool) -> String {
    if has_colour { format!("\x1b[{colour}m{text}\x1b[0m") } else { text.to_owned() }
}

pub fn painted_severity(severity: Severity, width: usize, has_colour: bool) -> String {
    let colour = ["2", "36", "33", "31", "1;31"][severity as usize];
    paint(colour, &format!("{:width$}", severity.name()), has_colour)
}

/// The address and the client as one phrase, and then the context. It is not safe for a terminal.
pub fn whence_and_context(alert: &Alert) -> Vec<String> {
    let Requester { ip, agent, .. } = &alert.requester;
    let client = agent.as_deref().and_then(|agent| agent.split(' ').next());
    let whence = Vec::from_iter(ip.as_deref().into_iter().chain(client)).join(", ");
    (!whence.is_empty()).then_some(whence).into_iter().chain(alert.context.clone()).collect()
}

fn strftime(micros: i64, format: &str) -> String {
    time::timestamp(micros).strftime(format).to_string()
}

impl<'a> AlertJson<'a> {
    pub fn new(alert: &'a Alert) -> Self {
        Self {
            id: format!("{:032x}", alert.id),
            time: alert.time.map(time::exact_time),
            rule: alert.rule(),
            severity: alert.severity,
            message: &alert.message,
            user: &alert.requester.user,
            ip: alert.requester.ip.as_deref(),
            agent: alert.requester.agent.as_deref(),
            credential: alert.requester.credential.as_deref(),
            context: &alert.context,
            audit_ids: &alert.audit_ids,
            outcome: alert.outcome.map(|outcome| outcome.name()),
            tags: alert.tags(),
            author: alert.author(),
            fields: alert.fields.iter().map(|(name, value)| (&**name, value.to_json())).collect(),
        }
    }
}

/// Falcosidekick refuses an alert without a time or without fields.
fn as_falco_json(alert: &Alert) -> serde_json::Value {
    static HOSTNAME: LazyLock<String> = LazyLock::new(|| {
        std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
    });
    let micros = alert.time.unwrap_or_else(|| jiff::Timestamp::now().as_microsecond());
    let mut fields = serde_json::Map::new();
    fields.insert("evt.time".into(), micros.saturating_mul(1000).into());
    if !alert.is_from_falco_rule() {
        fields.insert("ka.user.name".into(), json!(alert.requester.user));
        fields.insert("ka.auditid".into(), json!(alert.audit_ids.last()));
        fields.insert("rule.author".into(), json!(alert.author()));
    }
    if alert.is_builtin() {
        fields.insert("ka.sourceips".into(), json!(Vec::from_iter(&alert.requester.ip)));
        fields.insert("ka.useragent".into(), json!(alert.requester.agent));
        fields.insert("alert.credential".into(), json!(alert.requester.credential));
        fields.insert("alert.context".into(), json!(alert.context.join("; ")));
    }
    for (name, value) in &alert.fields {
        fields.entry(&**name).or_insert_with(|| value.to_json());
    }
    let priority = alert.priority().0;
    json!({
        "hostname": *HOSTNAME,
        "output": format!("{}: {priority} {}", strftime(micros, "%T%.9f"), alert.message),
        "output_fields": fields,
        "priority": priority,
        "rule": alert.rule(),
        "source": "k8s_audit",
        "tags": alert.tags(),
        "time": format!("{:.9}", time::timestamp(micros)),
    })
}
