//! Someone without the key changes a dataset, and those who have it go on as usual.

use std::fs;

use serde_json::{Value, json};

use super::{Archive, SIGN, TAIL, kinds, sha256};
use crate::support::running::Running;
use crate::support::{Output, wait_until};

const SEAL: [&str; 3] = ["dataset", "seal", "out"];

/// A `tail` that has made two commits, and has ended in order.
fn tailed() -> Archive {
    let mut archive = Archive::new();
    let running = archive.tail(&[]);
    (0..2).for_each(|_| archive.commit_live());
    running.terminate().exits(0);
    archive
}

fn restart(archive: &Archive, more: &[&str]) -> Output {
    let (before, running) = (archive.keys("_manifest/").len(), archive.tail(more));
    wait_until("it has added a record", || archive.keys("_manifest/").len() > before);
    running.terminate().exits(0)
}

/// The state's checksum is no secret.
fn edit_state(archive: &Archive, change: impl FnOnce(&mut Value)) {
    let mut state: Value =
        serde_json::from_slice(&archive.folder.read("state/state.json")).unwrap();
    change(&mut state["record"]);
    let checksum = crc32fast::hash(state["record"].to_string().as_bytes());
    state["checksum"] = format!("{checksum:08x}").into();
    archive.folder.write("state/state.json", state.to_string());
}

fn point_state_at(archive: &Archive, key: &str, keeps_signature: bool) {
    let record = archive.record(key);
    edit_state(archive, |state| {
        state["writer"] = record["writer"].clone();
        state["head"]["writer"] = record["writer"].clone();
        state["head"]["sequence"] = record["sequence"].clone();
        state["head"]["sha256"] = sha256(&fs::read(archive.path(key)).unwrap()).into();
        if !keeps_signature {
            state["head"]["state_signature"] = Value::Null;
        }
    });
}

fn run_all_with_the_key(archive: &mut Archive) -> Output {
    let restarted = restart(archive, &[]);
    archive.convert(&SIGN);
    archive.compact(&[]);
    archive.run(&["dataset", "prune", "out", "--before=2026-03-02"], &SIGN);
    restarted
}

#[test]
fn a_restart_does_not_vouch_for_a_chain_that_was_rewritten() {
    for (keeps_key, kind) in [(false, "unsigned"), (true, "bad-signature")] {
        let mut archive = tailed();
        archive.keys("date=").iter().for_each(|key| fs::remove_file(archive.path(key)).unwrap());
        let (mut previous, mut last) = (Value::Null, String::new());
        for key in archive.live_chain() {
            let mut record = archive.record(&key);
            (record["previous"], record["added"]) = (previous, json!([]));
            if !keeps_key {
                record["key"] = Value::Null;
            }
            fs::remove_file(archive.path(&key)).unwrap();
            last = archive.forge(&record, keeps_key.then_some("other"));
            previous = sha256(&fs::read(archive.path(&last)).unwrap()).into();
        }
        point_state_at(&archive, &last, false);
        run_all_with_the_key(&mut archive);
        assert!(kinds(&archive.verify(&[])["findings"]).contains(&kind), "{kind}");
    }
}

#[test]
fn a_restart_does_not_vouch_for_a_chain_that_was_cut_back() {
    for keeps_signature in [true, false] {
        let mut archive = tailed();
        let chain = archive.live_chain();
        for key in chain[1..].iter().chain(&archive.keys("date=")) {
            fs::remove_file(archive.path(key)).unwrap();
        }
        point_state_at(&archive, &chain[0], keeps_signature);
        run_all_with_the_key(&mut archive);
        assert_eq!(kinds(&archive.verify(&[])["findings"]), ["changed-state"]);
    }
}

#[test]
fn a_position_that_was_moved_without_the_key_is_a_finding_until_it_is_sealed() {
    let mut archive = tailed();
    archive.write_live(1);
    edit_state(&archive, |state| {
        let position = state["positions"].as_object_mut().unwrap().values_mut().next().unwrap();
        position["cursors"][0]["offset"] = archive.folder.read("live.log").len().into();
        position["cursors"][0]["trail"] = "".into();
    });
    restart(&archive, &[]).says("the state was edited");
    assert!(kinds(&archive.verify(&[])["findings"]).contains(&"changed-state"));
    assert!(archive.run(&SEAL, &SIGN).exits(0).text().contains("a changed state"));
    assert!(kinds(&archive.assert_sound()["notes"]).contains(&"changed-state"));
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn a_record_that_was_edited_while_it_waited_is_a_finding_once_it_is_published() {
    let mut archive = Archive::new();
    archive.write_live(3);
    archive.run_until("record-saved:3", &TAIL).exits(99);
    let log = archive.new_log();
    let convert = ["convert", &log, "-o", "out", "--sign-key=own.key"];
    archive.run_until("record-saved", &convert).exits(99);
    let mut waiting = archive.keys("_staging/stream-");
    waiting.retain(|key| key.contains("_manifest_"));
    for key in waiting.iter().chain(&archive.keys("_converted/0")) {
        let text = fs::read_to_string(archive.path(key)).unwrap();
        fs::write(
            archive.path(key),
            text.replace(r#"rows\":2"#, r#"rows\":1"#).replace(r#"rows":1"#, r#"rows":0"#),
        )
        .unwrap();
    }
    run_all_with_the_key(&mut archive);
    let findings = archive.findings(&[]);
    let bad: Vec<_> =
        findings.iter().filter(|it| it.starts_with("bad-record _manifest/")).collect();
    assert_eq!(bad.len(), 2, "{findings:#?}");
}

#[test]
fn a_prune_does_not_vouch_for_a_forged_record_of_its_day() {
    let mut archive = tailed();
    let file = archive.keys("date=2026-03-01").remove(0);
    fs::remove_file(archive.path(&file)).unwrap();
    let mut record = archive.record(&archive.live_chain()[0]);
    let forgery =
        json!({"writer": "days/2026-03-01", "command": "prune", "key": null, "expired": [file]});
    forgery.as_object().unwrap().iter().for_each(|(key, value)| record[key] = value.clone());
    let forged = archive.forge(&record, None);
    run_all_with_the_key(&mut archive);
    archive.run(&SEAL, &SIGN);
    let findings = archive.findings(&[]);
    for finding in [format!("unsigned {forged}"), format!("missing {file}")] {
        assert!(findings.contains(&finding), "no {finding} in {findings:#?}");
    }
}

#[test]
fn a_writer_that_gains_a_key_leaves_its_unsigned_records_to_a_seal() {
    let mut archive = Archive::new();
    let unsigned = Running::start(&mut archive.folder.command(&TAIL[..6]));
    archive.write_live(3);
    wait_until("the events are stored", || archive.keys("date=").len() == 3);
    unsigned.terminate().exits(0);
    restart(&archive, &[]);
    assert_eq!(kinds(&archive.verify(&[])["findings"]), ["unsigned"]);
    archive.run(&SEAL, &SIGN).exits(0);
    assert_eq!(kinds(&archive.assert_sound()["notes"]), ["unsigned"]);
    archive.assert_whole();
}

#[test]
fn a_writer_that_changes_its_key_goes_on_and_needs_both_to_verify() {
    let mut archive = tailed();
    let rotated = [&TAIL[..6], &["--sign-key=other.key"]].concat();
    let running = Running::start(&mut archive.folder.command(&rotated));
    archive.commit_live();
    running.terminate().exits(0);
    assert_eq!(kinds(&archive.verify(&[])["findings"]), ["unknown-key"]);
    let compact = ["dataset", "compact", "out", "--sign-key=other.key", "--public-key=own.pub"];
    archive.run(&compact, &[]).exits(0);
    archive.run(&["dataset", "prune", "out", "--before=2026-03-02"], &SIGN).exits(0);
    let report = archive.verify(&["--public-key=other.pub"]);
    assert_eq!((&report["findings"], &report["events"]), (&json!([]), &json!(6)));
}

#[test]
fn a_signed_dataset_refuses_every_unsigned_writer_at_its_start() {
    let released = Archive::new();
    released.folder.copy_fixture("manifest-1");
    for mut archive in [Archive::with_runs(1), tailed(), released] {
        archive.written = 100;
        let (log, before) = (archive.new_log(), archive.keys("_manifest/"));
        let writers: [&[&str]; 4] = [
            &["convert", &log, "-o", "out"],
            &TAIL[..6],
            &["tail", &log, "-o", "out", "--state-dir=new"],
            &["serve", "--listen=127.0.0.1:0", "-o", "out", "--state-dir=served"],
        ];
        for writer in writers {
            let refused = Running::start(&mut archive.folder.command(writer)).wait().exits(2);
            refused.says("is signed").says("pass --sign-key");
        }
        assert_eq!(archive.keys("_manifest/"), before);
        archive.assert_sound();
    }
}

#[test]
fn a_key_that_signs_nothing_turns_no_writer_away() {
    let mut archive = Archive::new();
    archive.convert(&[]);
    archive.run(&["convert", "0.log", "-o", "out"], &SIGN).exits(0).says("kept 0");
    archive.convert(&[]);
    assert_eq!(archive.read(), Vec::from_iter(0..12));
}
