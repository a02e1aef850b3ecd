//! `tail` of a bucket's prefix. Azure's append blobs are tested against Azurite.

use std::io::Write;
use std::ops::Range;

use serde_json::json;

use super::servers::{now_millis, timestamp};
use super::{Cloud, DAY, HOUR, TO_DATASET, numbers_in};
use crate::support::{numbered, wait_until};

/// What Firehose makes of a subscription's records: gzip members, with no line breaks between them.
pub fn firehose_object(numbers: Range<u64>) -> Vec<u8> {
    let mut object = Vec::new();
    for lines in Vec::from_iter(numbered(numbers).lines()).chunks(7) {
        let events = Vec::from_iter(
            lines.iter().map(|line| json!({"id": "1", "timestamp": 1, "message": line})),
        );
        let record = format!(r#"{{"messageType":"DATA_MESSAGE","logEvents":{}}}"#, json!(events));
        let mut member = flate2::write::GzEncoder::new(&mut object, flate2::Compression::fast());
        member.write_all(record.as_bytes()).unwrap();
    }
    object
}

fn key(time: i64, name: impl std::fmt::Display) -> String {
    format!("raw/{}/{name}", timestamp(time).strftime("%Y/%m/%d/%H"))
}

impl Cloud {
    /// Waits until a whole poll has begun and ended.
    fn wait_for_poll(&self) {
        self.bucket.lock().listings.clear();
        wait_until("it has polled", || {
            self.bucket.lock().listings.iter().filter(|it| *it == "raw/").count() > 1
        });
    }
}

#[test]
fn new_late_and_growing_objects_arrive_once_under_kills_and_faults() {
    let (cloud, mut count) = (Cloud::new(), 0);
    let (mut time, mut growing) = (now_millis() - 400 * DAY, String::new());
    cloud.tail(&format!("s3://audit/raw {TO_DATASET}")).kill();
    cloud.bucket.lock().entries_in_page = Some(20);
    cloud.bucket.lock().faults.percent = 2;
    cloud.kill_at_random("s3://audit/raw", |random| {
        let mut bucket = cloud.bucket.lock();
        time += HOUR;
        bucket.put(&key(time, count), firehose_object(count..count + 10));
        bucket.put(
            &key(time - random.i64(0..=24) * HOUR, count + 10),
            numbered(count + 10..count + 20),
        );
        growing += &numbered(count + 20..count + 23);
        bucket.put("raw/growing.log", growing.trim_end());
        count += 23;
    });
    // This one takes several commits, and the process ends between two of them.
    let padding = "x".repeat(20_000);
    let large = (count..count + 300)
        .map(|it| format!("{}\n", crate::support::event(it, json!({"userAgent": padding}))));
    let running = cloud.tail(&format!("s3://audit/raw {TO_DATASET}"));
    cloud.wait_until_stored(0..count);
    running.terminate().exits(0);
    cloud.bucket.lock().put(&key(time, "large"), String::from_iter(large));
    let mut crashing = cloud.command(&format!("tail s3://audit/raw {TO_DATASET}"));
    crate::support::run_command(crashing.env("AUDIT_PROC_ABORT_AT", "spool-synced:2"), b"")
        .exits(99);
    count += 300;

    let running = cloud.tail(&format!("s3://audit/raw {TO_DATASET}"));
    cloud.wait_until_stored(0..count);
    cloud.wait_for_poll();
    running.terminate().exits(0);
    assert_eq!((cloud.stored(), cloud.gaps()), (Vec::from_iter(0..count), vec![]));
    assert_eq!(cloud.bucket.lock().faults.happened.len(), 3);
    cloud.run("dataset verify out").exits(0);
}

#[test]
fn neither_a_poll_nor_the_state_grows_with_the_age_of_the_bucket() {
    let cost = |days: u64| {
        let cloud = Cloud::new();
        let newest = "2024-06-15T12:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond();
        for day in 0..days {
            cloud.bucket.lock().put(&key(newest - day as i64 * DAY, "object"), numbered([day]));
        }
        let running =
            cloud.tail("gs://audit/raw --from oldest --poll-interval 20ms --state-dir state");
        wait_until("all is printed", || numbers_in(&running.stdout()).contains(&0));
        (0..3).for_each(|_| cloud.wait_for_poll());
        let listings = cloud.bucket.lock().listings.clone();
        let one_poll = listings.split(|prefix| prefix == "raw/").nth(1).unwrap().to_vec();
        let printed = numbers_in(&running.terminate().exits(0).stdout);
        assert_eq!(printed, Vec::from_iter((0..days).rev()));
        assert_eq!(cloud.bucket.lock().reads, days as usize);
        assert!(cloud.folder.read("state/journal").len() < 12_000);
        one_poll
    };
    let listed = ["raw/2024/", "raw/2024/06/", "raw/2024/06/14/", "raw/2024/06/15/"];
    assert_eq!(cost(3), listed);
    assert_eq!(cost(600), listed);
}

#[test]
fn from_chooses_each_writers_latest_hour_the_present_or_everything() {
    for (from, expected) in [("start", 2..6), ("end", 5..6), ("oldest", 0..6)] {
        let (cloud, now) = (Cloud::new(), now_millis());
        let of_other = key(now - HOUR, "d").replace("raw/", "raw/other/");
        let keys = [
            key(now - 9 * DAY, "a"),
            key(now - HOUR, "b"),
            key(now, "c"),
            of_other,
            "raw/flat".into(),
        ];
        for (number, key) in (0..).zip(keys) {
            cloud.bucket.lock().put(&key, numbered([number]));
        }
        let running = cloud.tail(&format!("s3://audit/raw/ --from {from} --poll-interval 20ms"));
        cloud.bucket.lock().put(&key(now - 2 * HOUR, "late"), numbered([5]));
        wait_until("the last is printed", || numbers_in(&running.stdout()).contains(&5));
        cloud.wait_for_poll();
        let mut printed = numbers_in(&running.terminate().exits(0).stdout);
        printed.sort_unstable();
        assert_eq!(printed, Vec::from_iter(expected), "{from}");
    }
}

#[test]
fn objects_without_a_date_are_forgotten_by_their_age_and_not_read_again() {
    let cloud = Cloud::new();
    // A folder that only looks like a past year is still listed.
    for (number, age) in [(0, 9 * DAY), (1, 5 * DAY), (2, 0)] {
        cloud
            .bucket
            .lock()
            .put(&format!("raw/team-2021/{}", 9 - number), numbered([number]))
            .modified -= age;
    }
    for last in [3, 4] {
        let running = cloud.tail(&format!("s3://audit/raw {TO_DATASET}"));
        cloud.wait_for_poll();
        cloud.bucket.lock().put(&format!("raw/team-2021/new-{last}"), numbered([last])).modified -=
            HOUR;
        cloud.wait_until_stored(0..last + 1);
        running.terminate().exits(0);
    }
    assert_eq!(cloud.stored(), Vec::from_iter(0..5));
}

#[test]
fn an_object_that_is_uploaded_again_gives_only_what_is_new() {
    let cloud = Cloud::new();
    let running = cloud.tail(&format!("gs://audit/raw {TO_DATASET}"));
    let whole = numbered(0..4);
    let versions = [&whole[..whole.len() / 2 + 50], &whole, &whole, &numbered(4..9)];
    for version in versions {
        cloud.bucket.lock().put("raw/audit.log", version);
        cloud.wait_for_poll();
    }
    cloud.wait_until_stored(0..9);
    running.terminate().exits(0).says("raw/audit.log was replaced, and is read from its start");
    assert_eq!(cloud.stored(), Vec::from_iter(0..9));
}

#[test]
fn objects_that_expire_unread_or_cannot_be_read_are_recorded_gaps_and_cost_no_others() {
    let (cloud, now) = (Cloud::new(), now_millis());
    let line = format!("s3://audit/raw {TO_DATASET}");
    cloud.bucket.lock().put(&key(now - 9 * DAY, "a"), numbered([0]));
    let running = cloud.tail(&line);
    cloud.wait_until_stored(0..1);
    running.terminate().exits(0);

    cloud.bucket.lock().objects.clear();
    cloud.bucket.lock().put(&key(now, "b"), numbered([2])).is_archived = true;
    cloud.bucket.lock().put(&key(now, "c.txt"), "no audit log\n");
    cloud.bucket.lock().put(&key(now, "d"), numbered([1]));
    for _ in 0..2 {
        let running = cloud.tail(&line);
        cloud.wait_until_stored(0..2);
        cloud.wait_for_poll();
        running.terminate().exits(0);
    }
    let gaps = cloud.gaps();
    assert!(gaps[0].ends_with(
        "/a was the last to be read and is gone, so later objects may have expired too"
    ));
    assert!(
        gaps.len() == 2 && gaps[1].contains("/b cannot be read: it is in an archive storage class"),
        "{gaps:?}"
    );
}

#[test]
fn an_object_that_is_deleted_or_replaced_in_the_middle_is_a_recorded_gap() {
    let padding = "x".repeat(20_000);
    let large = String::from_iter(
        (0..300)
            .map(|it| format!("{}\n", crate::support::event(it, json!({"userAgent": padding})))),
    );
    for fate in ["deleted", "replaced"] {
        let (cloud, line) = (Cloud::new(), format!("s3://audit/raw {TO_DATASET}"));
        cloud.bucket.lock().put("raw/a", &large);
        let mut crashing = cloud.command(&format!("tail {line}"));
        crate::support::run_command(crashing.env("AUDIT_PROC_ABORT_AT", "spool-synced"), b"")
            .exits(99);
        cloud.bucket.lock().objects.clear();
        cloud.bucket.lock().put(if fate == "deleted" { "raw/b" } else { "raw/a" }, numbered([300]));
        let running = cloud.tail(&line);
        cloud.wait_until_stored(300..301);
        running.terminate().exits(0);
        assert_eq!(
            cloud.gaps(),
            [format!("s3://audit/raw/a was {fate} before it had been read to its end")]
        );
    }
}

#[test]
fn a_refusal_names_the_permission_and_no_output_is_followed() {
    let cloud = Cloud::new();
    cloud.bucket.lock().put("raw/a", numbered([0]));
    cloud.run("tail s3://audit/raw/a").exits(2).says("is one object");
    cloud.tail("s3://audit/typo").terminate().says("nothing below s3://audit/typo/ yet");
    cloud.bucket.lock().denied = Some("LIST");
    cloud.run("tail s3://audit/raw").exits(2).says("needs s3:ListBucket");
    cloud.run("tail gs://audit/raw").exits(2).says("needs storage.objects.list");
    cloud.bucket.lock().denied = Some("GET");
    let running = cloud.tail(&format!("gs://audit/raw {TO_DATASET}"));
    running.wait_for("needs storage.objects.get");
    cloud.bucket.lock().denied = None;
    cloud.wait_until_stored(0..1);
    running.terminate().exits(0);
    assert_eq!(cloud.gaps(), [""; 0]);

    cloud
        .run("tail gs://audit --output gs://audit/set --state-dir s")
        .exits(2)
        .says("is inside gs://audit");
    cloud.run("convert gs://audit/raw --output gs://audit/set").exits(0);
    cloud.run("tail gs://audit/set").exits(2).says("is a dataset");
    let running = cloud.tail("gs://audit");
    running.wait_for("passing over gs://audit/set");
    wait_until("the log is printed", || !running.stdout().is_empty());
    assert_eq!(numbers_in(&running.terminate().stdout), [0]);
}
