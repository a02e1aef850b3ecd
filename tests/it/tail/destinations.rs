//! A position belongs to its destination, whatever the output is called.

use super::outputs::{arguments, start};
use super::server::{Server, line};
use super::{LOG, WITH_STATE};
use crate::config::{received, write_config};
use crate::forward::receiver::{Receiver, Reply};
use crate::support::running::Running;
use crate::support::{dataset, run_command, wait_until};

fn to(name: &str, url: &str) -> String {
    format!("{name}: {{output: '{url}', batch-time: 10ms}}")
}

/// The numbers that were accepted at this path and query, each once and in order.
fn received_at(receiver: &Receiver, target: &str) -> Vec<u64> {
    let requests = receiver.accepted().into_iter().filter(|request| request.path == target);
    let mut numbers = Vec::from_iter(requests.flat_map(|request| request.numbers()));
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// Runs `outputs` while only requests that `is_up` holds for are accepted, until the output `up`
/// has saved its position.
fn run_with_one_up(server: &Server, receiver: &Receiver, outputs: &[&str], up: &str) {
    let running = start(server, outputs, &[]);
    wait_until("one has all", || received(receiver).contains(&(server.written - 1)));
    let saved = server.folder.path(&format!("state/outputs/{up}/state.json"));
    let end = format!(r#""offset":{},"#, server.live.metadata().unwrap().len());
    wait_until("it is saved", || std::fs::read_to_string(&saved).unwrap().contains(&end));
    running.kill();
}

#[test]
fn swapped_renamed_and_reused_names_lose_nothing() {
    for (down, up) in [("/x", "/y"), ("/in?tenant=x", "/in?tenant=y")] {
        for [name_of_down, name_of_up] in [["b", "a"], ["c", "a"], ["b", "c"], ["c", "d"]] {
            let (server, receiver) = (Server::with_events(3), Receiver::start());
            let url = |target| format!("{}{target}", receiver.url());
            receiver.answer(move |it| Reply::status(if it.path == up { 200 } else { 503 }));
            run_with_one_up(&server, &receiver, &[&to("a", &url(down)), &to("b", &url(up))], "b");

            receiver.accept();
            let outputs = [to(name_of_down, &url(down)), to(name_of_up, &url(up))];
            let running = start(&server, &[&outputs[0], &outputs[1]], &[]);
            wait_until("the other has all", || received_at(&receiver, down) == [0, 1, 2]);
            running.terminate().exits(0);
            assert_eq!(receiver.numbers().len(), 6, "{outputs:?}");
            let saved = server.folder.read(&format!("state/outputs/{name_of_up}/state.json"));
            assert!(!String::from_utf8_lossy(&saved).contains("tenant"));
        }
    }
}

#[test]
fn outputs_to_one_url_are_told_apart_by_their_options() {
    let (server, receiver) = (Server::with_events(3), Receiver::start());
    let is_plain = |request: &crate::forward::receiver::Request| request.body.starts_with(b"{\"a");
    receiver.answer(move |request| Reply::status(if is_plain(request) { 200 } else { 503 }));
    let splunk = |name| format!("{name}: {{output: '{}/in', protocol: splunk}}", receiver.url());
    let plain = |name| to(name, &format!("{}/in", receiver.url()));
    run_with_one_up(&server, &receiver, &[&splunk("a"), &plain("b")], "b");
    let asked_before = receiver.request_count();
    let running = start(&server, &[&splunk("b"), &plain("a")], &[]);
    wait_until("it is sent again", || receiver.request_count() > asked_before + 1);
    running.kill();
    assert!(!receiver.requests()[asked_before..].iter().any(is_plain));

    write_config(&server.folder, &[&plain("c"), &plain("d")]);
    server.folder.run(&arguments(&[])).exits(2).says("it is not clear which goes on");
}

#[test]
fn datasets_that_swap_names_get_every_event_once() {
    let mut server = Server::with_events(2);
    server.folder.write("out/date=2026-03-01", "in the way");
    let running = start(&server, &["a: {output: out}", "b: {output: other}"], &[]);
    running.wait_for("trying again");
    running.kill();
    std::fs::remove_file(server.folder.path("out/date=2026-03-01")).unwrap();
    server.write(2);
    let running = start(&server, &["a: {output: other}", "b: {output: out}"], &[]);
    server.wait_until_stored();
    running.terminate().exits(0).says("the output b takes over the position of the output a");
    for name in ["out", "other"] {
        assert_eq!(dataset::numbers(&server.folder.path(name)), [0, 1, 2, 3]);
        server.folder.run(&["dataset", "verify", name]).exits(0);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_power_loss_at_any_moment_of_a_swap_keeps_both_positions() {
    use crate::support::power_loss::{Disk, Loss};

    for count in 1.. {
        let (server, receiver) = (Server::with_events(2), Receiver::start());
        receiver.fail_with(503);
        let running = start(&server, &[&to("a", &receiver.url()), "b: {output: out}"], &[]);
        server.wait_until_stored();
        running.kill();

        let swapped = [&to("b", &receiver.url()), "a: {output: out}"];
        write_config(&server.folder, &swapped);
        let disk = Disk::new(&server.folder.path(""));
        let mut command = server.folder.command(&arguments(&[]));
        let mut running = Running::start(disk.attach_until_sync(&mut command, count));
        wait_until("it starts or ends", || {
            running.has_ended() || running.stderr().contains("takes over")
        });
        let cut_off = running.kill();
        disk.lose_power(Loss::NamesAndData);

        receiver.accept();
        start(&server, &swapped, &[]).terminate().exits(0);
        assert_eq!(
            (received(&receiver), server.stored()),
            (vec![0, 1], vec![0, 1]),
            "sync {count}"
        );
        if cut_off.stderr.contains("takes over") {
            return assert!(count > 10);
        }
    }
}

#[test]
fn a_destination_that_comes_back_gets_what_it_has_missed() {
    let (mut server, receiver) = (Server::with_events(2), Receiver::start());
    let run = |server: &mut Server, output: &str| {
        let stopped = server.tail(&[&WITH_STATE[..], &["--output", output]].concat()).terminate();
        server.write(2);
        stopped.exits(0)
    };
    run(&mut server, "out");
    run(&mut server, &receiver.url());
    run(&mut server, "out").says("goes on from where");
    assert_eq!((receiver.numbers(), server.stored()), (vec![2, 3], Vec::from_iter(0..6)));
    run(&mut server, &receiver.url());
    assert_eq!(receiver.numbers(), Vec::from_iter(2..8));

    // A dataset is the same one after a move, also if another output has run meanwhile.
    std::fs::rename(server.folder.path("out"), server.folder.path("moved")).unwrap();
    run(&mut server, "moved");
    assert_eq!(dataset::numbers(&server.folder.path("moved")), Vec::from_iter(0..10));
}

#[test]
fn a_url_has_state_without_being_asked_for_each_set_of_logs() {
    let (mut server, receiver) = (Server::with_events(2), Receiver::start());
    let url = receiver.url();
    server.folder.write("second.log", line(100));
    server.folder.write("third.log", line(200));
    let beside = server.tail(&["tail", "third.log", "--output", &url]);
    let both = server.tail(&["tail", "second.log", LOG, "--output", &url]);
    wait_until("all have come", || received(&receiver) == [0, 1, 100, 200]);
    both.terminate().exits(0).says("keeping state in ").says("home/audit-proc/tail-");
    beside.terminate().exits(0);

    server.write(2);
    server.rotate();
    server.write(1);
    let running = server.tail(&["tail", LOG, "--output", &url]);
    wait_until("the rest has come", || receiver.numbers().contains(&4));
    running.terminate().exits(0);
    assert_eq!(receiver.numbers()[4..], [2, 3, 4]);
}

#[test]
fn a_url_is_refused_where_state_cannot_be_kept() {
    let server = Server::with_events(1);
    server.folder.write("home", "no folder");
    for command in [&["tail", LOG][..], &["serve", "--listen", "127.0.0.1:0"]] {
        let arguments = [command, &["--output", "http://127.0.0.1:1/"]].concat();
        server.folder.run(&arguments).exits(2).says("--state-dir");
        let mut command = server.folder.command(&arguments);
        command.env_remove("XDG_STATE_HOME").env("HOME", server.folder.path("home"));
        run_command(&mut command, b"").exits(2).says("home/.local").says("--state-dir");
    }
}
