//! Which logs a command line names.

use std::os::unix::fs::symlink;

use super::server::{Server, compress, line};
use super::{LOG, numbers};
use crate::support::wait_until;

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
