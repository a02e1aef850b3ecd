//! What happens to a log while `tail` is down.

use std::fs;
use std::path::PathBuf;

use super::server::{Server, compress, line};
use super::{LOG, TO_DATASET, WITH_STATE};
use crate::support::dataset::parquet_files;

/// A server whose first `count` events have been delivered.
fn delivered(count: u64) -> Server {
    let server = Server::with_events(count);
    server.catch_up(&[]).printed_quietly(0..count);
    server
}

#[test]
fn every_kind_of_backup_is_found_and_resumed_in_its_middle() {
    let dated = |server: &mut Server| {
        let backup = server.live.with_file_name(format!("audit.log-202603{}", server.written));
        fs::rename(&server.live, &backup).unwrap();
        server.reopen();
        backup
    };
    let rotations: [fn(&mut Server) -> PathBuf; 4] =
        [Server::rotate, Server::rotate_by_number, Server::copy_and_truncate, dated];
    for rotate in rotations {
        let mut server = delivered(10);
        for _ in 0..11 {
            server.write(2);
            compress(&rotate(&mut server));
        }
        server.write(2);
        rotate(&mut server);
        server.write(2);
        server.catch_up(&[]).printed_quietly(10..36);
        server.write(1);
        server.catch_up(&[]).printed_quietly(36..37);
    }
}

#[test]
fn backups_of_two_schemes_are_ordered_by_their_events() {
    let mut server = delivered(2);
    for rotate in
        [Server::rotate_by_number, Server::rotate, Server::rotate_by_number, Server::rotate]
    {
        rotate(&mut server);
        server.write(2);
    }
    server.catch_up(&[]).printed_quietly(2..10);
}

#[test]
fn a_first_start_reads_backups_only_from_oldest() {
    for (from, first) in [("start", 360), ("oldest", 0)] {
        let mut server = Server::new();
        for _ in 0..180 {
            server.write(2);
            server.rotate();
        }
        server.write(2);
        server.catch_up(&["--from", from]).printed_quietly(first..362);
        for next in 362..364 {
            server.rotate();
            server.write(1);
            server.catch_up(&["--from", "oldest"]).printed_quietly(next..next + 1);
        }
        assert!(server.folder.read("state/state.json").len() < 8000);
    }
}

#[test]
fn the_starting_point_survives_a_crash_before_any_commit() {
    for (from, before, first) in [("start", 0, 2), ("start", 3, 2), ("end", 0, 2), ("end", 3, 5)] {
        let mut server = Server::with_events(2);
        compress(&server.rotate());
        server.write(before);
        server.tail(&["tail", LOG, "--output", "out", "--from", from]).kill();
        for _ in 0..2 {
            server.write(3);
            compress(&server.rotate());
        }
        let running = server.tail(&[&TO_DATASET[..], &["--from", from]].concat());
        server.wait_until_stored();
        running.terminate().exits(0);
        assert_eq!(server.stored(), Vec::from_iter(first..server.written), "{from} {before}");
    }
}

#[test]
fn half_a_line_is_completed_across_a_restart() {
    for whole_lines in [0, 3] {
        let mut server = Server::with_events(whole_lines);
        let last = server.next_line();
        server.write_bytes(&last[..40]);
        let mut printed = server.tail(&WITH_STATE).terminate().exits(0).stdout;
        server.write_bytes(&last[40..]);
        printed.extend(server.catch_up(&[]).says("rejected 0").stdout);
        assert_eq!(printed, server.folder.read(LOG));
    }
}

#[test]
fn files_with_the_same_first_line_are_told_apart() {
    let mut server = delivered(1);
    // A later file that got this inode would pass for it, and the line they share would change places.
    let _keeps_its_inode = std::fs::File::open(server.folder.path(LOG)).unwrap();
    for _ in 0..3 {
        server.write(2);
        compress(&server.rotate());
        server.write_bytes(line(0));
    }
    server.write(1);
    server.catch_up(&[]).printed([1, 2, 0, 3, 4, 0, 5, 6, 0, 7]);
    compress(&server.rotate());
    server.write_bytes(line(0));
    server.write(1);
    server.catch_up(&[]).printed([0, 8]);
}

#[test]
fn a_copy_that_awaits_its_truncation_is_not_read() {
    let mut server = delivered(2);
    server.write(20);
    let (backup, text) = (server.renumber(), server.folder.read(LOG));
    fs::write(&backup, &text[..text.len() / 2]).unwrap();
    server.catch_up(&[]).printed_quietly(2..22);
    server.write(2);
    fs::copy(&server.live, &backup).unwrap();
    server.cut_to(0);
    server.write(2);
    server.catch_up(&[]).printed_quietly(22..26);
}

#[test]
fn a_file_that_was_moved_aside_is_found() {
    for name in ["audit.log.old", "kept"] {
        let mut server = delivered(3);
        server.write(3);
        fs::rename(&server.live, server.live.with_file_name(name)).unwrap();
        server.reopen();
        server.write(3);
        server.catch_up(&[]).printed_quietly(3..9);
    }
}

#[test]
fn a_position_in_a_deleted_file_is_one_gap_with_both_times() {
    let mut server = Server::with_events(2);
    server.rotate();
    server.write(3);
    server.catch_up(&[]);
    server.write(3);
    fs::remove_file(server.rotate()).unwrap();
    server.write(3);
    compress(&server.rotate());
    server.write(1);
    let output = server.catch_up(&[]).printed(8..12).says("error: gap: ");
    output.says("at 2026-03-01T12:00:04.000000Z, and the next one found, at 2026-03-01T12:00:08");
    server.write(1);
    server.catch_up(&[]).printed_quietly(12..13);
}

#[test]
fn a_log_that_comes_back_shorter_is_a_gap_and_its_new_events_are_read() {
    for (kept, more) in [(60, 5), (60, 80), (2, 200)] {
        let mut server = delivered(100);
        server.cut_to((0..kept).map(|number| line(number).len()).sum());
        server.write(more);
        let output = server.catch_up(&[]).printed(100..100 + more);
        output
            .says(&format!("read on from line {}", kept + 1))
            .says("found, at 2026-03-01T12:01:40");
    }
}

#[test]
fn a_cut_archive_is_one_gap_and_the_log_goes_on() {
    let mut server = delivered(2);
    server.write(2000);
    let archive = compress(&server.rotate());
    let bytes = fs::read(&archive).unwrap();
    fs::write(archive, &bytes[..bytes.len() / 2]).unwrap();
    server.write(1);
    let printed = super::numbers(&server.catch_up(&[]).says("is a damaged archive").stdout);
    assert!(printed.starts_with(&Vec::from_iter(2..500)), "{printed:?}");
    server.write(1);
    server.catch_up(&[]).printed_quietly(2003..2004);
}

#[test]
fn a_backlog_is_cut_into_files_by_size() {
    let server = Server::with_events(4000);
    let running = server.tail(&[&TO_DATASET[..4], &["--max-file-size", "20KiB"]].concat());
    crate::support::wait_until("a file is closed early", || !server.stored().is_empty());
    running.terminate().exits(0);
    let running = server.tail(&TO_DATASET);
    server.wait_until_stored();
    running.terminate().exits(0);
    assert!(parquet_files(&server.folder.path("out")).len() > 1);
    assert_eq!(server.lost_and_doubled(), (vec![], vec![]));
}
