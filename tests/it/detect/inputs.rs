//! The baseline learns the same from any arrangement of the same events, and from any input.

use std::io::Write;

use serde_json::Value;

use super::requests::{dated_request, events_of};
use super::{exec, log, texts};
use crate::support::running::Running;
use crate::support::{Folder, events, run, wait_until};

/// Ten days in which a few callers mostly do the same, with a slip now and then.
pub fn random_days(seed: u64) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut times =
        Vec::from_iter((0..3000).map(|_| (random.u8(1..=10), random.u8(8..12), random.u8(..60))));
    times.sort_unstable();
    let request = |(number, (day, hour, minute))| {
        let caller = random.usize(..4);
        let mut pick = |usual: usize, all: &[&'static str]| {
            all[if random.u8(..100) == 0 { random.usize(..all.len()) } else { usual % all.len() }]
        };
        let user = pick(caller, &["bob", "%shop:web", "system:node:a", "%ci:job"]);
        let address = pick(
            caller,
            &["192.0.2.1", "10.1.0.5", "10.0.0.1", "10.1.0.6", "203.0.113.5", "10.1.0.9"],
        );
        let agent = pick(caller, &["kubectl/v1", "web/1", "kubelet/v1", "Helm/3", "curl/8"]);
        let what = [
            "get pods",
            "create pods/exec",
            "get nodes",
            "get secrets",
            "patch deployments.apps",
            "create rolebindings.rbac",
        ];
        let (what, namespace) = (
            pick(caller + 2 * usize::from(minute % 2), &what),
            pick(0, &["shop", "pay", "ci", "kube-system"]),
        );
        let code = pick(0, &["200", "403", "404"]);
        let text = format!(
            "{day} {hour:02}:{minute:02} {user},{address},{agent},JTI={caller} {what} {namespace}/x"
        );
        dated_request(number, &format!(r#"{text} | {{"responseStatus":{{"code":{code}}}}}"#))
    };
    (0..).zip(times).map(request).collect()
}

fn alerts(folder: &Folder, arguments: &[&str]) -> Vec<Value> {
    folder.run(&[&["detect", "--min-severity", "info"], arguments].concat()).exits(0).events()
}

#[test]
fn inputs_in_any_order_and_a_dataset_give_the_alerts_of_the_merged_log() {
    let (folder, mut all) = (Folder::new(), random_days(1));
    folder.write("merged.log", log(&all));
    for server in 0..2 {
        folder.write(
            &format!("{server}.log"),
            log(&Vec::from_iter(all.iter().skip(server).step_by(2).cloned())),
        );
    }
    folder.run(&["convert", "1.log", "0.log", "-o", "archive"]).exits(0);
    fastrand::Rng::with_seed(1).shuffle(&mut all);
    folder.write("shuffled.log", log(&all));

    let expected = alerts(&folder, &["merged.log", "--threads", "1"]);
    let rules = std::collections::BTreeSet::from_iter(texts(&expected, "rule"));
    assert!(rules.len() >= 7, "{rules:?}");
    for inputs in [&["merged.log"][..], &["1.log", "0.log"], &["shuffled.log"], &["archive"]] {
        assert_eq!(
            alerts(&folder, &[inputs, &["--threads", "3"]].concat()),
            expected,
            "{inputs:?}"
        );
    }
    let incidents = |input| {
        let mut report: Value = serde_json::from_slice(
            &folder.run(&["report", input, "--format", "json"]).exits(0).stdout,
        )
        .unwrap();
        Vec::from_iter(
            report["incidents"].as_array_mut().unwrap().iter_mut().map(|it| it["alerts"].take()),
        )
    };
    assert_eq!(incidents("archive"), incidents("shuffled.log"));
}

#[test]
fn the_days_before_since_or_another_input_teach_what_the_whole_log_would() {
    let (folder, all) = (Folder::new(), random_days(2));
    let is_late = |time: &Value| time.as_str().unwrap() >= "2026-03-08";
    let (early, late) =
        all.split_at(all.partition_point(|event| !is_late(&event["stageTimestamp"])));
    for (name, events) in [("all.log", &all[..]), ("early.log", early), ("late.log", late)] {
        folder.write(name, log(events));
    }
    folder.run(&["convert", "all.log", "-o", "archive"]).exits(0);

    let mut expected = alerts(&folder, &["all.log"]);
    expected.retain(|alert| is_late(&alert["time"]));
    assert_ne!(alerts(&folder, &["late.log"]), expected);
    for arguments in [
        &["all.log", "--since", "2026-03-08"][..],
        &["archive", "--since", "2026-03-08"],
        &["late.log", "--baseline", "early.log"],
        &["late.log", "--baseline", "archive"],
    ] {
        assert_eq!(alerts(&folder, arguments), expected, "{arguments:?}");
        let report = folder
            .run(&[&["report", "--format", "json", "--min-severity", "info"], arguments].concat());
        let report: Value = serde_json::from_slice(&report.exits(0).stdout).unwrap();
        assert_eq!([&report["totals"]["alerts"], &report["events"]], [expected.len(), late.len()]);
    }
    let piped = run(&["detect", "--min-severity", "info", "--since", "2026-03-08"], log(&all));
    assert_eq!(piped.exits(0).events(), expected);
    folder
        .run(&["detect", "early.log", "--since", "2026-03-09"])
        .exits(0)
        .says("earlier than --since");
}

#[test]
fn it_says_when_it_is_too_young() {
    let folder = Folder::new();
    folder.write("in.log", log(&events_of("1-3 09:30 bob get pods shop/web")));
    folder
        .run(&["detect", "in.log"])
        .says("too young to call anything new before 2026-03-02 05:00 UTC");
    let grown = folder.run(&["detect", "in.log", "--since", "2026-03-03"]).exits(0);
    assert!(!grown.stderr.contains("too young"), "{}", grown.stderr);
    folder.write("own.yml", "title: Own\ndetection: {s: {user: bob}, condition: s}");
    folder
        .run(&["detect", "in.log", "--rules", "own.yml", "--baseline", "in.log"])
        .exits(2)
        .says("no rule uses the baseline");
}

#[test]
fn a_pipe_that_stays_open_gets_its_alerts() {
    let mut running = Running::start(&mut Folder::new().command(&["detect"]));
    for number in 1..3 {
        running
            .stdin()
            .write_all(
                log(&[super::event_at(number, 0, exec(number))])
                    .replace("web", &format!("web{number}"))
                    .as_bytes(),
            )
            .unwrap();
        wait_until("the alert is written", || {
            running.stdout().iter().filter(|&&it| it == b'\n').count() == number as usize
        });
    }
    running.close_stdin();
    assert_eq!(events(&running.wait().exits(0).stdout).len(), 2);
}

#[test]
fn an_input_that_cannot_be_read_costs_no_alert_of_those_before_it() {
    let folder = Folder::new();
    folder.write("good.log", log(&[exec(1)]));
    folder.write("bad.log.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\0 broken");
    let output = folder.run(&["detect", "good.log", "bad.log.gz"]).says("bad.log.gz");
    assert_eq!(texts(&output.events(), "rule"), ["Exec into a pod"]);
}
