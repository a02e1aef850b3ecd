//! Exactly once, whenever the process dies.

use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;

use super::server::{Server, compress};
use super::{LOG, TO_DATASET, WITH_STATE, numbers};
use crate::config::{received, two_datasets_and_a_failing_receiver};
use crate::forward::receiver::Receiver;
use crate::support::running::Running;
use crate::support::{dataset, wait_until};

/// `AUDIT_PROC_KILLS=200` makes the long run, and `AUDIT_PROC_TEST_SEED` another one.
pub fn kills_and_seed() -> (u64, u64) {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    (setting("AUDIT_PROC_KILLS", 12), setting("AUDIT_PROC_TEST_SEED", 1))
}

/// Or has ended before that.
pub fn has_started(running: &mut Running) -> bool {
    running.has_ended() || running.stderr().contains("following")
}

type Rotate = fn(&mut Server) -> PathBuf;

/// Works in a burst for each run of `tail`, so that a slow machine does not get a larger log.
fn write_and_rotate(
    server: &mut Server,
    rotate: Rotate,
    mut random: Rng,
    runs: mpsc::Receiver<()>,
) {
    for _ in runs.into_iter().flat_map(|()| 0..30) {
        server.write(random.u64(..6));
        let line = server.next_line();
        let (start, rest) = line.split_at(random.usize(..line.len()));
        server.write_bytes(start);
        std::thread::sleep(Duration::from_millis(random.u64(..8)));
        server.write_bytes(rest);
        if random.u8(..16) == 0 {
            let backup = rotate(server);
            if random.bool() {
                compress(&backup);
            }
        }
    }
}

/// Kills `tail` at random moments beside a busy server. Returns all that it printed.
fn kill_at_random(server: &mut Server, rotate: Rotate, arguments: &[&str]) -> Vec<u64> {
    let (kills, seed) = kills_and_seed();
    let mut random = Rng::with_seed(seed);
    let mut command = server.folder.command(arguments);
    server.tail(arguments).kill();
    let mut outputs = Vec::new();
    std::thread::scope(|scope| {
        let (own_random, (run_started, runs)) = (random.fork(), mpsc::channel());
        scope.spawn(move || write_and_rotate(server, rotate, own_random, runs));
        for _ in 0..kills {
            let mut running = Running::start(&mut command);
            // On a slow machine, every kill would otherwise come during start-up.
            if random.u8(..4) > 0 {
                wait_until("tail has started", || has_started(&mut running));
            }
            run_started.send(()).unwrap();
            let longest = if random.u8(..8) == 0 { 800 } else { 200 };
            std::thread::sleep(Duration::from_millis(random.u64(..longest)));
            outputs.push(running.kill());
        }
    });
    for output in &outputs {
        let mut messages = output.stderr.lines().filter(|line| !line.contains("events are held"));
        let complains = messages.any(|line| line.contains("error") || line.contains("warning"));
        assert!(output.code.is_none() && !complains, "{}", output.stderr);
    }
    outputs.iter().flat_map(|output| numbers(&output.stdout)).collect()
}

fn assert_exactly_once_despite_kills(rotate: Rotate) {
    let mut server = Server::new();
    kill_at_random(&mut server, rotate, &TO_DATASET);
    let running = server.tail(&TO_DATASET);
    server.wait_until_stored();
    running.terminate().exits(0);
    assert_eq!(server.lost_and_doubled(), (vec![], vec![]));
}

#[test]
fn random_kills_beside_the_servers_rotation_leave_each_event_once() {
    assert_exactly_once_despite_kills(Server::rotate);
}

#[test]
fn random_kills_beside_logrotate_leave_each_event_once() {
    assert_exactly_once_despite_kills(Server::rotate_by_number);
}

#[test]
fn random_kills_beside_copy_and_truncate_leave_each_event_once() {
    assert_exactly_once_despite_kills(|server| {
        let backup = server.copy_and_truncate();
        // Otherwise each file would start with a hole as long as the whole log.
        if server.written.is_multiple_of(3) {
            server.reopen();
        }
        backup
    });
}

#[test]
fn random_kills_lose_nothing_on_stdout() {
    let mut server = Server::new();
    let mut printed = kill_at_random(&mut server, Server::rotate, &WITH_STATE);
    server.write(1);
    printed.extend(numbers(&server.catch_up(&[]).stdout));
    printed.sort_unstable();
    printed.dedup();
    assert_eq!(printed, Vec::from_iter(0..server.written));
}

/// The state and both datasets are in `out`, which the tests of power loss make a disk.
pub const THREE_OUTPUTS: [&str; 6] =
    ["tail", LOG, "--config=outputs.yaml", "--state-dir=out/state", "--from", "oldest"];

pub fn three_outputs(server: &Server) -> Receiver {
    two_datasets_and_a_failing_receiver(&server.folder, ["out/first", "out/second"])
}

/// Lets `command` catch up. The datasets must then have each event once, and the receiver each.
pub fn check_three_outputs(server: &mut Server, receiver: &Receiver, command: &mut Command) {
    receiver.accept();
    server.write(1);
    let running = Running::start(command);
    let last = server.written - 1;
    let stored = || ["out/first", "out/second"].map(|it| dataset::numbers(&server.folder.path(it)));
    let all = || stored().into_iter().chain([received(receiver)]);
    wait_until("all have the last event", || all().all(|numbers| numbers.contains(&last)));
    running.terminate().exits(0);
    all().for_each(|numbers| assert_eq!(numbers, Vec::from_iter(0..=last)));
}

#[test]
fn random_kills_cost_none_of_three_outputs_an_event() {
    let mut server = Server::new();
    let receiver = three_outputs(&server);
    kill_at_random(&mut server, Server::rotate, &THREE_OUTPUTS);
    let mut command = server.folder.command(&THREE_OUTPUTS);
    check_three_outputs(&mut server, &receiver, &mut command);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn an_abort_at_each_step_costs_none_of_three_outputs_an_event() {
    let mut server = Server::new();
    let receiver = three_outputs(&server);
    for step in STEPS {
        for count in [2, 7] {
            let mut command = server.folder.command(&THREE_OUTPUTS);
            command.env("AUDIT_PROC_ABORT_AT", format!("{step}:{count}"));
            write_until_cut_off(&mut server, Running::start(&mut command));
        }
    }
    let mut command = server.folder.command(&THREE_OUTPUTS);
    check_three_outputs(&mut server, &receiver, &mut command);
}

pub const STEPS: [&str; 6] = [
    "file-written",
    "files-staged",
    "before-record",
    "record-saved",
    "manifest-published",
    "file-published",
];

/// Writes and rotates until the program has been cut off.
pub fn write_until_cut_off(server: &mut Server, mut running: Running) {
    let rotate_at = server.written + 7;
    wait_until("tail is cut off", || {
        server.write(1);
        if server.written == rotate_at {
            compress(&server.rotate());
        }
        running.has_ended()
    });
    running.wait().exits(99);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn an_abort_at_each_step_of_the_commit_leaves_each_event_once() {
    for step in STEPS {
        let mut server = Server::new();
        server.tail(&TO_DATASET).kill();
        for count in 1..=3 {
            let mut command = server.folder.command(&TO_DATASET);
            command.env("AUDIT_PROC_ABORT_AT", format!("{step}:{count}"));
            write_until_cut_off(&mut server, Running::start(&mut command));
        }
        let running = server.tail(&TO_DATASET);
        server.wait_until_stored();
        running.terminate().exits(0);
        assert_eq!(server.lost_and_doubled(), (vec![], vec![]), "{step}");
    }
}
