//! `dataset prune` and `dataset seal`.

use std::fs;

use serde_json::json;

use super::{Archive, SIGN, kinds, kinds_and_paths};
use crate::support::{Output, event, numbered};

fn prune(archive: &Archive, more: &[&str]) -> Output {
    archive.run(&["dataset", "prune", "out", "--sign-key=own.key"], more)
}

fn seal(archive: &Archive) -> Output {
    archive.run(&["dataset", "seal", "out"], &SIGN)
}

#[test]
fn whole_days_go_and_verify_tells_that_from_a_deletion() {
    let archive = Archive::with_runs(2);
    let dry = prune(&archive, &["--before=2026-03-03", "--dry-run"]).exits(0).text();
    assert_eq!(dry.matches("would remove 2 files with 4 listed events").count(), 2, "{dry}");
    archive.assert_whole();

    prune(&archive, &["--before=2026-03-03"]).exits(0);
    assert!(!archive.path("date=2026-03-01").exists());
    assert_eq!(archive.read(), [2, 5, 8, 11]);
    assert_eq!(archive.assert_sound()["pruned_days"], json!(["2026-03-01", "2026-03-02"]));
    prune(&archive, &["--before=2026-03-03"]).exits(0).says("nothing to remove");
    archive.run(&["convert", "0.log", "-o", "out"], &SIGN).exits(0).says("kept 0");
}

#[test]
fn keep_counts_from_now_and_events_without_a_time_stay_as_long_as_their_file_is_young() {
    let archive = Archive::new();
    let at = |number, days: i64| {
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days);
        event(number, json!({"stageTimestamp": format!("{time:.6}")}))
    };
    let undated = event(3, json!({"stageTimestamp": null, "requestReceivedTimestamp": null}));
    archive
        .folder
        .write("a.log", format!("{}\n{}\n{}\n{undated}\n", at(0, 92), at(1, 89), at(2, 0)));
    archive.run(&["convert", "a.log", "-o", "out"], &SIGN).exits(0);
    prune(&archive, &["--keep=90d"]).exits(0);
    assert_eq!(archive.read(), [1, 2, 3]);
    prune(&archive, &[]).exits(2).says("--keep");
}

#[test]
fn a_file_that_was_gone_before_it_expired_is_reported_and_stays_on_record() {
    let archive = Archive::with_runs(2);
    let key = archive.keys("date=").remove(0);
    fs::remove_file(archive.path(&key)).unwrap();
    prune(&archive, &["--before=2026-03-02"]).exits(1).says("gone before it expired");
    assert_eq!(kinds_and_paths(&archive.assert_sound()["notes"]), [format!("pruned {key}")]);
}

#[test]
fn keep_is_a_day_or_more() {
    let archive = Archive::with_runs(1);
    for keep in ["12m", "12M", "23h59m", "90s", "48:00:00", "12mo", "1y", "P12M", "0d"] {
        prune(&archive, &["--keep", keep]).exits(2).says("a day or more");
    }
    archive.assert_whole();
}

#[test]
fn a_file_that_was_changed_before_it_expired_is_reported_and_stays_on_record() {
    let archive = Archive::with_runs(2);
    let key = archive.keys("date=").remove(0);
    archive.flip_a_bit(&key, &mut fastrand::Rng::with_seed(1));
    prune(&archive, &["--before=2026-03-02"]).exits(1).says(&format!("changed: {key}"));
    assert!(!archive.path(&key).exists());
    assert_eq!(kinds_and_paths(&archive.assert_sound()["notes"]), [format!("pruned {key}")]);
}

#[test]
fn late_events_of_a_pruned_day_are_kept_until_the_next_prune() {
    let mut archive = Archive::with_runs(1);
    prune(&archive, &["--before=2026-03-02"]).exits(0);
    archive.convert(&SIGN);
    assert_eq!(archive.assert_sound()["events"], 10);
    prune(&archive, &["--before=2026-03-02"]).exits(0);
    assert_eq!(archive.assert_sound()["events"], 8);
}

#[test]
fn the_files_of_the_last_release_are_sealed_and_shown_as_that_and_can_then_be_compacted() {
    let archive = Archive::new();
    archive.folder.copy_fixture("converted-1/finished");
    let events = archive.read();
    assert_eq!(kinds(&archive.verify(&[])["findings"]), ["unlisted"; 2]);
    archive.compact(&[]).exits(1).says("left alone");

    assert!(seal(&archive).exits(0).text().contains("sealed 2 files with 10 events"));
    let report = archive.assert_sound();
    assert_eq!((kinds(&report["notes"]), &report["sealed_files"]), (vec!["sealed"], &json!(2)));
    seal(&archive).exits(0).says("nothing to seal");
    archive.compact(&[]).exits(0);
    assert_eq!((archive.keys("date=").len(), archive.read()), (1, events));
    archive.assert_sound();
}

#[test]
fn a_seal_takes_in_what_was_written_before_there_was_a_key() {
    let mut archive = Archive::new();
    archive.convert(&[]);
    archive.convert(&SIGN);
    assert_eq!(kinds(&archive.verify(&[])["findings"]), ["unsigned"]);
    assert!(seal(&archive).exits(0).text().contains("2 unsigned records"));
    archive.compact(&[]).exits(0);
    archive.assert_whole();
}

#[test]
fn a_seal_hides_no_change_and_takes_no_copy_and_no_misplaced_file() {
    let archive = Archive::with_runs(1);
    let files = archive.keys("date=");
    fs::copy(archive.path(&files[0]), archive.path("date=2026-03-01/copy.parquet")).unwrap();
    archive.folder.write("out/date=2026-03-01/text.parquet", "text");
    archive.folder.write("a.log", numbered(100..102));
    archive.run(&["convert", "a.log", "-o", "a.parquet"], &[]).exits(0);
    fs::copy(archive.folder.path("a.parquet"), archive.path("date=2026-03-02/a.parquet")).unwrap();
    fs::copy(archive.folder.path("a.parquet"), archive.path(&files[2])).unwrap();

    let before = archive.findings(&[]);
    seal(&archive).exits(1).says("is a copy of").says("events of another day");
    assert_eq!((before.len(), archive.findings(&[])), (4, before));
}
