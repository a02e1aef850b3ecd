//! What the aids spare a question, and what happens without them.

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use super::without_aids;
use crate::support::dataset::parquet_files;
use crate::support::logs::{log_of, run_line};
use crate::support::{Folder, event, repository_file, sample};

fn converted(log: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("in.log", log);
    run_line(&folder, "convert in.log -o in.parquet").exits(0);
    folder
}

/// Writes `damaged.parquet`, in which only these columns can be read.
fn damage_all_but(folder: &Folder, columns: &[&str]) {
    let mut file = folder.read("in.parquet");
    let reader = SerializedFileReader::new(bytes::Bytes::from(file.clone())).unwrap();
    for chunk in reader.metadata().row_groups().iter().flat_map(|group| group.columns()) {
        if !columns.contains(&&*chunk.column_path().parts()[0]) {
            file[chunk.data_page_offset() as usize] ^= 1;
        }
    }
    folder.write("damaged.parquet", file);
}

#[test]
fn a_question_reads_only_the_columns_that_it_names() {
    let folder = converted(sample());
    let nothing = "--where=objectRef.resource=none";
    for (question, columns) in [
        ("count --by user".to_owned(), &["user_name"][..]),
        ("count --by hour,verb".into(), &["request_received_timestamp", "verb"]),
        ("count --by user --code 404".into(), &["user_name", "response_code"]),
        (
            "count --by user --measure p99,errors,last,distinct:verb --sort max --top 3".into(),
            &[
                "stage_timestamp",
                "request_received_timestamp",
                "user_name",
                "response_code",
                "verb",
            ],
        ),
        (format!("filter {nothing}"), &["resource"]),
    ] {
        damage_all_but(&folder, columns);
        let expected = run_line(&folder, &format!("{question} in.log")).exits(0).text();
        assert_eq!(
            run_line(&folder, &format!("{question} damaged.parquet")).exits(0).text(),
            expected
        );
        run_line(&folder, "filter damaged.parquet").exits(1).says("wrong checksum");
        damage_all_but(&folder, &columns[1..]);
        run_line(&folder, &format!("{question} damaged.parquet")).exits(1).says("wrong checksum");
    }
}

#[test]
fn a_log_without_request_received_needs_no_audit_ids_either() {
    let watch = json!({"verb": "watch", "stage": "ResponseStarted"});
    let folder = converted(log_of((0..2000).map(|_| json!({})).chain([watch])));
    damage_all_but(&folder, &["verb"]);
    let counted = run_line(&folder, "count damaged.parquet --by verb --format csv").exits(0).text();
    assert!(counted.contains("\nget,2000,") && counted.contains("\nwatch,1,"), "{counted}");
}

#[test]
fn a_stage_finds_its_end_among_many_that_lack_one() {
    let folder = converted(log_of(
        (0..2000).map(|_| json!({"requestReceivedTimestamp": "2026-03-01T12:00:00.002000Z"})),
    ));
    let early = json!({"stage": "RequestReceived", "requestReceivedTimestamp": "2026-03-01T12:00:00.002000Z"});
    folder.write("early.log", format!("{}\n", event(1000, early)));
    let count = |input| {
        run_line(&folder, &format!("count {input} early.log --by stage --format csv"))
            .exits(0)
            .text()
    };
    let bytes = folder.read("in.log").len() + folder.read("early.log").len();
    assert_eq!(
        count("in.parquet"),
        format!("stage,requests,bytes\nResponseComplete,2000,{bytes}\n")
    );
}

#[test]
fn damaged_aids_are_reported_and_change_no_answer() {
    let folder = converted(sample());
    let (mut file, expected) =
        (folder.read("in.parquet"), run_line(&folder, "count in.log --by user").text());
    let aids = without_aids(&file).0;
    for at in aids.clone().step_by(aids.len() / 8) {
        file[at] ^= 4;
        folder.write("damaged.parquet", &file);
        file[at] ^= 4;
        let counted = run_line(&folder, "count damaged.parquet --by user").exits(1).says("aids");
        assert_eq!(counted.text(), expected);
        run_line(&folder, "filter damaged.parquet").exits(1).says("aids").says("kept 363,");
    }
}

#[test]
fn a_credential_in_a_file_without_redaction_is_not_shown() {
    let folder = Folder::new();
    folder
        .write("in.log", log_of([json!({"requestURI": "/a?password=hunter2hunter2"}), json!({})]));
    run_line(&folder, "convert in.log -o in.parquet --no-redact").exits(0);
    let count =
        |flags| run_line(&folder, &format!("count in.parquet --by uri{flags}")).exits(0).text();
    assert!(!count("").contains("hunter2") && count(" --no-redact").contains("hunter2"));
    assert!(!count(" --redact-pattern=pods").contains("pods") && count("").contains("pods"));
}

#[test]
fn aids_add_less_than_a_twentieth_to_a_recorded_log() {
    for log in [sample(), repository_file("tests/data/probes.log.zst")] {
        let file = converted(log).read("in.parquet");
        let before = without_aids(&file).1.len();
        assert!(
            file.len() > before && file.len() - before <= before / 20,
            "{before} {}",
            file.len()
        );
    }
}

#[test]
fn compact_adds_aids_to_a_lone_file_and_then_leaves_it_alone() {
    let folder = converted(log_of((0..50).map(|_| json!({}))));
    let file = folder.read("in.parquet");
    folder.write("out/date=2026-03-01/0123456789abcdef.parquet", without_aids(&file).1);
    run_line(&folder, "dataset seal out").exits(0);
    assert!(run_line(&folder, "dataset compact out").exits(0).text().contains("merged 1 file"));
    let [merged] = &parquet_files(&folder.path("out"))[..] else { panic!("there is not one file") };
    assert!(std::fs::read(merged).unwrap() == file);
    run_line(&folder, "dataset compact out").exits(0).says("no day has files to merge");
}
