//! An input that no record knows adds only the events that the dataset lacks.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};

use super::{assert_holds, convert};
use crate::support::dataset::{column, numbers};
use crate::support::running::Running;
use crate::support::{Folder, Output, event, lines, numbered, probes, run_command, wait_until};

fn pipe(folder: &Folder, text: impl AsRef<[u8]>, more: &[&str]) -> Output {
    let mut command = folder.command(&[&["convert", "-o", "out"], more].concat());
    run_command(&mut command, text.as_ref()).exits(0)
}

/// The events lie minutes apart, so that they span days.
fn spread(numbers: impl IntoIterator<Item = u64>) -> String {
    let line = |number: u64| {
        let time = jiff::Timestamp::from_second(1_772_323_200 + 600 * number as i64).unwrap();
        let time = format!("{time:.6}");
        format!(
            "{}\n",
            event(number, json!({"requestReceivedTimestamp": time, "stageTimestamp": time}))
        )
    };
    numbers.into_iter().map(line).collect()
}

#[test]
fn real_events_are_known_again_whatever_their_redaction_level_and_form() {
    let folder = Folder::new();
    let count = lines(&probes()).count();
    pipe(&folder, probes(), &["--no-redact"]).says(&format!("kept {count},"));
    folder.run(&["convert", "out", "-o", "copy.parquet"]).exits(0);
    for more in [&[][..], &["--policy=builtin:metadata"], &["--redact-pattern=kube|alice"]] {
        pipe(&folder, probes(), more).says("kept 0,");
    }
    folder.run(&["convert", "copy.parquet", "-o", "out"]).exits(0).says("kept 0,");
    assert_eq!(column(&folder.path("out"), "audit_id").len(), count);
}

#[test]
fn an_event_that_borrows_the_id_and_the_times_of_another_is_added() {
    let folder = Folder::new();
    let with = |key: &str, value: Value| {
        let mut changes = json!({"requestObject": {"a": 1}, "responseObject": {"a": 1},
            "sourceIPs": ["10.0.0.1"], "annotations": {"a": "1"}});
        changes[key] = value;
        format!("{}\n", event(0, changes))
    };
    pipe(&folder, with("verb", json!("get")), &[]);
    for (key, value) in [
        ("stage", json!("Panic")),
        ("verb", json!("delete")),
        ("user", json!({"username": "mallory"})),
        ("requestURI", json!("/healthz")),
        ("objectRef", json!({"resource": "secrets", "apiGroup": "example.com"})),
        ("sourceIPs", json!(["10.0.0.2"])),
        ("responseStatus", json!({"code": 403})),
        ("annotations", json!({"a": "2"})),
        ("requestObject", json!({"a": 2})),
        ("responseObject", json!({"a": 2})),
        ("stageTimestamp", json!("2026-03-01T12:00:00.002001Z")),
    ] {
        let said = pipe(&folder, with(key, value), &[]).stderr;
        assert!(said.contains("kept 1,"), "{key}: {said}");
    }
}

#[test]
fn a_repeat_within_one_log_stays_even_if_the_log_is_converted_in_steps() {
    let folder = Folder::new();
    for log in [&[0, 1][..], &[0, 1, 2, 1], &[0, 1, 2, 1, 1]] {
        folder.write("logs/audit.log", numbered(log.iter().copied()));
        convert(&folder, &[]).exits(0);
    }
    pipe(&folder, numbered([1, 1]), &[]).says("kept 0,");
    assert_holds(&folder, [0, 1, 1, 1, 2]);
}

#[test]
fn overlapping_pieces_in_any_order_give_each_event_as_often_as_the_fullest_piece_has_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let (folder, mut expected) = (Folder::new(), BTreeMap::<u64, usize>::new());
    for round in 0..6 {
        for piece in 0..random.usize(1..4) {
            let first = random.u64(..1500);
            let mut log =
                Vec::from_iter((first..first + random.u64(1..700)).filter(|_| random.u8(..9) > 0));
            log.extend([first, random.u64(..1500), first]);
            folder.write(&format!("logs/{round}-{piece}.log"), spread(log.iter().copied()));
            log.sort_unstable();
            for same in log.chunk_by(PartialEq::eq) {
                let count = expected.entry(same[0]).or_default();
                *count = same.len().max(*count);
            }
        }
        convert(&folder, &["--max-file-size=64KiB"]).exits(0);
        let all = expected.iter().flat_map(|(&number, &count)| std::iter::repeat_n(number, count));
        assert_holds(&folder, all);
    }
    folder.run(&["dataset", "verify", "out"]).exits(0);
}

#[test]
fn a_pipe_may_store_the_same_events_for_a_second_cluster() {
    let folder = Folder::new();
    for cluster in ["east", "west", "east"] {
        pipe(&folder, numbered([7]), &["--cluster", cluster]);
    }
    assert_eq!(column(&folder.path("out"), "cluster"), ["east", "west"]);
}

#[test]
fn the_events_of_a_damaged_file_are_added_again() {
    let folder = Folder::new();
    pipe(&folder, numbered(0..3), &[]);
    let file = crate::support::dataset::parquet_files(&folder.path("out")).remove(0);
    std::fs::write(&file, "PAR1 damaged").unwrap();
    pipe(&folder, numbered(0..3), &[]).says("is damaged").says("kept 3,");
}

#[test]
fn a_run_gives_up_if_another_has_meanwhile_added_one_of_its_events() {
    for (other, code) in [(2, 2), (3, 0)] {
        let folder = Folder::new();
        let mut slow = Running::start(&mut folder.command(&["convert", "-o", "out"]));
        // A pipe holds less than this, so the run has started and has met the day.
        slow.stdin().write_all(numbered((0..3).chain(10..5000)).as_bytes()).unwrap();
        pipe(&folder, numbered([other]), &[]);
        slow.close_stdin();
        slow.wait().exits(code);
        let stored = numbers(&folder.path("out"));
        assert_eq!(stored.iter().filter(|&&number| number == other).count(), 1);
    }
}

#[test]
fn tail_leaves_out_what_convert_has_stored_before_its_first_start_or_while_it_was_down() {
    let folder = Folder::new();
    for (converted, written) in [(3, 5), (8, 9)] {
        folder.write("logs/audit.log", spread(0..converted));
        convert(&folder, &[]).exits(0);
        folder.write("logs/audit.log", spread(0..written));
        let arguments = ["tail", "logs/audit.log", "-o", "out", "--flush-interval=10ms"];
        let tail = Running::start(&mut folder.command(&arguments));
        wait_until("the last is stored", || numbers(&folder.path("out")).contains(&(written - 1)));
        tail.terminate().exits(0).says("3 stored already");
        assert_holds(&folder, 0..written);
    }
    folder.run(&["dataset", "verify", "out"]).exits(0);
}
