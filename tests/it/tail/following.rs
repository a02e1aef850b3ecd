//! What happens to a log while `tail` runs.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::server::{Server, compress, gzipped, line};
use super::{LOG, numbers};
use crate::support::running::Running;
use crate::support::{event, probes, wait_until};

/// A server with five events, and a `tail` that has printed them. It has one thread, as a second
/// could go on reading for a moment after SIGSTOP.
fn caught_up() -> (Server, Running) {
    let server = Server::with_events(5);
    let running = server.tail(&["tail", LOG, "--threads", "1"]);
    server.wait_until_printed(&running);
    (server, running)
}

#[test]
fn a_real_log_comes_out_byte_for_byte() {
    let mut server = Server::new();
    let (running, log) = (server.tail(&["tail", LOG, "--no-redact"]), probes());
    log.chunks(10_007).for_each(|piece| server.write_bytes(piece));
    wait_until("all is printed", || running.stdout().len() >= log.len());
    assert!(running.terminate().exits(0).stdout == log);
}

#[test]
fn half_a_line_is_held_back() {
    let mut server = Server::with_events(2);
    let last = server.next_line();
    server.write_bytes(&last[..40]);
    let running = server.tail(&["tail", LOG]);
    wait_until("two are printed", || numbers(&running.stdout()).len() == 2);
    assert_eq!(running.stdout(), [line(0), line(1)].concat().as_bytes());
    server.write_bytes(&last[40..]);
    server.finish(running).printed_quietly(0..3);
}

#[test]
fn from_end_skips_whole_lines_only() {
    let mut server = Server::with_events(3);
    let last = server.next_line();
    server.write_bytes(&last[..40]);
    let running = server.tail(&["tail", LOG, "--from", "end"]);
    server.write_bytes(&last[40..]);
    server.write_bytes("broken\n");
    server.write(1);
    server.finish(running).printed(3..5).says("audit.log:5: ");
}

#[test]
fn a_missing_file_is_waited_for() {
    let mut server = Server::new();
    fs::remove_dir_all(server.folder.path("logs")).unwrap();
    let running = server.tail(&["tail", LOG, "--from", "end"]);
    running.wait_for("waiting for ");
    server.folder.write(LOG, "");
    server.reopen();
    server.write(3);
    server.finish(running).printed_quietly(0..3);
}

#[test]
fn rotations_between_two_looks_are_read_in_order() {
    let (mut server, running) = caught_up();
    running.signal("STOP");
    for round in 0..40 {
        server.write(3);
        let backup = server.rotate();
        if round % 2 == 0 {
            compress(&backup);
        }
    }
    server.write(1);
    running.signal("CONT");
    server.finish(running).printed_quietly(0..126);
}

#[test]
fn an_archive_is_not_read_while_its_plain_twin_exists() {
    let (mut server, running) = caught_up();
    running.signal("STOP");
    server.rotate();
    server.write(50);
    let backup = server.rotate();
    let archive = gzipped(&fs::read(&backup).unwrap());
    fs::write(backup.with_added_extension("gz"), &archive[..archive.len() / 2]).unwrap();
    server.write(1);
    running.signal("CONT");
    server.finish(running).printed_quietly(0..56);
}

#[test]
fn a_deleted_file_is_drained_before_its_successor() {
    let (mut server, running) = caught_up();
    running.signal("STOP");
    server.write(5);
    fs::remove_file(&server.live).unwrap();
    server.reopen();
    server.write(5);
    running.signal("CONT");
    server.finish(running).printed_quietly(0..15);
}

#[test]
fn backups_deleted_before_they_were_seen_are_a_gap() {
    let (mut server, running) = caught_up();
    running.signal("STOP");
    for _ in 0..2 {
        fs::remove_file(server.rotate()).unwrap();
        server.write(5);
    }
    server.rotate();
    server.write(1);
    running.signal("CONT");
    let output = server.finish(running).printed((0..5).chain(10..16));
    output.says("12:00:04.000000Z, and the next one found, at 2026-03-01T12:00:10");
}

#[test]
fn a_writer_may_keep_the_renamed_file_for_a_while() {
    let (mut server, running) = caught_up();
    let backup = server.renumber();
    fs::rename(&server.live, backup).unwrap();
    server.folder.write(LOG, "");
    server.write(2);
    server.wait_until_printed(&running);
    let mut old = server.reopen();
    server.write(2);
    server.wait_until_printed(&running);
    old.write_all(server.next_line().as_bytes()).unwrap();
    server.wait_until_printed(&running);
    server.write(1);
    server.finish(running).printed_quietly(0..11);
}

#[test]
fn the_last_line_of_a_backup_needs_no_newline() {
    let (mut server, running) = caught_up();
    for _ in 0..2 {
        let last = server.next_line();
        server.write_bytes(last.trim_end());
        server.rotate();
    }
    server.write_bytes(&line(99)[..100]);
    server.rotate();
    server.write(1);
    server.finish(running).printed(0..8).says("rejected 1");
}

#[test]
fn copy_and_truncate_loses_and_repeats_nothing() {
    let (mut server, running) = caught_up();
    for (unread, appends) in [(0, false), (3, false), (0, true), (3, true)] {
        running.signal("STOP");
        server.write(unread);
        server.copy_and_truncate();
        if appends {
            server.reopen();
        }
        server.write(20);
        running.signal("CONT");
        server.wait_until_printed(&running);
    }
    server.finish(running).printed_quietly(0..91);
}

#[test]
fn a_truncation_without_a_copy_is_a_gap() {
    let (mut server, running) = caught_up();
    server.cut_to(0);
    server.write(9);
    server.finish(running).printed(0..14).says("error: gap: ");
}

#[test]
fn a_swapped_link_is_followed() {
    let mut server = Server::with_events(3);
    let (link, next) = (server.folder.path("current"), server.folder.path("next"));
    symlink(LOG, &link).unwrap();
    let running = server.tail(&["tail", "current"]);
    compress(&server.rotate());
    server.write(3);
    server.wait_until_printed(&running);

    server.write(3);
    server.live = server.folder.path("other.log");
    server.reopen();
    server.write(3);
    symlink("other.log", &next).unwrap();
    fs::rename(next, link).unwrap();
    server.finish(running).printed_quietly(0..12);
}

#[test]
fn lines_of_many_megabytes_pass() {
    let mut server = Server::new();
    let running = server.tail(&["tail", LOG]);
    let long =
        |number| format!("{}\n", event(number, json!({"requestObject": "x".repeat(3 << 20)})));
    let expected = [long(0), line(1), long(2), line(3)];
    for (index, line) in expected.iter().enumerate() {
        line.as_bytes().chunks(700_000).for_each(|piece| server.write_bytes(piece));
        if index == 2 {
            server.rotate();
        }
    }
    let expected = expected.concat();
    wait_until("all is printed", || running.stdout().len() >= expected.len());
    assert!(running.terminate().exits(0).stdout == expected.as_bytes());
}

#[test]
fn half_a_line_that_is_taken_back_leaves_no_trace() {
    for length in [100, 2 << 20] {
        let mut server = Server::with_events(2);
        let whole = server.folder.read(LOG).len();
        server.write_bytes("x".repeat(length));
        let running = server.tail(&["tail", LOG]);
        server.wait_until_printed(&running);
        server.cut_to(whole);
        server.write(1);
        server.wait_until_printed(&running);
        server.rotate();
        server.write(1);
        server.finish(running).printed_quietly(0..4);
    }
}

#[test]
fn a_run_of_nuls_between_events_is_no_record() {
    let mut server = Server::with_events(2);
    server.write_bytes([0; 5000]);
    server.write(2);
    server.finish(server.tail(&["tail", LOG])).printed_quietly(0..4);
}
