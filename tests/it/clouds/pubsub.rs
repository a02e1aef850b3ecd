//! `pubsub://PROJECT/SUBSCRIPTION`.

use serde_json::{Value, json};

use super::{Cloud, TO_DATASET, gke_entry, numbers_in};
use crate::support::running::Running;
use crate::support::{run_command, wait_until};

pub const SOURCE: &str = "pubsub://shop/audit";

impl Cloud {
    pub fn publish(&self, entry: &Value) {
        self.topic.lock().publish(&entry.to_string());
    }

    /// Waits until every message is acknowledged, and stops `tail`.
    pub fn drain(&self, running: Running) -> crate::support::Output {
        wait_until("all is acknowledged", || self.topic.lock().unacknowledged() == 0);
        wait_until("the spool is read", || running.metric("spool_unread_bytes") == 0.0);
        running.terminate().exits(0)
    }
}

/// An entry whose request is `{"data": {"text": "abcdef"}, "list": ["one", "two"]}`.
fn pieces(number: u64) -> [Value; 3] {
    let requests = [
        json!({"data": {"text": "ab"}}),
        json!({"data": {"text": "cdef"}, "list": ["one", "t"]}),
        json!({"list": ["", "wo"]}),
    ];
    std::array::from_fn(|index| {
        let mut piece = gke_entry(number);
        piece["insertId"] = format!("id-{number}.{index}").into();
        piece["split"] = json!({"uid": format!("uid-{number}"), "totalSplits": 3});
        if index > 0 {
            piece["split"]["index"] = index.into();
        }
        piece["protoPayload"]["request"] = requests[index].clone();
        piece
    })
}

#[test]
fn messages_arrive_once_and_joined_under_kills_redeliveries_and_lost_replies() {
    let (cloud, mut count) = (Cloud::new(), 0);
    let mut late_pieces = Vec::new();
    cloud.tail(&format!("{SOURCE} {TO_DATASET}")).kill();
    cloud.topic.lock().most_in_pull = Some(17);
    cloud.topic.lock().faults.percent = 6;
    cloud.kill_at_random(SOURCE, |random| {
        cloud.topic.lock().end_leases();
        late_pieces.drain(..).for_each(|piece| cloud.publish(&piece));
        (count..count + 20).for_each(|number| cloud.publish(&gke_entry(number)));
        let mut split = pieces(count + 20);
        random.shuffle(&mut split);
        split[1..].iter().for_each(|piece| cloud.publish(piece));
        late_pieces.push(split[0].clone());
        count += 21;
    });
    late_pieces.iter().for_each(|piece| cloud.publish(piece));
    assert_eq!(cloud.topic.lock().faults.happened.len(), 6);
    cloud.topic.lock().faults.percent = 0;
    cloud.topic.lock().end_leases();
    let running = cloud.tail(&format!("{SOURCE} {TO_DATASET}"));
    cloud.wait_until_stored(0..count);
    cloud.drain(running);

    assert_eq!((cloud.stored(), cloud.gaps()), (Vec::from_iter(0..count), vec![]));
    let events = cloud.run("filter out").exits(0).events();
    let bodies = Vec::from_iter(events.iter().filter_map(|event| event.get("requestObject")));
    let whole = json!({"data": {"text": "abcdef"}, "list": ["one", "two"]});
    assert_eq!(bodies, vec![&whole; count as usize / 21]);
    cloud.run("dataset verify out").exits(0);
}

#[test]
fn nothing_is_acknowledged_before_its_sync_and_nothing_stored_twice_after_it() {
    for step in ["journal-synced", "spool-written", "spool-synced", "messages-acknowledged"] {
        let cloud = Cloud::new();
        cloud.tail(&format!("{SOURCE} {TO_DATASET}")).terminate().exits(0);
        (0..5).for_each(|number| cloud.publish(&gke_entry(number)));
        let mut command = cloud.command(&format!("tail {SOURCE} {TO_DATASET}"));
        run_command(command.env("AUDIT_PROC_ABORT_AT", step), b"").exits(99);
        assert_eq!(cloud.topic.lock().acknowledged > 0, step == "messages-acknowledged");

        cloud.topic.lock().end_leases();
        cloud.publish(&gke_entry(0));
        cloud.drain(cloud.tail(&format!("{SOURCE} {TO_DATASET}")));
        assert_eq!(cloud.stored(), Vec::from_iter(0..5), "{step}");
    }
}

#[test]
fn a_piece_waits_with_its_deadline_extended_and_is_stored_alone_in_the_end() {
    let cloud = Cloud::new();
    cloud.publish(&pieces(0)[1]);
    let running = cloud.tail(&format!("{SOURCE} {TO_DATASET}"));
    wait_until("its deadline is extended", || cloud.topic.lock().extensions > 0);
    running.terminate().exits(0);
    assert_eq!((cloud.topic.lock().acknowledged, cloud.stored()), (0, vec![]));

    cloud
        .drain(cloud.tail(&format!("{SOURCE} {TO_DATASET} --max-lateness 10ms")))
        .says("1 piece of split");
    let events = cloud.run("filter out").events();
    assert_eq!(events[0]["annotations"]["audit-proc/piece"], "2 of 3");
}

#[test]
fn only_the_same_entry_counts_as_a_repeat_and_other_messages_are_read_or_rejected() {
    let cloud = Cloud::new();
    let mut same_id = gke_entry(1);
    same_id["insertId"] = "id-0".into();
    let plain = crate::support::event(2, json!({}));
    [gke_entry(0), gke_entry(0), same_id, plain.clone(), plain]
        .iter()
        .for_each(|it| cloud.publish(it));
    cloud.topic.lock().publish(&serde_json::to_string_pretty(&gke_entry(3)).unwrap());
    cloud.topic.lock().publish(r#"{"auditID":"cut"#);
    cloud.topic.lock().publish("");
    let output = cloud.drain(cloud.tail(&format!("{SOURCE} --rejects rejects")));
    assert_eq!(numbers_in(&output.says("keeping state in").stdout), [0, 1, 2, 2, 3]);
    assert_eq!(cloud.folder.read("rejects"), b"{\"auditID\":\"cut\n");
}

#[test]
fn from_end_leaves_out_what_was_published_before_the_first_start() {
    let cloud = Cloud::new();
    cloud.publish(&gke_entry(0));
    let published = super::servers::now_millis();
    wait_until("the clock has moved", || super::servers::now_millis() > published);
    let line = format!("{SOURCE} --from end {TO_DATASET}");
    cloud.tail(&line).kill();
    cloud.topic.lock().end_leases();
    cloud.publish(&gke_entry(1));
    cloud.drain(cloud.tail(&line));
    assert_eq!(cloud.stored(), [1]);
}

#[test]
fn a_pause_longer_than_the_retention_is_a_recorded_gap() {
    let cloud = Cloud::new();
    let line = format!("{SOURCE} {TO_DATASET}");
    cloud.tail(&line).terminate().exits(0);
    let stopped = super::servers::now_millis();
    wait_until("the retention has passed", || super::servers::now_millis() > stopped + 1000);
    cloud.topic.lock().retention_seconds = Some(1);
    let running = cloud.tail(&line);
    wait_until("the gap is recorded", || !cloud.gaps().is_empty());
    running.terminate().exits(0);
    assert_eq!(cloud.gaps()[0], "messages of pubsub://shop/audit expired before they were read");
}

#[test]
fn a_subscription_that_was_gone_for_a_while_is_a_recorded_gap() {
    let cloud = Cloud::new();
    let running = cloud.tail(&format!("{SOURCE} {TO_DATASET}"));
    cloud.topic.lock().is_deleted = true;
    running.wait_for("no such subscription");
    cloud.topic.lock().is_deleted = false;
    wait_until("the gap is recorded", || !cloud.gaps().is_empty());
    assert_eq!(cloud.gaps()[0], "pubsub://shop/audit did not exist for a while");
}

#[test]
fn a_refusal_names_the_permission_and_only_tail_reads_a_subscription() {
    let cloud = Cloud::new();
    cloud.run(&format!("detect {SOURCE}")).exits(2).says("only `tail` does that");
    cloud.run("tail pubsub://shop").exits(2).says("expected pubsub://PROJECT/SUBSCRIPTION");
    cloud.run("tail pubsub://shop/other").exits(2).says("no such subscription");
    let running = cloud.tail(&format!("{SOURCE} {TO_DATASET}"));
    cloud.topic.lock().is_denied = true;
    running.wait_for("needs pubsub.subscriptions.consume");
    cloud.run(&format!("tail {SOURCE}")).exits(2).says("needs pubsub.subscriptions.consume");
    cloud.topic.lock().is_denied = false;
    cloud.publish(&gke_entry(0));
    cloud.drain(running);
    assert_eq!(cloud.stored(), [0]);
}
