//! `dataset compact`, and readers that meet it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{Archive, COMPACT, SIGN, kinds, line, read_numbers};
use crate::support::dataset::column;
use crate::support::running::Running;
use crate::support::{audit_proc, event, lines, probes, run_command, wait_until};

#[test]
fn a_day_becomes_one_file_in_time_order_and_a_second_run_changes_nothing() {
    let archive = Archive::with_runs(3);
    let before = archive.keys("");
    assert!(archive.compact(&["--dry-run"]).exits(0).text().contains("would merge 3 files"));
    assert_eq!(archive.keys(""), before);

    archive.compact(&["--since=2026-03-02"]).exits(0);
    assert_eq!(archive.keys("date=").len(), 3 + 1 + 1);
    let day = archive.run(&["filter", "out/date=2026-03-02"], &[]).exits(0);
    assert_eq!(read_numbers(&day), [16, 13, 10, 7, 4, 1]);
    archive.compact(&[]).exits(0);
    archive.assert_whole();

    let before = archive.keys("");
    archive.compact(&[]).exits(0).says("no day has files to merge");
    assert_eq!(archive.keys(""), before);
}

#[test]
fn odd_events_and_their_clusters_come_through_byte_for_byte() {
    let archive = Archive::new();
    for cluster in ["--cluster=east", "--cluster=west"] {
        let mut convert = archive.folder.command(&["convert", "-o", "out", cluster, "--no-redact"]);
        run_command(convert.args(SIGN), &probes()).exits(0);
    }
    archive.compact(&["--dedupe"]).exits(0);
    assert_eq!(archive.keys("date=").len(), 1);
    let (twice, read) =
        (probes().repeat(2), archive.run(&["filter", "out", "--no-redact"], &[]).exits(0).stdout);
    let [mut expected, mut found] = [&twice, &read].map(|text| Vec::from_iter(lines(text)));
    expected.sort_unstable();
    found.sort_unstable();
    assert!(found == expected);
    let clusters = column(&archive.path(""), "cluster");
    assert_eq!(clusters.iter().filter(|it| *it == "east").count(), expected.len() / 2);
}

/// Two replicas that were both sent `resent`. The second has also got `more`.
fn replicas(resent: &str, more: &str) -> Archive {
    let archive = Archive::new();
    for (name, text) in [("a", resent.to_owned()), ("b", format!("{more}{resent}"))] {
        archive.folder.write(&format!("{name}/audit.log"), &text);
        let (log, state) = (format!("{name}/audit.log"), format!("--state-dir={name}/state"));
        let tail = ["tail", &log, "-o", "out", &state, "--flush-interval=20ms", "--no-redact"];
        let before = archive.keys("date=").len();
        let running = Running::start(archive.folder.command(&tail).args(SIGN));
        wait_until("the events are stored", || archive.keys("date=").len() > before);
        running.terminate().exits(0);
    }
    archive
}

#[test]
fn exact_repeats_are_dropped_and_counted_and_those_without_an_audit_id_only_with_dedupe() {
    let without_id = line(6).replace(r#""auditID":"6","#, "");
    let other_user = line(0).replace("alice", "carol");
    let archive = replicas(&(line(0) + &line(3) + &without_id), &other_user);
    let copies = || {
        let stored = archive.run(&["filter", "out"], &[]).exits(0).events();
        [&line(0), &line(3), &other_user, &without_id].map(|line| {
            let event: Value = serde_json::from_str(line).unwrap();
            stored.iter().filter(|it| **it == event).count()
        })
    };
    assert_eq!(copies(), [2, 2, 1, 2]);

    assert!(archive.compact(&[]).exits(0).text().contains("dropped 2 duplicates"));
    assert_eq!(copies(), [1, 1, 1, 2]);
    assert_eq!(archive.assert_sound()["duplicates_dropped"], 2);
    archive.compact(&["--dedupe"]).exits(0);
    assert_eq!(copies(), [1, 1, 1, 1]);
    assert_eq!(archive.assert_sound()["duplicates_dropped"], 3);
}

#[test]
fn a_credential_that_was_stored_is_not_redacted_by_a_compaction() {
    let secret = json!({
        "objectRef": {"resource": "secrets", "namespace": "a", "name": "b"},
        "requestObject": {"kind": "Secret", "data": {"password": "aHVudGVyMg=="}},
        "stageTimestamp": "2026-03-01T13:00:00.000000Z",
    });
    let secret = event(1, secret);
    let archive = replicas(&line(0), &format!("{secret}\n"));
    archive.compact(&[]).exits(0);
    let stored = archive.run(&["filter", "out", "--no-redact"], &[]).exits(0).events();
    assert_eq!((archive.keys("date=").len(), &stored[1..]), (1, &[secret][..]));
}

#[test]
fn a_compaction_that_cannot_write_its_file_leaves_nothing_behind() {
    let (archive, mut random) = (Archive::new(), fastrand::Rng::with_seed(1));
    for run in 0..4 {
        let one = |number| {
            let agent = String::from_iter((0..100).map(|_| random.alphanumeric()));
            format!("{}\n", event(number, json!({"userAgent": agent})))
        };
        let log = format!("{run}.log");
        archive.folder.write(&log, String::from_iter((run * 200..(run + 1) * 200).map(one)));
        archive.run(&["convert", &log, "-o", "out"], &SIGN).exits(0);
    }
    let before = archive.keys("");
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 16; exec "$0" "$@""#]);
    limited.arg(audit_proc().get_program()).args(COMPACT).current_dir(archive.folder.path(""));
    run_command(&mut limited, b"").exits(2).says("cannot compact");
    assert_eq!(archive.keys(""), before);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn no_file_is_removed_while_its_successor_is_not_whole() {
    let archive = Archive::with_runs(2);
    let sources = archive.keys("date=2026-03-01");
    archive.run_until("compact-file-published", &COMPACT).exits(99);
    let merged = archive.keys("date=2026-03-01").into_iter().find(|key| !sources.contains(key));
    let merged = archive.path(&merged.unwrap());
    fs::write(&merged, &fs::read(&merged).unwrap()[..100]).unwrap();
    archive.compact(&[]).exits(1).says("changed: ");
    assert!(sources.iter().all(|key| archive.path(key).exists()));

    fs::remove_file(merged).unwrap();
    archive.compact(&[]).exits(0);
    archive.assert_whole();
}

#[test]
fn a_changed_or_unlisted_file_is_left_alone_and_is_still_a_finding() {
    let archive = Archive::with_runs(3);
    let (files, planted) = (archive.keys("date=2026-03-01"), "date=2026-03-01/planted.parquet");
    fs::copy(archive.path(&files[1]), archive.path(planted)).unwrap();
    fs::copy(archive.path(&files[1]), archive.path(&files[0])).unwrap();
    archive.compact(&[]).exits(1).says("changed: ").says("unlisted: ").says("left alone");
    assert_eq!(archive.keys("date=2026-03-01").len(), 3);
    assert_eq!(
        archive.findings(&[]),
        [format!("changed {}", files[0]), format!("unlisted {planted}")]
    );
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn a_reader_has_each_event_once_however_the_files_of_a_compaction_are_named_to_it() {
    let archive = Archive::with_runs(2);
    archive.run_until("compact-file-published", &COMPACT).exits(99);
    let files: Vec<_> =
        archive.keys("date=2026-03-01").iter().map(|key| format!("out/{key}")).collect();
    let files: Vec<_> = files.iter().map(String::as_str).collect();
    assert_eq!(files.len(), 3);
    let ways: [&[&str]; 4] = [
        &["out", "--until=2026-03-02"],
        &["out/date=2026-03-01"],
        &["out/date=2026-03-01/."],
        &files,
    ];
    for inputs in ways {
        assert_eq!(
            read_numbers(&archive.run(&["filter"], inputs).exits(0)),
            [9, 6, 3, 0],
            "{inputs:?}"
        );
    }
    assert_eq!(read_numbers(&archive.run(&["filter", files[0]], &[]).exits(0)), [0, 3]);
}

#[test]
fn a_reader_says_so_if_a_compacted_file_or_its_record_is_lost() {
    let original = Archive::with_runs(2);
    original.compact(&[]).exits(0);
    let archive = original.copy();
    fs::remove_file(archive.path(&archive.keys("date=").remove(0))).unwrap();
    let output = archive.run(&["filter", "out"], &[]).exits(1).says("the manifest lists it");
    assert_eq!(read_numbers(&output).len(), 8);
    archive.run(&["filter", "out", "--since=2026-03-02"], &[]).exits(0);

    let archive = original.copy();
    fs::write(archive.path(&archive.keys("_manifest/days/").remove(0)), "{").unwrap();
    let output = archive.run(&["filter", "out"], &[]).exits(1).says("no manifest record");
    assert_eq!(read_numbers(&output).len(), 12);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn a_compaction_whose_staged_file_is_lost_is_cancelled_and_done_again() {
    let archive = Archive::with_runs(2);
    archive.run_until("compact-recorded", &COMPACT).exits(99);
    fs::remove_file(archive.path(&archive.keys("_staging/compact-").remove(0))).unwrap();
    assert_eq!(kinds(&archive.assert_sound()["notes"]), ["unfinished"]);
    archive.run_until("compact-cancelled", &COMPACT).exits(99);
    archive.assert_whole();
    archive.compact(&[]).exits(0);
    assert_eq!(archive.keys("date=").len(), 3);
    archive.assert_whole();
}

#[test]
fn convert_adds_nothing_again_after_a_compaction_or_from_a_compacted_input() {
    let archive = Archive::with_runs(2);
    archive.run(&["convert", "out", "-o", "copy"], &[]).exits(0);
    archive.compact(&[]).exits(0);
    archive.run(&["convert", "0.log", "6.log", "-o", "out"], &SIGN).exits(0).says("kept 0");
    archive.assert_whole();
    archive.run(&["convert", "out", "-o", "copy"], &[]).exits(0).says("kept 0");
}

#[test]
fn convert_adds_nothing_of_a_log_that_tail_has_stored() {
    let mut archive = Archive::new();
    let running = archive.tail(&[]);
    archive.commit_live();
    running.terminate().exits(0);
    let other = archive.new_log();
    archive
        .run(&["convert", &other, "live.log", "-o", "out"], &SIGN)
        .exits(0)
        .says("stored already");
    archive.assert_whole();
}
