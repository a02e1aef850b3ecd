//! Requests in a short notation, for the tables of cases.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{event, repository_file};

/// A file of `tests/data/certificates/`, as a body has it.
pub fn pem(name: &str) -> String {
    BASE64_STANDARD.encode(repository_file(&format!("tests/data/certificates/{name}")))
}

/// `text` is `CALLER VERB RESOURCE[.GROUP][/SUB] [NS/]NAME[?QUERY]`, then its body, and behind `|`
/// further keys of the event.
///
/// `CALLER` is `USER[,ADDRESS[,AGENT[,CREDENTIAL[,POD]]]]`. In the user's name, `%` stands for the
/// start of a service account's, and `~` for that of one in `kube-system`. `rbac` stands for its API
/// group, and `<NAME.csr>` in a body for that file.
pub fn request(number: u64, text: &str, name_suffix: &str) -> Value {
    let files = ["admin.csr", "plain.csr", "node.csr"].into_iter().filter(|it| text.contains(it));
    let text = files.fold(text.to_owned(), |text, it| text.replace(&format!("<{it}>"), &pem(it)));
    let (text, more) = text.split_once(" | ").unwrap_or((&text, "{}"));
    let words = Vec::from_iter(text.splitn(5, ' '));
    let (verb, (object, query)) = (words[1], words[3].split_once('?').unwrap_or((words[3], "")));
    let (resource, subresource) = words[2].split_once('/').unwrap_or((words[2], ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let group = if group == "rbac" { "rbac.authorization.k8s.io" } else { group };
    let (namespace, name) = object.split_once('/').unwrap_or(("", object));
    let name = format!("{name}{name_suffix}");

    let is_in_url = verb != "create" || !subresource.is_empty();
    let mut path = if group.is_empty() { vec!["/api/v1"] } else { vec!["/apis", group, "v1"] };
    path.extend(["namespaces", namespace].into_iter().filter(|_| !namespace.is_empty()));
    path.extend([resource, if is_in_url { &name } else { "" }, subresource]);
    path.retain(|part| !part.is_empty());
    let namespace = if resource == "namespaces" && is_in_url { &name } else { namespace };
    let mut object = json!({
        "resource": resource, "subresource": subresource, "apiGroup": group,
        "namespace": namespace, "name": name,
    });
    object.as_object_mut().unwrap().retain(|_, value| value != "");

    let mut changes = caller(words[0]);
    changes["requestURI"] = format!("{}?{query}", path.join("/")).trim_end_matches('?').into();
    (changes["verb"], changes["objectRef"]) = (verb.into(), object);
    changes["responseStatus"] = json!({"code": if verb == "create" { 201 } else { 200 }});
    if let Some(body) = words.get(4) {
        (changes["level"], changes["requestObject"]) =
            ("Request".into(), serde_json::from_str(body).unwrap());
    }
    let more: serde_json::Map<_, _> = serde_json::from_str(more).unwrap();
    changes.as_object_mut().unwrap().extend(more);
    event(number, changes)
}

fn caller(text: &str) -> Value {
    let mut parts = text.split(',');
    let name = parts.next().unwrap().replace('~', "%kube-system:");
    let mut changes = json!({"user": {"username": name.replace('%', "system:serviceaccount:")}});
    parts.next().inspect(|address| changes["sourceIPs"] = json!([address]));
    parts.next().inspect(|agent| changes["userAgent"] = agent.replace('+', " ").into());
    for (key, value) in ["credential-id", "pod-uid"].into_iter().zip(parts) {
        changes["user"]["extra"][format!("authentication.kubernetes.io/{key}")] = json!([value]);
    }
    changes
}

/// Like [`request`], behind `DAY HH:MM`. Day 1 is the first of March.
pub fn dated_request(number: u64, text: &str) -> Value {
    let [day, clock, text] = Vec::from_iter(text.splitn(3, ' '))[..] else { panic!("{text}") };
    let midnight = 1_772_323_200 + (day.parse::<i64>().unwrap() - 1) * 86_400;
    let date = jiff::Timestamp::from_second(midnight).unwrap().strftime("%F");
    let time = json!(format!("{date}T{clock}:00.{number:06}Z"));
    let mut event = request(number, text, "");
    (event["requestReceivedTimestamp"], event["stageTimestamp"]) = (time.clone(), time);
    event
}

/// The events of lines for [`dated_request`], numbered from 0. A day can be a range, as in `1-3`.
/// Each event comes with what its line has behind ` => `.
pub fn story(lines: &str) -> Vec<(Value, &str)> {
    let mut events = Vec::new();
    for line in lines.trim().lines().map(str::trim) {
        let (text, expected) = line.split_once(" => ").unwrap_or((line, ""));
        let (days, text) = text.split_once(' ').unwrap();
        let (first, last) = days.split_once('-').unwrap_or((days, days));
        for day in first.parse::<u32>().unwrap()..=last.parse().unwrap() {
            events.push((dated_request(events.len() as u64, &format!("{day} {text}")), expected));
        }
    }
    events.sort_by_key(|(event, _)| event["stageTimestamp"].to_string());
    events
}

pub fn events_of(lines: &str) -> Vec<Value> {
    story(lines).into_iter().map(|(event, _)| event).collect()
}
