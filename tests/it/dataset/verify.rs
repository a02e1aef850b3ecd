//! What `verify` says of datasets that nobody has tampered with.

use std::fs;

use serde_json::json;

use super::{Archive, SIGN, kinds, kinds_and_paths};
use crate::support::wait_until;

#[test]
fn the_summary_has_the_period_the_writers_the_files_and_the_events() {
    let archive = Archive::with_runs(2);
    let text =
        archive.run(&["dataset", "verify", "out", "--public-key=own.pub"], &[]).exits(0).text();
    let period = "Period      2026-03-01T12:00:00Z to 2026-03-03T12:00:00Z";
    for part in
        [period, "6 intact", "Events      12", "4 records, 2 writers", "checked with key", "OK"]
    {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
    assert_eq!(text.matches("closed").count(), 2);

    let text = archive.run(&["dataset", "verify", "out"], &[]).exits(0).text();
    assert!(text.contains("Signatures  not checked"), "{text}");
}

#[test]
fn a_period_limits_the_files_that_are_checked() {
    let archive = Archive::with_runs(1);
    fs::remove_dir_all(archive.path("date=2026-03-01")).unwrap();
    let report = archive.verify(&["--since=2026-03-02", "--until=2026-03-03"]);
    assert_eq!((&report["ok"], &report["events"]), (&json!(true), &json!(2)));
    assert_eq!(kinds(&archive.verify(&["--until=2026-03-02"])["findings"]), ["missing"]);
}

#[test]
fn what_is_no_dataset_or_no_key_is_refused() {
    let archive = Archive::with_runs(1);
    let verify = |more: &[&str]| archive.run(&["dataset", "verify"], more).exits(2);
    verify(&["absent"]).says("cannot open the dataset absent");
    verify(&["."]).says("is no dataset");
    verify(&["out", "--public-key=own.key"]).says("openssl pkey -pubout");
    verify(&["out", "--heads=own.pub"]).says("has no heads");
    archive.run(&["dataset", "compact", "out", "--sign-key=own.pub"], &[]).exits(2).says("genpkey");
    archive.run(&["dataset", "compact", "out"], &[]).exits(2).says("pass --sign-key");
}

#[test]
fn a_new_key_is_trusted_beside_the_old_one() {
    let mut archive = Archive::with_runs(1);
    archive.convert(&["--sign-key=other.key"]);
    assert_eq!(kinds(&archive.verify(&[])["findings"]), ["unknown-key"]);
    archive.compact(&[]).exits(1).says("unknown-key");
    archive.compact(&["--public-key=other.pub"]).exits(0);
    assert_eq!(archive.keys("date=").len(), 3);
    assert_eq!(archive.findings(&["--public-key=other.pub"]), [""; 0]);
}

#[test]
fn an_idle_writer_adds_records_and_its_log_serves_as_heads() {
    let archive = Archive::new();
    let running = archive.tail(&["--manifest-interval=50ms"]);
    wait_until("there are idle records", || archive.keys("_manifest/").len() >= 4);
    assert_eq!(kinds(&archive.assert_sound()["notes"]), ["not-closed"]);
    archive.folder.write("tail.err", running.terminate().exits(0).stderr);
    assert_eq!(archive.verify(&["--heads=tail.err"])["notes"], json!([]));

    fs::remove_file(archive.path(&archive.live_chain().pop().unwrap())).unwrap();
    let arguments = ["--heads=tail.err", "--save-heads=heads"];
    assert_eq!(kinds(&archive.verify(&arguments)["findings"]), ["rolled-back"]);
    // To save the heads must not forget the loss.
    assert_eq!(kinds(&archive.verify(&["--heads=heads"])["findings"]), ["rolled-back"]);
}

#[test]
fn a_writer_that_is_silent_for_hours_without_closing_is_a_finding_until_it_is_sealed() {
    let mut archive = Archive::new();
    let running = archive.tail(&[]);
    archive.commit_live();
    running.kill();
    let last = archive.live_chain().pop().unwrap();
    let mut record = archive.record(&last);
    record["time"] = json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(3));
    fs::remove_file(archive.path(&last)).unwrap();
    archive.forge(&record, Some("own"));

    assert_eq!(kinds(&archive.verify(&[])["findings"]), ["not-closed"]);
    archive.run(&["dataset", "seal", "out"], &SIGN).exits(0);
    assert!(kinds(&archive.assert_sound()["notes"]).contains(&"not-closed"));
}

#[test]
fn a_gap_a_reject_and_a_restart_are_in_the_report() {
    let mut archive = Archive::new();
    let running = archive.tail(&[]);
    archive.commit_live();
    running.kill();
    fs::remove_file(archive.folder.path("live.log")).unwrap();
    archive.folder.write("live.log", "{\"kind\":\"Event\",\"auditID\":\n");
    archive.write_live(3);
    let running = archive.tail(&[]);
    archive.wait_until_read(3..6);
    running.terminate().exits(0);

    let report = archive.verify(&[]);
    assert_eq!(
        (kinds(&report["findings"]), kinds(&report["notes"])),
        (vec!["gap"], vec!["restarted"])
    );
    assert_eq!(report["rejects"], 1);
}

#[test]
fn there_is_no_false_alarm_and_no_wrong_read_beside_writers_and_compactions() {
    let mut archive = Archive::with_runs(1);
    let running = archive.tail(&[]);
    let logs: Vec<_> = (0..8).map(|_| archive.new_log()).collect();
    let live = archive.next_lines(120);
    let archive = &archive;
    std::thread::scope(|scope| {
        let converting = scope.spawn(|| {
            logs.iter()
                .for_each(|log| drop(archive.run(&["convert", log, "-o", "out"], &SIGN).exits(0)));
        });
        let compacting = [(); 2]
            .map(|()| scope.spawn(|| (0..6).for_each(|_| drop(archive.compact(&[]).exits(0)))));
        let (mut lines, mut before) = (live.split_inclusive('\n'), Vec::new());
        let mut log =
            fs::OpenOptions::new().append(true).open(archive.folder.path("live.log")).unwrap();
        while !converting.is_finished() || compacting.iter().any(|it| !it.is_finished()) {
            std::io::Write::write_all(
                &mut log,
                lines.by_ref().take(3).collect::<String>().as_bytes(),
            )
            .unwrap();
            assert_eq!(kinds_and_paths(&archive.verify(&[])["findings"]), [""; 0]);
            let read = archive.read();
            assert!(
                read.is_sorted_by(|a, b| a < b) && before.iter().all(|it| read.contains(it)),
                "{read:?}"
            );
            before = read;
        }
        std::io::Write::write_all(&mut log, lines.collect::<String>().as_bytes()).unwrap();
    });
    archive.wait_until_read(0..archive.written);
    running.terminate().exits(0);
    archive.assert_whole();
}

#[test]
fn names_in_a_dataset_cannot_command_the_terminal() {
    let archive = Archive::with_runs(1);
    archive.folder.write("out/date=2026-03-01/\x1b[2Ja\nOK: no findings.parquet", "");
    let text = archive.run(&["dataset", "verify", "out"], &[]).exits(1).text();
    assert!(!text.contains('\x1b') && !text.contains("\nOK"), "{text}");
}
