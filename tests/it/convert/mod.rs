//! `convert`, and Parquet as input.

mod again;
mod archived_datasets;
mod crashes;
mod held_events;
mod history;
mod identity;
mod integrity;
mod missing_files;
mod parquet_input;
mod parquet_search;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::support::dataset::{column, numbers, parquet_files};
use crate::support::running::Running;
use crate::support::{Folder, Output, event, numbered, run_command, wait_until};

fn convert(folder: &Folder, more: &[&str]) -> Output {
    folder.run(&[&["convert", "logs", "-o", "out"], more].concat())
}

#[track_caller]
fn assert_holds(folder: &Folder, expected: impl IntoIterator<Item = u64>) {
    assert!(numbers(&folder.path("out")) == expected.into_iter().collect::<Vec<_>>());
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.map(walkdir::DirEntry::into_path).filter(|path| path.is_file()).collect()
}

fn record_count(folder: &Folder) -> usize {
    let files = files_below(&folder.path("out/_converted"));
    files.iter().filter(|file| file.extension().is_some()).count()
}

/// The files under a folder that hold rows, finished or not.
fn leftovers(folder: &Folder) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder.path("")).into_iter().flatten();
    let names = entries.map(|entry| entry.file_name().display().to_string());
    names.filter(|name| name.ends_with(".parquet") || name.ends_with(".part")).collect()
}

#[test]
fn a_dataset_is_split_by_the_utc_day() {
    let times = [
        json!({"stageTimestamp": "2026-03-01T23:59:59.999999Z"}),
        json!({"stageTimestamp": "2026-03-01T23:30:00-01:00"}),
        json!({"stageTimestamp": null, "requestReceivedTimestamp": "2025-01-01T00:00:00.000000Z"}),
        json!({"stageTimestamp": "soon", "requestReceivedTimestamp": 7}),
        json!({"stageTimestamp": "2026-03-01T00:00:00.000000Z"}),
    ];
    let folder = Folder::new();
    folder.write(
        "in.log",
        (0..).zip(times).map(|(n, times)| format!("{}\n", event(n, times))).collect::<String>(),
    );
    folder.run(&["convert", "in.log", "-o", "out", "--cluster", "prod"]).exits(0).says("kept 5");

    let day = |date: &str| numbers(&folder.path(&format!("out/date={date}")));
    assert_eq!(day("2026-03-01"), [0, 4]);
    assert_eq!(
        (day("2026-03-02"), day("2025-01-01"), day("1970-01-01")),
        (vec![1], vec![2], vec![3])
    );
    assert_eq!(column(&folder.path("out"), "cluster"), ["prod"; 5]);
}

#[test]
fn output_is_private_unless_the_mode_is_widened() {
    let folder = Folder::new();
    folder.write("in.log", numbered(0..3));
    folder.run(&["convert", "in.log", "-o", "private"]).exits(0);
    folder.run(&["convert", "in.log", "-o", "shared", "--file-mode", "0664"]).exits(0);
    for (dataset, expected) in
        [("private", [0o600, 0o700, 0o700]), ("shared", [0o664, 0o775, 0o775])]
    {
        let file = parquet_files(&folder.path(dataset)).remove(0);
        let modes = file
            .ancestors()
            .take(3)
            .map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn one_file_is_only_replaced_with_force() {
    let folder = Folder::new();
    folder.write("empty.log", "");
    folder.write("in.log", numbered(0..3));
    folder.run(&["convert", "empty.log", "-o", "out.parquet"]).exits(0);
    folder.run(&["convert", "in.log", "-o", "out.parquet"]).exits(2).says("--force");
    assert_eq!(column(&folder.path("out.parquet"), "audit_id"), [""; 0]);
    folder.run(&["convert", "in.log", "-o", "out.parquet", "--force"]).exits(0);
    assert_eq!(numbers(&folder.path("out.parquet")), [0, 1, 2]);
}

#[test]
fn files_close_by_size_and_keep_the_order_of_the_input() {
    let folder = Folder::new();
    folder.write("in.log", numbered(0..6000));
    folder
        .run(&["convert", "in.log", "-o", "out", "--max-file-size", "32KiB", "--threads", "3"])
        .exits(0);
    let files = parquet_files(&folder.path("out"));
    assert!(files.len() > 2 && files.iter().all(|file| file.metadata().unwrap().len() <= 32 << 10));
    assert_eq!(
        column(&folder.path("out"), "audit_id"),
        (0..6000).map(|n| n.to_string()).collect::<Vec<_>>()
    );
}

#[test]
fn a_write_that_fails_leaves_no_file() {
    for output in ["out.parquet", "out"] {
        let folder = Folder::new();
        folder.write("in.log", crate::support::sample());
        let script = format!("ulimit -f 8; exec \"$0\" convert in.log -o {output}");
        let mut limited = Command::new("sh");
        limited.current_dir(folder.path("")).args([
            "-c",
            &script,
            env!("CARGO_BIN_EXE_audit-proc"),
        ]);
        run_command(&mut limited, b"").exits(2).says("cannot write");
        assert_eq!(leftovers(&folder), [""; 0]);
    }
}

#[test]
fn an_interrupted_run_leaves_no_unfinished_file() {
    let folder = Folder::new();
    let mut convert =
        Running::start(&mut folder.command(&["convert", "-o", "out", "--max-file-size", "512KiB"]));
    let mut next = 0;
    wait_until("a file has been started", || {
        convert.stdin().write_all(numbered(next..next + 500).as_bytes()).unwrap();
        next += 500;
        !leftovers(&folder).is_empty()
    });
    convert.terminate().exits(2).says("interrupted");
    assert_eq!(leftovers(&folder), [""; 0]);
}

#[test]
fn impossible_outputs_are_refused_with_the_cause() {
    let folder = Folder::new();
    folder.write("logs/in.log", numbered(0..3));
    folder.run(&["convert", "logs", "-o", "logs/../logs/out"]).exits(2).says("inside the input");
    folder.run(&["convert", "logs", "-o", "-"]).exits(2).says("stdout");
    folder.run(&["convert", "logs", "-o", "ftp://host/x"]).exits(2).says("s3://");
    folder.run(&["convert", "logs", "-o", "out", "--shard", "4/4"]).exits(2).says("from 0 to N-1");
    folder.run(&["convert", "logs", "-o", "out"]).exits(0);
    folder
        .run(&["convert", "out/date=2026-03-01", "-o", "out"])
        .exits(2)
        .says("part of the output");
}
