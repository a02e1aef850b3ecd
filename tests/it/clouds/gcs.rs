//! `gs://` as an input and as a dataset.

use serde_json::json;

use super::pubsub::SOURCE;
use super::servers::now_millis;
use super::{Cloud, DAY, event_at, gke_entry, numbers_in};
use crate::support::event;

impl Cloud {
    fn in_bucket(&self) -> Vec<u64> {
        let mut numbers = numbers_in(&self.run("filter gs://audit/set").exits(0).stdout);
        numbers.sort_unstable();
        numbers
    }

    fn files_in_bucket(&self) -> usize {
        let bucket = self.bucket.lock();
        bucket.objects.keys().filter(|key| key.starts_with("set/date=")).count()
    }
}

#[test]
fn a_dataset_is_converted_verified_compacted_and_pruned_although_replies_are_lost() {
    let (cloud, noon) = (Cloud::new(), now_millis() / DAY * DAY - DAY / 2);
    for number in 0..6 {
        let time = noon - if number < 2 { 40 * DAY } else { 3 * DAY };
        cloud.bucket.lock().put(&format!("raw/{number} + ü.log"), event_at(number, time));
        cloud.run("convert gs://audit/raw --output gs://audit/set").exits(0);
    }
    assert_eq!((cloud.in_bucket(), cloud.files_in_bucket()), (Vec::from_iter(0..6), 6));
    cloud.bucket.lock().lost_replies = Some(Default::default());
    cloud.run("dataset compact gs://audit/set").exits(0);
    cloud.run("dataset prune gs://audit/set --keep 30d").exits(0);
    assert!(cloud.bucket.lock().lost_replies.take().unwrap().len() > 10);
    assert_eq!((cloud.in_bucket(), cloud.files_in_bucket()), (Vec::from_iter(2..6), 1));
    cloud.run("dataset verify gs://audit/set").exits(0);

    cloud.bucket.lock().objects.retain(|key, _| !key.starts_with("set/date="));
    cloud.run("dataset verify gs://audit/set").exits(1);
}

#[test]
fn a_file_that_needs_several_parts_arrives_whole() {
    let (cloud, mut random) = (Cloud::new(), fastrand::Rng::with_seed(3));
    let mut line = |number| {
        let noise = String::from_iter((0..500_000).map(|_| random.alphanumeric()));
        format!("{}\n", event(number, json!({"requestObject": {"noise": noise}})))
    };
    cloud.folder.write("in.log", String::from_iter((0..26).map(&mut line)));
    cloud.run("convert in.log --no-redact --output gs://audit/set").exits(0);
    assert!(cloud.bucket.lock().objects.values().any(|object| object.bytes.len() > 8 << 20));
    cloud.run("dataset verify gs://audit/set").exits(0);
}

#[test]
fn tail_archives_to_it_without_the_right_to_delete() {
    let cloud = Cloud::new();
    cloud.bucket.lock().denied = Some("DELETE");
    for number in 0..2 {
        cloud.publish(&gke_entry(number));
        cloud.drain(
            cloud.tail(&format!("{SOURCE} --output gs://audit/set --state-dir state-{number}")),
        );
    }
    assert_eq!(cloud.in_bucket(), [0, 1]);
    cloud.run("dataset verify gs://audit/set").exits(0);
    cloud.bucket.lock().denied = Some("PUT");
    let line = format!("tail {SOURCE} --output gs://audit/new --state-dir state");
    cloud.run(&line).exits(2).says("needs storage.objects.create");
    cloud.run("filter gs://other/set").exits(2).says("no such bucket");
}
