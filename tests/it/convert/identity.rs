//! An input is known by its events, and resumed only if it really has what was converted.

use serde_json::json;

use super::{assert_holds, convert, gzip, record_count};
use crate::support::{Folder, event, numbered};

pub const BANNER: &str =
    "I0301 12:00:00.000000       1 options.go:228] external host was not specified\n";

#[test]
fn a_log_that_shares_a_banner_with_another_is_converted_whole() {
    for (end, code) in [("\n", 0), ("{\"", 1), (BANNER, 0)] {
        let folder = Folder::new();
        folder.write("logs/a.log", format!("{BANNER}{}{end}", numbered(0..10)));
        convert(&folder, &[]).exits(code);
        let middle = if end.ends_with('\n') { end } else { "" };
        folder.write(
            "logs/b.log",
            format!("{BANNER}{}{middle}{}", numbered(10..20), numbered(20..30)),
        );
        convert(&folder, &[]).exits(0);
        assert_holds(&folder, 0..30);
    }
}

#[test]
fn a_log_that_differs_only_in_the_middle_is_not_resumed() {
    let folder = Folder::new();
    folder.write("logs/a.log", numbered(0..3));
    convert(&folder, &[]).exits(0);
    let changed = event(1, json!({"verb": "put"}));
    folder.write("logs/b.log", format!("{}{changed}\n{}", numbered([0]), numbered(2..4)));
    convert(&folder, &[]).exits(0);
    assert_holds(&folder, [0, 1, 1, 2, 3]);
}

#[test]
fn another_banner_line_ending_or_spacing_makes_no_other_log() {
    let folder = Folder::new();
    let text = numbered(0..4);
    folder.write("logs/a.log", &text);
    convert(&folder, &[]).exits(0);
    let copies = [
        format!("{BANNER}{text}"),
        format!("{}{text}", BANNER.repeat(4000)),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\n\n\0\0"),
        text.trim_end().to_owned(),
    ];
    for (number, copy) in copies.iter().enumerate() {
        folder.write(&format!("logs/copy-{number}.log"), copy);
    }
    convert(&folder, &[]).exits(0).says("6 inputs were in the dataset already");
    assert_holds(&folder, 0..4);
}

#[test]
fn an_event_whose_last_piece_was_half_written_is_converted_once_it_is_whole() {
    let mut log = String::new();
    for line in numbered(0..3).lines() {
        let (start, end) = line.split_at(200);
        log += &format!("2026-03-01T12:00:00Z stdout P {start}\n");
        log += &format!("2026-03-01T12:00:00Z stdout F {end}\n");
    }
    let folder = Folder::new();
    folder.write("logs/0.log", &log[..log.len() - 20]);
    convert(&folder, &[]).exits(1);
    folder.write("logs/0.log", &log);
    convert(&folder, &[]).exits(0);
    assert_holds(&folder, 0..3);
}

/// A round of reading and a commit for each file would take quadratic time.
#[test]
fn files_that_share_a_first_line_take_at_most_two_commits() {
    for (first_line, shared) in [(BANNER.to_owned(), 0), (numbered([0]), 1)] {
        let folder = Folder::new();
        for file in 1..=40 {
            let text = format!("{first_line}{}", numbered([file]));
            folder.write(&format!("logs/{file}.log"), &text);
            folder.write(&format!("logs/{file}-copy.log.gz"), gzip(&text));
        }
        convert(&folder, &[]).exits(0);
        convert(&folder, &[]).exits(0).says("80 inputs were in the dataset already");
        assert!(record_count(&folder) <= 2);
        assert_holds(&folder, std::iter::repeat_n(0, shared).chain(1..=40));
    }
}

#[test]
fn an_earlier_copy_adds_nothing_whether_or_not_a_run_has_ended_where_it_does() {
    let folder = Folder::new();
    for end in [2, 6] {
        folder.write("logs/audit.log", numbered(0..end));
        convert(&folder, &[]).exits(0);
    }
    folder.write("logs/earlier.log", numbered(0..2));
    convert(&folder, &[]).exits(0).says("kept 0");
    folder.write("logs/between.log", numbered(0..3));
    convert(&folder, &[]).exits(0).says("kept 0").says("1 stored already");
    assert_holds(&folder, 0..6);
}

#[test]
fn a_recorded_input_or_a_part_of_it_is_refused_under_another_cluster() {
    let folder = Folder::new();
    folder.write("logs/audit.log", numbered(0..3));
    convert(&folder, &["--cluster", "east"]).exits(0);
    convert(&folder, &["--cluster", "west"]).exits(2).says("with --cluster east");
    convert(&folder, &[]).exits(2).says("with --cluster east");
    folder.write("part.log", numbered(2..5));
    folder.run(&["convert", "part.log", "-o", "out"]).exits(2).says("for another cluster");
    assert_holds(&folder, 0..3);
}
