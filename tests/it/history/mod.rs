//! `audit-proc history`. `tests/real/test_history.py` checks it against a real server.

mod deletions;
mod doubts;
mod listing;
mod many;
mod safety;

use serde_json::{Value, json};

use crate::support::{Output, event, run};

const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
const NAMESPACE_CONTROLLER: &str = "system:serviceaccount:kube-system:namespace-controller";

fn time(second: u64) -> String {
    format!(
        "2026-03-01T{:02}:{:02}:{:02}.000000Z",
        12 + second / 3600,
        second / 60 % 60,
        second % 60
    )
}

/// A successful request by alice at level RequestResponse, for a path such as `deployments/web/scale`
/// in the namespace `shop`. `changes` are laid over its keys.
fn request(second: u64, verb: &str, path: &str, changes: Value) -> Value {
    let (resource_path, query) = path.split_once('?').unwrap_or((path, ""));
    let parts = Vec::from_iter(resource_path.split('/'));
    let (group, root) = match parts[0] {
        "deployments" | "replicasets" => ("apps", "/apis/apps/v1/namespaces/shop"),
        "widgets" => ("example.com", "/apis/example.com/v1/namespaces/shop"),
        "namespaces" => ("", "/api/v1"),
        _ => ("", "/api/v1/namespaces/shop"),
    };
    let mut target =
        json!({"resource": parts[0], "namespace": "shop", "apiGroup": group, "apiVersion": "v1"});
    for (key, part) in ["name", "subresource"].into_iter().zip(&parts[1..]) {
        target[key] = (*part).into();
    }
    let mut request = event(
        second,
        json!({
            "level": "RequestResponse", "verb": verb, "objectRef": target,
            "requestURI": format!("{root}/{resource_path}?{query}"),
            "requestReceivedTimestamp": time(second), "stageTimestamp": time(second),
        }),
    );
    for (key, value) in changes.as_object().unwrap() {
        request[key] = value.clone();
    }
    request
}

/// The Deployment `web` at a generation, which is also its `resourceVersion`.
fn web(generation: u64, spec: Value) -> Value {
    let metadata = json!({"name": "web", "namespace": "shop", "uid": "web-1", "generation": generation,
                          "resourceVersion": generation.to_string()});
    json!({"kind": "Deployment", "apiVersion": "apps/v1", "metadata": metadata, "spec": spec})
}

/// A write that leaves `web` at a generation, with that many replicas.
fn write(second: u64, generation: u64, user: &str) -> Value {
    let verb = if generation == 1 { "create" } else { "patch" };
    let answer = web(generation, json!({"replicas": generation}));
    request(
        second,
        verb,
        "deployments/web",
        json!({"responseObject": answer, "user": {"username": user}}),
    )
}

fn history(arguments: &[&str], events: &[Value]) -> Output {
    let log = String::from_iter(events.iter().map(|event| format!("{event}\n")));
    run(&[&["history"], arguments].concat(), log)
}

fn entries(arguments: &[&str], events: &[Value]) -> Vec<Value> {
    history(&[arguments, &["--format=json"]].concat(), events).exits(0).events()
}

fn column(entries: &[Value], key: &str) -> Value {
    entries.iter().map(|entry| entry[key].clone()).collect()
}

fn web_at(second: u64, events: &[Value]) -> Output {
    history(&["deploy/web", "--format=json", "--at", &time(second)], events)
}

#[track_caller]
fn replicas_at(second: u64, events: &[Value]) -> Value {
    web_at(second, events).exits(0).events()[0]["spec"]["replicas"].clone()
}

#[track_caller]
fn assert_nothing_at(second: u64, events: &[Value], reason: &str) {
    assert_eq!(web_at(second, events).exits(1).says(reason).text(), "");
}
