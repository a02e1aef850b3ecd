//! Records and heads belong to one dataset, even where several share a key.

use std::fs;

use serde_json::json;

use super::{Archive, SIGN, TAIL, kinds};
use crate::support::running::Running;

const ID: &str = "_dataset/id.json";

/// Copies the files whose keys start with one of `starts`, and overwrites what is there.
fn copy_in(from: &Archive, to: &Archive, starts: &[&str]) {
    for key in starts.iter().flat_map(|start| from.keys(start)) {
        to.folder.write(&format!("out/{key}"), fs::read(from.path(&key)).unwrap());
    }
}

fn released() -> Archive {
    let mut archive = Archive::new();
    archive.folder.copy_fixture("manifest-1");
    archive.written = 12;
    archive
}

/// Converts a new log into `output`, and adds what that logs to the file `writer.log`.
fn convert_and_log(archive: &mut Archive, output: &str) {
    let log = archive.new_log();
    let said = archive.run(&["convert", &log, "-o", output], &SIGN).exits(0).stderr;
    let before = fs::read_to_string(archive.folder.path("writer.log")).unwrap_or_default();
    archive.folder.write("writer.log", before + &said);
}

fn replace(archive: &Archive, from: &str, to: &str) {
    fs::remove_dir_all(archive.folder.path(to)).ok();
    fs::rename(archive.folder.path(from), archive.folder.path(to)).unwrap();
}

#[test]
fn files_that_are_copied_in_with_their_records_are_named_and_nothing_vouches_for_them() {
    let (archive, other) = (Archive::with_runs(1), Archive::with_runs(1));
    copy_in(&other, &archive, &["_manifest/", "date="]);
    let findings = archive.findings(&[]);
    for key in other.keys("date=").iter().chain(&other.keys("_manifest/")[..1]) {
        assert!(findings.contains(&format!("foreign {key}")), "no {key} in {findings:#?}");
    }
    assert_eq!(archive.verify(&[])["events"], 6);
    for command in [&["compact"][..], &["seal"], &["prune", "--before=2026-04-01"]] {
        let command = [&["dataset"], command, &["out"]].concat();
        archive.run(&command, &SIGN).exits(2).says("another dataset");
    }
    assert_eq!(archive.findings(&[]), findings);
}

#[test]
fn a_copy_that_overwrites_or_removes_the_id_is_a_finding_too() {
    for is_removed in [false, true] {
        let (mut archive, other) = (Archive::with_runs(1), Archive::with_runs(1));
        copy_in(&other, &archive, &["_manifest/", "date=", "_dataset/"]);
        if is_removed {
            fs::remove_file(archive.path(ID)).unwrap();
        }
        assert!(kinds(&archive.verify(&[])["findings"]).contains(&"foreign"));
        archive.convert(&SIGN);
        assert!(kinds(&archive.verify(&[])["findings"]).contains(&"foreign"));
    }
}

#[test]
fn records_of_format_1_cannot_be_copied_into_a_dataset_that_began_in_format_2() {
    let (mut archive, old) = (Archive::with_runs(1), released());
    copy_in(&old, &archive, &["_manifest/", "date="]);
    let findings = archive.findings(&[]);
    assert!(findings.contains(&format!("foreign {}", old.keys("date=")[0])), "{findings:#?}");

    let mut identity = archive.record(ID);
    let chain_of = |key: &String| old.record(key)["writer"].clone();
    identity["inherited"] = old.keys("_manifest/").iter().map(chain_of).collect();
    archive.folder.write(&format!("out/{ID}"), identity.to_string());
    assert!(archive.findings(&[]).contains(&format!("bad-record {ID}")));

    fs::remove_file(archive.path(ID)).unwrap();
    archive.convert(&SIGN);
    archive.run(&["dataset", "seal", "out"], &SIGN);
    assert_eq!(archive.findings(&[]), findings);
}

#[test]
fn a_chain_of_format_1_that_comes_after_the_upgrade_needs_a_seal() {
    let (mut archive, late) = (released(), Archive::new());
    archive.convert(&SIGN);
    late.folder.copy_fixture("manifest-1-live");
    copy_in(&late, &archive, &["_manifest/", "date="]);
    assert!(kinds(&archive.verify(&[])["findings"]).contains(&"foreign"));
    archive.run(&["dataset", "seal", "out"], &SIGN).exits(0);
    assert!(kinds(&archive.assert_sound()["notes"]).contains(&"foreign"));
}

#[test]
fn a_lost_id_is_made_again_from_the_records() {
    for mut archive in [Archive::new(), released()] {
        archive.convert(&SIGN);
        let identity = fs::read(archive.path(ID)).unwrap();
        fs::remove_dir_all(archive.path("_dataset")).unwrap();
        assert_eq!(archive.findings(&[]), [format!("missing {ID}")]);
        archive.folder.write("new.log", crate::support::numbered([1000]));
        archive.run(&["convert", "new.log", "-o", "out"], &[]).exits(2).says("pass --sign-key");
        assert_eq!(fs::read(archive.path(ID)).unwrap(), identity);
        archive.assert_sound();
    }
}

#[test]
fn a_live_writer_signs_for_no_other_dataset_in_its_place_unless_it_is_told_to() {
    let (mut archive, other) = (Archive::new(), Archive::with_runs(1));
    archive.tail(&[]).terminate().exits(0);
    fs::remove_dir_all(archive.path("")).unwrap();
    copy_in(&other, &archive, &[""]);
    archive.written = 6;
    let refused = Running::start(&mut archive.folder.command(&TAIL)).wait().exits(2);
    let location = refused.stderr.split_once("--abandon ").unwrap().1.trim_end();
    let running = archive.tail(&["--abandon", location]);
    archive.commit_live();
    running.terminate().exits(0);
    archive.assert_whole();
}

#[test]
fn first_writers_that_start_at_once_agree_on_one_id() {
    for _ in 0..3 {
        let mut archive = Archive::new();
        let logs: Vec<_> = (0..6).map(|_| archive.new_log()).collect();
        let start = |log: &String| {
            Running::start(archive.folder.command(&["convert", log, "-o", "out"]).args(SIGN))
        };
        let started: Vec<_> = logs.iter().map(start).collect();
        started.into_iter().for_each(|running| drop(running.wait().exits(0)));
        archive.assert_whole();
    }
}

#[test]
fn heads_of_another_dataset_are_passed_over_and_kept_also_after_a_move() {
    let mut archive = Archive::new();
    convert_and_log(&mut archive, "first");
    convert_and_log(&mut archive, "second");
    replace(&archive, "first", "out");
    let report = archive.verify(&["--heads=writer.log", "--save-heads=heads"]);
    assert_eq!((&report["findings"], &report["heads_checked"]), (&json!([]), &json!(1)));

    let second = ["dataset", "verify", "second", "--heads=heads"];
    assert!(archive.run(&second, &[]).exits(0).text().contains("1 checked"));
    assert_eq!(archive.findings(&["--heads=heads"]), [""; 0]);
}

#[test]
fn a_dataset_that_is_swapped_for_another_never_passes() {
    let (archive, other) = (Archive::with_runs(1), Archive::with_runs(1));
    archive.verify(&["--save-heads=heads"]);
    other.folder.write("heads", archive.folder.read("heads"));
    fs::remove_dir_all(archive.path("")).unwrap();
    copy_in(&other, &archive, &[""]);
    for _ in 0..2 {
        let both = ["--heads=heads", "--save-heads=heads"];
        assert_eq!(kinds(&archive.verify(&both)["findings"]), ["writer-removed"]);
    }
    other.run(&["dataset", "verify", "out", "--heads=heads"], &[]).exits(2).says("no head is of");
}

#[test]
fn datasets_can_share_one_file_of_heads() {
    let mut archive = Archive::new();
    let both = ["--heads=heads", "--save-heads=heads"];
    for name in ["first", "out", "first"] {
        convert_and_log(&mut archive, name);
        archive.run(&["dataset", "verify", name], &both).exits(0);
    }
    fs::remove_file(archive.path(&archive.keys("_manifest/")[1])).unwrap();
    assert_eq!(kinds(&archive.verify(&both)["findings"]), ["rolled-back"]);
}

#[test]
fn a_log_with_the_heads_of_both_hides_neither_a_swap_nor_a_new_beginning() {
    for successor in ["second", "out"] {
        let mut archive = Archive::new();
        convert_and_log(&mut archive, "out");
        fs::remove_dir_all(archive.path("")).unwrap();
        convert_and_log(&mut archive, successor);
        fs::rename(archive.folder.path(successor), archive.folder.path("out")).unwrap();
        assert_eq!(kinds(&archive.verify(&["--heads=writer.log"])["findings"]), ["writer-removed"]);
    }
}
