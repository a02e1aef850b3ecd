//! What earlier runs and releases have recorded: it is honoured, but not read without need.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::identity::BANNER;
use super::{assert_holds, convert, files_below, gzip, record_count};
use crate::support::dataset::column;
use crate::support::{Folder, event, numbered};

/// A dataset `out` as a release left it, and the `logs` it was converted from.
fn fixture(name: &str) -> Folder {
    let folder = Folder::new();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/formats").join(name);
    for file in files_below(&root) {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap();
        folder.write(name, std::fs::read(&file).unwrap());
    }
    let log = std::fs::File::open(folder.path("logs/audit.log")).unwrap();
    log.set_modified(UNIX_EPOCH + Duration::from_secs(1_772_366_400)).unwrap();
    folder
}

fn append(folder: &Folder, text: &str) {
    folder.write("logs/audit.log", [&folder.read("logs/audit.log"), text.as_bytes()].concat());
}

fn contents(folder: &Folder) -> BTreeMap<PathBuf, Vec<u8>> {
    let with_bytes = |file: PathBuf| (file.clone(), std::fs::read(file).unwrap());
    files_below(&folder.path("out")).into_iter().map(with_bytes).collect()
}

fn record(number: u64) -> String {
    format!("out/_converted/{number:010}.json")
}

#[test]
fn a_dataset_of_each_format_goes_on_where_it_stopped() {
    for name in ["converted-1/finished", "converted-2"] {
        let folder = fixture(name);
        let before = contents(&folder);
        convert(&folder, &[]).exits(0).says("read 0 events (0 B)");
        convert(&folder, &["--verb=get"]).exits(2).says("another policy");
        assert!(contents(&folder) == before);
        for end in [12, 14] {
            append(&folder, &numbered(end - 2..end));
            let said = convert(&folder, &[]).exits(0).says("kept 2,").stderr;
            assert_eq!(said.contains("begun without redaction"), end == 12, "{said}");
        }
        assert_holds(&folder, 0..14);
        convert(&fixture(name), &["--cluster", "other"]).exits(2).says("use the same --cluster");
    }
}

#[test]
fn a_dataset_that_was_begun_with_redaction_does_not_say_otherwise() {
    let folder = fixture("converted-2-redacted");
    append(&folder, &numbered([10]));
    let said = convert(&folder, &[]).exits(0).says("kept 1,").stderr;
    assert!(!said.contains("without redaction"), "{said}");
    convert(&folder, &["--no-redact"]).exits(2).says("other redaction");
}

#[test]
fn a_dataset_that_was_begun_without_redaction_can_go_either_way() {
    let folder = Folder::new();
    let secret = |number| {
        let changes = json!({"level": "Request", "verb": "update",
            "objectRef": {"resource": "secrets", "name": "db", "apiVersion": "v1"},
            "requestObject": {"kind": "Secret", "data": {"password": "aHVudGVyMg=="}}});
        format!("{}\n", event(number, changes))
    };
    folder.write("logs/audit.log", "");
    for (number, flag) in (0..).zip(["--no-redact", "--threads=1", "--no-redact"]) {
        append(&folder, &secret(number));
        let said = convert(&folder, &[flag]).exits(0).stderr;
        assert_eq!(said.contains("begun without redaction"), number == 1, "{said}");
    }
    let bodies = column(&folder.path("out"), "request_object");
    let is_whole = Vec::from_iter(bodies.iter().map(|body| body.contains("aHVudGVyMg==")));
    assert_eq!(is_whole, [true, false, true]);
}

#[test]
fn a_log_that_the_last_release_has_followed_adds_only_what_came_later() {
    let folder = fixture("followed-1");
    append(&folder, &numbered([10]));
    convert(&folder, &[]).exits(0).says("kept 1,").says("10 stored already");
    assert_holds(&folder, 0..11);
    folder.run(&["dataset", "verify", "out"]).exits(0);
}

#[test]
fn format_1_resumes_a_log_with_a_banner_and_skips_nothing_of_another() {
    let folder = fixture("converted-1/banner");
    let line = |number| numbered([number]).replacen('{', "{\"kind\":\"Event\",", 1);
    folder.write("logs/other.log", format!("{BANNER}{}", (11..30).map(line).collect::<String>()));
    append(&folder, &numbered([10])[1..]);
    convert(&folder, &[]).exits(0);
    assert_holds(&folder, 0..30);
}

#[test]
fn files_that_a_killed_run_of_format_1_left_staged_are_published_or_missed() {
    let folder = fixture("converted-1/killed");
    convert(&folder, &[]).exits(0).says("kept 0");
    assert_holds(&folder, 0..10);

    let folder = fixture("converted-1/killed");
    let mut staged = files_below(&folder.path("out/_staging"));
    staged.retain(|file| file.extension().is_some());
    std::fs::remove_file(&staged[0]).unwrap();
    for _ in 0..2 {
        convert(&folder, &[]).exits(2).says("date=2026-03-02").says("is missing");
    }
}

#[test]
fn a_run_that_adds_nothing_writes_nothing() {
    let folder = Folder::new();
    folder.write("logs/audit.log", numbered(0..3));
    convert(&folder, &[]).exits(0);
    let before = contents(&folder);
    folder.write("logs/copy.log.gz", gzip(numbered(0..3)));
    folder.write("logs/empty.log", "");
    convert(&folder, &[]).exits(0).says("2 inputs were in the dataset already");
    assert!(contents(&folder) == before);
}

/// A record that is read although it is damaged stops the run.
#[test]
fn records_of_other_inputs_are_read_at_most_once() {
    let folder = fixture("converted-1/finished");
    for number in 3..700 {
        let position = json!({"name": "old.log", "settings": "", "records": 1, "last_length": 0,
            "last_hash": "", "whole": null});
        let id = &blake3::hash(record(number).as_bytes()).to_hex()[..32];
        let old = json!({"format": 1, "run": "convert-0", "files": [], "inputs": {id: position}});
        folder.write(&record(number), old.to_string());
    }
    convert(&folder, &[]).exits(0).says("kept 0");
    for number in 3..700 {
        folder.write(&record(number), "damaged");
    }
    for number in 10..13 {
        folder.write("new.log", numbered([number]));
        folder.run(&["convert", "new.log", "-o", "out"]).exits(0);
        folder.write(&record(690 + number), "damaged");
    }
    append(&folder, &numbered([13]));
    convert(&folder, &[]).exits(0);
    assert_holds(&folder, 0..14);
    assert_eq!(files_below(&folder.path("out/_converted/roots")).len(), 1);
}

#[test]
fn an_expired_record_of_format_1_stops_no_run() {
    let folder = fixture("converted-1/finished");
    std::fs::remove_file(folder.path(&record(1))).unwrap();
    append(&folder, &numbered([10]));
    convert(&folder, &[]).exits(0);
    assert_holds(&folder, 0..11);
    assert!(folder.path(&record(3)).exists());
}

#[test]
fn an_input_whose_record_has_expired_is_read_again_and_adds_nothing() {
    let folder = Folder::new();
    for number in 0..3 {
        folder.write(&format!("logs/{number}.log"), numbered([number]));
        convert(&folder, &[]).exits(0);
    }
    std::fs::remove_file(folder.path(&record(1))).unwrap();
    convert(&folder, &[]).exits(0).says("1 stored already");
    assert_holds(&folder, 0..3);
}

#[test]
fn an_index_that_is_gone_or_damaged_is_built_again() {
    let damage: [fn(&Path); 2] =
        [|file| std::fs::remove_file(file).unwrap(), |file| std::fs::write(file, "{}").unwrap()];
    for (part, damage) in [("roots", damage[0]), ("index", damage[0]), ("index", damage[1])] {
        let folder = fixture("converted-2");
        for file in files_below(&folder.path(&format!("out/_converted/{part}"))) {
            damage(&file);
        }
        convert(&folder, &[]).exits(0).says("kept 0");
        assert_eq!(record_count(&folder), 2);
        folder.write(&record(1), "is no longer read");
        convert(&folder, &[]).exits(0).says("kept 0");
    }
}
