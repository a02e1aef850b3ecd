//! `eks://CLUSTER`.

use std::time::Instant;

use super::servers::timestamp;
use super::{Cloud, DAY, HOUR, MINUTE, TO_DATASET, event_at, numbers_in};
use crate::support::{dataset, run_command, wait_until};

impl Cloud {
    fn log_event(&self, number: u64, age: i64) {
        let mut logs = self.logs.lock();
        let time = logs.now() - age;
        logs.put(time, &event_at(number, time));
    }

    /// Moves CloudWatch's clock, and waits until `tail` has read for the last time what it may.
    fn let_time_pass(&self, millis: i64) {
        let settled = {
            let mut logs = self.logs.lock();
            logs.clock_behind -= millis;
            logs.periods.clear();
            logs.now() - 16 * MINUTE - 5000
        };
        wait_until("tail has caught up", || {
            let logs = self.logs.lock();
            let recent = logs.periods.iter().filter(|(start, _)| *start > logs.now() - MINUTE);
            logs.periods.iter().any(|(_, end)| *end >= settled) && recent.count() > 3
        });
    }
}

#[test]
fn a_batch_command_gets_each_event_once_and_in_order_whatever_cloudwatch_does() {
    let (cloud, mut random) = (Cloud::new(), fastrand::Rng::with_seed(2));
    let mut age = 20 * HOUR;
    for number in 0..1500 {
        // There are quiet hours, and bursts within one millisecond.
        age -= if number % 500 == 0 { 3 * HOUR } else { random.i64(0..2) * random.i64(0..2000) };
        let mut logs = cloud.logs.lock();
        let time = logs.created + 100 * DAY - age;
        logs.put(time, &(event_at(number, time) + "\n"));
        logs.put_in("kube-apiserver-0a", time, "I0301 12:00:00.000000 a line of another log");
    }
    cloud.logs.lock().events_in_page = 15;
    cloud.logs.lock().faults.percent = 4;

    let output = cloud.run("filter eks://prod --since 1d").exits(0).says("rejected 0 in");
    assert_eq!(numbers_in(&output.stdout), Vec::from_iter(0..1500));
    let logs = cloud.logs.lock();
    assert_eq!(logs.faults.happened.len(), 5, "{:?}", logs.faults.happened);
    assert!(logs.periods.len() > 10, "the period was not cut into slices");
}

#[test]
fn slices_cost_few_calls_beyond_the_pages_of_events() {
    let cloud = Cloud::new();
    (0..4000).for_each(|number| cloud.log_event(number, (4000 - number as i64) * 700));
    cloud.logs.lock().events_in_page = 10;
    assert_eq!(
        numbers_in(&cloud.run("filter eks://prod").exits(0).stdout),
        Vec::from_iter(0..4000)
    );
    let calls = cloud.logs.lock().calls;
    assert!(calls < 400 * 5 / 4, "{calls} calls for 400 pages");
}

#[test]
fn since_and_until_go_into_the_request_and_select_by_the_events_own_times() {
    let cloud = Cloud::new();
    let noon = cloud.logs.lock().now() - DAY;
    for (number, time) in (0..).zip([noon - HOUR, noon - 1, noon, noon + HOUR - 1, noon + HOUR]) {
        // CloudWatch's time is when its agent read the line.
        cloud.logs.lock().put(time + 10 * MINUTE, &event_at(number, time));
    }
    let (since, until) = (timestamp(noon), timestamp(noon + HOUR));
    let output = cloud.run(&format!("filter eks://prod --since {since} --until {until}")).exits(0);
    assert_eq!(numbers_in(&output.stdout), [2, 3]);
    // The baseline would otherwise learn from 30 days before, which the quota makes last for hours.
    for command in ["detect", "report"] {
        cloud.run(&format!("{command} eks://prod --since {since} --until {until}")).exits(0);
    }
    assert_eq!(cloud.logs.lock().periods, [(noon - MINUTE, noon + HOUR + 15 * MINUTE - 1); 3]);
}

#[test]
fn every_batch_command_gives_what_it_gives_for_the_same_events_in_a_file() {
    let cloud = Cloud::new();
    cloud.folder.write("audit.log", crate::support::repository_file("samples/incident.log.zst"));
    let log = String::from_utf8(cloud.folder.read("audit.log")).unwrap();
    let start = cloud.logs.lock().now() - HOUR;
    (start..).zip(log.lines()).for_each(|(time, line)| cloud.logs.lock().put(time, line));

    for command in
        ["detect", "count --by user", "history deployments/web", "rbac --user alice@example.com"]
    {
        let [of_cloud, of_file] =
            ["eks://prod", "audit.log"].map(|it| cloud.run(&format!("{command} {it}")));
        assert!(!of_file.stdout.is_empty(), "{command}: {}", of_file.stderr);
        assert_eq!((of_cloud.code, of_cloud.text()), (of_file.code, of_file.text()), "{command}");
    }
    for _ in 0..2 {
        cloud.run("convert eks://prod --output out").exits(0);
        assert_eq!(
            dataset::column(&cloud.folder.path("out"), "audit_id").len(),
            log.lines().count()
        );
    }
}

#[test]
fn calls_stay_within_the_smallest_quota_by_default() {
    let cloud = Cloud::new();
    (0..14).for_each(|number| cloud.log_event(number, (14 - number as i64) * MINUTE));
    cloud.logs.lock().events_in_page = 1;
    let mut command = cloud.command("filter eks://prod --since 15m");
    let started = Instant::now();
    let output = run_command(command.env_remove("AUDIT_PROC_CLOUDWATCH_CALLS_PER_SECOND"), b"");
    assert_eq!(numbers_in(&output.stdout), Vec::from_iter(0..14));
    assert!((cloud.logs.lock().calls - 1) as f64 <= 5.0 * started.elapsed().as_secs_f64());
}

#[test]
fn events_that_are_up_to_15_minutes_late_arrive_once_under_kills_and_faults() {
    let (cloud, mut count) = (Cloud::new(), 0);
    cloud.logs.lock().clock_behind = 10 * DAY;
    cloud.logs.lock().events_in_page = 40;
    cloud.tail(&format!("eks://prod {TO_DATASET}")).kill();
    cloud.logs.lock().faults.percent = 3;
    cloud.kill_at_random("eks://prod", |random| {
        cloud.logs.lock().clock_behind -= random.i64(0..2 * MINUTE);
        for _ in 0..20 {
            cloud.log_event(
                count,
                if random.bool() { 0 } else { random.i64(0..=15 * MINUTE - 100) },
            );
            count += 1;
        }
    });
    let running = cloud.tail(&format!("eks://prod {TO_DATASET}"));
    cloud.let_time_pass(20 * MINUTE);
    cloud.wait_until_stored(0..count);
    running.terminate().exits(0);
    assert_eq!((cloud.stored(), cloud.gaps()), (Vec::from_iter(0..count), vec![]));
    cloud.run("dataset verify out").exits(0);
}

#[test]
fn an_event_is_fetched_four_times_at_most_and_then_forgotten() {
    let cloud = Cloud::new();
    cloud.logs.lock().clock_behind = DAY;
    let running = cloud.tail(&format!("eks://prod {TO_DATASET}"));
    for minute in 0..30 {
        (0..100).for_each(|number| cloud.log_event(100 * minute + number, 0));
        cloud.let_time_pass(2 * MINUTE);
    }
    cloud.wait_until_stored(0..3000);
    // By the real clock, this CloudWatch is most of a day behind.
    assert!((22.9..23.1).contains(&(running.metric("source_lag_seconds") / 3600.0)));
    running.terminate().exits(0);
    assert!(cloud.logs.lock().events_sent <= 4 * 3000);
    // An ID takes about 20 bytes, and the journal may be twice as long as it needs to be.
    assert!(cloud.folder.read("out/_state/journal").len() < 50_000);
}

#[test]
fn an_event_past_the_allowance_is_missed_until_convert_adds_it() {
    let cloud = Cloud::new();
    cloud.logs.lock().clock_behind = DAY;
    let running = cloud.tail(&format!("eks://prod {TO_DATASET}"));
    cloud.let_time_pass(HOUR);
    cloud.log_event(0, 20 * MINUTE);
    cloud.log_event(1, 14 * MINUTE);
    cloud.let_time_pass(HOUR);
    cloud.wait_until_stored(1..2);
    running.terminate().exits(0);
    assert_eq!(cloud.stored(), [1]);
    cloud.run("convert eks://prod --since 2d --output out").exits(0);
    assert_eq!(cloud.stored(), [0, 1]);
}

#[test]
fn from_chooses_the_last_hour_the_present_or_everything() {
    for (from, expected) in [("start", 1..3), ("end", 2..3), ("oldest", 0..3)] {
        let cloud = Cloud::new();
        cloud.log_event(0, 50 * DAY);
        cloud.log_event(1, 50 * MINUTE);
        let running = cloud.tail(&format!("eks://prod --from {from} --poll-interval 20ms"));
        cloud.log_event(2, 0);
        wait_until("the last is printed", || numbers_in(&running.stdout()).contains(&2));
        assert_eq!(numbers_in(&running.terminate().exits(0).stdout), Vec::from_iter(expected));
    }
}

#[test]
fn retention_that_overtakes_the_position_is_one_recorded_gap() {
    let cloud = Cloud::new();
    (cloud.logs.lock().clock_behind, cloud.logs.lock().retention_days) = (10 * DAY, Some(3));
    let line = format!("eks://prod --from oldest {TO_DATASET}");
    cloud.log_event(0, 2 * DAY);
    let running = cloud.tail(&line);
    cloud.wait_until_stored(0..1);
    running.terminate().exits(0);
    assert_eq!(cloud.gaps(), [""; 0]);

    cloud.log_event(1, 0);
    cloud.logs.lock().clock_behind -= 5 * DAY;
    cloud.log_event(2, 2 * DAY);
    // The gap survives a crash right after the position has passed it.
    let mut crashing = cloud.command(&format!("tail {line}"));
    run_command(crashing.env("AUDIT_PROC_ABORT_AT", "spool-synced"), b"").exits(99).says("gap: ");
    let running = cloud.tail(&line);
    cloud.wait_until_stored(2..3);
    running.terminate().exits(0);
    assert_eq!(cloud.stored(), [0, 2]);
    assert_eq!(cloud.gaps(), ["events of eks://prod expired before they were read"]);

    cloud.logs.lock().created += DAY;
    let running = cloud.tail(&line);
    wait_until("the gap is recorded", || cloud.gaps().len() == 2);
    running.terminate().exits(0).says("was deleted and created again");
}

#[test]
fn a_refusal_names_the_permission_and_a_running_tail_outlasts_it() {
    let cloud = Cloud::new();
    cloud
        .run("filter eks://other")
        .exits(2)
        .says("no log group /aws/eks/other/cluster in eu-central-1");
    cloud.run("filter eks://a/b").exits(2).says("expected eks://CLUSTER");
    cloud.logs.lock().denied = Some("FilterLogEvents");
    for command in ["detect", "tail"] {
        let output = cloud.run(&format!("{command} eks://prod"));
        output.exits(2).says("needs logs:FilterLogEvents on /aws/eks/prod/cluster");
    }
    cloud.logs.lock().denied = Some("DescribeLogGroups");
    cloud.run("filter eks://prod --since 1h").exits(0);
    cloud.run("tail eks://prod --from oldest").exits(2).says("needs logs:DescribeLogGroups");

    let running = cloud.tail(&format!("eks://prod {TO_DATASET}"));
    cloud.logs.lock().denied = Some("FilterLogEvents");
    running.wait_for("needs logs:FilterLogEvents");
    assert_eq!(running.metric("source_failing"), 1.0);
    cloud.log_event(0, 0);
    cloud.logs.lock().denied = None;
    cloud.wait_until_stored(0..1);
    wait_until("it is well again", || running.metric("source_failing") == 0.0);
    running.terminate().exits(0);
}
