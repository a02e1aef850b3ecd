//! Each event is stored once, and each file is in the manifest, whatever cuts a run short.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{assert_holds, convert, files_below};
use crate::support::dataset::parquet_files;
use crate::support::{Folder, event, lines, run_command};

const CONVERT: [&str; 4] = ["convert", "logs", "-o", "disk/out"];

/// Events 0 to 3 on two days, so that one commit has two files.
fn two_days() -> Folder {
    let folder = Folder::new();
    let line = |number| {
        let time = format!("2026-03-0{}T12:00:00Z", 1 + number / 2);
        format!("{}\n", event(number, json!({"stageTimestamp": time})))
    };
    folder.write("logs/audit.log", (0..4).map(line).collect::<String>());
    folder
}

fn manifest_records(dataset: &std::path::Path) -> Vec<Value> {
    let first_line = |file: PathBuf| {
        serde_json::from_slice(lines(&std::fs::read(file).unwrap()).next().unwrap()).unwrap()
    };
    files_below(&dataset.join("_manifest")).into_iter().map(first_line).collect()
}

#[track_caller]
pub fn assert_manifest_lists_the_files(dataset: &std::path::Path) {
    let mut listed = Vec::new();
    for record in manifest_records(dataset) {
        for file in record["added"].as_array().into_iter().flatten() {
            listed.push(dataset.join(file["path"].as_str().unwrap()));
        }
    }
    listed.sort();
    assert_eq!(listed, parquet_files(dataset));
}

fn abort_at(folder: &Folder, step: &str) {
    let mut aborting = folder.command(&["convert", "logs", "-o", "out"]);
    run_command(aborting.env("AUDIT_PROC_ABORT_AT", step), b"").exits(99);
}

#[test]
fn the_manifest_has_the_files_and_the_rejects_and_its_head_is_logged() {
    let folder = two_days();
    folder.write("logs/audit.log", [&folder.read("logs/audit.log")[..], b"broken\n"].concat());
    let said = convert(&folder, &[]).exits(1).stderr;
    assert_manifest_lists_the_files(&folder.path("out"));
    let records = manifest_records(&folder.path("out"));
    assert_eq!((&records[0]["rejects"], &records[1]["closes"]), (&json!(1), &json!(true)));
    let head = format!("manifest-head={}:2:", records[1]["writer"].as_str().unwrap());
    assert!(said.contains(&head), "{said}");
}

#[test]
fn a_signing_key_is_checked_first_and_refused_for_one_file() {
    let folder = two_days();
    convert(&folder, &["--sign-key", "absent.pem"]).exits(2).says("absent.pem");
    folder
        .run(&["convert", "logs", "-o", "out.parquet", "--sign-key", "absent.pem"])
        .exits(2)
        .says("one .parquet file has none");
    assert!(!folder.path("out").exists() && !folder.path("out.parquet").exists());
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn a_committed_file_that_is_neither_staged_nor_published_is_an_error() {
    let folder = two_days();
    abort_at(&folder, "record-saved");
    std::fs::remove_dir_all(folder.path("out/_staging")).unwrap();
    for _ in 0..2 {
        convert(&folder, &[]).exits(2).says("is missing").says("0000000001.json");
    }
    std::fs::remove_file(folder.path("out/_converted/0000000001.json")).unwrap();
    convert(&folder, &[]).exits(0);
    assert_holds(&folder, 0..4);
}

#[test]
fn a_day_that_is_removed_after_its_run_has_ended_is_not_missed() {
    let folder = two_days();
    convert(&folder, &[]).exits(0);
    std::fs::remove_dir_all(folder.path("out/date=2026-03-01")).unwrap();
    convert(&folder, &[]).exits(0);
    assert_holds(&folder, 2..4);
}

#[cfg(target_os = "linux")]
mod power {
    use super::*;
    use crate::support::dataset::numbers;
    use crate::support::power_loss::{Disk, Fault, Loss};

    fn with_disk() -> (Folder, Disk) {
        let folder = two_days();
        std::fs::create_dir(folder.path("disk")).unwrap();
        let disk = Disk::new(&folder.path("disk"));
        (folder, disk)
    }

    /// Runs to the end, cuts the power, and returns the events that are left.
    fn finish(folder: &Folder, disk: &Disk) -> Vec<u64> {
        run_command(disk.attach(&mut folder.command(&CONVERT)), b"").exits(0);
        disk.lose_power(Loss::NamesAndData);
        numbers(&folder.path("disk/out"))
    }

    /// `None` is a kill, after which the next run must not rely on what was left unsynced.
    #[test]
    fn a_kill_or_a_power_loss_before_any_sync_leaves_each_event_once() {
        for loss in [Some(Loss::NamesAndData), Some(Loss::Data), None] {
            for count in 1.. {
                let (folder, disk) = with_disk();
                let mut command = folder.command(&CONVERT);
                let code = run_command(disk.attach_until_sync(&mut command, count), b"").code;
                loss.into_iter().for_each(|loss| disk.lose_power(loss));
                assert_eq!(finish(&folder, &disk), [0, 1, 2, 3], "{loss:?} at sync {count}");
                assert_manifest_lists_the_files(&folder.path("disk/out"));
                folder.run(&CONVERT).exits(0).says("kept 0");
                if code != Some(99) {
                    assert!(code == Some(0) && count > 10, "{code:?} at sync {count}");
                    break;
                }
            }
        }
    }

    #[test]
    fn a_full_or_failing_disk_fails_the_run_and_the_next_one_makes_it_good() {
        let faults = [
            (Fault::Full, ".part"),
            (Fault::Full, ".draft"),
            (Fault::SyncFails, "_converted"),
            (Fault::SyncFails, "_manifest"),
            (Fault::SyncFails, "date="),
        ];
        for (fault, part) in faults {
            let (folder, disk) = with_disk();
            disk.inject(fault, part);
            run_command(disk.attach(&mut folder.command(&CONVERT)), b"").exits(2);
            disk.heal();
            assert_eq!(finish(&folder, &disk), [0, 1, 2, 3], "{fault:?} in {part}");
            assert_manifest_lists_the_files(&folder.path("disk/out"));
        }
    }

    #[test]
    fn these_tests_notice_a_missing_sync() {
        let (folder, disk) = with_disk();
        disk.inject(Fault::SyncIgnored, "date=");
        assert_eq!(finish(&folder, &disk), [0; 0]);
    }
}
