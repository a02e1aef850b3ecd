//! Every reader of a dataset names the files that its manifest lists and that are gone.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::files_below;
use crate::support::dataset::parquet_files;
use crate::support::running::Running;
use crate::support::{Folder, Output, event, run_command, wait_until};

/// The event with this number, on this day of March.
pub fn on_day(day: u64, number: u64) -> String {
    let time = format!("2026-03-{day:02}T12:00:00.{number:06}Z");
    format!("{}\n", event(number, json!({"stageTimestamp": time})))
}

/// The dataset `out`, in which each of two runs has given each of three days a file of one event.
pub fn three_days() -> Folder {
    let folder = Folder::new();
    for run in 0..2 {
        folder
            .write("in.log", (0..3).map(|day| on_day(day + 1, 3 * run + day)).collect::<String>());
        folder.run(&["convert", "in.log", "-o", "out"]).exits(0);
    }
    folder
}

pub fn files_of_day(folder: &Folder, day: u64) -> Vec<PathBuf> {
    parquet_files(&folder.path(&format!("out/date=2026-03-{day:02}")))
}

pub fn name_of(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

#[track_caller]
fn assert_quiet(output: Output, events: usize) {
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    assert_eq!(output.exits(0).events().len(), events);
}

#[test]
fn every_reader_names_a_file_that_is_gone() {
    let folder = three_days();
    let gone = files_of_day(&folder, 2).remove(0);
    fs::remove_file(&gone).unwrap();
    let readers: [&[&str]; 10] = [
        &["filter"],
        &["count", "--by", "verb"],
        &["report"],
        &["detect"],
        &["history", "pods/web", "-n", "shop"],
        &["rbac", "--user", "alice"],
        &["policy", "replay", "--policy=builtin:default"],
        &["policy", "explain", "--policy=builtin:default"],
        &["convert", "-o", "copy"],
        &["convert", "-o", "copy.parquet", "--force"],
    ];
    for reader in readers {
        for input in ["out", "out/date=2026-03-02"] {
            folder.run(&[reader, &[input]].concat()).exits(1).says(name_of(&gone));
        }
    }
    assert_eq!(folder.run(&["filter", "out"]).events().len(), 5);
    assert_quiet(folder.run(&["filter", "out", "--since", "2026-03-03"]), 2);
    assert_quiet(folder.run(&["filter", "out/date=2026-03-01"]), 2);
}

#[test]
fn a_day_that_is_gone_whole_is_named_file_by_file_even_if_it_was_compacted() {
    for is_compacted in [false, true] {
        let folder = three_days();
        if is_compacted {
            folder.run(&["dataset", "compact", "out"]).exits(0);
            assert_quiet(folder.run(&["filter", "out"]), 6);
        }
        let gone = files_of_day(&folder, 2);
        fs::remove_dir_all(folder.path("out/date=2026-03-02")).unwrap();
        for input in
            [&["out"][..], &["out", "--since=2026-03-02"], &["out/date=2026-03-02"], &["."]]
        {
            let said = folder.run(&[&["filter"], input].concat()).exits(1).stderr;
            assert!(gone.iter().all(|file| said.contains(name_of(file))), "{said}");
            assert_eq!(said.matches("is not there").count(), gone.len(), "{said}");
        }
        folder.run(&["filter", "out/date=2026-03-09"]).exits(2).says("cannot read");
        folder.run(&["dataset", "prune", "out", "--before", "2026-03-03"]).exits(1);
        assert_quiet(folder.run(&["filter", "out"]), 2);
    }
}

#[test]
fn a_file_of_tail_is_missed_while_it_runs() {
    let folder = Folder::new();
    folder.write("audit.log", on_day(1, 0));
    let arguments =
        ["tail", "audit.log", "-o", "out", "--state-dir=state", "--flush-interval=20ms"];
    let tail = Running::start(&mut folder.command(&arguments));
    wait_until("the file is published", || !files_of_day(&folder, 1).is_empty());
    let gone = files_of_day(&folder, 1).remove(0);
    fs::remove_file(&gone).unwrap();
    folder.run(&["filter", "out"]).exits(1).says(name_of(&gone));
    tail.terminate().exits(0);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn a_file_that_is_still_staged_is_not_missed_until_that_copy_is_gone_too() {
    let folder = three_days();
    folder.write("in.log", on_day(4, 6));
    let mut convert = folder.command(&["convert", "in.log", "-o", "out"]);
    run_command(convert.env("AUDIT_PROC_ABORT_AT", "manifest-published"), b"").exits(99);
    assert_quiet(folder.run(&["filter", "out"]), 6);
    fs::remove_dir_all(folder.path("out/_staging")).unwrap();
    folder.run(&["filter", "out"]).exits(1).says("date=2026-03-04/");
}

#[test]
fn a_search_touches_no_record_of_a_whole_day_and_nothing_of_other_days() {
    let folder = three_days();
    folder.run(&["dataset", "compact", "out", "--until", "2026-03-01T23:00:00Z"]).exits(0);
    for path in fs::read_dir(folder.path("out/_manifest")).unwrap().map(|it| it.unwrap().path()) {
        if !path.ends_with("days") {
            files_below(&path).iter().for_each(|record| make_unreadable(record));
        }
    }
    make_unreadable(&folder.path("out/_by_day/2026-03-01"));
    make_unreadable(&folder.path("out/_manifest/days/2026-03-01"));
    assert_quiet(folder.run(&["filter", "out", "--since", "2026-03-02"]), 4);
    fs::remove_file(files_of_day(&folder, 2).remove(0)).unwrap();
    folder.run(&["filter", "out", "--since", "2026-03-02"]).exits(1).says("symbolic links");
}

/// Puts a link to itself in its place, which not even root can follow.
fn make_unreadable(path: &Path) {
    fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).unwrap();
    std::os::unix::fs::symlink(path, path).unwrap();
}

#[test]
fn a_dataset_from_before_the_index_is_checked_and_its_next_writer_completes_the_index() {
    for is_written_to in [false, true] {
        let folder = Folder::new();
        folder.copy_fixture("converted-2");
        if is_written_to {
            folder.write("in.log", on_day(5, 50));
            folder.run(&["convert", "in.log", "-o", "out"]).exits(0);
        }
        assert_eq!(folder.path("out/_by_day/complete").exists(), is_written_to);
        assert_quiet(folder.run(&["filter", "out", "--until=2026-03-03"]), 10);
        let gone = files_of_day(&folder, 1);
        fs::remove_dir_all(folder.path("out/date=2026-03-01")).unwrap();
        for period in ["--until=2026-03-03", "--verb=get"] {
            let said = folder.run(&["filter", "out", period]).exits(1);
            said.says(name_of(&gone[0])).says(name_of(&gone[1]));
        }
    }
}

#[test]
fn without_the_index_a_search_reads_the_records_that_were_stored_around_its_days() {
    let folder = three_days();
    fs::remove_dir_all(folder.path("out/_by_day")).unwrap();
    for number in 1..400 {
        let name = format!("out/_manifest/old/{number:010}-0.jsonl");
        folder.write(&name, "{}");
        fs::File::open(folder.path(&name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    let gone = files_of_day(&folder, 3).remove(0);
    fs::remove_file(&gone).unwrap();
    let search = folder.run(&["filter", "out", "--since=2026-03-03"]);
    search.exits(1).says(name_of(&gone)).says("only 260 records");
}

#[test]
fn the_index_of_format_1_is_read() {
    let folder = Folder::new();
    folder.copy_fixture("by-day-1");
    assert_quiet(folder.run(&["filter", "out"]), 2);
    let gone = files_of_day(&folder, 1).remove(0);
    fs::remove_file(&gone).unwrap();
    folder.run(&["filter", "out"]).exits(1).says(name_of(&gone));
}
