//! The journals in `tests/data/formats/clouds-1/` must open in every later release. Each was left
//! by a run that stored the events 0 and 1 of [`fill`].

use super::pubsub::SOURCE;
use super::{Cloud, DAY, event_at, gke_entry, numbers_in};
use crate::support::{numbered, wait_until};

const NOON: i64 = 1_772_366_400_000;

const SOURCES: [(&str, &str); 3] =
    [("eks", "eks://prod"), ("pubsub", SOURCE), ("prefix", "s3://audit/raw")];

fn fill(count: u64) -> Cloud {
    let cloud = Cloud::new();
    let mut logs = cloud.logs.lock();
    (logs.clock_behind, logs.created) = (logs.now() - NOON, NOON - DAY);
    (0..count).for_each(|number| logs.put(NOON - 60_000, &event_at(number, NOON)));
    drop(logs);
    cloud.topic.lock().retention_seconds = Some(1 << 32);
    (0..count).for_each(|number| cloud.publish(&gke_entry(number)));
    cloud.bucket.lock().put("raw/2026/03/01/12/a", numbered(0..1));
    cloud.bucket.lock().put("raw/2026/03/01/12/b", numbered(1..2));
    if count > 2 {
        cloud.bucket.lock().put("raw/2026/03/01/12/b", numbered(1..count));
    }
    cloud
}

fn printed_up_to(cloud: &Cloud, (name, source): (&str, &str), last: u64) -> Vec<u64> {
    let running = cloud.tail(&format!("{source} --state-dir {name}"));
    wait_until("the last is printed", || numbers_in(&running.stdout()).contains(&last));
    numbers_in(&running.terminate().exits(0).stdout)
}

#[test]
fn the_journal_of_each_kind_of_source_is_gone_on_from() {
    for source in SOURCES {
        let cloud = fill(3);
        cloud.folder.copy_fixture("clouds-1");
        assert_eq!(printed_up_to(&cloud, source, 2), [2], "{source:?}");
    }
}
