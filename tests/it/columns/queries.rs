//! Pages, cancelling and kept footers, which no command offers.

use std::fs::File;
use std::io::Write;
use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;

use audit_proc::harness::{Cancelled, OpenInput, Stop};
use serde_json::{Value, json};

use crate::support::logs::{run_line, with_dataset};
use crate::support::{Folder, event, lines, numbered, sample};

/// Events of four days in no order, many of which share their time, and some their every byte.
fn log_with_ties() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let line = |_| {
        let time = format!("2026-03-0{}T12:00:{:02}.000000Z", random.u8(1..5), random.u8(..20));
        let verb = random.choice(["get", "list"]).unwrap();
        let mut event = event(random.u64(..3), json!({"stageTimestamp": time, "verb": verb}));
        if random.u8(..20) == 0 {
            event.as_object_mut().unwrap().retain(|key, _| !key.ends_with("Timestamp"));
        }
        format!("{event}\n")
    };
    (0..400).map(line).collect()
}

#[test]
fn pages_give_each_event_once_and_the_newest_first() {
    let folder = with_dataset(log_with_ties());
    run_line(&folder, "convert in.log -o in.parquet").exits(0);
    for (input, conditions, size) in [
        ("in.log", &[][..], 50),
        ("in.parquet", &[], 7),
        ("archive", &[], 13),
        ("archive", &["verb = get"], 1),
        ("archive", &["verb = get", "not requestObject exists"], 30),
    ] {
        let (open, size) = (OpenInput::new(&folder.path(input)), NonZeroUsize::new(size).unwrap());
        let (mut paged, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let ((rows, next), _) = open.page(conditions, size, cursor.as_deref()).unwrap();
            assert!(rows.len() == size.get() || next.is_none() && !rows.is_empty());
            paged.extend(rows);
            cursor = next;
            if cursor.is_none() {
                break;
            }
        }
        let time = |row: &Vec<u8>| {
            serde_json::from_slice::<Value>(row).unwrap()["stageTimestamp"]
                .as_str()
                .map(String::from)
        };
        assert!(paged.iter().rev().map(time).is_sorted(), "{input}");
        let mut filter = vec!["filter", input];
        filter.extend(conditions.iter().flat_map(|condition| ["--where", condition]));
        let all = folder.run(&filter).exits(0).stdout;
        let mut expected = Vec::from_iter(lines(&all));
        expected.sort();
        paged.sort();
        assert!(paged == expected, "{input} {conditions:?}");
    }
}

#[test]
fn a_page_makes_events_of_few_rows_and_refuses_a_false_cursor() {
    let folder = with_dataset(sample());
    let (open, size) = (OpenInput::new(&folder.path("archive")), NonZeroUsize::new(5).unwrap());
    let ((_, next), bytes) = open.page(&[], size, None).unwrap();
    let (_, more_bytes) = open.page(&[], size, next.as_deref()).unwrap();
    assert!((bytes + more_bytes) * 10 < sample().len() as u64, "{bytes} {more_bytes}");
    assert!(open.page(&[], size, Some("1.2")).unwrap_err().to_string().contains("no cursor"));
}

#[test]
fn a_query_is_cancelled_while_its_input_goes_on() {
    let (folder, stop) = (Folder::new(), Stop::default());
    let pipe = folder.path("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::thread::scope(|scope| {
        let query = scope.spawn(|| OpenInput::new(&pipe).count(&["user"], &stop));
        let (mut writer, log) = (File::create(&pipe).unwrap(), numbered(0..1000));
        // This is more than a pipe holds, so the query is under way once it has been written.
        writer.write_all(log.as_bytes()).unwrap();
        stop.set();
        while writer.write_all(log.as_bytes()).is_ok() {}
        assert!(query.join().unwrap().unwrap_err().is::<Cancelled>());
    });
}

#[test]
fn a_footer_is_read_once_unless_its_file_changes() {
    let (folder, stop) = (Folder::new(), Stop::default());
    let convert = |events| {
        folder.write("in.log", numbered(0..events));
        run_line(&folder, "convert in.log -o in.parquet --force").exits(0);
    };
    let open = OpenInput::new(&folder.path("in.parquet"));
    let count = || String::from_utf8(open.count(&["user"], &stop).unwrap()).unwrap();
    convert(3);
    assert!(count().contains("\nalice,3,"));

    let file = File::options().write(true).open(folder.path("in.parquet")).unwrap();
    let before = file.metadata().unwrap();
    file.write_all_at(b"damage", before.len() - 100).unwrap();
    file.set_modified(before.modified().unwrap()).unwrap();
    run_line(&folder, "count in.parquet --by user").exits(1).says("footer");
    assert!(count().contains("\nalice,3,"));

    convert(40);
    assert!(count().contains("\nalice,40,"));
}
