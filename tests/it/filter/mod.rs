//! `filter` on plain logs: exactness, and what becomes of bad input.

mod formats;
mod hints;
mod order;
mod selectors;

use std::io::{Read, Write};
use std::process::Stdio;

use serde_json::json;

use crate::support::{Folder, Output, event, numbered, probes, run, sample, wait_until};

/// The `auditID`s that were written, with spaces between them.
pub fn ids(output: &Output) -> String {
    let events = output.events();
    events.iter().map(|event| event["auditID"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn real_logs_come_back_byte_for_byte_with_any_number_of_threads() {
    let folder = Folder::new();
    let log = [probes(), sample(), probes()].concat();
    folder.write("audit.log", &log);
    for threads in ["1", "2", "7"] {
        assert!(
            folder
                .run(&["filter", "--no-redact", "audit.log", "--threads", threads])
                .exits(0)
                .stdout
                == log
        );
        assert!(run(&["filter", "--no-redact", "--threads", threads], &log).exits(0).stdout == log);
    }
}

#[test]
fn spacing_and_unknown_keys_are_kept() {
    let line = r#" { "items": [{"auditID": "x", "verb": "get"}], "message": "m", "log": "l", "kind": "Event", "apiVersion": "audit.k8s.io/v1" } "#;
    assert_eq!(run(&["filter"], format!("{line}\n")).exits(0).text(), format!("{line}\n"));
}

#[test]
fn empty_input_is_no_error() {
    for input in
        ["", "\n \r\n", "\u{feff}", "\0\0\0\0\0", "[]", r#"{"kind":"EventList","items":null}"#]
    {
        assert_eq!(run(&["filter"], input).exits(0).says("read 0 events").text(), "");
    }
}

#[test]
fn a_missing_file_stops_the_run_before_any_output() {
    let folder = Folder::new();
    folder.write("a.log", numbered([1]));
    let output = folder.run(&["filter", "a.log", "b.log"]).exits(2).says("cannot read b.log");
    assert_eq!(output.text(), "");
}

#[test]
fn a_broken_record_is_reported_with_file_line_and_cause_and_kept() {
    let folder = Folder::new();
    let bad = [r#"{"kind":"Event","verb":"#, "hello there", r#"{"a":1}"#, "[1,2]", r#"{"a":01}"#];
    let log: String =
        (1..).zip(bad).map(|(id, line)| format!("{line}\n{}", numbered([id]))).collect();
    folder.write("audit.log", log);
    let output = folder
        .run(&["filter", "audit.log", "--rejects", "bad"])
        .exits(1)
        .says("audit.log:1: the JSON is cut short")
        .says("audit.log:3: not a JSON object")
        .says("audit.log:5: a JSON object, but no audit event")
        .says("audit.log:7: not a JSON object")
        .says("audit.log:9: expected ',' or a closing bracket at byte 7")
        .says("kept 5, dropped 0, rejected 5");
    assert_eq!(output.text(), numbered(1..=5));
    assert_eq!(folder.read("bad"), (bad.join("\n") + "\n").as_bytes());
}

#[test]
fn ten_rejects_are_shown_in_order_and_the_rest_counted() {
    let log: String = (0..25).map(|_| numbered(0..99) + "{\"torn\n").collect();
    let output = run(&["filter", "--threads", "4"], log).exits(1).says("15 more records");
    let places = output.stderr.lines().filter_map(|line| line.strip_prefix("warning: stdin:"));
    let lines: Vec<u64> =
        places.map(|rest| rest.split(':').next().unwrap().parse().unwrap()).collect();
    assert_eq!(lines, [100, 200, 300, 400, 500, 600, 700, 800, 900, 1000]);
    assert_eq!(output.events().len(), 25 * 99);
}

#[test]
fn the_event_behind_a_tear_is_recovered_and_the_fragment_kept() {
    let folder = Folder::new();
    let fragment = &numbered([1])[..100];
    folder.write("audit.log", format!("{fragment}{}", numbered([2, 3])));
    let output = folder.run(&["filter", "audit.log", "--rejects", "bad"]).exits(1);
    assert_eq!(
        output.says("audit.log:1: the line is torn after byte 100").text(),
        numbered([2, 3])
    );
    assert_eq!(folder.read("bad"), format!("{fragment}\n").as_bytes());
}

#[test]
fn a_body_that_looks_like_an_event_is_not_taken_for_one() {
    let forged = event(666, json!({})).to_string();
    let real = event(2, json!({"requestObject": event(666, json!({}))})).to_string();
    let cut = &real[..real.find(&forged).unwrap() + forged.len()];
    let endings = [
        cut.to_owned(),
        format!("{cut},\"requestUR\n"),
        format!("2026-03-01T12:00:00Z {cut}\n"),
        format!("2026-03-01T12:00:00Z stdout P {cut}\n"),
        format!("{}\n", json!({"message": cut})),
        format!("{}\n", json!({"log": cut, "stream": "stdout"})),
        format!("{}\n", json!({"properties": {"log": cut}})),
        format!("I0301 12:00:00.000000 1 a.go:1] unknown user {forged}\n"),
    ];
    for ending in endings {
        assert_eq!(ids(&run(&["filter"], numbered([1]) + &ending).exits(1)), "1", "{ending}");
    }
}

/// A pass for each brace or line here would not end in any useful time.
#[test]
fn hostile_input_is_rejected_without_stalling() {
    let hostile = [
        "{\"a\":".repeat(200_000) + "}\n",
        "x".to_owned() + &"\\\"".repeat(300_000) + "}\n",
        "[".repeat(500_000) + "\n",
        "{\"items\":[".repeat(5_000) + "\n",
        "a ".repeat(200_000) + "{}\n",
        (0..20).fold(numbered([9]), |line, _| format!("{{\"event\":{}}}\n", line.trim())),
    ];
    for line in hostile {
        let output = run(&["filter"], numbered([1]) + &line + &numbered([2, 3])).exits(1);
        assert_eq!(ids(&output), "1 2 3", "{}", &line[..20]);
    }
}

#[test]
fn nesting_is_taken_up_to_the_limit() {
    let nested = |levels| {
        let body = "[".repeat(levels) + &"]".repeat(levels);
        numbered([1]).replace("\"verb\"", &format!("\"requestObject\":{body},\"verb\""))
    };
    let output = run(&["filter"], nested(16_384) + &nested(16_383)).exits(1);
    assert!(output.says("stdin:1: nested deeper than the limit of 16384").text() == nested(16_383));
}

#[test]
fn a_record_past_the_size_limit_is_one_reject() {
    let folder = Folder::new();
    let long = "x".repeat(129 << 20);
    folder.write("audit.log", format!("{}{long}\n{}{{\n", numbered([1]), numbered([3])));
    let output = folder
        .run(&["filter", "audit.log", "--rejects", "bad"])
        .exits(1)
        .says("audit.log:2: longer than the limit of 128 MiB")
        .says("audit.log:4: ")
        .says("rejected 2");
    assert_eq!(ids(&output), "1 3");
    assert!(folder.read("bad") == format!("{long}\n{{\n").as_bytes());
}

#[test]
#[ignore = "scans 128 MiB several times, which is slow without optimisation"]
fn an_item_past_the_size_limit_costs_no_other_item() {
    let long = format!(r#"{{"auditID":"2","verb":"{}"}}"#, "x".repeat(129 << 20));
    let list = format!("[{},{long},{}]", event(1, json!({})), event(3, json!({})));
    let output = run(&["filter"], list).exits(1).says("limit of 128 MiB").says("rejected 1");
    assert_eq!(ids(&output), "1 3");
}

#[test]
fn a_closed_stdout_ends_the_run_quietly() {
    let folder = Folder::new();
    folder.write("audit.log", numbered(0..5000));
    let mut command = folder.command(&["filter", "audit.log"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn events_from_a_slow_pipe_are_written_as_they_come() {
    let folder = Folder::new();
    let mut command = folder.command(&["filter"]);
    command.stdout(std::fs::File::create(folder.path("out")).unwrap()).stderr(Stdio::null());
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let one = event(1, json!({}));
    let writes = [
        format!("{one}\n"),
        format!("{one:#}\n"),
        format!("{{\"to\n{one}\n{{"),
        format!("\n\"items\":[{one}]}}\n"),
    ];
    for (count, text) in (1..).zip(writes) {
        stdin.write_all(text.as_bytes()).unwrap();
        wait_until(&text, || folder.read("out") == numbered([1]).repeat(count).as_bytes());
    }
    drop(stdin);
    assert_eq!(child.wait().unwrap().code(), Some(1));
}
