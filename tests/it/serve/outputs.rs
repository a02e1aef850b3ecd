//! Several outputs behind one spool.

use super::*;
use crate::config::{WITH_CONFIG, received, write_config};
use crate::forward::receiver::{Receiver, Reply, Request};
use crate::support::wait_until;

const ARCHIVE: &str = "archive: {output: out, flush-interval: 50ms}";

fn start(folder: &Folder, outputs: &[&str], options: &[&str]) -> Server {
    write_config(folder, outputs);
    Server::start(folder, &[&WITH_CONFIG, options].concat())
}

fn siem(receiver: &Receiver, more_keys: &str) -> String {
    format!("siem: {{output: '{}', batch-time: 10ms, {more_keys}}}", receiver.url())
}

#[test]
fn an_output_narrows_what_the_command_line_keeps() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let outputs =
        [ARCHIVE, &siem(&receiver, "verb: [delete, list]"), "log: {output: '-', user: bob}"];
    let server = start(&folder, &outputs, &["--verb", "!list"]);
    let events = [("get", "alice"), ("delete", "alice"), ("list", "bob"), ("get", "bob")];
    let item = |(number, (verb, user))| {
        event(number, json!({"verb": verb, "user": {"username": user}})).to_string()
    };
    server.store(list((0..).zip(events).map(item)));
    wait_until("it is counted", || server.running.output_metric("archive", "events_total") == 3.0);
    assert_eq!(server.metric("events_dropped_total"), 1.0);
    assert_eq!(printed(&server.stop().stdout), [3]);
    assert_eq!((stored(&folder), receiver.numbers()), (vec![0, 1, 3], vec![1]));
}

#[test]
fn a_dead_receiver_skips_before_any_sender_is_refused() {
    // With the smaller batches all that is skipped has been read into the sender's memory.
    for padding in [0, 30_000] {
        let (folder, receiver) = (Folder::new(), Receiver::start());
        receiver.fail_with(503);
        let server = start(
            &folder,
            &[ARCHIVE, &siem(&receiver, "")],
            &["--max-spool", if padding == 0 { "64KiB" } else { "4MiB" }],
        );
        let limit = server.metric("spool_limit_bytes");
        for first in (0..700).step_by(10) {
            server.store(list((first..first + 10).map(|number| item(number, padding))));
            // The test is of the receiver, so the dataset is given the time that it needs.
            if first % 40 == 0 {
                wait_until("it is archived", || stored(&folder).len() as u64 > first);
                assert!(server.metric("spool_bytes") <= limit * 1.25);
            }
        }
        let metric = |name| server.running.output_metric("siem", name);
        wait_until("the skip is counted", || metric("skipped_bytes_total") > 0.0);
        assert!(metric("gaps_total") > 0.0 && metric("failures_total") > 0.0);
        assert_eq!(
            (metric("failing"), server.running.output_metric("archive", "gaps_total")),
            (1.0, 0.0)
        );
        assert_eq!(server.metric("spool_damaged_bytes_total"), 0.0);
        server.running.kill().says("gap: the output siem is too far behind");

        receiver.accept();
        let server = Server::start(&folder, &WITH_CONFIG);
        wait_until("the rest arrives", || receiver.numbers().contains(&699));
        assert!(server.running.output_metric("siem", "skipped_bytes_total") > 0.0);
        assert!(!server.stop().stderr.contains("damaged"));
        assert_eq!(received(&receiver), all(received(&receiver)[0]..700));
        assert_eq!(stored(&folder), all(0..700));
    }
}

#[test]
fn an_output_that_blocks_loses_nothing_and_frees_the_spool_when_it_is_removed() {
    for is_removed in [false, true] {
        let (folder, receiver) = (Folder::new(), Receiver::start());
        receiver.fail_with(401);
        let outputs = [ARCHIVE, &siem(&receiver, "when-behind: block")];
        let server = start(&folder, &outputs, &["--max-spool", "32KiB"]);
        let is_refused = |first: &u64| server.post(batch(*first..first + 10)).status == 503;
        let end = (0..1000).step_by(10).find(is_refused).unwrap();
        wait_until("the archive has all", || stored(&folder) == all(0..end));
        wait_until("the cause shows", || {
            server.running.output_metric("siem", "credentials_refused") == 1.0
        });
        server.running.terminate().exits(2).says("output siem: ").says("1 of 2 outputs");
        assert!(!spool_files(&folder, ".seg").is_empty());

        receiver.accept();
        let stderr = start(&folder, &outputs[..if is_removed { 1 } else { 2 }], &[]).stop().stderr;
        assert_eq!(stderr.contains("the output siem was removed"), is_removed);
        assert!(spool_files(&folder, ".seg").is_empty());
        assert_eq!(received(&receiver), all(0..if is_removed { 0 } else { end }));
        assert_eq!(stored(&folder), all(0..end));
    }
}

#[test]
fn an_added_output_starts_at_the_present_even_across_a_kill() {
    let folder = Folder::new();
    let slow = "archive: {output: out}";
    let server = start(&folder, &[slow], &[]);
    server.store(batch(0..3));
    server.running.kill();
    let outputs = [slow, "added: {output: added}"];
    let server = start(&folder, &outputs, &[]);
    server.store(batch(3..6));
    server.running.kill().says("the output added is new, and starts at the present");
    assert!(!start(&folder, &outputs, &[]).stop().stderr.contains("is new"));
    assert_eq!((stored(&folder), dataset::numbers(&folder.path("added"))), (all(0..6), all(3..6)));
}

#[test]
fn what_a_receiver_refuses_is_kept_whole_also_under_redaction() {
    let refusing =
        |request: &Request| Reply::status(if request.numbers().contains(&7) { 400 } else { 200 });
    let (folder, receiver) = (Folder::new(), Receiver::answering(refusing));
    let server = start(&folder, &[&siem(&receiver, "redact: true")], &[]);
    server.store(list([item(7, 0), item(8, 0), r#"{"requestObject":"SECRET"}"#.to_owned()]));
    wait_until("it is counted", || {
        server.running.output_metric("siem", "refused_events_total") == 1.0
    });
    server.stop();
    assert_eq!(printed(&folder.read("state/outputs/siem/rejects/records.log")), [7]);
    let unreadable = folder.read("state/rejects/records.log");
    assert!(!String::from_utf8_lossy(&unreadable).contains("SECRET"));
}

/// The last release was killed with the events 2 and 3 in its spool.
#[test]
fn a_spool_of_format_1_is_taken_over_by_the_output_that_is_named() {
    let folder = Folder::new();
    folder.copy_fixture("spool-1");
    write_config(&folder, &[ARCHIVE, "added: {output: added}"]);
    let unclear = Running::start(&mut command(&folder, &WITH_CONFIG)).wait();
    unclear.exits(2).says("--take-over NAME");

    let server = Server::start(&folder, &[&WITH_CONFIG[..], &["--take-over", "archive"]].concat());
    server.store(folder.read("spooled.json"));
    server.store(batch(4..5));
    server.stop().says("the output archive takes over");
    assert_eq!((stored(&folder), dataset::numbers(&folder.path("added"))), (all(2..5), vec![4]));
}

#[test]
fn one_receiver_needs_no_config() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let options = ["--output", &receiver.url(), "--state-dir", "state"];
    receiver.hang();
    let server = Server::start(&folder, &options);
    server.store(batch(0..3));
    server.running.kill();
    receiver.accept();
    Server::start(&folder, &options).stop();
    assert_eq!(received(&receiver), all(0..3));
}
