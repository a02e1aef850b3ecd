//! Events that are larger or deeper than receivers take without a word.

use serde_json::{Value, json};

use super::receiver::{Receiver, Reply, Request};
use super::*;
use crate::support::{event, lines, numbered};

const TRUNCATED: &str = "audit.k8s.io/truncated";

fn accepting_receiver() -> Receiver {
    Receiver::answering(|request| {
        let is_bulk = request.path.ends_with("_bulk");
        Reply::with_body(200, if is_bulk { r#"{"errors":false}"# } else { "" })
    })
}

fn received(receiver: &Receiver) -> Vec<Value> {
    receiver.requests().iter().flat_map(Request::events).collect()
}

/// An event whose line has exactly `bytes`.
fn of_size(number: u64, bytes: usize) -> String {
    let with = |padding| {
        let bodies = json!({"level": "RequestResponse", "requestObject": ".".repeat(padding), "responseObject": {}});
        event(number, bodies).to_string()
    };
    with(bytes - with(0).len()) + "\n"
}

#[test]
fn an_event_over_the_protocols_limit_loses_its_bodies_and_is_kept_whole() {
    let limits =
        [("jsonl", 256_000), ("webhook", 256_000), ("splunk", 999_000), ("opensearch", 10_000_000)];
    for (protocol, limit) in limits {
        let (folder, receiver) = (Folder::new(), accepting_receiver());
        let (fitting, large) = (of_size(0, limit), of_size(1, limit + 1));
        let (url, input) = (format!("{}/a", receiver.url()), [&*fitting, &large, &numbered([2])]);
        send(&folder, &url, &["--protocol", protocol], input.concat())
            .exits(1)
            .says("accepted 3 events and refused 0; 1 shortened");
        assert!(folder.read("rejects") == large.as_bytes(), "{protocol}");
        let mut sent = received(&receiver);
        sent.iter_mut().for_each(|it| drop(it.as_object_mut().unwrap().remove("@timestamp")));
        let marked = json!({"level": "RequestResponse", "annotations": {TRUNCATED: "true"}});
        let whole = events(fitting.as_bytes()).remove(0);
        assert!(sent == [whole, event(1, marked), event(2, json!({}))], "{protocol}");
    }
}

#[test]
fn the_limit_is_an_option_and_verbatim_has_none() {
    let input = of_size(0, 300_000);
    for option in ["--max-event-size=1MB", "--verbatim"] {
        let receiver = Receiver::start();
        send(&Folder::new(), &receiver.url(), &[option], &input).exits(0);
        assert!(receiver.requests()[0].body == input.as_bytes());
    }
    let both = ["--verbatim", "--max-event-size=1MB"];
    send(&Folder::new(), "http://127.0.0.1:0", &both, &input).exits(2).says("never shortens");
    send(&Folder::new(), "http://127.0.0.1:0", &["--max-event-size=10"], &input).exits(2);
}

#[test]
fn the_whole_event_from_the_rejects_is_no_resend_of_the_shortened_one() {
    let receiver = accepting_receiver();
    for (option, status) in [("--max-event-size=1kB", 1), ("--max-event-size=1MB", 0)] {
        let (url, options) = (format!("{}/a", receiver.url()), ["--protocol=opensearch", option]);
        send(&Folder::new(), &url, &options, of_size(0, 2000)).exits(status);
    }
    let [shortened, whole] = receiver.requests().try_into().unwrap();
    assert_ne!(events(&shortened.body)[0], events(&whole.body)[0]);
}

#[test]
fn padding_anywhere_is_cut_and_costs_no_other_field() {
    let addresses = [vec!["10.0.0.1"; 40_000], vec!["192.0.2.7"]].concat();
    let keys =
        |value: Value| Value::from_iter((0..30_000).map(|it| (format!("k{it}"), value.clone())));
    let paddings = [
        ("requestURI", json!(format!("/api/v1/pods?x={}", "€\"\n\u{1}😀".repeat(30_000)))),
        ("userAgent", json!("a".repeat(300_000))),
        ("sourceIPs", json!(addresses)),
        ("annotations", keys(json!("v"))),
        ("annotations", json!({"a".repeat(300_000): "v", TRUNCATED: "false"})),
        ("annotations", json!(["a".repeat(300_000)])),
        (
            "impersonatedUser",
            json!({"username": "root", "groups": addresses, "extra": keys(json!([]))}),
        ),
    ];
    let padded = |(field, value): &(&str, Value)| format!("{}\n", event(7, json!({*field: value})));
    let input = String::from_iter(paddings.iter().map(padded));
    for limit in [1000, 256_000] {
        let (folder, receiver) = (Folder::new(), Receiver::start());
        send(&folder, &receiver.url(), &[&format!("--max-event-size={limit}")], &input).exits(1);
        assert!(folder.read("rejects") == input.as_bytes());
        assert!(
            receiver.requests().iter().all(|it| lines(&it.body).all(|it| it.len() <= limit + 1))
        );
        let sent = received(&receiver);
        assert_eq!(sent.len(), paddings.len());
        for (sent, (padded, _)) in sent.iter().zip(&paddings) {
            assert_eq!(sent["annotations"][TRUNCATED], "true");
            for (field, value) in event(7, json!({})).as_object().unwrap() {
                assert!(field == padded || sent[field] == *value, "{padded} changed {field}");
            }
        }
        let url = sent[0]["requestURI"].as_str().unwrap().strip_suffix("...TRUNCATED").unwrap();
        assert!(paddings[0].1.as_str().unwrap().starts_with(url) && url.len() > limit / 5);
        assert_eq!(sent[2]["sourceIPs"].as_array().unwrap().last().unwrap(), "192.0.2.7");
        assert_eq!(sent[6]["impersonatedUser"]["username"], "root");
    }
}

#[test]
fn a_string_is_never_cut_within_an_escape_or_a_character() {
    let line = |shift: usize| {
        let agent = "a".repeat(shift) + &r#"\ud83d\ude00\u00e9\\é😀\ud800"#.repeat(100);
        event(0, json!({"userAgent": "HERE"})).to_string().replace("HERE", &agent) + "\n"
    };
    let (receiver, input) = (Receiver::start(), String::from_iter((0..40).map(line)));
    send(&Folder::new(), &receiver.url(), &["--max-event-size=1kB"], input).exits(1);
    assert_eq!(received(&receiver).len(), 40, "a strict reader takes them all");
}

#[test]
fn a_batch_of_shortened_events_holds_few_of_their_originals() {
    let receiver = Receiver::start();
    let input = String::from_iter((0..8).map(|number| of_size(number, 1_100_000)));
    send(&Folder::new(), &receiver.url(), &["--batch-time=1h"], input).exits(1);
    assert_eq!((receiver.numbers(), receiver.request_count()), (all(0..8), 4));
}

#[test]
fn a_large_alert_is_cut_and_marked() {
    let pod = json!({"resource": "pods", "subresource": "exec", "name": "web"});
    let user = json!({"username": "m".repeat(5000)});
    let exec = event(0, json!({"verb": "create", "objectRef": pod, "user": user}));
    for protocol in ["--protocol=jsonl", "--protocol=falco"] {
        let (folder, receiver) = (Folder::new(), Receiver::start());
        folder.write("in.log", format!("{exec}\n"));
        let options = ["--max-event-size=1kB", "--rejects=rejects", "--output", &receiver.url()];
        folder.run(&[&["detect", "in.log", protocol], &options[..]].concat()).exits(1);
        let (sent, whole) =
            (received(&receiver).remove(0), events(&folder.read("rejects")).remove(0));
        assert!(receiver.requests()[0].body.len() <= 1001 && sent["truncated"] == true);
        assert_eq!((&sent["rule"], &sent["time"]), (&whole["rule"], &whole["time"]));
    }
}

#[test]
fn no_request_is_deeper_than_fluent_bit_takes() {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let deep = (0..40).fold(json!(1), |inner, _| json!({"a": [inner]}));
    let input = format!("{}\n", event(0, json!({"requestObject": deep})));
    for protocol in ["jsonl", "webhook", "splunk", "opensearch"] {
        let receiver = accepting_receiver();
        let url = format!("{}/a", receiver.url());
        send(&Folder::new(), &url, &["--protocol", protocol], &input).exits(0).says("1 mended");
        // Fluent Bit adds one level of its own.
        let deepest = events(&receiver.requests()[0].body).iter().map(depth).max().unwrap();
        assert!((29..=31).contains(&deepest), "{protocol}: {deepest}");
    }
}
