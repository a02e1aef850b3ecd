//! A receiver that refuses everything holds the stream, and a caller's run of bad events does not.

use serde_json::{Value, json};

use super::receiver::{Receiver, Reply, Request};
use super::*;
use crate::support::{event, numbered};

const BAD: &str = "unwelcome";

fn contains(request: &Request, text: &str) -> bool {
    memchr::memmem::find(&request.body, text.as_bytes()).is_some()
}

/// Refuses each request that has [`BAD`] anywhere in it.
fn picky_receiver() -> Receiver {
    Receiver::answering(|request| Reply::status(if contains(request, BAD) { 400 } else { 200 }))
}

fn changed(numbers: Range<u64>, changes: &Value) -> String {
    numbers.map(|number| format!("{}\n", event(number, changes.clone()))).collect()
}

/// The accepted events: the outlines, and the numbers of the others.
fn outlines_and_numbers(receiver: &Receiver) -> (Vec<Value>, Vec<u64>) {
    let accepted = receiver.accepted();
    let (outlines, whole): (Vec<_>, Vec<_>) = (accepted.iter().flat_map(Request::events))
        .partition(|event| event["annotations"]["audit-proc/refused"].is_string());
    (outlines, whole.iter().map(|it| it["auditID"].as_str().unwrap().parse().unwrap()).collect())
}

fn for_each_item(request: &Request, item: impl Fn(&Value) -> Value) -> Reply {
    let items = Vec::from_iter(request.events().iter().map(|it| json!({"create": item(it)})));
    let has_errors = items.iter().any(|item| item["create"].get("error").is_some());
    Reply::with_body(200, json!({"errors": has_errors, "items": items}).to_string())
}

#[test]
fn a_receiver_that_refuses_everything_is_a_wrong_setup() {
    fn item_error(request: &Request, kind: &str, reason: &str) -> Reply {
        for_each_item(
            request,
            |_| json!({"status": 400, "error": {"type": kind, "reason": reason}}),
        )
    }
    type Script = fn(&Request) -> Reply;
    let cases: [(&[&str], Script, &str); 12] = [
        (&[], |_| Reply::with_body(400, "invalid 'Content-Type'"), "invalid 'Content-Type'"),
        (&[], |_| Reply::status(413), "413"),
        (&["--verbatim"], |_| Reply::status(422), "422"),
        (&["--protocol=webhook"], |_| Reply::status(400), "400"),
        (&["--protocol=otlp"], |_| Reply::status(500), "500"),
        (
            &["--protocol=otlp"],
            |_| Reply::with_body(200, r#"{"partialSuccess":{"rejectedLogRecords":1000}}"#),
            "rejected every log record",
        ),
        (&["--protocol=splunk"], |_| Reply::with_body(400, r#"{"code":6}"#), "400"),
        (
            &["--protocol=splunk"],
            |_| Reply::with_body(400, r#"{"code":6,"invalid-event-number":0}"#),
            "400",
        ),
        (&["--protocol=opensearch"], |it| item_error(it, "script_exception", "no"), "script"),
        (&["--protocol=opensearch"], |it| item_error(it, "mapper_parsing_exception", ""), "mapper"),
        (
            &["--protocol=opensearch"],
            |it| for_each_item(it, |_| json!({"status": 201, "failure_store": "used"})),
            "failure store",
        ),
        (
            &["--protocol=opensearch"],
            |it| {
                let reason = "Document ID is not supported in create/index operation request";
                item_error(it, "illegal_argument_exception", reason)
            },
            "give --aws-sigv4 aoss",
        ),
    ];
    for (options, script, cause) in cases {
        for count in [1, 500] {
            let (folder, receiver) = (Folder::new(), Receiver::answering(script));
            send(&folder, &format!("{}/a", receiver.url()), options, numbered(0..count))
                .exits(2)
                .says("accepted 0 events and refused 0")
                .says(cause);
            assert!(rejected(&folder).is_empty() && receiver.request_count() < 50, "{cause}");
        }
    }
}

#[test]
fn a_receiver_that_breaks_on_the_way_costs_no_event() {
    let mut requests = 0;
    let receiver = Receiver::answering(move |_| {
        requests += 1;
        Reply::status(if requests <= 2 { 200 } else { 400 })
    });
    let folder = Folder::new();
    send(&folder, &receiver.url(), &["--batch-size=2kB"], numbered(0..100))
        .exits(2)
        .says("refuses everything");
    assert_eq!(folder.read("rejects"), b"");
}

#[test]
fn a_receiver_that_is_mended_during_the_halving_gets_every_event_once() {
    for refusals in 1..20 {
        let mut requests = 0;
        let receiver = Receiver::answering(move |_| {
            requests += 1;
            Reply::status(if requests <= refusals { 400 } else { 200 })
        });
        send(&Folder::new(), &receiver.url(), &["--batch-time=1h"], numbered(0..32)).exits(0);
        let mut numbers = receiver.numbers();
        numbers.sort();
        assert_eq!(numbers, all(0..32), "after {refusals} refusals");
    }
}

#[test]
fn a_few_bad_events_among_good_ones_need_no_trial() {
    let bad = json!({"userAgent": BAD});
    let input = [changed(0..5, &bad), numbered(5..20), changed(20..25, &bad)].concat();
    let (folder, receiver) = (Folder::new(), picky_receiver());
    send(&folder, &receiver.url(), &["--batch-time=1h"], input).exits(1);
    assert_eq!(
        (receiver.numbers(), rejected(&folder)),
        (all(5..20), [all(0..5), all(20..25)].concat())
    );
}

#[test]
fn a_long_run_of_bad_events_is_passed_whichever_field_is_at_fault() {
    let cases = [
        (json!({"requestObject": {"note": BAD}}), "alice"),
        (json!({"requestURI": format!("/api?{BAD}"), "objectRef": {"name": BAD}}), "alice"),
        (json!({"user": {"username": BAD}}), "...TRUNCATED"),
        (json!({"auditID": BAD, "verb": BAD}), "...TRUNCATED"),
    ];
    for (changes, outlined_user) in cases {
        let (folder, receiver, bad) = (Folder::new(), picky_receiver(), changed(0..300, &changes));
        let options = ["--batch-size=50kB", "--batch-time=1h"];
        send(&folder, &receiver.url(), &options, format!("{bad}{}", numbered(300..310)))
            .exits(1)
            .says("accepted 10 events and refused 300");
        assert_eq!(folder.read("rejects"), bad.as_bytes());
        let (outlines, numbers) = outlines_and_numbers(&receiver);
        assert_eq!(numbers, all(300..310));
        assert!(outlines.len() <= 4, "about one for each batch, not {}", outlines.len());
        let hash = blake3::hash(bad.lines().next().unwrap().as_bytes()).to_string();
        let marks = json!({"audit.k8s.io/truncated": "true", "audit-proc/refused": hash});
        assert_eq!(outlines[0]["annotations"], marks);
        assert_eq!(outlines[0]["user"]["username"], outlined_user);
    }
}

#[test]
fn a_repeat_is_tried_before_a_blank_outline() {
    let input = numbered(0..2) + &changed(2..3, &json!({"verb": BAD}));
    let (folder, receiver) = (Folder::new(), picky_receiver());
    send(&folder, &receiver.url(), &["--batch-size=1"], input).exits(1).says("took a repeat");
    assert_eq!((receiver.numbers(), rejected(&folder)), (vec![0, 1, 1], vec![2]));
}

#[test]
fn a_verbatim_output_gets_no_outline() {
    for protocol in ["--protocol=jsonl", "--protocol=webhook"] {
        let (folder, receiver) = (Folder::new(), picky_receiver());
        let input = changed(0..40, &json!({"userAgent": BAD}));
        send(&folder, &receiver.url(), &[protocol, "--verbatim"], input).exits(1);
        assert_eq!(rejected(&folder), all(0..40));
        assert!(receiver.accepted().iter().all(|request| !contains(request, "auditID")));
    }
}

#[test]
fn a_refused_alert_is_outlined_and_does_not_hold_the_next() {
    let exec = |number, user: &str| {
        let pod = json!({"resource": "pods", "subresource": "exec", "name": "web"});
        event(number, json!({"verb": "create", "objectRef": pod, "user": {"username": user}}))
    };
    let (folder, receiver) = (Folder::new(), picky_receiver());
    folder.write("in.log", format!("{}\n{}\n", exec(0, BAD), exec(1, "alice")));
    folder.run(&["detect", "in.log", "--protocol=falco", "--output", &receiver.url()]).exits(1);
    let alerts = Vec::from_iter(receiver.accepted().iter().flat_map(Request::events));
    let [outline, whole] = alerts.try_into().unwrap();
    assert_eq!((&outline["rule"], &outline["truncated"]), (&whole["rule"], &json!(true)));
    assert_eq!(whole["output_fields"]["ka.user.name"], "alice");
}

#[test]
fn a_document_in_the_failure_store_is_sent_again_as_text_or_refused() {
    let receiver = Receiver::answering(|request| {
        for_each_item(request, |document| {
            let fails = document["auditID"] == "2" || document.get("requestObject").is_some();
            if fails {
                json!({"status": 201, "failure_store": "used"})
            } else {
                json!({"status": 201})
            }
        })
    });
    let input = numbered([0]) + &changed(1..2, &json!({"requestObject": 1})) + &numbered([2]);
    let folder = Folder::new();
    send(&folder, &format!("{}/a", receiver.url()), &["--protocol=opensearch"], input)
        .exits(1)
        .says("accepted 2 events and refused 1; 1 sent as text");
    assert_eq!((receiver.requests()[1].numbers(), rejected(&folder)), (vec![1, 2], vec![2]));
}

#[test]
fn neither_the_rejects_nor_an_echo_show_what_redaction_removes() {
    let secret = |number, padding: usize| {
        let body =
            json!({"kind": "Secret", "data": {"key": "Q0FOQVJZ"}, "type": "x".repeat(padding)});
        let object = json!({"resource": "secrets", "name": "a", "apiVersion": "v1"});
        event(number, json!({"objectRef": object, "requestObject": body, "level": "Request"}))
    };
    let receiver = Receiver::answering(|request| match request.events().pop() {
        Some(last) if last.get("requestObject").is_some() => {
            Reply::with_body(400, last["requestObject"].to_string())
        }
        _ => Reply::status(200),
    });
    let (folder, input) = (Folder::new(), format!("{}\n{}\n", secret(0, 1), secret(1, 300_000)));
    let output =
        send(&folder, &receiver.url(), &["--batch-size=1"], &input).exits(1).says("Secret");
    let redacted = folder.run(&["filter", "in.log"]).exits(0).text();
    assert!(folder.read("rejects") == redacted.as_bytes());
    assert!(!redacted.contains("Q0FOQVJZ") && !output.stderr.contains("Q0FOQVJZ"));
}
