//! `rbac`, with and without `--against`. `tests/real/test_rbac.py` lets a server judge the result.

mod against;
mod evidence;
mod rules;
mod safety;

use serde_json::{Value, json};

use crate::support::{Output, event, run};

/// An allowed request by alice, as in `get shop deployments.apps/scale web` or `get /metrics`.
/// The namespace `-` is none.
fn request(words: &str) -> Value {
    let words = Vec::from_iter(words.split(' ').map(|word| if word == "-" { "" } else { word }));
    let allowed = json!({"authorization.k8s.io/decision": "allow"});
    let mut event =
        event(0, json!({"verb": words[0], "requestURI": words[1], "annotations": allowed}));
    let [_, namespace, kind, name @ ..] = &words[..] else {
        event.as_object_mut().unwrap().remove("objectRef");
        return event;
    };
    let name = name.join(" ");
    let (resource, subresource) = kind.split_once('/').unwrap_or((kind, ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let scope =
        if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    event["requestURI"] = json!(format!("/api/v1/{scope}{resource}/{name}/{subresource}"));
    event["objectRef"] = json!({
        "resource": resource, "namespace": namespace, "name": name, "apiGroup": group, "subresource": subresource,
    });
    event
}

fn with(words: &str, changes: Value) -> Value {
    let mut event = request(words);
    event.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    event
}

fn answered(words: &str, code: u16) -> Value {
    with(words, json!({"responseStatus": {"code": code}}))
}

fn requests(all: &[&str]) -> Vec<Value> {
    all.iter().map(|words| request(words)).collect()
}

fn log(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn generate(events: &[Value], flags: &[&str]) -> Output {
    run(&[&["rbac", "--user", "alice"], flags].concat(), log(events))
}

fn objects(output: &Output) -> Vec<Value> {
    serde_saphyr::from_multiple(&output.text()).unwrap()
}

/// Each rule in the form that [`request`] takes, with commas in its lists.
fn rules(output: &Output) -> Vec<String> {
    let mut all = Vec::new();
    for role in objects(output) {
        for rule in role["rules"].as_array().into_iter().flatten() {
            let list = |key: &str| {
                let items = rule[key].as_array().into_iter().flatten();
                Vec::from_iter(items.map(|item| item.as_str().unwrap())).join(",")
            };
            let namespace = role["metadata"]["namespace"].as_str().unwrap_or("-");
            let resource = list("resources") + &list("nonResourceURLs");
            let kind = format!("{resource}.{}", list("apiGroups"));
            let words =
                [&list("verbs"), namespace, kind.trim_end_matches('.'), &list("resourceNames")];
            all.push(words.join(" ").trim_end().to_owned());
        }
    }
    all
}
