//! What becomes of events after each kind of answer.

use std::time::Duration;

use serde_json::{Value, json};

use super::receiver::{Receiver, Reply};
use super::*;
use crate::support::{event, numbered};

/// Gives these replies, and then empty 200s.
fn replying(replies: impl IntoIterator<Item = Reply>) -> Receiver {
    let mut replies = replies.into_iter().collect::<Vec<_>>().into_iter();
    Receiver::answering(move |_| replies.next().unwrap_or(Reply::status(200)))
}

fn bulk_reply(items: impl IntoIterator<Item = (u16, &'static str)>) -> Reply {
    let item = |(status, kind)| json!({"create": {"status": status, "error": {"type": kind}}});
    let items: Vec<Value> = items.into_iter().map(item).collect();
    Reply::with_body(200, json!({"errors": true, "items": items}).to_string())
}

#[test]
fn after_an_outage_the_same_bytes_are_sent_again() {
    let failures = [408, 429, 500, 503].map(Reply::status).into_iter();
    for failure in failures.chain([Reply::Disconnect, Reply::Hang]) {
        let (folder, receiver) = (Folder::new(), replying([failure]));
        send(&folder, &receiver.url(), &["--output-timeout=1s"], numbered(0..3)).exits(0);
        let requests = receiver.requests();
        assert!(requests.len() >= 2 && requests.iter().all(|next| next.body == requests[0].body));
        assert_eq!(requests.last().unwrap().numbers(), all(0..3));
    }
}

#[test]
fn retry_after_is_obeyed() {
    let receiver = replying([Reply::with_header(429, "retry-after: 1")]);
    send(&Folder::new(), &receiver.url(), &[], numbered(0..1)).exits(0);
    let requests = receiver.requests();
    assert!(requests[1].arrived - requests[0].arrived >= Duration::from_secs(1));

    // Both are longer than `filter` waits, so it gives up without another try.
    for pause in ["18446744073709551615", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        let receiver = replying([Reply::with_header(503, &format!("retry-after: {pause}"))]);
        send(&Folder::new(), &receiver.url(), &[], numbered(0..1)).exits(2).says("--retry-for");
        assert_eq!(receiver.request_count(), 1);
    }
}

#[test]
fn filter_gives_up_on_a_long_outage_and_says_how_much_arrived() {
    let receiver = replying([200, 503, 503, 503].map(Reply::status));
    let options = ["--retry-for=100ms", "--batch-size=1"];
    send(&Folder::new(), &receiver.url(), &options, numbered(0..50))
        .exits(2)
        .says("accepted 1 event ")
        .says("answered 503");
}

#[test]
fn wrong_credentials_or_a_wrong_url_end_filter_at_once_and_reject_nothing() {
    let elsewhere = Receiver::start();
    let redirect = Reply::with_header(307, &format!("location: {}", elsewhere.url()));
    let page = Reply::with_body(200, "<html>Please log in</html>");
    let cases = [
        ("jsonl", Reply::status(401), "refused the credentials"),
        ("jsonl", Reply::status(403), "refused the credentials"),
        ("jsonl", Reply::status(404), "404"),
        ("jsonl", Reply::status(405), "405"),
        ("jsonl", Reply::status(415), "--compression"),
        ("jsonl", redirect, "never followed"),
        (
            "jsonl",
            Reply::with_body(400, "Client sent an HTTP request to an HTTPS server."),
            "https",
        ),
        ("opensearch", page.clone(), "is no bulk API"),
        ("opensearch", bulk_reply([(201, "")]), "is no bulk API"),
        ("opensearch", bulk_reply([(403, "security_exception"); 2]), "refused the credentials"),
        ("opensearch", bulk_reply([(404, "index_not_found_exception"); 2]), "index_not_found"),
        ("opensearch", Reply::with_body(200, vec![b' '; 9 << 20]), "is no bulk API"),
        ("otlp", page.clone(), "is no OTLP receiver"),
        ("splunk", page, "is no HTTP Event Collector"),
        ("splunk", Reply::with_body(400, r#"{"text":"Incorrect index","code":7}"#), "index"),
        ("splunk", Reply::with_body(400, r#"{"code":22}"#), "refused the credentials"),
    ];
    for (protocol, reply, message) in cases {
        let (folder, receiver) = (Folder::new(), replying([reply]));
        let url = format!("{}/audit", receiver.url());
        send(&folder, &url, &["--protocol", protocol], numbered(0..2)).exits(2).says(message);
        assert_eq!((receiver.request_count(), rejected(&folder)), (1, vec![]), "{message}");
    }
    assert_eq!(elsewhere.request_count(), 0);
}

#[test]
fn a_400_for_a_batch_costs_only_the_events_at_fault() {
    for protocol in ["jsonl", "webhook", "splunk"] {
        let receiver = Receiver::answering(|request| {
            let is_bad = request.numbers().iter().any(|number| [5, 200].contains(number));
            if is_bad { Reply::with_body(400, "no\u{1b}[2J") } else { Reply::status(200) }
        });
        let folder = Folder::new();
        send(&folder, &receiver.url(), &["--protocol", protocol], numbered(0..256))
            .exits(1)
            .says(r":6: the receiver answered 400 Bad Request: no\u{1b}[2J")
            .says("accepted 254 events and refused 2");
        assert_eq!(folder.read("rejects"), numbered([5, 200]).as_bytes());
        assert_eq!(receiver.numbers(), [all(0..5), all(6..200), all(201..256)].concat());
        assert!(receiver.request_count() <= 1 + 2 * 2 * 8);
    }
}

#[test]
fn the_rejects_keep_a_mended_event_as_it_was_logged() {
    let input = numbered(0..2).replacen("alice", r"\ud800", 1);
    for (protocol, status) in [("opensearch", 400), ("otlp", 400), ("otlp", 500)] {
        let folder = Folder::new();
        let receiver = Receiver::answering(move |request| {
            let is_mended = memchr::memmem::find(&request.body, "\u{fffd}".as_bytes()).is_some();
            if is_mended {
                Reply::status(status)
            } else {
                Reply::with_body(200, r#"{"errors":false}"#)
            }
        });
        send(&folder, &format!("{}/a", receiver.url()), &["--protocol", protocol], &input).exits(1);
        assert_eq!(folder.read("rejects"), input.split_inclusive('\n').next().unwrap().as_bytes());
    }
}

#[test]
fn a_413_splits_the_batch_and_later_batches_are_smaller() {
    let receiver = Receiver::answering(|request| {
        Reply::status(if request.body.len() > 60_000 { 413 } else { 200 })
    });
    let huge = event(100, json!({"userAgent": "x".repeat(70_000)}));
    let input = format!("{}{huge}\n{}", numbered(0..100), numbered(101..4000));
    let folder = Folder::new();
    send(&folder, &receiver.url(), &["--batch-size=100kB"], input).exits(1).says("413");
    assert_eq!(rejected(&folder), [100]);
    assert_eq!(receiver.numbers(), [all(0..100), all(101..4000)].concat());
    assert!(receiver.requests().iter().rev().take(15).all(|request| request.status == Some(200)));
}

#[test]
fn each_item_of_a_bulk_200_has_its_own_fate() {
    let conflict = (400, "mapper_parsing_exception");
    let first = [(201, ""), (409, ""), (429, ""), (400, "other"), conflict, conflict, (503, "")];
    let receiver =
        replying([bulk_reply(first), bulk_reply([(201, ""), (201, ""), conflict, (201, "")])]);
    let folder = Folder::new();
    send(&folder, &format!("{}/a", receiver.url()), &["--protocol=opensearch"], numbered(0..7))
        .exits(1)
        .says("accepted 5 events and refused 2; 1 sent as text");
    assert_eq!(folder.read("rejects"), numbered([3, 5]).as_bytes());
    let [first, second] = receiver.requests().try_into().unwrap();
    assert_eq!(second.numbers(), [2, 4, 5, 6]);
    assert_eq!(second.events()[1]["eventText"], numbered([4]).trim());
    assert_eq!(events(&second.body)[2], events(&first.body)[8], "the `_id` is the same");
}

#[test]
fn splunk_goes_on_after_the_event_that_it_names() {
    let receiver = replying([
        Reply::with_body(503, r#"{"text":"Server is busy","code":9}"#),
        Reply::with_body(400, r#"{"text":"Invalid data","code":6,"invalid-event-number":2}"#),
        Reply::with_body(200, r#"{"text":"HEC queue is approaching its limit","code":24}"#),
    ]);
    let folder = Folder::new();
    send(&folder, &receiver.url(), &["--protocol=splunk"], numbered(0..5)).exits(1);
    let sent: Vec<_> = receiver.requests().iter().map(|request| request.numbers()).collect();
    assert_eq!((sent, rejected(&folder)), (vec![all(0..5), all(0..5), all(3..5)], vec![2]));
}

#[test]
fn a_partial_success_in_json_is_read_too() {
    let answer = r#"{"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"too old"}}"#;
    let (folder, receiver) = (Folder::new(), replying([Reply::with_body(200, answer)]));
    send(&folder, &receiver.url(), &["--protocol=otlp"], numbered(0..3))
        .exits(1)
        .says("refused 1 of 3, perhaps this event: too old");
    assert_eq!((receiver.request_count(), rejected(&folder)), (1, all(0..3)));
}
