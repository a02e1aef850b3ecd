//! Running `convert` into a dataset again adds what is missing, and nothing else.

use super::crashes::assert_manifest_lists_the_files;
use super::{assert_holds, convert, gzip};
use crate::support::running::Running;
use crate::support::{Folder, numbered, run_command};

#[test]
fn a_file_that_has_grown_and_been_gzipped_is_resumed() {
    let folder = Folder::new();
    folder.write("logs/audit.log", numbered(0..1000));
    convert(&folder, &[]).exits(0);
    convert(&folder, &[]).exits(0).says("1 input was in the dataset already");
    folder.write("logs/audit-2026-03-01T12-00-00.000.log.gz", gzip(numbered(0..1500)));
    folder.write("logs/audit.log", numbered(1500..1600));
    convert(&folder, &[]).exits(0).says("kept 600");
    assert_holds(&folder, 0..1600);
}

#[test]
fn a_last_line_is_converted_once_however_much_of_it_was_there() {
    let text = numbered(0..3);
    for (missing, code) in [(1, 0), (2, 1), (200, 1)] {
        let folder = Folder::new();
        folder.write("logs/audit.log", &text[..text.len() - missing]);
        convert(&folder, &[]).exits(code);
        folder.write("logs/audit.log", numbered(0..5));
        convert(&folder, &[]).exits(0);
        assert_holds(&folder, 0..5);
    }
}

#[test]
fn a_copy_adds_nothing_and_a_file_that_only_starts_alike_is_not_skipped() {
    let folder = Folder::new();
    folder.write("logs/a.log", numbered(0..10));
    folder.write("logs/b.log.gz", gzip(numbered(0..12)));
    folder.write("logs/c.log", numbered([0].into_iter().chain(12..30)));
    convert(&folder, &["--threads", "1"]).exits(0).says("1 stored already");
    folder.write("logs/d.log", folder.read("logs/c.log"));
    convert(&folder, &[]).exits(0).says("kept 0");
    assert_holds(&folder, 0..30);
}

#[test]
fn documents_are_told_apart_by_their_events() {
    let pretty = |numbers| {
        format!("{:#}", serde_json::json!(crate::support::events(numbered(numbers).as_bytes())))
    };
    let folder = Folder::new();
    folder.write("logs/a.json", pretty(0..3));
    convert(&folder, &[]).exits(0);
    folder.write("logs/a.json", pretty(0..4));
    folder.write("logs/b.json", pretty(4..6));
    convert(&folder, &[]).exits(0);
    assert_holds(&folder, 0..6);
}

#[test]
fn other_settings_for_a_recorded_input_are_an_error() {
    let folder = Folder::new();
    folder.write("logs/audit.log", numbered(0..3));
    convert(&folder, &["--verb", "get,list"]).exits(0);
    convert(&folder, &["--verb", "list", "--verb", "get"]).exits(0);
    for other in [
        &["--verb", "get"][..],
        &["--verb", "get,list", "--no-redact"],
        &["--verb", "get,list", "--policy", "builtin:metadata"],
    ] {
        convert(&folder, other).exits(2).says("another policy");
    }
    assert_holds(&folder, 0..3);
}

#[test]
#[cfg(debug_assertions)]
fn an_abort_at_any_step_is_made_good_by_the_next_run() {
    for step in
        ["file-written", "files-staged", "record-saved", "manifest-published", "file-published"]
    {
        let folder = Folder::new();
        folder.write("logs/a.log", numbered(0..1500));
        folder.write("logs/b.log.gz", gzip(numbered(1500..3000)));
        let arguments = ["convert", "logs", "-o", "out", "--max-file-size", "8KiB"];
        for count in [2, 1] {
            let mut aborting = folder.command(&arguments);
            run_command(aborting.env("AUDIT_PROC_ABORT_AT", format!("{step}:{count}")), b"")
                .exits(99);
        }
        folder.run(&arguments).exits(0);
        assert_holds(&folder, 0..3000);
        assert_manifest_lists_the_files(&folder.path("out"));
        assert_eq!(std::fs::read_dir(folder.path("out/_staging")).unwrap().count(), 0);
    }
}

#[test]
fn shards_side_by_side_share_the_files_out() {
    let folder = Folder::new();
    for file in 0..20 {
        folder.write(&format!("logs/{file}/audit.log"), numbered(file * 50..(file + 1) * 50));
    }
    let start = |shard| {
        Running::start(&mut folder.command(&["convert", "logs", "-o", "out", "--shard", shard]))
    };
    for shard in ["0/3", "1/3", "2/3"].map(start) {
        let said = shard.wait().exits(0).stderr;
        assert!(!said.contains("kept 0,") && !said.contains("kept 1000,"), "{said}");
    }
    assert_holds(&folder, 0..1000);
}

#[test]
fn runs_that_race_for_one_input_store_it_once() {
    let folder = Folder::new();
    folder.write("logs/audit.log", numbered(0..3000));
    let start = |_| Running::start(&mut folder.command(&["convert", "logs", "-o", "out"]));
    for run in [(); 3].map(start).map(Running::wait) {
        assert!(run.code == Some(0) || run.stderr.contains("another `convert`"), "{}", run.stderr);
    }
    assert_holds(&folder, 0..3000);
}

#[test]
fn a_damaged_or_newer_record_is_refused() {
    let folder = Folder::new();
    folder.write("logs/audit.log", numbered(0..3));
    folder.write("out/_converted/0000000001.json", "{");
    convert(&folder, &[]).exits(2).says("0000000001.json").says("Restore it");
    folder.write("out/_converted/0000000001.json", r#"{"format":3}"#);
    convert(&folder, &[]).exits(2).says("use a newer one");
    assert_holds(&folder, []);
}
