//! What the records and `verify` say of selectors, policies and redaction.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Archive, SIGN, line};
use crate::support::running::Running;
use crate::support::{event, wait_until};

fn policy(level: &str) -> String {
    format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: {level}\n")
}

fn wait_until_dropped(archive: &Archive, count: u64) {
    wait_until("the drops are recorded", || {
        !archive.keys("_manifest/").is_empty() && archive.verify(&[])["dropped"] == count
    });
}

fn text_of(archive: &Archive) -> String {
    archive.run(&["dataset", "verify", "out"], &[]).exits(0).text()
}

#[test]
fn verify_shows_what_convert_left_out_also_after_a_compaction() {
    let mut archive = Archive::new();
    archive.convert(&["--sign-key=own.key", "--no-redact"]);
    archive.folder.write("policy.yaml", policy("Metadata"));
    let selectors = ["--user=!\x1b[2Jmallory", "--since=2026-03-02", "--policy=policy.yaml"];
    archive.convert(&[&SIGN[..], &selectors, &["--redact-pattern=hunter2"]].concat());
    archive.compact(&[]).exits(0);

    let report = archive.assert_sound();
    let [whole, filtered] = &report["settings"].as_array().unwrap()[..] else { panic!("{report}") };
    let facts = |used: &Value| json!([used["events"], used["dropped"], used["redaction"]]);
    assert_eq!((facts(whole), &whole["selectors"]), (json!([6, 0, null]), &json!([])));
    assert_eq!((facts(filtered), &report["dropped"]), (json!([4, 2, {"patterns": 1}]), &json!(2)));

    let text = text_of(&archive);
    let parts = ["Dropped     2 events", "--since=2026-03-02T00:00:00Z --user=!", "redaction  off"];
    for part in parts.into_iter().chain(filtered["policies"][0].as_str()) {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
    assert!(!text.contains('\x1b'));
    for key in archive.keys("_") {
        let stored = archive.folder.read(&format!("out/{key}"));
        assert!(!String::from_utf8_lossy(&stored).contains("hunter2"), "{key}");
    }
}

#[test]
fn a_convert_that_drops_every_event_is_recorded_once() {
    let archive = Archive::new();
    archive.folder.write("a.log", line(0) + &line(1));
    for _ in 0..2 {
        archive.run(&["convert", "a.log", "-o", "out", "--user=nobody"], &SIGN).exits(0);
    }
    assert_eq!(archive.assert_sound()["dropped"], 2);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn no_drop_is_counted_twice_after_a_crash_between_commits() {
    let archive = Archive::new();
    let one = |number: u64| {
        let (verb, agent) = (["get", "list"][number as usize % 2], fastrand::u128(..).to_string());
        format!("{}\n", event(number, json!({"verb": verb, "userAgent": agent})))
    };
    archive.folder.write("a.log", (0..8000).map(one).collect::<String>());
    let convert = [
        "convert",
        "a.log",
        "-o",
        "out",
        "--verb=get",
        "--max-file-size=20KB",
        "--sign-key=own.key",
    ];
    archive.run_until("file-published:2", &convert).exits(99);
    archive.run(&convert, &[]).exits(0);
    let report = archive.assert_sound();
    assert_eq!((&report["events"], &report["dropped"]), (&json!(4000), &json!(4000)));
}

#[test]
fn tail_records_commits_that_only_drop_and_each_policy_that_it_reloads() {
    let mut archive = Archive::new();
    archive.folder.write("policy.yaml", policy("None"));
    let running = archive.tail(&["--policy=policy.yaml"]);
    archive.write_live(3);
    wait_until_dropped(&archive, 3);
    archive.folder.write("policy.yaml", policy("Metadata"));
    running.signal("HUP");
    running.wait_for("reloaded the policy");
    (0..2).for_each(|_| archive.commit_live());
    running.terminate().exits(0);

    let records: Vec<_> = archive.live_chain().iter().map(|key| archive.record(key)).collect();
    let policies = |record: &Value| record["settings"]["policies"].as_array().unwrap().clone();
    let (old, new) = (policies(&records[0]), policies(&records[records.len() - 1]));
    assert!(old.len() == 1 && new.len() == 1 && old != new, "{records:#?}");
    for record in &records[1..records.len() - 1] {
        let in_force = if record["dropped"].is_null() { &new } else { &old };
        assert!(policies(record).contains(&in_force[0]), "{record}");
        assert!(record["dropped"].is_null() != record["added"].is_null(), "{record}");
    }
}

#[test]
fn serve_records_what_it_drops_before_its_spool() {
    let archive = Archive::new();
    let serve =
        ["serve", "--listen=127.0.0.1:0", "-o", "out", "--flush-interval=20ms", "--user=bob"];
    let running = Running::start(archive.folder.command(&serve).args(SIGN));
    let mut stream = TcpStream::connect(running.wait_for("listening on http://")).unwrap();
    // A request that comes sooner is counted in the opening record, and then needs none of its own.
    wait_until_dropped(&archive, 0);
    let body = json!({"kind": "EventList", "items": [event(0, json!({})), event(1, json!({}))]});
    let (body, head) = (body.to_string(), "POST / HTTP/1.1\r\nhost: a\r\nconnection: close");
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    wait_until_dropped(&archive, 2);
    running.terminate().exits(0);
    let report = archive.assert_sound();
    assert_eq!((&report["dropped"], &report["records"]), (&json!(2), &json!(3)));
    assert_eq!(report["settings"][0]["selectors"], json!(["user=bob"]));
}

#[test]
fn records_of_format_1_do_not_pass_for_unfiltered() {
    let mut archive = Archive::new();
    archive.folder.copy_fixture("manifest-1");
    assert!(text_of(&archive).contains("Dropped     not recorded"));
    archive.written = 12;
    archive.convert(&SIGN);
    assert!(text_of(&archive).contains("not recorded for some files"));
    let old = &archive.assert_sound()["settings"][0];
    assert_eq!((&old["recorded"], &old["dropped"]), (&json!(false), &Value::Null));
}
