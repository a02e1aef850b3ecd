//! `audit-proc detect`, and `--detect` on `tail`. `serve::alerts` has it on `serve`.

mod alerts;
mod baseline;
mod builtin;
mod check;
mod correlations;
mod falco;
mod incidents;
mod inputs;
mod live;
pub mod requests;
mod sigma;

use serde_json::{Value, json};

use crate::support::{Folder, Output, event, run_command};

fn log(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// Runs `detect` with `rules` as its only rules.
fn detect(rules: &str, events: &[Value], options: &[&str]) -> Output {
    let folder = Folder::new();
    folder.write("rules.yaml", rules);
    let arguments = [&["detect", "--rules", "rules.yaml"], options].concat();
    run_command(&mut folder.command(&arguments), log(events).as_bytes())
}

fn texts(alerts: &[Value], key: &str) -> Vec<String> {
    alerts.iter().map(|alert| alert[key].as_str().unwrap().to_owned()).collect()
}

/// Each alert as its rule and its audit IDs, as in `burst:1,2,3`.
fn fired(output: Output) -> Vec<String> {
    let describe = |alert: &Value| {
        let ids = alert["audit_ids"].as_array().unwrap().iter().map(|id| id.as_str().unwrap());
        format!("{}:{}", alert["rule"].as_str().unwrap(), Vec::from_iter(ids).join(","))
    };
    output.exits(0).events().iter().map(describe).collect()
}

/// A Sigma rule that is called `name` in every way, with its detection in YAML's flow style.
pub fn sigma(name: &str, detection: &str) -> String {
    format!("title: {name}\nname: {name}\ndetection: {{{detection}}}\n---\n")
}

pub fn correlation(name: &str, keys: &str) -> String {
    format!("title: {name}\nname: {name}\ncorrelation: {{{keys}}}\n---\n")
}

fn falco(name: &str, condition: &str) -> String {
    format!(
        "- rule: {name}\n  desc: d\n  condition: {condition}\n  output: by %ka.user.name\n  \
         priority: WARNING\n  source: k8s_audit\n"
    )
}

/// The ordinary event with that number, so many seconds after noon.
pub fn event_at(number: u64, seconds: i64, mut changes: Value) -> Value {
    let time = jiff::Timestamp::from_second(1_772_366_400 + seconds).unwrap();
    changes["stageTimestamp"] = json!(format!("{time:.6}"));
    event(number, changes)
}

pub fn exec(number: u64) -> Value {
    let object =
        json!({"resource": "pods", "subresource": "exec", "namespace": "shop", "name": "web"});
    event(number, json!({"objectRef": object}))
}
