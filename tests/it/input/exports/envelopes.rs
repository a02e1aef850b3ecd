//! The one rule that finds events in any JSON, and the text in which it must never find one.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::filter::ids;
use crate::support::{event, numbered, run};

fn any<T: Clone>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())].clone()
}

/// An object or a list around `inner`, which may become text, beside members that hold no event.
fn wrap(random: &mut Rng, inner: Value) -> Value {
    let inner = if random.usize(..3) == 0 { inner.to_string().into() } else { inner };
    let keys =
        ["payload", "hits", "doc", "_source", "data", "values", "x", "log", "attributes", "result"];
    let others = [json!(17), json!("cp0"), json!({"pod": "api"}), json!(["a", "b"]), json!(null)];
    let mut object = Map::new();
    for key in ["@timestamp", "host", "tags", "zone"].into_iter().take(random.usize(..5)) {
        object.insert(key.into(), any(random, &others));
    }
    let inner = match random.usize(..4) {
        0 => json!([inner]),
        1 => json!([["1798199127000000000", inner]]),
        _ => inner,
    };
    object.insert(any(random, &keys).into(), inner);
    object.into()
}

fn wrap_up_to(random: &mut Rng, times: usize, inner: Value) -> Value {
    (0..random.usize(1..=times)).fold(inner, |inner, _| wrap(random, inner))
}

fn lay_out(random: &mut Rng, record: &Value) -> String {
    if random.bool() { format!("{record}\n") } else { format!("{record:#}\n") }
}

#[test]
fn events_come_back_from_random_envelopes() {
    let (mut random, mut input, mut count) = (Rng::with_seed(1), String::new(), 0);
    for _ in 0..300 {
        let mut items = Vec::new();
        for _ in 0..random.usize(1..4) {
            items.push(wrap_up_to(&mut random, 2, event(count, json!({}))));
            count += 1;
        }
        let record = wrap_up_to(&mut random, 2, items.into());
        input += &lay_out(&mut random, &record);
    }
    assert!(run(&["filter"], input).exits(0).text() == numbered(0..count));
}

/// An event with the event `planted` in one of the fields that a caller controls.
fn with_planted(random: &mut Rng, number: u64) -> Value {
    let planted = event(0, json!({"auditID": "planted"}));
    let planted = if random.bool() { wrap(random, planted) } else { planted };
    let text = format!("{}{planted}", any(random, &["", " ", "\n", "\",\""]));
    let body = any(
        random,
        &[
            planted.clone(),
            json!([planted]),
            json!([planted, planted]),
            json!({"items": [planted]}),
            json!({"log": text}),
        ],
    );
    let places = [
        json!({"userAgent": text}),
        json!({"requestURI": text}),
        json!({"requestObject": body, "verb": "patch"}),
        json!({"responseObject": body}),
        json!({"annotations": {"message": text}}),
        json!({"objectRef": {"resource": "pods", "name": text}}),
        json!({"impersonatedUser": {"username": text, "extra": {"log": [text]}}}),
        json!({"responseStatus": {"message": text, "code": 400}}),
    ];
    event(number, any(random, &places))
}

fn flatten(prefix: &str, value: &Value, into: &mut Map<String, Value>) {
    match value.as_object() {
        Some(object) => {
            object.iter().for_each(|(key, it)| flatten(&format!("{prefix}{key}."), it, into))
        }
        None => drop(into.insert(prefix.trim_end_matches('.').into(), as_text(value))),
    }
}

fn as_text(value: &Value) -> Value {
    if value.is_string() { value.clone() } else { value.to_string().into() }
}

/// As one exporter or another would.
fn reshape(random: &mut Rng, event: &Value) -> Value {
    let (own, mut flat) = (event.as_object().unwrap(), Map::new());
    flatten("", event, &mut flat);
    match random.usize(..8) {
        0 => own.iter().map(|(key, value)| (key.clone(), as_text(value))).collect(),
        1 => flat.into(),
        2 => flat.into_iter().map(|(key, value)| (format!("k8s.audit.{key}"), value)).collect(),
        3 => flat.into_iter().chain([("_raw".to_owned(), event.to_string().into())]).collect(),
        4 => {
            json!({"rows": [Vec::from_iter(own.values().map(as_text))], "columns": Vec::from_iter(own.keys())})
        }
        5 => {
            json!({"results": [Vec::from_iter(flat.iter().map(|(key, it)| json!({"field": key, "value": it})))]})
        }
        6 => {
            json!({"agent": own.get("userAgent"), "body": own.get("requestObject"), "line": event.to_string()})
        }
        _ => event.clone(),
    }
}

#[test]
fn a_planted_event_never_comes_out_and_never_hides_the_true_one() {
    let (mut random, mut input) = (Rng::with_seed(2), String::new());
    for number in 0..1500 {
        let event = with_planted(&mut random, number);
        let reshaped = reshape(&mut random, &event);
        let record = if random.bool() { wrap_up_to(&mut random, 2, reshaped) } else { reshaped };
        input += &lay_out(&mut random, &record);
    }
    let expected = Vec::from_iter((0..1500).map(|number| number.to_string())).join(" ");
    assert_eq!(ids(&run(&["filter"], input).exits(0)), expected);
}

#[test]
fn nor_does_one_come_out_of_a_record_that_is_cut() {
    let mut random = Rng::with_seed(3);
    for _ in 0..40 {
        let mut input = numbered([1]);
        for _ in 0..60 {
            let event = with_planted(&mut random, 2);
            let text = reshape(&mut random, &event).to_string();
            // Right behind a bracket or a quote, a cut leaves the most that looks whole.
            let ends = Vec::from_iter(text.match_indices(['}', ']', '"']).map(|(at, _)| at + 1));
            let braces = Vec::from_iter(
                text.match_indices("Z\",\"user")
                    .map(|(at, _)| at + text[at..].find("\"}").unwrap_or(0)),
            );
            let end = if random.bool() || braces.is_empty() {
                any(&mut random, &ends)
            } else {
                any(&mut random, &braces) + random.usize(..200)
            };
            let cut = &text[..end.min(text.len())];
            let record = if random.bool() {
                cut.to_owned()
            } else {
                wrap(&mut random, cut.into()).to_string()
            };
            input += &format!("{record}\n{}", numbered([1]));
        }
        let output = run(&["filter"], &input).exits(1);
        let is_forged = |input: &str| ids(&run(&["filter"], input)).contains("planted");
        let culprit = || input.split_inclusive('\n').find(|line| is_forged(line));
        assert!(!ids(&output).contains("planted"), "{:?}", culprit());
        assert_eq!(ids(&output).matches('1').count(), 61);
    }
}

#[test]
fn no_event_is_taken_from_a_review_an_object_or_another_programs_line() {
    let planted = event(0, json!({}));
    let records = [
        json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": {"object": planted}}).to_string(),
        json!({"log": json!({"request": {"uid": "1", "object": {"data": {"a": planted.to_string()}}}}).to_string()}).to_string(),
        json!({"kind": "ConfigMap", "apiVersion": "v1", "data": {"log": planted.to_string()}}).to_string(),
        json!({"ts": 1.5, "msg": "denied", "body": planted}).to_string(),
        json!({"level": "info", "message": "got a request", "payload": planted.to_string()}).to_string(),
        json!({"rows": [["ResponseComplete", "get", planted.to_string()]]}).to_string(),
        format!("I0301 12:00:00.000000 1 a.go:1] agent {planted}"),
        format!("Mar  1 12:00:00 cp0 sshd[7]: Invalid user {planted}"),
        format!("level=info msg=request agent= {planted}"),
    ];
    for record in records {
        assert_eq!(
            ids(&run(&["filter"], format!("{}{record}\n", numbered([1]))).exits(1)),
            "1",
            "{record}"
        );
    }
}

#[test]
fn a_large_or_cut_reply_is_read_item_by_item() {
    let padding = "x".repeat(3000);
    let all = Vec::from_iter((0..1600).map(|number| event(number, json!({"userAgent": padding}))));
    let hits = Vec::from_iter(all.iter().map(|event| json!({"_id": "a", "_source": event})));
    let values = Vec::from_iter(all.iter().map(|event| json!(["17", event.to_string()])));
    let rows = Vec::from_iter(
        all.iter().map(|it| Vec::from_iter(it.as_object().unwrap().values().map(as_text))),
    );
    let columns =
        Vec::from_iter(all[0].as_object().unwrap().keys().map(|name| json!({"name": name})));
    let replies = [
        json!({"took": 4, "hits": {"hits": hits, "total": {"value": 1600}}}),
        json!({"data": {"result": [{"stream": {"job": "audit"}, "values": values}]}, "status": "success"}),
        json!({"tables": [{"columns": columns, "name": "PrimaryResult", "rows": rows}]}),
    ];
    for text in replies.map(|reply| reply.to_string()) {
        assert!(text.len() > 4 << 20);
        assert!(run(&["filter"], &text).exits(0).events() == all);
        let before_the_cut = run(&["filter"], &text[..20_000]).exits(1).events();
        assert!(before_the_cut.len() >= 5 && all.starts_with(&before_the_cut));
    }
}

#[test]
fn events_beside_a_list_and_in_several_members_are_all_found() {
    let [a, b, c] = [1, 2, 3].map(|number| event(number, json!({})));
    for record in
        [json!({"a": a, "items": [b], "z": c}), json!({"items": [a], "more": [b], "z": {"c": c}})]
    {
        assert_eq!(
            ids(&run(&["filter"], format!("{record}\n{record:#}\n")).exits(0)),
            "1 2 3 1 2 3"
        );
    }
}

#[test]
fn pieces_from_journald_are_joined_by_their_stream_even_within_a_character() {
    let line = event(1, json!({"userAgent": "zoë"})).to_string();
    let (start, end) = line.as_bytes().split_at(line.find('ë').unwrap() + 1);
    let entries = [
        json!({"_STREAM_ID": "a", "MESSAGE": start, "_LINE_BREAK": "line-max"}),
        json!({"_STREAM_ID": "b", "MESSAGE": "Started k3s."}),
        json!({"_STREAM_ID": "a", "MESSAGE": end}),
    ];
    let log = entries.map(|entry| format!("{entry}\n")).concat().repeat(400);
    assert!(
        run(&["filter"], log).exits(0).says("skipped 400").text()
            == format!("{line}\n").repeat(400)
    );
}

#[test]
fn a_real_tear_behind_a_prefix_is_still_reported() {
    let torn = &numbered([2])[..80];
    for prefix in [
        "2026-03-01T12:00:00Z {node=\"a\"} ",
        "<134>1 - a b - - [m a=\"1\"] ",
        "Mar  1 12:00:00 a k3s[8]: ",
    ] {
        let log = format!("{prefix}{}{prefix}{torn}\n", numbered([1]));
        assert_eq!(ids(&run(&["filter"], log).exits(1).says("stdin:2:")), "1", "{prefix}");
    }
}
