//! `dataset compact`, and readers that meet it.

use std::fs;

use super::{Archive, COMPACT, SIGN, kinds, line, read_numbers};
use crate::support::dataset::column;
use crate::support::{lines, probes};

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
    archive.folder.write("probes.log", probes());
    for cluster in ["--cluster=east", "--cluster=west"] {
        archive
            .run(&["convert", "probes.log", "-o", "out", cluster, "--no-redact"], &SIGN)
            .exits(0);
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

#[test]
fn dedupe_drops_only_rows_that_are_equal_in_every_column_and_records_how_many() {
    let archive = Archive::new();
    let other_user = line(0).replace("alice", "carol");
    for (name, text) in [("a.log", line(0) + &line(3)), ("b.log", line(3) + &line(0) + &other_user)]
    {
        archive.folder.write(name, text);
        archive.run(&["convert", name, "-o", "out"], &SIGN).exits(0);
    }
    archive.compact(&[]).exits(0);
    assert_eq!(archive.read(), [0, 0, 0, 3, 3]);
    assert!(archive.compact(&["--dedupe"]).exits(0).text().contains("dropped 2 duplicates"));
    assert_eq!(archive.read(), [0, 0, 3]);
    assert_eq!(archive.assert_sound()["duplicates_dropped"], 2);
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
fn convert_adds_nothing_again_after_a_compaction_and_warns_of_a_compacted_input() {
    let archive = Archive::with_runs(2);
    archive.run(&["convert", "out", "-o", "copy"], &[]).exits(0);
    archive.compact(&[]).exits(0);
    archive.run(&["convert", "0.log", "6.log", "-o", "out"], &SIGN).exits(0).says("kept 0");
    archive.assert_whole();
    archive.run(&["convert", "out", "-o", "copy"], &[]).exits(0);
}

#[test]
fn convert_warns_of_a_log_that_tail_has_stored_and_dedupe_makes_it_good() {
    let mut archive = Archive::new();
    let running = archive.tail(&[]);
    archive.commit_live();
    running.terminate().exits(0);
    let other = archive.new_log();
    let quiet = archive.run(&["convert", &other, "-o", "out"], &SIGN).exits(0);
    assert!(!quiet.stderr.contains("warning"), "{}", quiet.stderr);
    archive
        .run(&["convert", "live.log", "-o", "out"], &SIGN)
        .exits(0)
        .says("`tail` has already read live.log");
    archive.compact(&["--dedupe"]).exits(0);
    archive.assert_whole();
}
