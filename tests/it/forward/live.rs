//! `tail` with one HTTP output: positions, outages and stops.

use std::io::Write;

use super::receiver::{Receiver, Reply};
use super::*;
use crate::support::{numbered, wait_until};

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
    let tail = start_tail(&folder, &receiver, &["--redact"]);
    wait_for(&receiver, 7);
    tail.terminate().exits(0);
    assert_eq!(folder.read("state/rejects/records.log"), numbered([3]).as_bytes());

    receiver.accept();
    append(&folder, 8..9);
    let tail = start_tail(&folder, &receiver, &["--redact"]);
    wait_for(&receiver, 8);
    tail.terminate().exits(0);
    assert_eq!(receiver.numbers(), [all(0..3), all(4..9)].concat());
}
