//! No credential reaches the state folder, and a run that began without redaction goes on with it.

use serde_json::{Value, json};

use super::outputs::start;
use super::server::Server;
use super::{LOG, WITH_STATE};
use crate::support::{event, events};

const NOTICE: &str = "begun without redaction";

fn secret(number: u64) -> String {
    let object = json!({"resource": "secrets", "namespace": "shop", "name": "db"});
    let body = json!({"kind": "Secret", "data": {"password": "CANARY"}});
    let start = event(number, json!({"level": "Request", "verb": "create", "objectRef": object}));
    format!(r#"{},"requestObject":{body}}}"#, start.to_string().strip_suffix('}').unwrap())
}

fn text(server: &Server, name: &str) -> String {
    String::from_utf8(server.folder.read(name)).unwrap()
}

#[test]
fn an_unreadable_record_is_kept_up_to_its_body_and_whole_only_on_request() {
    let torn = secret(7).replace("alice", "ghp_eve").strip_suffix("}}").unwrap().to_owned();
    let (before_body, body) = torn.split_at(torn.find(r#""requestObject""#).unwrap());
    let with_torn = |options: &[&str]| {
        let mut server = Server::new();
        server.write_bytes(format!("{torn}\n"));
        server.write(1);
        let stderr = server.catch_up(options).stderr;
        assert!(!stderr.contains("CANARY"), "{stderr}");
        server
    };
    let note = |server: &Server| events(&server.folder.read("state/rejects/notes.jsonl")).remove(0);

    let server = with_torn(&["--rejects", "whole.log"]);
    assert_eq!(text(&server, "state/rejects/records.log"), format!("{before_body}\n"));
    assert_eq!([&note(&server)["length"], &note(&server)["cut"]], [torn.len(), body.len()]);
    assert_eq!(text(&server, "whole.log"), format!("{torn}\n"));

    let server = with_torn(&["--redact-pattern", r"ghp_\w+"]);
    let kept = text(&server, "state/rejects/records.log");
    assert!(kept.contains("objectRef") && !kept.contains("ghp_eve"), "{kept}");

    let server = with_torn(&["--no-redact"]);
    assert_eq!(text(&server, "state/rejects/records.log"), format!("{torn}\n"));
    assert_eq!(note(&server)["cut"], 0);
}

#[test]
fn an_output_of_alerts_keeps_no_secret_with_its_rejects() {
    let mut server = Server::new();
    server.write_bytes(format!("{}\n", secret(7).strip_suffix('}').unwrap()));
    let outputs = ["archive: {output: out}", "alerts: {output: '-', detect: [builtin]}"];
    start(&server, &outputs, &[]).terminate().exits(0);
    for name in ["archive", "alerts"] {
        let kept = text(&server, &format!("state/outputs/{name}/rejects/records.log"));
        assert!(kept.contains("alice") && !kept.contains("CANARY"), "{kept}");
    }
}

#[test]
fn a_state_begun_without_redaction_goes_on_redacted_and_says_so_once() {
    let mut server = Server::new();
    let mut run = |options: &[&str]| {
        server.written += 1;
        server.write_bytes(format!("{}\n", secret(server.written - 1)));
        let arguments = [&["tail", LOG, "--output", "out"], options].concat();
        server.tail(&arguments).terminate().exits(0).stderr.contains(NOTICE)
    };
    assert_eq!([run(&["--no-redact"]), run(&[]), run(&[])], [false, true, false]);
    let stored = server.folder.run(&["filter", "out", "--no-redact"]).events();
    let is_whole = |event: &Value| event.to_string().contains("CANARY");
    assert_eq!(Vec::from_iter(stored.iter().map(is_whole)), [true, false, false]);

    let fresh = Server::with_events(1);
    assert!(!fresh.finish(fresh.tail(&WITH_STATE)).stderr.contains(NOTICE));
}

#[test]
fn a_released_state_is_told_of_redaction_unless_it_had_asked_for_it() {
    for (options, notices) in [(&[][..], 2), (&["--redact"], 0)] {
        let server = Server::new();
        server.folder.copy_fixture("state-2");
        let outputs = ["archive: {output: out}", "printed: {output: '-'}"];
        let said = || start(&server, &outputs, options).terminate().exits(0).stderr;
        assert_eq!([said().matches(NOTICE).count(), said().matches(NOTICE).count()], [notices, 0]);
    }
}
