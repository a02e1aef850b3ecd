//! A tar or a zip of a dataset reads as its folder does.

use std::fs;

use super::missing_files::{files_of_day, name_of, three_days};
use super::{files_below, gzip};
use crate::support::archives::{Files, tar, zip};
use crate::support::{Folder, Output, run_command};

/// What `filter` makes of `out` in each kind of archive, named and piped, in both orders of its
/// members, and with and without a folder around them.
fn read_archives(folder: &Folder, more: &[&str]) -> Vec<Output> {
    let mut outputs = Vec::new();
    for (root, is_reversed) in [("", false), ("out", true)] {
        let member = |file: std::path::PathBuf| {
            let name = file.strip_prefix(folder.path(root)).unwrap().display().to_string();
            (name, fs::read(file).unwrap())
        };
        let mut files: Files = files_below(&folder.path("out")).into_iter().map(member).collect();
        if is_reversed {
            files.reverse();
        }
        let nested = zip(&vec![("inner.tar".to_owned(), tar(&files))]);
        for (name, bytes) in [
            ("a.tar", tar(&files)),
            ("a.tar.gz", gzip(tar(&files))),
            ("a.zip", zip(&files)),
            ("nested.zip", nested),
        ] {
            folder.write(name, &bytes);
            outputs.push(folder.run(&[&["filter", name], more].concat()));
            outputs.push(run_command(&mut folder.command(&[&["filter"], more].concat()), &bytes));
        }
    }
    outputs
}

#[track_caller]
fn assert_archives_give(folder: &Folder, more: &[&str], events: usize) {
    let expected = folder.run(&[&["filter", "out"], more].concat()).exits(0);
    assert_eq!(expected.events().len(), events);
    for output in read_archives(folder, more) {
        assert!(!output.stderr.contains("warning"), "{}", output.stderr);
        assert_eq!(output.exits(0).text(), expected.text());
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn work_that_was_cut_short_reads_as_in_the_folder() {
    let compact = &["dataset", "compact", "out"][..];
    let prune = &["dataset", "prune", "out", "--before=2026-03-02"][..];
    let convert = &["convert", "new.log", "-o", "out"][..];
    for (command, step) in [
        (compact, "compact-recorded"),
        (compact, "compact-file-published"),
        (prune, "prune-recorded"),
        (convert, "manifest-published"),
    ] {
        let folder = three_days();
        folder.write("new.log", super::missing_files::on_day(1, 6));
        folder.write("out/_state/spool.log", super::missing_files::on_day(1, 7));
        run_command(folder.command(command).env("AUDIT_PROC_ABORT_AT", step), b"").exits(99);
        assert_archives_give(&folder, &[], 6);
    }
}

#[test]
fn a_file_or_a_day_that_is_gone_is_named() {
    let folder = three_days();
    let gone = [files_of_day(&folder, 1).remove(0), files_of_day(&folder, 2).remove(1)];
    fs::remove_file(&gone[0]).unwrap();
    fs::remove_dir_all(folder.path("out/date=2026-03-02")).unwrap();
    for output in read_archives(&folder, &[]) {
        let output = output.exits(1).says(name_of(&gone[0])).says(name_of(&gone[1]));
        assert_eq!(output.events().len(), 3);
    }
    assert_archives_give(&folder, &["--since=2026-03-03"], 2);
}
