//! Folders and files that are rotated while they are read, and what may be passed over in them.

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::filter::ids;
use crate::support::running::Running;
use crate::support::{Folder, Output, dataset, numbered, repository_file, run, run_command};
use crate::tail::server::{Server, compress, gzipped, line};

/// With the lower limit, no file can be held open from the start.
const DESCRIPTOR_LIMITS: [u32; 2] = [256, 32];

const GONE: &str = "was deleted or truncated after the command started";

pub fn with_descriptors(folder: &Folder, limit: u32, arguments: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#)]);
    command.arg(env!("CARGO_BIN_EXE_audit-proc")).args(arguments).args(["--threads", "1"]);
    command.current_dir(folder.path(""));
    command
}

/// Runs a command whose first input is `gate`, a named pipe. `rotate` is called once the command
/// has listed its inputs, and before it has read any other.
fn rotated_after_start(
    server: &mut Server,
    limit: u32,
    arguments: &[&str],
    rotate: impl FnOnce(&mut Server),
) -> Output {
    let gate = server.folder.path("gate");
    assert!(Command::new("mkfifo").arg(&gate).status().unwrap().success());
    let running = Running::start(&mut with_descriptors(&server.folder, limit, arguments));
    let writer = fs::OpenOptions::new().write(true).open(&gate).unwrap();
    rotate(server);
    drop(writer);
    fs::remove_file(gate).unwrap();
    running.wait()
}

/// The events 0 to 8, in `audit.log.2.gz`, `audit.log.1` and `audit.log`.
fn with_two_backups() -> Server {
    let mut server = Server::with_events(3);
    compress(&server.rotate_by_number());
    server.write(3);
    server.rotate_by_number();
    server.write(3);
    server
}

fn lines_of(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers.into_iter().map(line).collect()
}

const ROTATIONS: [fn(&mut Server); 7] = [
    |server| drop(server.rotate()),
    |server| drop(compress(&server.rotate())),
    |server| drop(server.rotate_by_number()),
    |server| {
        compress(&server.rotate_by_number());
        compress(&server.folder.path("logs/audit.log.2"));
    },
    |server| drop(server.copy_and_truncate()),
    |server| drop(compress(&server.copy_and_truncate())),
    |server| {
        server.copy_and_truncate();
        server.reopen();
    },
];

#[test]
fn what_was_there_at_the_start_is_read_once_however_it_is_rotated() {
    let named = ["filter", "gate", "logs/audit.log.2.gz", "logs/audit.log.1", "logs/audit.log"];
    for limit in DESCRIPTOR_LIMITS {
        for (index, rotate) in ROTATIONS.into_iter().enumerate() {
            for arguments in [&["filter", "gate", "logs"][..], &named] {
                let output = rotated_after_start(&mut with_two_backups(), limit, arguments, |it| {
                    rotate(it);
                    it.write(5);
                });
                assert_eq!(output.exits(0).text(), lines_of(0..9), "{limit} {index} {arguments:?}");
            }
        }
    }
}

#[test]
fn convert_resumes_in_a_log_that_is_rotated_under_it() {
    for (limit, rotate) in [(256, ROTATIONS[2]), (32, ROTATIONS[3]), (256, ROTATIONS[5])] {
        let mut server = with_two_backups();
        let again = ["convert", "logs", "--output", "out"];
        server.folder.run(&again).exits(0);
        server.write(3);
        let arguments = ["convert", "gate", "logs", "--output", "out"];
        let output = rotated_after_start(&mut server, limit, &arguments, |server| {
            rotate(server);
            server.write(5);
        });
        output.exits(0);
        assert_eq!(dataset::numbers(&server.folder.path("out")), Vec::from_iter(0..12));
        server.folder.run(&again).exits(0);
        assert_eq!(dataset::numbers(&server.folder.path("out")), Vec::from_iter(0..17));
    }
}

#[test]
fn a_deleted_file_is_read_if_it_could_be_held_and_is_named_otherwise() {
    let delete =
        |server: &mut Server| fs::remove_file(server.folder.path("logs/audit.log.1")).unwrap();
    let arguments = ["filter", "gate", "logs"];
    let held = rotated_after_start(&mut with_two_backups(), 256, &arguments, delete);
    assert_eq!(held.exits(0).text(), lines_of(0..9));
    let missed = rotated_after_start(&mut with_two_backups(), 32, &arguments, delete).exits(1);
    assert_eq!(
        missed.says(&format!("audit.log.1: it {GONE}")).text(),
        lines_of([0, 1, 2, 6, 7, 8])
    );
}

#[test]
fn every_command_says_that_a_log_was_truncated_without_a_copy() {
    let commands: [&[&str]; 4] = [
        &["filter", "gate", "logs"],
        &["report", "gate", "logs"],
        &["convert", "gate", "logs", "--output", "out"],
        &["policy", "suggest", "gate", "logs"],
    ];
    for arguments in commands {
        let output = rotated_after_start(&mut with_two_backups(), 256, arguments, |server| {
            server.cut_to(0);
            server.write(5);
        });
        output.exits(1).says(GONE).says("read 6 events");
    }
}

#[test]
fn a_parquet_file_that_vanishes_is_never_passed_over() {
    for limit in DESCRIPTOR_LIMITS {
        let mut server = Server::with_events(3);
        server.folder.run(&["convert", "logs/audit.log", "--output", "a.parquet"]).exits(0);
        let output =
            rotated_after_start(&mut server, limit, &["filter", "gate", "a.parquet"], |it| {
                fs::remove_file(it.folder.path("a.parquet")).unwrap();
            });
        match limit {
            32 => drop(output.exits(1).says("was removed or replaced after the command started")),
            _ => assert_eq!(ids(&output.exits(0)), "0 1 2"),
        }
    }
}

#[test]
fn a_log_that_is_copied_and_truncated_half_way_through_is_read_on_in_its_copy() {
    let log = numbered(0..5000);
    for rotate in &ROTATIONS[4..] {
        let mut server = Server::new();
        server.write_bytes(&log);
        let mut command = with_descriptors(&server.folder, 256, &["filter", "logs"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut stdout, mut printed) = (child.stdout.take().unwrap(), vec![0]);
        stdout.read_exact(&mut printed).unwrap();
        rotate(&mut server);
        server.write_bytes(log.replace("alice", "later"));
        stdout.read_to_end(&mut printed).unwrap();
        assert!(child.wait().unwrap().success());
        assert!(printed == log.as_bytes());
    }
}

#[test]
fn more_files_than_descriptors_are_all_found_after_a_shift() {
    let mut server = Server::new();
    for _ in 0..80 {
        server.write(1);
        server.rotate_by_number();
    }
    server.write(1);
    let output = rotated_after_start(&mut server, 64, &["filter", "gate", "logs"], |server| {
        server.rotate_by_number();
        server.write(1);
    });
    assert_eq!(output.exits(0).text(), lines_of(0..81));
}

#[test]
fn a_listing_that_races_with_rotation_misses_and_doubles_nothing() {
    let mut server = with_two_backups();
    for round in 0..40 {
        let before = server.written;
        let mut command = server.folder.command(&["filter", "logs"]);
        let output = std::thread::scope(|scope| {
            let filter = scope.spawn(|| run_command(&mut command, b""));
            for step in 0..6 {
                ROTATIONS[[2, 6][(round + step) % 2]](&mut server);
                server.write(1);
            }
            filter.join().unwrap()
        });
        if !output.stderr.contains("rotated while they were being listed") {
            let printed = output.exits(0).text();
            assert!(printed.starts_with(&lines_of(0..before)), "{printed}");
            assert!(lines_of(0..server.written).starts_with(&printed), "{printed}");
        }
    }
}

#[test]
fn a_copy_that_awaits_its_truncation_is_not_read_as_well() {
    let server = Server::with_events(20);
    server.folder.write("logs/audit.log.1", &lines_of(0..20)[..3000]);
    let output = server.folder.run(&["filter", "logs"]).exits(0).says("not truncated yet");
    assert_eq!(output.text(), lines_of(0..20));
}

/// Backups of `audit.log` under each scheme, oldest first.
pub const SCHEMES: [&str; 13] = [
    "audit.log.10.gz audit.log.2.gz audit.log.1",
    "audit.10.log.gz audit.2.log audit.1.log",
    "audit.log.10.old.gz audit.log.2.old audit.log.1.old",
    "audit.log-20251231.gz audit.log-2026010109 audit.log_2026-01-02",
    "audit.log-20251231 audit.log-1767225600.gz audit.log-1767312000",
    "audit-20251231.log.gz audit-20260101.log audit-20260102.log",
    "audit.log20251231 audit.log20260101 audit.log20260102+0100",
    "audit.log-2025-12 audit.log-2026-01 audit.log-2026-02",
    "audit.log-2025-W52 audit.log-2026-W01 audit.log-2026-W13",
    "audit.log-12-31-2025 audit.log-01-13-2026 audit.log-02-01-2026",
    "audit-2026-01-09T23-00-00.000.log.1.gz audit-2026-01-10T01-00-00.000.log.2 \
     audit-2026-01-10T02-00-00.000.log",
    "audit-2026-01-09T23-00-00.000.log.gz.1.gz audit-2026-01-10T01-00-00.000.log-20260111 \
     audit-2026-01-10T02-00-00.000.1.log",
    "audit.log.1 audit-2026-01-09T23-00-00.000.log.1.gz audit.log-20250101",
];

/// Writes the events 0 to 3 into the backups and the live log.
pub fn with_scheme(scheme: &str) -> Server {
    let mut server = Server::new();
    for name in scheme.split_whitespace() {
        let bytes = name.matches(".gz").fold(server.next_line().into_bytes(), |it, _| gzipped(&it));
        server.folder.write(&format!("logs/{name}"), bytes);
    }
    server.write(1);
    server
}

#[test]
fn backups_of_every_scheme_come_oldest_first() {
    for scheme in SCHEMES {
        let output = with_scheme(scheme).folder.run(&["filter", "logs"]).exits(0);
        assert_eq!(ids(&output), "0 1 2 3", "{scheme}");
    }
}

#[test]
fn other_files_come_in_the_order_of_their_names() {
    let names = "part.1.json part.2.json top.log 2026/9/part-2 2026/9/part-10 2026/10/part-1 \
                 pod/0.log.20260101-090000 pod/0.log pod/1.log";
    let folder = Folder::new();
    for (number, name) in (0..).zip(names.split_whitespace()) {
        folder.write(&format!("logs/{name}"), numbered([number]));
    }
    assert_eq!(folder.run(&["filter", "logs"]).exits(0).text(), numbered(0..9));
}

#[test]
fn an_archive_that_only_shares_its_name_with_a_plain_file_is_read() {
    for live in [line(1), String::new()] {
        let folder = Folder::new();
        folder.write("logs/audit.log.gz", gzipped(line(0).as_bytes()));
        folder.write("logs/audit.log", &live);
        assert_eq!(folder.run(&["filter", "logs"]).exits(0).text(), line(0) + &live);
    }
}

/// The events 0 to 5 as `xz`, `bz2` or `zst`.
pub fn archive(extension: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/data/archives/events.{extension}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

#[test]
fn xz_bzip2_and_pzstd_are_read_through_all_streams_and_layers() {
    for packed in ["xz", "bz2", "zst"].map(archive) {
        assert_eq!(ids(&run(&["filter"], &packed).exits(0)), "0 1 2 3 4 5");
        assert_eq!(ids(&run(&["filter"], gzipped(&packed)).exits(0)), "0 1 2 3 4 5");
    }
    let huge = repository_file("tests/data/archives/huge-dictionary.xz");
    run(&["filter"], huge).exits(1).says("needs more than 256 MiB");
}

#[test]
fn an_xz_or_bzip2_archive_that_is_cut_within_a_stream_says_so() {
    for (extension, magic) in [("xz", &b"\xfd7zXZ"[..]), ("bz2", b"BZh9")] {
        let (folder, packed) = (Folder::new(), archive(extension));
        let cuts = (magic.len()..packed.len()).filter(|&cut| !packed[cut..].starts_with(magic));
        let cuts: Vec<_> = cuts.collect();
        for cut in &cuts {
            folder.write(&format!("logs/cut-{cut}"), &packed[..*cut]);
        }
        // A cut within a line would be a second reject, but these decoders give whole blocks.
        let output = folder.run(&["filter", "logs"]).exits(1);
        output.says(&format!("rejected {} ", cuts.len()));
    }
}

#[test]
fn a_skipped_file_that_may_hold_events_is_a_finding() {
    let mut random = fastrand::Rng::with_seed(1);
    let encrypted: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(3000).collect();
    let files: [(&str, &[u8], i32); 6] = [
        ("old.zip", b"PK\x03\x04....", 1),
        ("audit.log.1.lz4", b"\x04\x22\x4d\x18....", 1),
        ("audit.log.1.gpg", &encrypted, 1),
        ("part-1.parquet", b"", 1),
        ("core", &encrypted, 0),
        ("audit.log.1.sha256", b"0123456789abcdef  audit.log.1\n", 0),
    ];
    for (name, content, code) in files {
        let server = Server::with_events(1);
        let mut file = fs::File::create(server.folder.path("logs").join(name)).unwrap();
        file.write_all(content).unwrap();
        assert_eq!(ids(&server.folder.run(&["filter", "logs"]).exits(code).says(name)), "0");
    }
}
