//! State, rejects, metrics and signals.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::json;

use super::server::{Server, compress, line};
use super::{LOG, TO_DATASET, WITH_STATE, numbers};
use crate::support::running::Running;
use crate::support::{event, events, repository_file, wait_until};

#[test]
fn metrics_count_events_bytes_gaps_and_the_backlog() {
    let mut server = Server::with_events(3);
    let unwanted = format!("{}\n", event(9, json!({"verb": "list"})));
    server.write_bytes(format!("{unwanted}broken\nhalf"));
    let options = ["--metrics-listen", "127.0.0.1:0", "--verb", "get"];
    let running = server.tail(&[&TO_DATASET[..], &options].concat());
    server.wait_until_stored();
    let size = line(0).len() * 3;
    let expected = [
        ("events_read_total", 4),
        ("events_kept_total", 3),
        ("events_dropped_total", 1),
        ("records_rejected_total", 1),
        ("read_bytes_total", size + unwanted.len() + 7),
        ("kept_bytes_total", size),
        ("dropped_bytes_total", unwanted.len()),
        ("rejected_bytes_total", 7),
        ("gaps_total", 0),
    ];
    assert_eq!(expected.map(|(name, _)| (name, running.metric(name) as usize)), expected);
    wait_until("half a line is behind", || running.metric("behind_bytes") == 4.0);
    assert!(running.metric("last_commit_timestamp_seconds") > 1.7e9);

    server.cut_to(0);
    server.write(1);
    wait_until("the gap is counted", || running.metric("gaps_total") == 1.0);
}

#[test]
fn idle_clients_do_not_keep_a_health_check_out() {
    let server = Server::new();
    let running = server.tail(&["tail", LOG, "--metrics-listen", "127.0.0.1:0"]);
    let address = running.wait_for("metrics on http://");
    let _idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/other", 404)] {
        assert!(running.get(path).starts_with(&format!("HTTP/1.1 {status}")), "{path}");
    }
    let taken = server.folder.run(&["tail", LOG, "--metrics-listen", &address]);
    taken.exits(2).says("cannot serve metrics on");
}

#[test]
fn sighup_reloads_the_policy_unless_it_is_bad() {
    let mut server = Server::with_events(1);
    let policy = |rules| format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{rules}]\n");
    let list = |number| format!("{}\n", event(number, json!({"verb": "list"})));
    server.folder.write("policy.yaml", policy("{level: Metadata}"));
    let running = server.tail(&["tail", LOG, "--policy", "policy.yaml"]);
    server.write_bytes(list(100));
    wait_until("both are printed", || numbers(&running.stdout()).len() == 2);
    let reloads =
        [("{level: Metadata, verbs: [get]}", "reloaded the"), ("{level: Loud}", "keeping the")];
    for (rules, message) in reloads {
        server.folder.write("policy.yaml", policy(rules));
        running.signal("HUP");
        running.wait_for(message);
        server.write_bytes(list(101));
        server.write(1);
        server.wait_until_printed(&running);
    }
    server.finish(running).printed([0, 100, 1, 2]);
}

#[test]
fn rejects_are_kept_in_the_state_but_not_their_bytes_with_redact() {
    for options in [&["--no-redact"][..], &[]] {
        let mut server = Server::with_events(1);
        server.write_bytes("{\"token\":\"hunter2\n");
        server.write(1);
        server.catch_up(options).printed(0..2);
        let notes = events(&server.folder.read("state/rejects/notes.jsonl"));
        assert_eq!(
            (notes.len(), &notes[0]["line"], &notes[0]["length"]),
            (1, &json!(2), &json!(17))
        );
        let files = walkdir::WalkDir::new(server.folder.path("state")).into_iter().flatten();
        let texts: String = files.flat_map(|file| fs::read_to_string(file.path())).collect();
        assert_eq!(texts.contains("hunter2"), !options.is_empty());
    }
}

#[test]
fn a_second_process_on_the_same_state_is_refused() {
    let server = Server::new();
    let _first = server.tail(&TO_DATASET);
    server.folder.run(&TO_DATASET).exits(2).says("in use by another audit-proc");
}

#[test]
fn damaged_or_newer_state_is_refused_and_left_alone() {
    let server = Server::with_events(3);
    server.catch_up(&[]);
    let good = String::from_utf8(server.folder.read("state/state.json")).unwrap();
    let cases = [
        (String::new(), "is damaged"),
        (good[..good.len() / 2].to_owned(), "is damaged"),
        (good.replace("\"line\":4", "\"line\":5"), "checksum is wrong"),
        (good.replace("\"format\":3", "\"format\":4"), "from a newer audit-proc"),
    ];
    for (text, message) in cases {
        server.folder.write("state/state.json", &text);
        server.folder.run(&WITH_STATE).exits(2).says(message).printed([]);
        assert_eq!(server.folder.read("state/state.json"), text.as_bytes());
    }
    fs::remove_file(server.folder.path("state/state.json")).unwrap();
    server.folder.run(&WITH_STATE).exits(2).says("it is missing");
}

/// The state was saved after the events 0 to 2 were left in a backup, 3 to 5 were read from another
/// and 6 to 8 from the live file.
#[test]
fn state_of_format_1_is_resumed() {
    let mut server = Server::new();
    for _ in 0..4 {
        compress(&server.rotate());
        server.write(3);
        if server.written == 9 {
            server.write(2);
        }
    }
    server
        .folder
        .write("state/state.json", repository_file("tests/data/formats/state-1/state.json"));
    server.catch_up(&[]).printed_quietly(9..14);
}

#[test]
fn a_closed_stdout_is_a_failure_only_with_state() {
    for (arguments, code) in [(&WITH_STATE[..2], 0), (&WITH_STATE[..], 2)] {
        let mut server = Server::with_events(1);
        let mut command = server.folder.command(arguments);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        wait_until("tail notices", || {
            server.write(1);
            child.try_wait().unwrap().is_some()
        });
        assert_eq!(child.wait().unwrap().code(), Some(code));
    }
}

#[test]
fn an_unwritable_dataset_is_tried_until_it_clears() {
    let mut server = Server::with_events(3);
    server.folder.write("out/date=2026-03-01", "in the way");
    let running = server.tail(&TO_DATASET);
    running.wait_for("trying again");
    compress(&server.rotate());
    server.write(3);
    fs::remove_file(server.folder.path("out/date=2026-03-01")).unwrap();
    server.wait_until_stored();
    running.terminate().exits(0);
    assert_eq!(server.lost_and_doubled(), (vec![], vec![]));
}

/// Starts `tail` with a stdout that nobody reads, and waits until that is full.
fn tail_into_stuck_stdout(server: &Server, arguments: &[&str]) -> Running {
    let mut command = server.folder.command(arguments);
    let running =
        Running::with_unread_stdout(command.args(["--threads=1", "--metrics-listen=127.0.0.1:0"]));
    wait_until("more is read than a pipe holds", || running.metric("kept_bytes_total") > 70_000.0);
    running
}

#[test]
fn a_stuck_stdout_shows_as_a_backlog_and_yields_to_repeated_signals() {
    let mut server = Server::with_events(1000);
    let mut running = tail_into_stuck_stdout(&server, &["tail", LOG]);
    let before = running.metric("behind_bytes");
    server.write(1);
    assert_eq!((running.metric("behind_bytes") - before) as usize, line(1000).len());
    wait_until("tail gives in", || {
        running.signal("TERM");
        running.has_ended()
    });
    assert!(!running.wait().exits(2).stderr.contains("not done"));
}

#[test]
fn one_signal_ends_a_process_whose_stdout_is_stuck_and_loses_nothing() {
    let server = Server::with_events(1000);
    tail_into_stuck_stdout(&server, &WITH_STATE).terminate().exits(2).says("not done 13s after");
    server.catch_up(&[]).printed(0..1000);
}
