//! The spool and the journal on a disk that loses power, fills up or fails. Pub/Sub is the hardest
//! case, since what it has had acknowledged is gone.

use super::pubsub::SOURCE;
use super::{Cloud, TO_DATASET, gke_entry};
use crate::support::power_loss::{Disk, Fault, Loss};
use crate::support::running::Running;
use crate::support::wait_until;

fn with_disk() -> (Cloud, Disk) {
    let cloud = Cloud::new();
    std::fs::create_dir(cloud.folder.path("out")).unwrap();
    let disk = Disk::new(&cloud.folder.path("out"));
    (cloud, disk)
}

fn command(cloud: &Cloud) -> std::process::Command {
    cloud.command(&format!("tail {SOURCE} {TO_DATASET} --metrics-listen 127.0.0.1:0"))
}

#[test]
fn a_power_loss_before_any_sync_leaves_each_message_once() {
    for count in 1.. {
        let (cloud, disk) = with_disk();
        cloud.topic.lock().most_in_pull = Some(2);
        (0..4).for_each(|number| cloud.publish(&gke_entry(number)));
        let mut running = Running::start(disk.attach_until_sync(&mut command(&cloud), count));
        wait_until("it is cut off, or done", || {
            running.has_ended() || cloud.topic.lock().unacknowledged() == 0
        });
        let code = if running.has_ended() { running.wait() } else { running.terminate() }.code;
        disk.lose_power([Loss::NamesAndData, Loss::Data][count as usize % 2]);

        // Some of what was acknowledged comes again too.
        cloud.topic.lock().end_leases();
        [0, 2, 4].into_iter().for_each(|number| cloud.publish(&gke_entry(number)));
        let output = cloud.drain(Running::start(disk.attach(&mut command(&cloud))));
        assert_eq!(cloud.stored(), Vec::from_iter(0..5), "at sync {count}: {}", output.stderr);
        if code != Some(99) {
            return assert!(code == Some(0) && count > 20, "{code:?} at sync {count}");
        }
    }
}

#[test]
fn nothing_is_acknowledged_while_the_journal_or_the_spool_cannot_be_written() {
    for (fault, part) in
        [Fault::Full, Fault::SyncFails].into_iter().flat_map(|it| [(it, "journal"), (it, ".seg")])
    {
        let (cloud, disk) = with_disk();
        let running = Running::start(disk.attach(&mut command(&cloud)));
        running.wait_for("following ");
        disk.inject(fault, part);
        (0..3).for_each(|number| cloud.publish(&gke_entry(number)));
        running.wait_for("trying again in 400");
        assert_eq!((cloud.topic.lock().acknowledged, running.metric("source_failing")), (0, 1.0));
        disk.heal();
        cloud.drain(running);
        disk.lose_power(Loss::NamesAndData);

        (0..4).for_each(|number| cloud.publish(&gke_entry(number)));
        cloud.drain(Running::start(disk.attach(&mut command(&cloud))));
        assert_eq!(cloud.stored(), Vec::from_iter(0..4), "{fault:?} {part}");
    }
}
