//! `tail` and `serve` with an HTTP output: positions, outages and stops.

use std::io::Write;

use serde_json::json;

use super::receiver::{Receiver, Reply};
use super::*;
use crate::support::{event, numbered, wait_until};

fn start_tail(folder: &Folder, receiver: &Receiver, options: &[&str]) -> Running {
    let url = receiver.url();
    let own = ["tail", "audit.log", "--from=oldest", "--state-dir=state", "--batch-time=20ms"];
    Running::start(&mut folder.command(&[&own[..], &["--output", &url], options].concat()))
}

fn append(folder: &Folder, numbers: Range<u64>) {
    let log = std::fs::File::options().create(true).append(true).open(folder.path("audit.log"));
    log.unwrap().write_all(numbered(numbers).as_bytes()).unwrap();
}

fn wait_for(receiver: &Receiver, last: u64) {
    wait_until(&format!("event {last} arrives"), || receiver.numbers().contains(&last));
}

#[test]
fn a_stop_gives_up_on_a_receiver_that_fails_or_hangs_and_the_restart_sends_exactly_the_rest() {
    for failure in [Reply::status(404), Reply::with_header(503, "retry-after: 200"), Reply::Hang] {
        let (folder, receiver) = (Folder::new(), Receiver::start());
        append(&folder, 0..10);
        let tail = start_tail(&folder, &receiver, &["--output-timeout=1h"]);
        wait_for(&receiver, 9);

        receiver.answer(move |_| failure.clone());
        let before = receiver.request_count();
        append(&folder, 10..20);
        wait_until("a request fails", || receiver.request_count() > before);
        tail.terminate().exits(2).says(&receiver.url());

        receiver.accept();
        let tail = start_tail(&folder, &receiver, &[]);
        wait_for(&receiver, 19);
        tail.terminate().exits(0);
        assert_eq!(receiver.numbers(), all(0..20));
    }
}

#[test]
fn a_rotated_token_heals_the_output_and_an_unusable_file_does_not_break_it() {
    let folder = Folder::new();
    let receiver = Receiver::answering(|request| {
        Reply::status(if request.header("authorization") == Some("Bearer new") { 200 } else { 401 })
    });
    folder.write("token", "old");
    append(&folder, 0..5);
    let tail = start_tail(&folder, &receiver, &["--output-token-file=token"]);
    tail.wait_for("refused the credentials");
    folder.write("token", "new");
    wait_for(&receiver, 4);

    folder.write("token", "");
    append(&folder, 5..10);
    wait_for(&receiver, 9);
    tail.terminate().exits(0).says("keeping the old credentials: token is empty");
    assert_eq!(receiver.numbers(), all(0..10));
}

#[test]
fn a_refused_event_is_kept_in_the_state_folder_and_not_sent_after_a_restart() {
    let folder = Folder::new();
    let receiver = Receiver::answering(|request| {
        Reply::status(if request.numbers().contains(&3) { 400 } else { 200 })
    });
    append(&folder, 0..8);
    let tail = start_tail(&folder, &receiver, &[]);
    wait_for(&receiver, 7);
    tail.terminate().exits(0);
    assert_eq!(folder.read("state/rejects/records.log"), numbered([3]).as_bytes());

    receiver.accept();
    append(&folder, 8..9);
    let tail = start_tail(&folder, &receiver, &[]);
    wait_for(&receiver, 8);
    tail.terminate().exits(0);
    assert_eq!(receiver.numbers(), [all(0..3), all(4..9)].concat());
}

#[test]
fn tail_holds_its_position_while_everything_is_refused_and_then_delivers_all_in_order() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    append(&folder, 0..5);
    let tail = start_tail(&folder, &receiver, &["--metrics-listen=127.0.0.1:0"]);
    wait_for(&receiver, 4);
    receiver.fail_with(400);
    append(&folder, 5..100);
    tail.wait_for("refuses everything");
    assert_eq!(tail.output_metric("default", "failing"), 1.0);
    tail.terminate().exits(2);

    let tail = start_tail(&folder, &receiver, &[]);
    tail.wait_for("refuses everything");
    // It is mended between two rounds of trials, each of which starts with the first event held.
    let mut is_mended = false;
    receiver.answer(move |request| {
        is_mended |= request.body == numbered([5]).as_bytes();
        Reply::status(if is_mended { 200 } else { 400 })
    });
    wait_for(&receiver, 99);
    tail.terminate().exits(0);
    assert_eq!(receiver.numbers(), all(0..100));
    assert!(!folder.path("state/rejects/notes.jsonl").exists());
}

#[test]
fn serve_holds_what_is_refused_and_counts_and_keeps_what_it_shortens() {
    let (folder, receiver) = (Folder::new(), Receiver::start());
    let siem = format!("{{output: '{}', max-event-size: 2kB}}", receiver.url());
    folder.write("outputs.yaml", format!("outputs:\n  siem: {siem}\n"));
    let options = ["--config=outputs.yaml", "--state-dir=state", "--metrics-listen=127.0.0.1:0"];
    let large = format!("{}\n", event(3, json!({"requestObject": "x".repeat(3000)})));

    receiver.fail_with(400);
    let (serve, url) = start_serve(&folder, &options);
    send(&folder, &url, &["--protocol=webhook"], numbered(0..3) + &large).exits(0);
    serve.wait_for("refuses everything");
    serve.kill();

    receiver.accept();
    let (serve, _) = start_serve(&folder, &options);
    wait_until("it is counted", || serve.output_metric("siem", "shortened_events_total") == 1.0);
    assert_eq!(serve.output_metric("siem", "refused_events_total"), 0.0);
    serve.terminate().exits(0);
    assert_eq!(receiver.numbers(), all(0..4));
    assert_eq!(folder.read("state/outputs/siem/rejects/records.log"), large.as_bytes());
}
