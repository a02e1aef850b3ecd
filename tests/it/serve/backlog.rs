//! What waits in the spool meets the settings that are in force when it is delivered.

use serde_json::Value;

use super::*;
use crate::config::{WITH_CONFIG, received, write_config};
use crate::forward::receiver::{Receiver, Request};
use crate::support::wait_until;

const METADATA: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n";

fn secret(number: u64, user: &str, password: &str) -> String {
    let changes = json!({
        "level": "Request", "verb": "create", "user": {"username": user},
        "objectRef": {"resource": "secrets", "namespace": "shop", "name": "db"},
        "requestObject": {"kind": "Secret", "data": {"password": password}},
    });
    event(number, changes).to_string()
}

fn three_secrets() -> String {
    list([secret(0, "alice", "CANARY"), secret(1, "bob", "CANARY"), secret(2, "alice", "other")])
}

/// Spools [`three_secrets`] under the options `before`, and delivers them under `after`.
fn delivered(before: &[&str], after: &[&str]) -> Vec<Value> {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    folder.write("metadata.yaml", METADATA);
    // There is no --state-dir, so this is also the test of the default one.
    let output = ["--output", &receiver.url()];
    receiver.fail_with(503);
    let server = Server::start(&folder, &[&output, before].concat());
    server.store(three_secrets());
    server.running.kill();
    receiver.accept();
    Server::start(&folder, &[&output, after].concat()).stop();
    receiver.accepted().iter().flat_map(Request::events).collect()
}

fn ids(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["auditID"].as_str().unwrap()).collect()
}

#[test]
fn new_redaction_policy_and_selectors_apply_to_the_backlog() {
    let events = delivered(&["--no-redact"], &["--user", "!bob"]);
    assert_eq!(ids(&events), ["0", "2"]);
    assert!(
        events[0]["requestObject"].is_object() && !json!(events).to_string().contains("CANARY")
    );

    let events = delivered(&[], &["--policy", "metadata.yaml", "--redact-pattern", "bob"]);
    assert_eq!(ids(&events), ["0", "1", "2"]);
    assert!(events.iter().all(|event| event["level"] == "Metadata"));
    assert!(!json!(events).to_string().contains("bob"));
}

#[test]
fn a_reloaded_policy_applies_to_what_is_held_for_a_receiver() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    folder.write("policy.yaml", METADATA.replace("Metadata", "Request"));
    receiver.fail_with(503);
    let server = Server::start(&folder, &["--output", &receiver.url(), "--policy", "policy.yaml"]);
    server.store(three_secrets());
    server.running.wait_for("the events are held");
    folder.write("policy.yaml", METADATA);
    server.running.signal("HUP");
    server.running.wait_for("reloaded the policy");
    receiver.accept();
    wait_until("all have arrived", || received(&receiver).len() == 3);
    server.stop();
    let events = Vec::from_iter(receiver.accepted().iter().flat_map(Request::events));
    assert_eq!(ids(&events), ["0", "1", "2"]);
    assert!(events.iter().all(|event| event["level"] == "Metadata"));
}

#[test]
fn a_selector_that_an_event_has_passed_is_not_asked_again_once_the_event_has_changed() {
    let grep = ["--grep", "CANARY", "--policy", "metadata.yaml"];
    assert_eq!(ids(&delivered(&grep, &grep)), ["0", "1"]);
    assert_eq!(ids(&delivered(&grep, &[&grep[..], &["--user", "bob"]].concat())), ["1"]);
    assert_eq!(ids(&delivered(&["--no-redact"], &["--grep", "CANARY"])), ["0", "1"]);
}

#[test]
fn the_selectors_of_an_output_see_events_as_they_came_although_the_spool_is_redacted() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let siem = format!("siem: {{output: '{}', grep: CANARY}}", receiver.url());
    write_config(&folder, &[&siem, "rest: {output: out, grep: '!CANARY'}"]);
    receiver.fail_with(503);
    let server = Server::start(&folder, &[&WITH_CONFIG[..], &["--no-redact"]].concat());
    server.store(three_secrets());
    server.running.kill();

    let server = Server::start(&folder, &WITH_CONFIG);
    server.store(list([item(3, 0), secret(4, "bob", "other"), secret(5, "bob", "CANARY")]));
    let padded = (6..16).map(|number| match number % 3 {
        0 => secret(number, "bob", "CANARY"),
        _ => item(number, 400_000),
    });
    server.store(list(padded));
    let newest = spool_files(&folder, ".seg").into_iter().skip(1).map(std::fs::read);
    assert!(newest.flatten().all(|bytes| !String::from_utf8_lossy(&bytes).contains("CANARY")));
    server.running.kill();

    receiver.accept();
    Server::start(&folder, &WITH_CONFIG).stop();
    assert_eq!(received(&receiver), [0, 1, 5, 6, 9, 12, 15]);
    assert_eq!(stored(&folder), [2, 3, 4, 7, 8, 10, 11, 13, 14]);
}

/// The release was killed with the events 2 and 3 in its spool, and no record of its settings.
#[test]
fn a_spool_of_format_1_meets_the_selectors_that_can_still_judge_it() {
    let folder = Folder::new();
    folder.copy_fixture("spool-1");
    folder.write("metadata.yaml", METADATA);
    let options = ["-o", "out", "--state-dir", "state", "--audit-id", "3"];
    let on_bodies = ["--policy", "metadata.yaml", "--grep", "was in a body"];
    Server::start(&folder, &[&options[..], &on_bodies].concat()).stop();
    assert_eq!(stored(&folder), [3]);
}
