//! The report for programs. `docs/report.md` lists its keys.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::entries::{ListRow, entries, people, slowest_resources};
use crate::commands::detect::incidents::IncidentJson;
use crate::commands::report::alerts::{AlertRow, Alerts};
use crate::commands::report::counts::RequestCounts;
use crate::commands::report::latency::Percentiles;
use crate::commands::report::lists::{Figure, ReportList};
use crate::commands::report::summary::Report;
use crate::commands::report::tokens::{MintedToken, Tokens};
use crate::commands::report::webhooks::WebhookTimes;
use crate::event::time::exact_time;
use crate::request::CallerKind;

/// An object that keeps its keys in the order given.
struct Ordered<V>(Vec<(&'static str, V)>);

impl<V: Serialize> Serialize for Ordered<V> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// Figures, behind the keys that say what they are of.
#[derive(Serialize)]
struct Labelled<F> {
    #[serde(flatten)]
    labels: Value,
    #[serde(flatten)]
    figures: F,
}

#[derive(Serialize)]
struct JsonReport<'a> {
    inputs: &'a [String],
    files: usize,
    selectors: &'a [String],
    events: u64,
    requests: u64,
    bytes: u64,
    first: Option<String>,
    last: Option<String>,
    totals: Ordered<u64>,
    approximate: Ordered<Value>,
    incidents: Vec<IncidentJson<'a>>,
    alerts: Vec<Ordered<Value>>,
    rules_without_bodies: &'a BTreeSet<String>,
    baseline_too_young_until: Option<String>,
    #[serde(flatten)]
    lists: Ordered<Vec<Ordered<Value>>>,
    people: Vec<Ordered<Value>>,
    tokens: Vec<Ordered<Value>>,
    latency: Vec<Labelled<Percentiles>>,
    latency_interval_seconds: i64,
    latency_timeline: Vec<Labelled<Percentiles>>,
    slowest_resources: Vec<Labelled<Percentiles>>,
    slowest_webhooks: Vec<Labelled<WebhookTimes>>,
    interval_seconds: i64,
    timeline: Vec<Ordered<Value>>,
}

pub fn write(out: &mut String, report: &Report, top: Option<usize>) -> fmt::Result {
    let limit = top.unwrap_or(usize::MAX);
    let rows = |list: ReportList| {
        let entries = entries(report, list, list.spec().order).into_iter();
        entries.take(limit).map(|entry| row(list, entry)).collect()
    };
    let kinds = ReportList::ALL.into_iter().filter(|list| !list.is_ranking());
    let totals = kinds.map(|list| (list.spec().id, report.table(list).total.requests));
    let other_totals = [
        ("tokens", report.tokens.minted),
        ("incidents", report.alerts.incidents.len() as u64),
        ("alerts", report.alerts.raised),
        ("lowered_alerts", report.alerts.lowered),
    ];
    let incidents = report.alerts.incidents.iter().take(limit);
    let latencies = &report.latencies;
    let over_time = latencies.over_time.intervals().filter_map(|(start, own)| {
        Some(Labelled { labels: json!({"start": exact_time(start)}), figures: own.percentiles()? })
    });
    let of_verb = |(verb, figures)| Labelled { labels: json!({"verb": verb}), figures };
    let of_resource = |(name, figures)| Labelled { labels: json!({"resource": name}), figures };
    let of_webhooks = |(key, figures)| Labelled { labels: json!(key), figures };
    let document = JsonReport {
        inputs: &report.scope.inputs,
        files: report.scope.files,
        selectors: &report.scope.selectors,
        events: report.events,
        requests: report.total.requests,
        bytes: report.total.bytes,
        first: report.total.period().map(|(first, _)| exact_time(first)),
        last: report.total.period().map(|(_, last)| exact_time(last)),
        totals: Ordered(totals.chain(other_totals).collect()),
        approximate: approximate(report),
        incidents: incidents.map(|it| IncidentJson::new(it, &report.scope.inputs)).collect(),
        alerts: report.alerts.chosen(limit).into_iter().map(alert).collect(),
        baseline_too_young_until: report.alerts.too_young_until.map(exact_time),
        rules_without_bodies: &report.alerts.lacking_bodies,
        lists: Ordered(ReportList::ALL.map(|list| (list.spec().id, rows(list))).into()),
        people: people(report).into_iter().take(limit).map(person).collect(),
        tokens: report.tokens.sorted().into_iter().take(limit).map(token).collect(),
        latency: latencies.of_verbs().into_iter().map(of_verb).collect(),
        latency_interval_seconds: latencies.over_time.seconds,
        latency_timeline: over_time.collect(),
        slowest_resources: slowest_resources(report)
            .into_iter()
            .take(limit)
            .map(of_resource)
            .collect(),
        slowest_webhooks: report
            .webhooks
            .slowest()
            .into_iter()
            .take(limit)
            .map(of_webhooks)
            .collect(),
        interval_seconds: report.timeline.seconds,
        timeline: report.timeline.intervals().map(interval).collect(),
    };
    *out = serde_json::to_string_pretty(&document).map_err(|_| fmt::Error)? + "\n";
    Ok(())
}

fn alert((key, sum): AlertRow) -> Ordered<Value> {
    Ordered(vec![
        ("severity", json!(sum.severity)),
        ("rule", json!(key.rule)),
        ("message", json!(key.message)),
        ("user", json!(key.user)),
        ("times", sum.counts.requests.into()),
        ("first", sum.counts.period().map(|(first, _)| exact_time(first)).into()),
        ("last", sum.counts.period().map(|(_, last)| exact_time(last)).into()),
        ("audit_id", json!(sum.audit_id)),
        ("caller", json!(CallerKind::of(&key.user))),
    ])
}

fn interval((start, sum): (i64, &RequestCounts)) -> Ordered<Value> {
    Ordered(vec![
        ("start", exact_time(start).into()),
        ("requests", sum.requests.into()),
        ("errors", sum.errors().into()),
        ("bytes", sum.bytes.into()),
    ])
}

fn person(ListRow { columns, counts }: ListRow) -> Ordered<Value> {
    Ordered(vec![
        ("user", columns.concat().into()),
        ("requests", counts.requests.into()),
        ("failed", counts.failed.into()),
        ("last", counts.period().map(|(_, last)| exact_time(last)).into()),
    ])
}

fn token(MintedToken { mint, uses }: &MintedToken) -> Ordered<Value> {
    let period = uses.and_then(|uses| uses.period());
    Ordered(vec![
        ("user", json!(mint.user)),
        ("account", json!(mint.account)),
        ("credential", json!(mint.credential)),
        ("minted", mint.time.map(exact_time).into()),
        ("lifetime_seconds", mint.lifetime_seconds.into()),
        ("lifetime_is_requested", mint.is_lifetime_requested.into()),
        ("bound_to", json!(mint.bound_to)),
        ("uses", uses.map(|uses| uses.requests).into()),
        ("first_use", period.map(|(first, _)| exact_time(first)).into()),
        ("last_use", period.map(|(_, last)| exact_time(last)).into()),
        ("caller", json!(CallerKind::of(&mint.user))),
    ])
}

fn row(list: ReportList, entry: ListRow) -> Ordered<Value> {
    let caller = entry.caller(list).map(|caller| ("caller", json!(caller)));
    let ListRow { columns, counts } = entry;
    let spec = list.spec();
    let columns = spec.columns.iter().copied().zip(columns.into_iter().map(Value::from));
    let figures = spec.figures.iter().map(|&figure| match figure {
        Figure::Last => (figure.name(), counts.period().map(|(_, last)| exact_time(last)).into()),
        _ => (figure.name(), figure.of(&counts).into()),
    });
    Ordered(columns.chain(figures).chain(caller).collect())
}

fn approximate(report: &Report) -> Ordered<Value> {
    let lists = ReportList::ALL
        .into_iter()
        .filter_map(|list| Some((list.spec().id, json!(report.table(list).rows.shortfall?))));
    let Tokens { left_out, maybe_short, .. } = report.tokens;
    let tokens = (left_out + maybe_short > 0)
        .then(|| ("tokens", json!({"left_out": left_out, "uses_may_be_short": maybe_short})));
    let Alerts { left_out, incomplete, .. } = &report.alerts;
    let alerts = (*left_out > 0 || !incomplete.is_empty())
        .then(|| ("alerts", json!({"left_out": left_out, "incomplete_rules": incomplete})));
    let counts = [
        ("incidents", "alerts_left_out", report.alerts.without_incident),
        ("slowest_resources", "requests_left_out", report.latencies.without_resource),
        ("slowest_webhooks", "requests_left_out", report.webhooks.left_out),
    ];
    let counts =
        counts.into_iter().filter(|it| it.2 > 0).map(|(id, key, count)| (id, json!({key: count})));
    let baseline = report.alerts.is_baseline_full.then(|| ("baseline", json!({"is_full": true})));
    Ordered(lists.chain(tokens).chain(alerts).chain(counts).chain(baseline).collect())
}
