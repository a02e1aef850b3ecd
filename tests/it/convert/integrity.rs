//! Damage to a Parquet file, or a fault while it is written, never changes events in silence.

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use crate::support::dataset::{numbers, parquet_files};
use crate::support::running::Running;
use crate::support::{Folder, Output, event, numbered, probes, repository_file, wait_until};

const FILE: &str = "archive/date=2026-03-01/events.parquet";
const PRUNING: [&str; 4] = ["--since", "2026-03-01T03:00:00Z", "--verb", "delete"];

/// A file of two row groups, of which [`PRUNING`] rules out one, and some rows of the other.
fn file_of_two_row_groups() -> Vec<u8> {
    let folder = Folder::new();
    let mut random = fastrand::Rng::with_seed(1);
    let lines = (0..6).map(|number| {
        let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(2000).collect();
        let changes = json!({
            "verb": if number % 2 == 0 { "get" } else { "delete" },
            "stageTimestamp": format!("2026-03-01T{number:02}:00:00.000000Z"),
            "requestObject": {"noise": noise, "filler": "x".repeat(20_000)},
        });
        format!("{}\n", event(number, changes))
    });
    let lines: Vec<_> = lines.collect();
    folder.write("in/a.log", lines[..3].concat());
    folder.write("in/b.log", lines[3..].concat());
    folder.run(&["convert", "in/a.log", "in/b.log", "-o", "out", "--max-file-size=64KiB"]).exits(0);
    let bytes = bytes::Bytes::from(std::fs::read(&parquet_files(&folder.path("out"))[0]).unwrap());
    assert_eq!(SerializedFileReader::new(bytes.clone()).unwrap().num_row_groups(), 2);
    bytes.into()
}

fn filter_flipped(folder: &Folder, file: &[u8], bit: usize, arguments: &[&str]) -> Output {
    let mut damaged = file.to_vec();
    damaged[bit / 8] ^= 1 << (bit % 8);
    folder.write(FILE, damaged);
    let output = folder.run(&[&["filter", "--threads=1"], arguments].concat());
    assert!(!output.stderr.contains("panicked"), "bit {bit}: {}", output.stderr);
    output
}

#[test]
fn a_thousand_flipped_bits_change_no_event_unnoticed() {
    let (folder, file) = (Folder::new(), file_of_two_row_groups());
    let mut random = fastrand::Rng::with_seed(2);
    for input in [FILE, "archive"] {
        for selectors in [&[][..], &PRUNING] {
            let arguments = [&[input], selectors].concat();
            folder.write(FILE, &file);
            let intact = folder.run(&[&["filter"], &arguments[..]].concat()).exits(0);
            assert_eq!(intact.events().len(), if selectors.is_empty() { 6 } else { 2 });
            let intact = intact.text();

            for bit in std::iter::repeat_with(|| random.usize(..8 * file.len())).take(250) {
                let output = filter_flipped(&folder, &file, bit, &arguments);
                // Only what is pruned goes unread.
                if output.code == Some(0) && !selectors.is_empty() {
                    assert!(output.text() == intact, "bit {bit}");
                    continue;
                }
                assert_eq!(output.code, Some(1), "bit {bit}: {}", output.stderr);
                assert!(output.text().lines().all(|line| intact.contains(line)), "bit {bit}");
                output.says("events.parquet").says("damaged");
            }
        }
    }
}

#[test]
fn a_damaged_file_passes_for_no_older_newer_or_foreign_one() {
    let (folder, file) = (Folder::new(), file_of_two_row_groups());
    let (first_bits, last_bits) = (0..32, 8 * file.len() - 64..8 * file.len());
    let mut bits: Vec<_> = first_bits.chain(last_bits).collect();
    // From the count before the checksums' mark to the format's number behind its key.
    for mark in ["AUDITCRC", "audit-proc.format", "crc32", "audit-proc version", "audit_id"] {
        let at = memchr::memmem::find(&file, mark.as_bytes()).unwrap();
        bits.extend([at - 4, at - 1, at, at + mark.len() + 2].map(|byte| 8 * byte + 1));
    }
    for bit in bits {
        let output = filter_flipped(&folder, &file, bit, &["archive"]);
        assert_eq!(output.code, Some(1), "bit {bit}: {}", output.stderr);
        output.says("events.parquet").says("damaged");
    }
}

#[test]
fn a_stored_file_with_checksums_opens_whole_and_is_checked() {
    let folder = Folder::new();
    let file = repository_file("tests/data/formats/parquet-1-checksums/probes.parquet");
    folder.write(FILE, &file);
    assert!(folder.run(&["filter", FILE, "--no-redact"]).exits(0).stdout == probes());
    filter_flipped(&folder, &file, 800, &[FILE]).exits(1).says("\"audit_id\" has a wrong checksum");
}

#[test]
fn nothing_is_committed_past_a_row_group_whose_encoding_panics() {
    let folder = Folder::new();
    folder.write("audit.log", numbered(0..3000));
    let tail = ["tail", "audit.log", "--from=oldest", "-o", "out", "--threads=3"];
    let tail = [&tail[..], &["--max-file-size=64KiB", "--flush-interval=300ms"]].concat();
    let mut command = folder.command(&tail);
    let crashed = Running::start(command.env("AUDIT_PROC_PANIC_AT", "row-group-encoding")).wait();
    assert_ne!(crashed.says("a test asked for a panic").code, Some(0));

    let again = Running::start(&mut folder.command(&tail));
    wait_until("the last event is stored", || numbers(&folder.path("out")).last() == Some(&2999));
    again.terminate().exits(0);
    assert!(numbers(&folder.path("out")) == Vec::from_iter(0..3000));
}

#[test]
fn more_days_than_are_encoded_at_once_are_committed_together_and_in_full() {
    let day = |number: u64| jiff::Timestamp::from_second(86_400 * (number as i64 % 460)).unwrap();
    let line = |number| format!("{}\n", event(number, json!({"stageTimestamp": day(number)})));
    let folder = Folder::new();
    folder.write("in.log", (0..920).map(line).collect::<String>());
    let convert = ["convert", "in.log", "-o", "out"];
    let mut cut_off = folder.command(&convert);
    let cut_off = cut_off.env("AUDIT_PROC_ABORT_AT", "file-written:455").output().unwrap();
    assert_eq!(cut_off.status.code(), Some(99));
    assert!(parquet_files(&folder.path("out")).is_empty());

    folder.run(&convert).exits(0);
    assert_eq!(parquet_files(&folder.path("out")).len(), 460);
    assert!(numbers(&folder.path("out")) == Vec::from_iter(0..920));
}
