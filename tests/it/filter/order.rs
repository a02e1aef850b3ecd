//! `--sort`, `--per-request`, `--top` and `--last`.

use serde_json::{Value, json};

use super::ids;
use crate::forward::receiver::Receiver;
use crate::support::logs::{log_of, run_line, with_dataset};
use crate::support::{Folder, event, lines, run, run_command, sample};

fn at(second: u32) -> Value {
    json!({"stageTimestamp": format!("2026-03-01T12:00:{second:02}.000000Z")})
}

#[test]
fn several_logs_are_merged_by_time_and_ties_keep_their_order() {
    let timeless = json!({"stageTimestamp": null, "requestReceivedTimestamp": null});
    let log = log_of([at(3), at(5), at(1), at(3), timeless, at(4)]);
    for (flags, expected) in [
        ("--sort time", "4 2 0 3 5 1"),
        ("--sort time --last 3", "3 5 1"),
        ("--sort time --top 3", "4 2 0"),
        ("--sort duration", "1 5 0 3 2 4"),
        ("--top 2", "0 1"),
        ("--last 2", "4 5"),
        ("--last 99", "0 1 2 3 4 5"),
    ] {
        let arguments = Vec::from_iter(["filter"].into_iter().chain(flags.split(' ')));
        assert_eq!(ids(&run(&arguments, &log).exits(0)), expected, "{flags}");
    }
}

#[test]
fn the_slowest_of_a_dataset_are_found_without_making_events_of_the_others() {
    let mut events = Vec::from_iter((0..300).map(|number| at(number * 7 % 50)));
    // A first stage has no duration, whatever its times say.
    events
        .push(json!({"stage": "RequestReceived", "stageTimestamp": "2026-03-01T12:09:00.000000Z"}));
    let folder = with_dataset(log_of(events));
    for input in ["in.log", "archive"] {
        let output = run_line(&folder, &format!("filter {input} --sort duration --top 8")).exits(0);
        assert_eq!(ids(&output), "7 57 107 157 207 257 14 64", "{input}");
    }
    // Redaction counts only the events that it has seen.
    let secret = |number| {
        let mut changes = at(number);
        changes["objectRef"] = json!({"resource": "secrets"});
        changes["responseObject"] = json!({"data": {"a": "Yg=="}});
        changes
    };
    folder.write("secrets.log", log_of((0..50).map(secret)));
    run_line(&folder, "convert secrets.log -o secrets --no-redact").exits(0);
    run_line(&folder, "filter secrets --sort duration --top 2").exits(0).says("redacted 3");
}

#[test]
fn each_request_comes_once_at_its_last_stage() {
    let stage = |id, stage: &str, second, more: Value| {
        let mut event = event(id, more);
        event["stage"] = stage.into();
        event["stageTimestamp"] = at(second)["stageTimestamp"].clone();
        format!("{event}\n")
    };
    let later = json!({"requestReceivedTimestamp": "2026-03-01T12:00:00.000001Z"});
    let log = [
        stage(1, "RequestReceived", 0, json!({})),
        // A webhook can reorder.
        stage(2, "ResponseComplete", 9, json!({})),
        stage(2, "RequestReceived", 0, json!({})),
        // A shell that is still open, and a request that was never answered.
        stage(3, "RequestReceived", 0, json!({})),
        stage(3, "ResponseStarted", 2, json!({})),
        stage(4, "RequestReceived", 1, json!({})),
        // A client cannot hide a request behind another one with the same ID.
        stage(1, "ResponseStarted", 3, later),
        stage(1, "ResponseComplete", 4, json!({})),
        stage(1, "ResponseComplete", 5, json!({"requestURI": "/other"})),
        // A batch was sent twice.
        stage(1, "ResponseComplete", 4, json!({})),
    ];
    let folder = with_dataset(log.concat());
    for (flags, expected) in [
        ("", &[1, 4, 5, 6, 7, 8][..]),
        (" --sort time", &[5, 4, 6, 7, 8, 1]),
        (" --sort time --last 2", &[8, 1]),
    ] {
        let expected = String::from_iter(expected.iter().map(|&index| &*log[index]));
        for input in ["in.log", "archive"] {
            let output = run_line(&folder, &format!("filter {input} --per-request{flags}"));
            let expected = crate::support::events(expected.as_bytes());
            assert_eq!(output.exits(0).events(), expected, "{input}{flags}");
        }
    }
}

#[test]
fn sorting_changes_no_byte_and_works_with_every_format() {
    let folder = Folder::new();
    let sorted = run(&["filter", "--no-redact", "--sort", "time"], sample()).exits(0).stdout;
    let log = sample();
    let [mut before, mut after] = [&log, &sorted].map(|log| Vec::from_iter(lines(log)));
    before.sort();
    after.sort();
    assert!(before == after);
    folder.write("in.log", &log);
    folder.write("sorted.log", &sorted);
    for format in ["text", "csv", "yaml"] {
        let direct = run_line(&folder, &format!("filter in.log --sort time --format {format}"));
        let in_two_steps = run_line(&folder, &format!("filter sorted.log --format {format}"));
        assert!(direct.exits(0).stdout == in_two_steps.stdout, "{format}");
    }
}

#[test]
fn the_cluster_survives_sorting() {
    let folder = Folder::new();
    for (cluster, second) in [("east", 2), ("west", 1)] {
        folder.write(cluster, log_of([at(second)]));
        run_line(&folder, &format!("convert {cluster} --cluster {cluster} -o {cluster}.parquet"))
            .exits(0);
    }
    let output =
        run_line(&folder, "filter east.parquet west.parquet --sort time --columns cluster");
    assert_eq!(output.exits(0).text(), "cluster\nwest\neast\n");
}

#[test]
fn more_than_fits_in_memory_goes_through_tmpdir_and_leaves_nothing_there() {
    let folder = Folder::new();
    let padding = "x".repeat(4 << 20);
    let line =
        |second| event(second, at(second as u32)).to_string().replace("alice", &padding) + "\n";
    folder.write("in.log", String::from_iter((0..9).rev().map(line)));
    let sort = || {
        let mut command = folder.command(&["filter", "in.log", "--sort", "time", "--per-request"]);
        run_command(command.env("TMPDIR", folder.path("scratch")), b"")
    };
    assert_eq!(sort().exits(2).says("set TMPDIR").text(), "");
    std::fs::create_dir(folder.path("scratch")).unwrap();
    assert!(sort().exits(0).text() == String::from_iter((0..9).map(line)));
    assert_eq!(folder.path("scratch").read_dir().unwrap().count(), 0);
}

#[test]
fn a_receiver_gets_the_same_events_in_the_same_order() {
    let receiver = Receiver::start();
    let flags = ["--per-request", "--sort", "time", "--last", "3", "--output", &receiver.url()];
    run(&[&["filter"][..], &flags].concat(), log_of([at(3), at(5), at(1), at(2)]))
        .exits(0)
        .says("accepted 3 events");
    assert_eq!(receiver.numbers(), [3, 0, 1]);
}
