//! What log stores, shippers, consoles and spreadsheets make of a log.

mod archives;
mod envelopes;
mod prefixes;
mod reshaped;
mod tables;

use serde_json::Value;

use crate::support::running::Running;
use crate::support::{Folder, events, lines, repository_file, run, wait_until};

fn export(name: &str) -> Vec<u8> {
    repository_file(&format!("tests/data/exports/{name}.zst"))
}

fn clean() -> Vec<Value> {
    events(&repository_file("tests/data/forms/clean.log.zst"))
}

/// The events of an export, which `convert`, and `tail` if it has one record to a line, give too.
#[track_caller]
fn read_every_way(name: &str, count: usize) -> Vec<Value> {
    let folder = Folder::new();
    folder.write(name, export(name));
    let filtered = folder.run(&["filter", name]).exits(0).events();
    assert_eq!(filtered.len(), count, "{name}");
    folder.run(&["convert", name, "-o", "out"]).exits(0);
    folder.run(&["convert", name, "-o", "out"]).exits(0).says("kept 0");
    assert!(folder.run(&["filter", "out"]).exits(0).events() == filtered, "{name}");

    let is_pretty = export(name).windows(3).any(|bytes| bytes == b"\n  ");
    if !is_pretty && export(name).ends_with(b"\n") && name != "aks-portal-export.csv" {
        let tail = Running::start(&mut folder.command(&["tail", name]));
        wait_until(name, || lines(&tail.stdout()).count() >= count);
        assert!(tail.terminate().exits(0).says("rejected 0").events() == filtered, "{name}");
    }
    filtered
}

#[test]
fn exports_that_hold_whole_events_give_those_of_the_clean_log() {
    let names = "ack-sls-get-logs.json aks-query-api-tables.json eks-filter-log-events-output-text.log \
        eks-insights-console.csv eks-insights-get-query-results.json eks-logs-tail-format-json.log \
        elastic-integration-hits.jsonl elastic-search-response.json fluent-bit-merge-log-key.log \
        fluent-bit-merged-keep-log.log fluent-bit-file-output.log \
        journalctl-json-line-max.log journalctl-k3s.log \
        logcli-default.log panther-rows.jsonl splunk-export-with-fields.json \
        syslog-rfc5424-structured-data.log";
    for name in names.split_whitespace() {
        assert!(read_every_way(name, 11) == clean(), "{name}");
    }
}

#[test]
fn exports_that_lose_something_keep_the_request_its_outcome_and_its_time() {
    for name in
        ["aks-portal-export.csv", "eks-security-lake-ocsf.jsonl", "victorialogs-flattened.jsonl"]
    {
        for (found, clean) in read_every_way(name, 11).iter().zip(clean()) {
            let paths = "/level /auditID /stage /requestURI /verb /user /sourceIPs /objectRef /responseStatus/code";
            for path in paths.split(' ') {
                assert_eq!(found.pointer(path), clean.pointer(path), "{name}: {path}");
            }
            let to_the_millisecond =
                |event: &Value| event["stageTimestamp"].as_str().unwrap()[..23].to_owned();
            assert_eq!(to_the_millisecond(found), to_the_millisecond(&clean), "{name}");
        }
    }
}

#[test]
fn no_copy_of_a_secret_survives_redaction_or_level_metadata() {
    let names = "ack-sls-get-logs.json fluent-bit-merged-keep-log.log splunk-export-with-fields.json \
                 victorialogs-flattened.jsonl";
    for name in names.split_whitespace().map(|name| format!("secret-in-{name}")) {
        read_every_way(&name, 1);
        assert_eq!(
            run(&["filter", "--no-redact"], export(&name)).events()[0]["requestObject"]["data"]["password"],
            "bWFkZS11cA=="
        );
        for option in [&[][..], &["--no-redact", "--policy=builtin:metadata"]] {
            let text =
                run(&[&["filter"], option].concat(), export(&name)).exits(0).says("kept 1").text();
            assert!(!text.contains("bWFkZS11cA"), "{name} with {option:?}: {text}");
        }
    }
}

#[test]
fn gke_keeps_impersonation_commands_and_open_streams_and_marks_its_pieces() {
    assert_eq!(
        read_every_way("gke-impersonation.json", 1)[0]["impersonatedUser"]["username"],
        "dev@example.com"
    );
    let pieces = read_every_way("gke-split.json", 2);
    assert_eq!(
        Vec::from_iter(pieces.iter().map(|it| &it["annotations"]["audit-proc/piece"])),
        ["1 of 2", "2 of 2"]
    );
    let streams = read_every_way("gke-exec-status-unknown.log", 2);
    assert!(streams.iter().all(|event| event["responseStatus"]["code"] == 101));
    let refused = String::from_utf8(export("gke-exec-status-unknown.log"))
        .unwrap()
        .replace("allow", "forbid");
    assert_eq!(run(&["filter", "--code=500"], refused).exits(0).events().len(), 2);
    assert!(
        run(&["report"], export("gke-exec-command-label.log")).exits(0).text().contains("ls -l")
    );
}

#[test]
fn what_cannot_be_read_is_named_with_the_way_out() {
    run(&["filter"], export("gke-gcloud-default.yaml")).exits(2).says("--format=json");
    run(&["filter"], export("rancher-api-audit.log")).exits(2).says("Rancher's own API");
    let output =
        run(&["filter"], export("journalctl-json-null-message.log")).exits(1).says("pass --all");
    assert_eq!(output.events().len(), 9);

    let folder = Folder::new();
    folder.write("a.log", export("logcli-default.log"));
    folder
        .run(&["convert", "a.log", "-o", "out.csv"])
        .exits(0)
        .says("will be a folder of Parquet files");
}

/// The last release had converted these inputs, and had rejected or skipped some of their records.
#[test]
fn a_dataset_begun_by_the_last_release_gains_no_duplicates_from_the_same_inputs() {
    let folder = Folder::new();
    folder.copy_fixture("converted-1/exports");
    let before = folder.run(&["filter", "out"]).exits(0).events().len();
    let names = String::from_utf8(folder.read("inputs.txt")).unwrap();
    for name in names.lines() {
        let (shelf, file) = name.split_once('/').unwrap();
        folder.write(file, repository_file(&format!("tests/data/{shelf}/{file}.zst")));
        let again = folder.run(&["convert", file, "-o", "out", "--cluster", file]);
        assert!(again.stderr.contains("kept 0,"), "{file}: {}", again.stderr);
    }
    assert!(before > 100 && folder.run(&["filter", "out"]).exits(0).events().len() == before);
}
