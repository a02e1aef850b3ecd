//! What is taken, what is refused, and what comes out.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::*;
use crate::support::{lines, probes, repository_file, wait_until};

#[test]
fn a_real_batch_comes_out_as_log_lines() {
    let body = repository_file("samples/webhook-batch.json");
    let server = Server::start(&Folder::new(), &[]);
    server.store(&body);
    let mut list: Value = serde_json::from_slice(&body).unwrap();
    for item in list["items"].as_array_mut().unwrap() {
        (item["kind"], item["apiVersion"]) = (json!("Event"), json!("audit.k8s.io/v1"));
    }
    assert_eq!(json!(server.stop().events()), list["items"]);
}

#[test]
fn every_line_a_server_logs_is_given_back_byte_for_byte_from_its_item() {
    let log = probes();
    let header = br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","#;
    let items = lines(&log).map(|line| [b"{", line.strip_prefix(header).unwrap()].concat());
    let items = items.collect::<Vec<_>>().join(&b',');
    let server = Server::start(&Folder::new(), &["--no-redact"]);
    server.store([br#"{"kind":"EventList","items":["#, &items[..], b"]}"].concat());
    assert!(server.stop().stdout == log);
}

#[test]
fn a_single_event_a_pretty_list_and_a_chunked_body_are_taken() {
    let server = Server::start(&Folder::new(), &[]);
    server.store(format!("{:#}", event(0, json!({}))));
    server.store(format!("{:#}", serde_json::from_str::<Value>(&batch(1..3)).unwrap()));
    server.store(r#"{"kind":"EventList","items":null}"#);
    let chunks: String = batch(3..5).chars().map(|byte| format!("1\r\n{byte}\r\n")).collect();
    let head = "POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n";
    let mut stream = client::connect(&server.address).unwrap();
    client::exchange(&mut stream, head, (chunks + "0\r\n\r\n").as_bytes()).unwrap().is(200);
    assert_eq!(printed(&server.stop().stdout), all(0..5));
}

#[test]
fn an_unreadable_item_is_kept_once_and_the_rest_is_taken() {
    let folder = Folder::new();
    let server = Server::start(&folder, &["-o", "out", "--rejects", "rejects"]);
    let broken = [r#"{"auditID":"7",}"#, r#"{"msg":"no event"}"#, "42"];
    let body = list([item(0, 0)].into_iter().chain(broken.map(String::from)).chain([item(1, 0)]));
    server.store(&body);
    server.store(&body);
    assert_eq!(server.metric("records_rejected_total"), 3.0);
    server.stop().says(":3: a JSON object, but no audit event");
    assert_eq!(stored(&folder), [0, 1]);
    assert_eq!(folder.read("rejects"), (broken.join("\n") + "\n").as_bytes());
}

#[test]
fn a_body_that_is_no_list_gets_400_with_the_cause_and_stores_nothing() {
    let server = Server::start(&Folder::new(), &[]);
    server.post("hello").is(400).says("it is no JSON object");
    server.post(batch(0..2).replace("EventList", "PodList")).is(400).says("PodList");
    server.post(batch(0..2).trim_end_matches(['\n', '}'])).is(400).says("cut short");
    server.post(large_batch(0..20) + "{").is(400).says("text after the end");
    let mut stream = client::connect(&server.address).unwrap();
    client::exchange(&mut stream, "GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n", b"").unwrap().is(405);
    assert_eq!(server.metric(r#"webhook_requests_total{code="400"}"#), 4.0);
    assert!(server.stop().stdout.is_empty());
}

#[test]
fn a_body_past_the_limit_gets_413_unread_and_counts_as_a_loss() {
    let server = Server::start(&Folder::new(), &["--max-body", "1KiB"]);
    let body = large_batch(0..3);
    client::reply(&mut client::begin_post(&server.address, body.as_bytes(), 0)).unwrap().is(413);
    // A sender that writes all of it before it reads also gets the answer.
    server.post(&body).is(413);
    let head = "POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n800\r\n";
    let mut stream = client::connect(&server.address).unwrap();
    client::exchange(&mut stream, head, &body.as_bytes()[..0x800]).unwrap().is(413);
    assert_eq!(server.metric("webhook_lost_batches_total"), 3.0);
    assert!(server.stop().says("its events are lost").stdout.is_empty());
}

#[test]
fn resends_are_known_by_their_bytes_and_not_by_audit_id() {
    let folder = Folder::new();
    let server = Server::start(&folder, &["--state-dir", "state"]);
    let (small, large) = (batch(0..2), large_batch(2..12));
    std::thread::scope(|scope| {
        for body in [&small, &small, &small, &large, &large] {
            scope.spawn(|| client::post(&server.address, body.as_bytes()).unwrap().is(200));
        }
    });
    server.store(batch(0..1));
    assert_eq!(server.metric("webhook_resends_total"), 3.0);
    assert_eq!(server.metric("events_kept_total"), 13.0);
    assert_eq!(server.metric("webhook_acknowledgement_seconds_count"), 6.0);
    let mut numbers = printed(&server.running.kill().stdout);
    numbers.sort_unstable();
    assert_eq!(numbers, [vec![0], all(0..12)].concat());

    let server = Server::start(&folder, &["--state-dir", "state"]);
    server.store(&small);
    assert!(server.stop().stdout.is_empty());
}

#[test]
fn a_large_batch_reaches_stdout_even_without_a_temporary_folder() {
    let folder = Folder::new();
    let server = Server::from(command(&folder, &[]).env("TMPDIR", folder.path("missing")));
    server.store(large_batch(0..10));
    assert_eq!(printed(&server.stop().says("will wait in memory").stdout), all(0..10));
}

#[test]
fn a_closed_stdout_is_a_failure_and_acknowledges_nothing() {
    let folder = Folder::new();
    let mut serve = command(&folder, &[]);
    let mut child = serve.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let mut messages = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address =
        messages.find_map(|line| Some(line.split_once("listening on http://")?.1.to_owned()));
    // Another test's child holds a copy of the pipe between its fork and its exec.
    let mut statuses = (0..100).map(|number| {
        client::post(address.as_ref().unwrap(), batch(number..number + 1).as_bytes())
            .unwrap()
            .status
    });
    let refused = statuses.find(|&status| status != 200);
    if refused != Some(503) {
        child.kill().unwrap();
    }
    assert_eq!((refused, child.wait().unwrap().code()), (Some(503), Some(2)));
    assert!(messages.any(|line| line.ends_with("error: stdout was closed")));
}

#[test]
fn sigterm_finishes_the_request_in_flight_and_commits() {
    let folder = Folder::new();
    let server = Server::start(&folder, &["-o", "out"]);
    let body = large_batch(0..20).into_bytes();
    let _idle = client::connect(&server.address).unwrap();
    let mut stream = client::begin_post(&server.address, &body, 1_000_000);
    wait_until("the request has begun", || !spool_files(&folder, "incoming").is_empty());
    server.get("/readyz").is(200);
    server.running.signal("TERM");
    server.running.wait_for("stopping");
    wait_until("it is not ready", || server.get("/readyz").status == 503);

    stream.write_all(&body[1_000_000..]).unwrap();
    client::reply(&mut stream).unwrap().is(200);
    server.running.wait().exits(0);
    assert_eq!(stored(&folder), all(0..20));
    assert!(spool_files(&folder, ".seg").is_empty());
}

#[test]
fn sighup_reloads_the_policy() {
    let policy =
        |level| format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: {level}\n");
    let folder = Folder::new();
    folder.write("policy.yaml", policy("None"));
    let server = Server::start(&folder, &["--policy", "policy.yaml"]);
    server.store(batch(0..2));
    folder.write("policy.yaml", policy("Metadata"));
    server.running.signal("HUP");
    server.running.wait_for("reloaded the policy");
    server.store(batch(2..4));
    assert_eq!(printed(&server.stop().says("2 kept, 2 dropped").stdout), [2, 3]);
}
