//! The report for programs. `docs/report.md` lists its keys.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::entries::{Entry, entries};
use crate::analysis::report::lists::{Figure, List};
use crate::analysis::report::summary::Report;
use crate::event::time;

/// An object that keeps its keys in the order given.
struct Ordered<V>(Vec<(&'static str, V)>);

impl<V: Serialize> Serialize for Ordered<V> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

#[derive(Serialize)]
struct Document {
    events: u64,
    requests: u64,
    bytes: u64,
    first: Option<String>,
    last: Option<String>,
    totals: Ordered<u64>,
    approximate: Ordered<Value>,
    #[serde(flatten)]
    lists: Ordered<Vec<Ordered<Value>>>,
    latency: Vec<crate::analysis::report::latency::Percentiles>,
    interval_seconds: i64,
    timeline: Vec<Interval>,
}

#[derive(Serialize)]
struct Interval {
    start: String,
    requests: u64,
    errors: u64,
    bytes: u64,
}

pub fn write(out: &mut String, report: &Report, top: Option<usize>) -> fmt::Result {
    let rows = |list: List| {
        let entries = entries(report, list, list.spec().order).into_iter();
        entries.take(top.unwrap_or(usize::MAX)).map(|entry| row(list, entry)).collect()
    };
    let kinds = List::ALL.into_iter().filter(|list| !list.is_ranking());
    let timeline = report.timeline.intervals().map(|(start, sum)| Interval {
        start: timestamp(start),
        requests: sum.requests,
        errors: sum.errors(),
        bytes: sum.bytes,
    });
    let document = Document {
        events: report.events,
        requests: report.total.requests,
        bytes: report.total.bytes,
        first: report.total.period().map(|(first, _)| timestamp(first)),
        last: report.total.period().map(|(_, last)| timestamp(last)),
        totals: Ordered(
            kinds.map(|list| (list.spec().id, report.table(list).total.requests)).collect(),
        ),
        approximate: approximate(report),
        lists: Ordered(List::ALL.map(|list| (list.spec().id, rows(list))).into()),
        latency: report.latencies.percentiles(),
        interval_seconds: report.timeline.seconds(),
        timeline: timeline.collect(),
    };
    *out = serde_json::to_string_pretty(&document).map_err(|_| fmt::Error)? + "\n";
    Ok(())
}

fn row(list: List, Entry { columns, counts }: Entry) -> Ordered<Value> {
    let spec = list.spec();
    let columns = spec.columns.iter().copied().zip(columns.into_iter().map(Value::from));
    let figures = spec.figures.iter().map(|&figure| match figure {
        Figure::Last => (figure.name(), counts.period().map(|(_, last)| timestamp(last)).into()),
        _ => (figure.name(), figure.of(&counts).into()),
    });
    Ordered(columns.chain(figures).collect())
}

fn approximate(report: &Report) -> Ordered<Value> {
    let doubtful = report.ledger.doubtful();
    let requests = (doubtful > 0).then(|| ("requests", json!({"counted_twice": doubtful})));
    let lists = List::ALL
        .into_iter()
        .filter_map(|list| Some((list.spec().id, json!(report.table(list).rows.shortfall?))));
    Ordered(requests.into_iter().chain(lists).collect())
}

fn timestamp(micros: i64) -> String {
    format!("{:.6}", time::timestamp(micros))
}
