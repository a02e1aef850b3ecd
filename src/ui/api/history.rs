//! `history`: the changes of a namespace, and those of one object.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Error, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::parameters::Parameters;
use crate::commands::history::{
    ChangeQuery, ChangeSink, HistoryQuery, HistorySink, HistoryTarget, ObjectHistory, StateAt,
};
use crate::commands::resource::resource_name;
use crate::event::time::exact_time;
use crate::json::write_yaml;
use crate::run::Processing;
use crate::sys::plural::counted;
use crate::sys::signals::Stop;
use crate::ui::archive::Archive;
use crate::ui::command_line::CommandLine;

/// The page gets the latest so many changes of a namespace, and of one object.
const MAX_MARKS: usize = 5000;
const MAX_ENTRIES: usize = 500;

/// What a lane shows of a change.
#[derive(Serialize, Deserialize)]
struct ChangeMark {
    time: String,
    audit_id: String,
    user: String,
    verb: String,
    effect: String,
}

/// An empty `namespace` stands for the objects that are in none.
fn in_namespace(archive: &Archive, asked: &Parameters) -> Result<Processing> {
    let mut processing = asked.narrow(archive)?;
    let namespace = asked.required("namespace")?;
    let is_pattern = namespace.starts_with('!') || namespace.contains(['*', ',']);
    ensure!(!is_pattern, "no namespace can have this name; Explore has the requests that name it");
    processing.route.selectors.namespace = vec![namespace.to_owned()];
    Ok(processing)
}

fn undated_remark(events: u64) -> Option<String> {
    (events > 0).then(|| format!("{} had no time, and so no place", counted(events, "event")))
}

fn limit_remark(all: usize, limit: usize) -> Option<String> {
    (all > limit).then(|| format!("These are the last {limit} of {all} changes; narrow the period"))
}

pub fn of_namespace(archive: &Archive, asked: &Parameters, stop: &Stop) -> Result<Value> {
    let mut processing = in_namespace(archive, asked)?;
    let route = &mut processing.route;
    let command = CommandLine::new(&["history", "all"], &archive.named).with_route(route);
    let query = ChangeQuery::take_from(route, None, false)?;
    *route = route.without_redaction();
    let mut sink = ChangeSink::new(&query);
    let mut partial = archive.read(&processing, &mut sink, stop)?;

    let (mut marks, mut all) = (VecDeque::new(), 0);
    let summary = sink.list(|change| {
        if stop.is_set() {
            bail!(crate::pipeline::Cancelled);
        }
        all += 1;
        if marks.len() == MAX_MARKS {
            marks.pop_front();
        }
        let mark: ChangeMark = serde_json::from_str(&change.entry.to_json())?;
        marks.push_back((change.object, change.is_follow_up, mark));
        Ok(())
    })?;
    partial.extend(undated_remark(summary.undated).into_iter().chain(limit_remark(all, MAX_MARKS)));
    let marks = marks.into_iter().map(|(object, is_follow_up, mark)| {
        let mut mark = json!(mark);
        mark["resource"] = resource_name([&object.group, &object.plural, ""]).into();
        (mark["namespace"], mark["name"]) = (object.namespace.into(), object.name.into());
        (mark["cluster"], mark["is_follow_up"]) = (object.cluster.into(), is_follow_up.into());
        mark
    });
    Ok(json!({"changes": Vec::from_iter(marks), "command": command, "partial": partial}))
}

/// With `at`, the answer has the object as it was then, and otherwise its changes.
pub fn of_object(archive: &Archive, asked: &Parameters, stop: &Stop) -> Result<Value> {
    let (target, at) = (asked.required("object")?, asked.time("at")?);
    let HistoryTarget::Object(subject) = HistoryTarget::parse(target).map_err(Error::msg)? else {
        bail!("an object is named as in deployments.apps/web");
    };
    let mut processing = in_namespace(archive, asked)?;
    let route = &mut processing.route;
    let command = CommandLine::new(&["history", target], &archive.named);
    let command = command.flag("at", at.map(exact_time)).with_route(route);
    let query = HistoryQuery::take_from(route, subject)?;
    *route = route.without_redaction();
    let mut sink = HistorySink::new(&query);
    let mut partial = archive.read(&processing, &mut sink, stop)?;
    let history = ObjectHistory::of(&mut sink, false, at);
    partial.extend(undated_remark(sink.undated));

    let mut answer = match history.state_at {
        _ if !history.is_found => json!({"absence": query.subject.not_found()}),
        Some(StateAt::Nothing(reason)) => json!({"absence": reason}),
        Some(StateAt::Known { object, as_of, remarks }) => {
            let mut yaml = Vec::new();
            write_yaml(&mut yaml, crate::json::Value::scanned(object.as_bytes()));
            json!({"yaml": String::from_utf8_lossy(&yaml), "as_of": as_of, "remarks": remarks})
        }
        None => {
            let all = history.entries.len();
            partial.extend(limit_remark(all, MAX_ENTRIES));
            let lost = history.has_lost_cause.then_some("The cause of a deletion may be missing");
            partial.extend(lost.map(str::to_owned));
            let shown = history.entries[all.saturating_sub(MAX_ENTRIES)..].iter();
            let entries = shown.map(|entry| with_values_as_text(&entry.to_json()));
            json!({"entries": entries.collect::<Result<Vec<_>>>()?})
        }
    };
    (answer["command"], answer["partial"]) = (command.into(), partial.into());
    Ok(answer)
}

/// The members of each change stay JSON text, since a browser would round large numbers.
fn with_values_as_text(entry: &str) -> Result<Value> {
    type Members<'a> = BTreeMap<String, &'a RawValue>;
    let members = serde_json::from_str::<Members>(entry)?.into_iter().map(|(key, raw)| {
        let as_text = |change: Members| {
            Value::from_iter(change.into_iter().map(|(key, raw)| (key, raw.get())))
        };
        let value = match &*key {
            "changes" | "requested" => {
                let changes = serde_json::from_str::<Vec<Members>>(raw.get())?;
                Value::Array(changes.into_iter().map(as_text).collect())
            }
            _ => serde_json::from_str(raw.get())?,
        };
        Ok((key, value))
    });
    members.collect()
}
