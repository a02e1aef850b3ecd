//! What is sent: batches, each protocol's layout, and mending.

use std::io::Write;

use serde_json::{Value, json};

use super::receiver::{Receiver, Reply, Request};
use super::*;
use crate::support::{event, lines, numbered, probes, wait_until};

const BULK_SUCCESS: &str = r#"{"took":1,"errors":false,"items":[]}"#;

fn with_body(body: &[u8]) -> Vec<u8> {
    let header = br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","#;
    [&header[..], br#""auditID":"1","verb":"patch","requestObject":"#, body, b"}\n"].concat()
}

fn only_request(url_end: &str, options: &[&str], input: impl AsRef<[u8]>) -> Request {
    let is_bulk = options.contains(&"opensearch");
    let receiver = Receiver::answering(move |_| {
        Reply::with_body(200, if is_bulk { BULK_SUCCESS } else { "" })
    });
    send(&Folder::new(), &(receiver.url() + url_end), options, input).exits(0);
    let [request] = receiver.requests().try_into().unwrap();
    request
}

#[test]
fn events_arrive_in_order_with_their_own_bytes_in_batches_of_the_given_size() {
    let (receiver, events) = (Receiver::start(), numbered(0..3000));
    send(&Folder::new(), &receiver.url(), &["--batch-size=100kB", "--batch-time=1h"], &events)
        .exits(0)
        .says("accepted 3000 events and refused 0");
    let requests = receiver.requests();
    assert_eq!(requests.len(), events.len().div_ceil(99_500));
    assert!(requests.iter().all(|request| request.body.len() <= 100_000));
    assert_eq!(requests[0].header("content-encoding"), Some("gzip"));
    assert!(requests.iter().flat_map(|request| request.body.clone()).eq(events.bytes()));
}

#[test]
fn a_batch_leaves_on_time_while_the_input_is_silent() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let arguments = ["filter", "--threads=1", "--batch-time=20ms", "--output", &receiver.url()];
    let mut filter = Running::start(&mut folder.command(&arguments));
    for number in 0..2 {
        filter.stdin().write_all(numbered([number]).as_bytes()).unwrap();
        wait_until("the event arrives", || receiver.numbers() == all(0..number + 1));
    }
}

#[test]
fn nothing_is_sent_if_nothing_is_kept() {
    let receiver = Receiver::start();
    send(&Folder::new(), &receiver.url(), &["--verb=delete"], numbered(0..3)).exits(0);
    assert_eq!(receiver.request_count(), 0);
}

#[test]
fn every_probe_passes_a_strict_reader_and_only_the_odd_ones_change() {
    let probes = probes();
    for protocol in ["jsonl", "webhook", "splunk", "opensearch"] {
        let options =
            ["--no-redact", "--protocol", protocol, "--batch-size=2MB", "--batch-time=1h"];
        let request = only_request("/audit", &options, &probes);
        assert_eq!(request.events().len(), lines(&probes).count(), "{protocol}");
        if protocol == "jsonl" {
            let pairs = lines(&request.body).zip(lines(&probes));
            assert_eq!(pairs.filter(|(sent, logged)| sent != logged).count(), 5);
        }
    }
}

#[test]
fn each_kind_of_fault_is_mended_and_all_other_bytes_stay() {
    let nested =
        |depth, inside: &str| format!("{}{inside}{}", "[".repeat(depth), "]".repeat(depth));
    let (deepest, too_deep) = (nested(28, "1"), nested(9000, r#""a""#));
    let cut = nested(28, &json!(nested(9000 - 28, r#""a""#)).to_string());
    let (long, quoted) = (format!("0.{}", "1".repeat(1000)), format!("\"0.{}\"", "1".repeat(1000)));
    let fine =
        r#"{ "a" : [ 1.50, -0, 1e-999, 1e308, 18446744073709551616, [ ], "\ud83d\ude00" ] }"#;
    let cases: [(&[u8], &str); 11] = [
        (b"\"caf\xe9\"", "\"caf\u{fffd}\""),
        (br#"["\ud800","\\ud800"]"#, "[\"\u{fffd}\",\"\\\\ud800\"]"),
        (b"[1e999,-1E+400,1]", r#"["1e999","-1E+400",1]"#),
        (long.as_bytes(), &quoted),
        (br#"{"k":1,"k":2,"j":3,"k":4}"#, r#"{"j":3,"k":4}"#),
        (br#"{"k":{"a":1e999,"a":1},"\u006b":[{"b":1,"b":2}]}"#, r#"{"\u006b":[{"b":2}]}"#),
        (b"{\"\xff\":1,\"\xfe\":2}", "{\"\u{fffd}\":2}"),
        (br#"{"a":{"k":1},"b":{"k":2},"k":3}"#, r#"{"a":{"k":1},"b":{"k":2},"k":3}"#),
        (deepest.as_bytes(), &deepest),
        (too_deep.as_bytes(), &cut),
        (fine.as_bytes(), fine),
    ];
    let input: Vec<u8> = cases.iter().flat_map(|(body, _)| with_body(body)).collect();
    let wanted: Vec<u8> = cases.iter().flat_map(|(_, body)| with_body(body.as_bytes())).collect();
    let sent = only_request("", &["--batch-time=1h"], &input).body;
    assert_eq!(String::from_utf8(sent).unwrap(), String::from_utf8(wanted).unwrap());
}

fn random_json(random: &mut fastrand::Rng, depth: u32) -> String {
    let (kind, length) = (if depth == 0 { 0 } else { random.u8(..4) }, random.usize(..6));
    let space = [" ", "", "", ""][random.usize(..4)];
    let mut parts = Vec::new();
    for _ in 0..if kind == 0 { 0 } else { length } {
        let key = if kind == 1 { String::new() } else { format!("\"{}\":", random.u8(..4)) };
        parts.push(format!("{space}{key}{space}{}{space}", random_json(random, depth - 1)));
    }
    match kind {
        0 => random.u8(..).to_string(),
        1 => format!("[{}]", parts.join(",")),
        _ => format!("{{{}}}", parts.join(",")),
    }
}

#[test]
fn of_repeated_keys_exactly_the_last_stays() {
    let mut random = fastrand::Rng::with_seed(13);
    let input: Vec<u8> =
        (0..500).flat_map(|_| with_body(random_json(&mut random, 4).as_bytes())).collect();
    let sent = only_request("", &["--batch-time=1h"], &input).body;
    assert_eq!(events(&sent), events(&input));
    for (line, event) in lines(&sent).zip(events(&sent)) {
        assert_eq!(line.iter().filter(|&&byte| byte != b' ').count(), event.to_string().len());
    }
}

#[test]
fn another_serve_takes_the_webhook_protocol_mended_or_verbatim() {
    let (folder, probes) = (Folder::new(), probes());
    let mended = only_request("", &["--no-redact", "--batch-time=1h"], &probes).body;
    for (options, wanted) in [(&[][..], &mended), (&["--verbatim"], &probes)] {
        let (serve, url) = start_serve(&folder, &["--no-redact"]);
        let options =
            [&["--no-redact", "--protocol=webhook", "--batch-size=300kB"], options].concat();
        send(&folder, &url, &options, &probes).exits(0);
        assert!(serve.terminate().exits(0).stdout == *wanted, "{options:?}");
    }
}

#[test]
fn a_document_is_known_by_its_bytes_and_not_by_its_audit_id() {
    let input = [&b"\"\xff\""[..], b"\"\xfe\"", b"\"\xff\""].map(with_body).concat();
    let request = only_request("/k8s-audit/?pipeline=a", &["--protocol", "opensearch"], input);
    assert_eq!(request.path, "/k8s-audit/_bulk?pipeline=a");
    let lines = events(&request.body);
    let ids: Vec<_> = lines.iter().filter_map(|line| line["create"]["_id"].as_str()).collect();
    assert!(ids[0] != ids[1] && ids[0] == ids[2], "{ids:?}");
    // A later release must give the same event the same `_id`.
    let hash = blake3::hash(with_body(b"\"\xff\"").trim_ascii());
    assert_eq!(ids[0], &hash.to_hex()[..40]);
}

#[test]
fn a_document_has_one_timestamp() {
    let input = format!("{}{}\n", numbered([0]), event(1, json!({"@timestamp": "its own"})));
    let request = only_request("/a", &["--protocol", "opensearch"], input);
    assert_eq!(String::from_utf8_lossy(&request.body).matches("@timestamp").count(), 2);
    let times: Vec<Value> = request.events().iter().map(|doc| doc["@timestamp"].clone()).collect();
    assert_eq!(times, ["2026-03-01T12:00:00.002000Z", "its own"]);
}

#[test]
fn splunk_gets_the_event_with_its_time() {
    let request = only_request("", &["--protocol=splunk"], numbered([7]));
    assert_eq!(request.path, "/services/collector/event");
    assert_eq!(
        events(&request.body),
        [json!({"time": 1772366400.002, "event": event(7, json!({}))})]
    );
}

#[test]
fn flags_that_do_not_fit_the_output_are_refused() {
    let url = "http://127.0.0.1:0";
    let cases: [(&str, &[&str], &str); 7] = [
        ("-", &["--protocol=otlp"], "--protocol needs --output"),
        ("-", &["--retry-for=1s"], "--retry-for needs --output"),
        ("kept.log", &[], "use `> FILE`"),
        ("http://", &[], "URL is wrong"),
        (url, &["--protocol=opensearch"], "needs the index"),
        (url, &["--protocol=otlp", "--verbatim"], "--verbatim is only for"),
        (url, &["--batch-size=1GB"], "at most 64MiB"),
    ];
    for (output, options, message) in cases {
        send(&Folder::new(), output, options, numbered(0..1)).exits(2).says(message);
    }
}
