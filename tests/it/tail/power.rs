//! Exactly once, on a disk that loses power, fills up or fails.

use std::fs::File;
use std::process::{Command, Stdio};

use fastrand::Rng;

use super::crashes::{
    STEPS, THREE_OUTPUTS, check_three_outputs, has_started, kills_and_seed, three_outputs,
    write_until_cut_off,
};
use super::server::{Server, compress};
use super::{LOG, TO_DATASET, WITH_STATE, numbers};
use crate::support::power_loss::{Disk, Fault, Loss};
use crate::support::running::Running;
use crate::support::wait_until;

const LOSSES: [Loss; 2] = [Loss::NamesAndData, Loss::Data];

/// The dataset and its state are on the disk that fails. The log is on another.
fn output_disk(server: &Server) -> Disk {
    std::fs::create_dir(server.folder.path("out")).unwrap();
    Disk::new(&server.folder.path("out"))
}

fn tail_on(disk: &Disk, server: &Server) -> Command {
    let mut command = server.folder.command(&TO_DATASET);
    disk.attach(&mut command).args(["--from", "oldest"]);
    command
}

/// Lets `tail` catch up and stop, and cuts the power once more.
fn recover(server: &mut Server, disk: &Disk) -> (Vec<u64>, Vec<u64>) {
    server.write(1);
    let running = Running::start(&mut tail_on(disk, server));
    running.wait_for("following ");
    server.wait_until_stored();
    let stderr = running.terminate().exits(0).stderr;
    assert!(!stderr.contains("error"), "{stderr}");
    disk.lose_power(Loss::NamesAndData);
    server.lost_and_doubled()
}

/// Starts `tail` and stops it at once, which is time for one commit. Returns its exit status.
fn run_briefly(command: &mut Command) -> Option<i32> {
    let mut running = Running::start(command);
    wait_until("tail has started", || has_started(&mut running));
    if running.has_ended() { running.wait() } else { running.terminate() }.code
}

/// Cuts a first run off before each of its syncs in turn, and lets `aftermath` go on from there.
fn before_each_sync(aftermath: impl Fn(&mut Server, &Disk)) {
    for count in 1.. {
        let mut server = Server::with_events(3);
        let disk = output_disk(&server);
        let code = run_briefly(disk.attach_until_sync(&mut tail_on(&disk, &server), count));
        aftermath(&mut server, &disk);
        assert_eq!(recover(&mut server, &disk), (vec![], vec![]), "at sync {count}");
        if code != Some(99) {
            return assert!(code == Some(0) && count > 10, "{code:?} at sync {count}");
        }
    }
}

#[test]
fn a_power_loss_before_any_sync_leaves_each_event_once() {
    for loss in LOSSES {
        before_each_sync(|server, disk| {
            disk.lose_power(loss);
            compress(&server.rotate());
        });
    }
}

/// A restart must not rely on what the killed process had not synced yet. Its own commit has only a
/// position here, as a new file would sync the same folders by chance.
#[test]
fn a_kill_before_any_sync_and_a_later_power_loss_leave_each_event_once() {
    before_each_sync(|server, disk| {
        server.write_bytes("\n");
        assert_eq!(run_briefly(&mut tail_on(disk, server)), Some(0));
        disk.lose_power(Loss::NamesAndData);
    });
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has fail points")]
fn a_power_loss_at_each_step_of_the_commit_leaves_each_event_once() {
    for loss in LOSSES {
        let mut server = Server::new();
        let disk = output_disk(&server);
        for step in STEPS {
            let mut command = tail_on(&disk, &server);
            command.env("AUDIT_PROC_ABORT_AT", format!("{step}:2"));
            write_until_cut_off(&mut server, Running::start(&mut command));
            disk.lose_power(loss);
        }
        assert_eq!(recover(&mut server, &disk), (vec![], vec![]), "{loss:?}");
    }
}

#[test]
fn kills_and_power_losses_in_any_order_leave_each_event_once() {
    let (kills, seed) = kills_and_seed();
    let (mut server, mut random) = (Server::new(), Rng::with_seed(seed));
    let disk = output_disk(&server);
    for _ in 0..kills {
        let mut command = tail_on(&disk, &server);
        let running = Running::start(disk.attach_until_sync(&mut command, random.u64(1..60)));
        write_until_cut_off(&mut server, running);
        if let Some(&loss) = LOSSES.get(random.usize(..5)) {
            disk.lose_power(loss);
        }
    }
    assert_eq!(recover(&mut server, &disk), (vec![], vec![]));
}

#[test]
fn kills_and_power_losses_cost_none_of_three_outputs_an_event() {
    let (kills, seed) = kills_and_seed();
    let (mut server, mut random) = (Server::new(), Rng::with_seed(seed));
    let (disk, receiver) = (output_disk(&server), three_outputs(&server));
    for _ in 0..kills {
        let mut command = server.folder.command(&THREE_OUTPUTS);
        let running = Running::start(disk.attach_until_sync(&mut command, random.u64(1..150)));
        write_until_cut_off(&mut server, running);
        if let Some(&loss) = LOSSES.get(random.usize(..3)) {
            disk.lose_power(loss);
        }
    }
    let mut command = server.folder.command(&THREE_OUTPUTS);
    check_three_outputs(&mut server, &receiver, disk.attach(&mut command));
}

#[test]
fn these_tests_notice_a_missing_sync() {
    let mut server = Server::with_events(2);
    let disk = output_disk(&server);
    disk.inject(Fault::SyncIgnored, "date=");
    let (lost, _) = recover(&mut server, &disk);
    assert_eq!(lost, [0, 1, 2]);
}

/// The server syncs nothing, so without `tail` the log would come back empty.
#[test]
fn what_was_delivered_of_the_log_and_its_rejects_survives() {
    for loss in LOSSES {
        let mut server = Server::new();
        let disk = Disk::new(&server.folder.path(""));
        let mut command = server.folder.command(&TO_DATASET);
        let running = Running::start(disk.attach(&mut command));
        running.wait_for("following ");
        server.write(10);
        server.write_bytes("broken\n");
        let backup = server.rotate();
        server.write(10);
        server.wait_until_stored();
        running.kill();
        let written = [&backup, &server.live].map(|file| std::fs::read(file).unwrap());
        disk.lose_power(loss);
        assert_eq!([&backup, &server.live].map(|file| std::fs::read(file).unwrap()), written);
        assert_eq!(server.folder.read("out/_state/rejects/records.log"), b"broken\n");
        server.reopen();
        assert_eq!(recover(&mut server, &disk), (vec![], vec![]), "{loss:?}");
    }
}

#[test]
fn a_full_or_failing_disk_is_tried_until_it_clears() {
    let mut server = Server::new();
    let disk = output_disk(&server);
    let running = Running::start(&mut tail_on(&disk, &server));
    running.wait_for("following ");
    for fault in [Fault::Full, Fault::SyncFails] {
        for part in [".part", "state.json", "rejects"] {
            let retries = || running.stderr().matches("trying again").count();
            let before = retries();
            disk.inject(fault, part);
            server.write_bytes("broken\n");
            server.write(3);
            wait_until("the fault is reported", || retries() > before);
            compress(&server.rotate());
            server.write(3);
            disk.heal();
            server.wait_until_stored();
        }
    }
    running.kill();
    disk.lose_power(Loss::NamesAndData);
    assert_eq!(recover(&mut server, &disk), (vec![], vec![]));
}

#[test]
fn stdout_with_state_outlasts_a_full_disk_and_a_power_loss() {
    let mut server = Server::with_events(3);
    let [printed, stderr] =
        ["printed", "stderr"].map(|it| File::create(server.folder.path(it)).unwrap());
    let disk = Disk::new(&server.folder.path(""));
    disk.inject(Fault::Full, "printed");
    let mut command = server.folder.command(&WITH_STATE);
    command.stdin(Stdio::null()).stdout(printed).stderr(stderr);
    let mut child = disk.attach(&mut command).spawn().unwrap();
    let has = |name, text| String::from_utf8_lossy(&server.folder.read(name)).contains(text);
    wait_until("the fault is reported", || has("stderr", "trying again"));
    disk.heal();
    wait_until("the position is saved", || has("state/state.json", "\"line\":4"));
    child.kill().unwrap();
    child.wait().unwrap();
    disk.lose_power(Loss::Data);
    assert_eq!(server.folder.read("printed"), server.folder.read(LOG));
    server.reopen();
    server.write(1);
    assert_eq!(numbers(&server.catch_up(&[]).stdout), [3]);
}
