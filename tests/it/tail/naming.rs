//! Which logs a command line names, and which files are their backups.

use std::os::unix::fs::symlink;

use super::server::{Server, compress, gzipped, line};
use super::{LOG, numbers};
use crate::input::folders::{SCHEMES, archive, with_descriptors, with_scheme};
use crate::support::running::Running;
use crate::support::{repository_file, wait_until};

fn tail_glob(server: &Server) -> crate::support::Output {
    let files = std::fs::read_dir(server.folder.path("logs")).unwrap();
    let files: Vec<_> = files.map(|file| file.unwrap().path().display().to_string()).collect();
    let mut arguments = vec!["tail", "--state-dir", "state"];
    arguments.extend(files.iter().map(String::as_str));
    server.finish(server.tail(&arguments))
}

#[test]
fn a_glob_doubles_nothing_however_it_expands() {
    let mut server = Server::new();
    for round in 0..3 {
        server.write(2);
        compress(&server.rotate());
        server.write(2);
        let backup = server.rotate();
        match round {
            1 => std::fs::remove_file(&server.live).unwrap(),
            _ => server.write(2),
        }
        tail_glob(&server).printed_quietly([0, 6, 10][round]..server.written);
        compress(&backup);
        server.reopen();
    }
}

#[test]
fn a_backup_that_was_followed_alone_is_not_read_again_with_its_log() {
    let mut server = Server::with_events(3);
    server.rotate();
    std::fs::remove_file(&server.live).unwrap();
    tail_glob(&server).printed_quietly(0..3);
    server.reopen();
    server.write(2);
    tail_glob(&server).printed_quietly(3..5);
}

#[test]
fn logs_with_similar_names_keep_their_own_backups() {
    let server = Server::with_events(1);
    server.folder.write("logs/audit-2-2026-03-01T12-00-00.000.log", line(10));
    server.folder.write("logs/audit-2.log", line(11));
    server.catch_up(&["--from", "oldest"]).printed_quietly(0..1);

    let running = server.tail(&["tail", LOG, "logs/audit-2.log", "--from", "oldest"]);
    wait_until("both are printed", || numbers(&running.stdout()).len() >= 3);
    let mut printed = numbers(&running.terminate().stdout);
    printed.sort_unstable();
    assert_eq!(printed, [0, 10, 11]);
}

#[test]
fn a_log_keeps_its_position_under_another_path() {
    let mut server = Server::with_events(2);
    symlink(LOG, server.folder.path("link")).unwrap();
    let run = |server: &Server, paths: &[&str]| {
        server.finish(server.tail(&[&["tail", "--state-dir", "state"], paths].concat()))
    };
    run(&server, &[LOG, "link", "./logs/../logs/audit.log"]).printed_quietly(0..2);
    server.write(2);
    run(&server, &["link"]).printed_quietly(2..4);

    server.write(2);
    compress(&server.rotate());
    server.write(2);
    std::fs::rename(server.folder.path("logs"), server.folder.path("moved")).unwrap();
    run(&server, &["moved/audit.log"]).printed_quietly(4..8);
}

#[test]
fn folders_and_stdin_are_refused() {
    let folder = Server::new().folder;
    folder.run(&["tail", "logs"]).exits(2).says("logs is no regular file");
    folder.run(&["tail", "-"]).exits(2).says("`filter` reads stdin");
}

#[test]
fn a_log_is_never_its_own_output() {
    let server = Server::with_events(1);
    server.folder.run(&["tail", LOG, "--rejects", LOG]).exits(2).says("is also an input");
    let log = std::fs::OpenOptions::new().append(true).open(&server.live).unwrap();
    let output = server.folder.command(&["tail", LOG]).stdout(log).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
}

#[test]
fn backups_of_every_scheme_are_read_in_the_order_that_filter_has() {
    for scheme in SCHEMES {
        let server = with_scheme(scheme);
        server.finish(server.tail(&["tail", LOG, "--from", "oldest"])).printed_quietly(0..4);
    }
}

#[test]
fn a_position_is_found_under_any_compression() {
    let text = repository_file("tests/data/archives/events.zst");
    let half: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').take(2).collect();
    let backups = [
        ("audit.log-20260301.xz", archive("xz")),
        ("audit.log.1.bz2", archive("bz2")),
        ("audit.log.1.zst", archive("zst")),
        ("audit-2026-03-01T12-00-06.000.log.gz.1.gz", gzipped(&gzipped(&text))),
    ];
    for (name, packed) in backups {
        let mut server = Server::new();
        server.write_bytes(half.concat());
        server.written = 2;
        server.catch_up(&[]).printed_quietly(0..2);
        server.folder.write(&format!("logs/{name}"), packed);
        server.cut_to(0);
        server.written = 6;
        for first in [2, 7] {
            server.write(1);
            server.catch_up(&[]).printed_quietly(first..server.written);
        }
    }
}

#[test]
fn an_archive_that_only_shares_its_name_with_a_plain_backup_is_read() {
    let server = with_scheme("audit.log.1 audit.log.1.gz");
    server.catch_up(&["--from", "oldest"]).printed_quietly(0..3);
}

#[test]
fn what_may_hold_events_and_is_not_read_is_reported_once() {
    let mut server = Server::with_events(1);
    let reported = [
        ("audit.log.1.lz4", b"\x04\x22\x4d\x18....".to_vec()),
        ("audit.log.2.xz", repository_file("tests/data/archives/huge-dictionary.xz")),
        ("audit.log.3.gz", b"\x1f\x8b damaged".to_vec()),
        ("audit.log.bak", line(100).into_bytes()),
        ("audit.log.gz", gzipped(line(101).as_bytes())),
        ("audit-old.log", line(102).into_bytes()),
        ("audit.zip", b"PK\x03\x04....".to_vec()),
    ];
    let harmless = [
        ("audit.log.lock", b"123\n".to_vec()),
        ("audit.log.copy", line(0).into_bytes()),
        ("audit-policy.yaml", b"apiVersion: audit.k8s.io/v1\nkind: Policy\n".to_vec()),
        ("other.log", line(103).into_bytes()),
    ];
    for (name, content) in reported.iter().chain(&harmless) {
        server.folder.write(&format!("logs/{name}"), content);
    }
    let running = server.tail(&["tail", LOG, "--from", "oldest"]);
    for _ in 0..2 {
        server.wait_until_printed(&running);
        server.rotate();
        server.write(1);
    }
    let stderr = server.finish(running).printed(0..3).stderr;
    for (files, times) in [(&reported[..], 1), (&harmless, 0)] {
        for (name, _) in files {
            assert_eq!(stderr.matches(&format!("/{name} ")).count(), times, "{name}: {stderr}");
        }
    }
}

/// The log that `tests/data/formats/state-1-backups` was made of by the first release, which was
/// started with `--from oldest` on the events 0 to 4 and printed only 1, 3 and 4.
fn as_the_first_release_left_it() -> Server {
    let mut server = with_scheme(
        "audit-2026-03-01T12-00-01.000.log.1.gz audit-2026-03-01T12-00-02.000.log \
         audit-2026-03-01T12-00-03.000.log.1 audit-2026-03-01T12-00-04.000.log",
    );
    let state = repository_file("tests/data/formats/state-1-backups/state.json");
    server.folder.write("state/state.json", state);
    // logrotate has since taken a backup that was read, and one that was not.
    server.write(1);
    let unread = server.rotate();
    let name = |time| unread.with_file_name(format!("audit-2026-03-01T12-00-{time}"));
    std::fs::rename(&unread, name("06.000.log.1")).unwrap();
    std::fs::rename(name("04.000.log"), name("04.000.log.1")).unwrap();
    compress(&name("04.000.log.1"));
    server.write(1);
    server
}

#[test]
fn backups_that_the_first_release_passed_over_are_read_or_named_and_none_is_doubled() {
    let mut server = as_the_first_release_left_it();
    server
        .catch_up(&[])
        .printed([2, 5, 6])
        .says("01.000.log.1.gz is older than the saved position");
    server.write(1);
    server.catch_up(&[]).printed_quietly(7..8);

    let output = as_the_first_release_left_it().catch_up(&["--from", "oldest"]);
    assert!(!output.printed([0, 2, 5, 6]).stderr.contains("warning"));
}

#[test]
fn many_numbered_backups_need_few_descriptors_and_little_state() {
    let mut server = Server::new();
    for number in (1..=300).rev() {
        let line = server.next_line();
        server.folder.write(&format!("logs/audit.log.{number}"), line);
    }
    server.write(1);
    let arguments = ["tail", LOG, "--state-dir", "state", "--from", "oldest"];
    let running = Running::start(&mut with_descriptors(&server.folder, 40, &arguments));
    server.finish(running).printed_quietly(0..301);
    assert!(server.folder.read("state/state.json").len() < 9000);

    for number in (1..=300).rev() {
        let name = |number: u32| server.live.with_added_extension(number.to_string());
        std::fs::rename(name(number), name(number + 1)).unwrap();
    }
    server.write(1);
    server.rotate_by_number();
    server.write(1);
    server.catch_up(&[]).printed_quietly(301..303);
}

#[test]
fn a_backup_that_is_deleted_while_it_waits_for_its_turn_is_a_gap() {
    let mut server = Server::with_events(5000);
    let mut backups = Vec::new();
    for _ in 0..40 {
        backups.push(server.rotate());
        server.write(1);
    }
    let mut command = server.folder.command(&["tail", LOG, "--from", "oldest", "--threads", "1"]);
    let stderr = std::fs::File::create(server.folder.path("stderr")).unwrap();
    let mut child = command.stdout(std::process::Stdio::piped()).stderr(stderr).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    lines.next().unwrap().unwrap();
    // The first is open by now, and the second is not.
    std::fs::remove_file(&backups[5]).unwrap();
    std::fs::remove_file(&backups[36]).unwrap();
    let last = line(server.written - 1);
    let between = lines.take_while(|line| line.as_ref().unwrap() != last.trim_end()).count();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(between as u64, server.written - 3);
    let stderr = String::from_utf8(server.folder.read("stderr")).unwrap();
    assert!(stderr.contains(&format!("gap: {}", backups[36].display())), "{stderr}");
}

#[test]
fn many_logs_in_one_folder_each_find_their_backups() {
    let server = Server::new();
    let logs: Vec<_> = (0..40).map(|log| format!("logs/node-{log}.log")).collect();
    for (number, log) in (0..).zip(&logs) {
        server.folder.write(log, line(number));
    }
    let arguments: Vec<_> = ["tail"].into_iter().chain(logs.iter().map(String::as_str)).collect();
    let running = server.tail(&arguments);
    wait_until("all are printed", || numbers(&running.stdout()).len() == 40);
    for (number, log) in (0..).zip(&logs) {
        std::fs::rename(server.folder.path(log), server.folder.path(&format!("{log}.2"))).unwrap();
        server.folder.write(&format!("{log}.1"), line(40 + number));
        server.folder.write(log, line(80 + number));
    }
    wait_until("all are printed", || numbers(&running.stdout()).len() >= 120);
    let mut printed = numbers(&running.terminate().exits(0).stdout);
    printed.sort_unstable();
    assert_eq!(printed, Vec::from_iter(0..120));
}
