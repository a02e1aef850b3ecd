//! Stored manifests of every format, from `tests/data/formats/`.

use serde_json::json;

use super::{Archive, SIGN, kinds};

#[test]
fn a_stored_manifest_of_each_format_is_sound_and_can_be_added_to() {
    for fixture in ["manifest-1", "manifest-2"] {
        let mut archive = Archive::new();
        archive.folder.copy_fixture(fixture);
        let report = archive.verify(&["--heads=heads"]);
        assert_eq!((&report["ok"], &report["pruned_days"]), (&json!(true), &json!(["2026-03-01"])));
        archive.written = 12;
        archive.convert(&SIGN);
        archive.compact(&[]).exits(0);
        assert_eq!(archive.findings(&["--heads=heads"]), [""; 0]);
        assert_eq!(archive.read(), Vec::from_iter((0..18).filter(|it| it % 3 > 0 || *it >= 12)));
    }
}

#[test]
fn format_2_has_the_name_of_its_dataset_and_what_was_left_out() {
    let archive = Archive::new();
    archive.folder.copy_fixture("manifest-2");
    let report = archive.assert_sound();
    assert_eq!(report["dataset_id"], archive.record("_dataset/id.json")["id"]);
    assert_eq!((&report["dropped"], &report["duplicates_dropped"]), (&json!(1), &json!(1)));
    assert_eq!(report["settings"][0]["selectors"], json!(["user=!mallory"]));
}

/// Each was killed with the events 0 to 2 published, and 3 to 5 committed.
#[test]
fn a_signing_writer_of_each_format_goes_on_with_its_chain() {
    for fixture in ["manifest-1-live", "manifest-2-live"] {
        let mut archive = Archive::new();
        archive.folder.copy_fixture(fixture);
        archive.written = 6;
        let running = archive.tail(&[]);
        archive.commit_live();
        running.terminate().exits(0);
        archive.assert_whole();
        let report = archive.assert_sound();
        assert_eq!(report["writers"].as_array().unwrap().len(), 1, "{fixture}");
        assert_eq!(kinds(&report["notes"]), ["restarted"], "{fixture}");
    }
}
