//! `tail --detect`.

use std::collections::BTreeSet;
use std::io::Write;

use serde_json::{Value, json};

use super::inputs::random_days;
use super::requests::events_of;
use super::{correlation, event_at, exec, log, sigma, texts};
use crate::config::{WITH_CONFIG, write_config};
use crate::forward::receiver::Receiver;
use crate::support::running::Running;
use crate::support::{Folder, dataset, events, wait_until};

fn folder_with_log() -> Folder {
    let folder = Folder::new();
    folder.write("audit.log", "");
    folder
}

fn append(folder: &Folder, events: &[Value]) {
    let mut file = std::fs::File::options().append(true).open(folder.path("audit.log")).unwrap();
    file.write_all(log(events).as_bytes()).unwrap();
}

fn tail(folder: &Folder, options: &[&str]) -> Running {
    let arguments = ["tail", "audit.log", "--metrics-listen", "127.0.0.1:0"];
    let running = Running::start(&mut folder.command(&[&arguments, options].concat()));
    running.wait_for("following ");
    running
}

#[track_caller]
fn wait_for_alerts(running: &Running, count: usize) -> Vec<Value> {
    let lines = || running.stdout().iter().filter(|&&byte| byte == b'\n').count();
    wait_until(&format!("there are {count} alerts"), || lines() >= count);
    events(&running.stdout())
}

fn burst_rules() -> String {
    sigma("get", "s: {verb: get}, condition: s")
        + &correlation(
            "burst",
            "type: event_count, rules: [get], timespan: 1m, condition: {gte: 3}",
        )
}

fn gets(numbers: std::ops::Range<u64>) -> Vec<Value> {
    numbers.map(|number| event_at(number, number as i64, json!({}))).collect()
}

#[test]
fn alerts_are_counted_and_rules_reload_unless_they_are_broken() {
    let folder = folder_with_log();
    folder.write("rules.yml", sigma(r#"old "one""#, "s: {verb: get}, condition: s"));
    let running = tail(&folder, &["--detect", "rules.yml", "--redact"]);
    let old = r#"output_alerts_total{output="default",rule="old \"one\"",severity="medium"}"#;
    assert_eq!(running.metric(old), 0.0);

    folder.write("rules.yml", "title: [");
    running.signal("HUP");
    running.wait_for("keeping the old rules");
    append(&folder, &gets(1..2));
    wait_for_alerts(&running, 1);

    folder.write("rules.yml", sigma("new", "s: {verb: get}, condition: s"));
    running.signal("HUP");
    running.wait_for("reloaded 1 rule");
    append(&folder, &gets(2..3));
    assert_eq!(texts(&wait_for_alerts(&running, 2), "rule"), [r#"old "one""#, "new"]);
    assert_eq!(running.metric(old), 1.0);
}

#[test]
fn a_window_survives_a_kill_a_stop_and_a_reload() {
    let folder = folder_with_log();
    folder.write("rules.yml", burst_rules());
    let options = ["--detect", "rules.yml", "--state-dir", "state"];
    let running = tail(&folder, &options);
    append(&folder, &gets(1..2));
    wait_until("the request is saved", || {
        String::from_utf8_lossy(&folder.read("state/state.json")).contains(r#"["1"]"#)
    });
    running.kill();

    // The first of these is a later stage of a request that has been counted.
    let running = tail(&folder, &options);
    append(&folder, &[event_at(1, 1, json!({"stage": "Panic"})), event_at(2, 2, json!({}))]);
    wait_until("they are read", || running.output_metric("default", "events_total") == 2.0);
    assert_eq!(running.terminate().exits(0).text(), "");

    let running = tail(&folder, &options);
    running.signal("HUP");
    running.wait_for("reloaded");
    append(&folder, &gets(3..5));
    assert_eq!(wait_for_alerts(&running, 1)[0]["audit_ids"], json!(["1", "2", "3"]));
    assert_eq!(running.terminate().exits(0).events().len(), 1);
}

#[test]
fn windows_that_a_release_has_saved_are_taken_up() {
    let folder = Folder::new();
    folder.copy_fixture("state-2-windows");
    let running = tail(&folder, &["--detect", "rules.yml", "--state-dir", "state"]);
    append(&folder, &gets(3..4));
    let alert = wait_for_alerts(&running, 1).remove(0);
    assert_eq!(alert["audit_ids"], json!(["1", "2", "3"]));
    let whole = folder.run(&["detect", "audit.log", "--rules", "rules.yml"]).events();
    assert_eq!(whole, [alert]);
}

#[test]
fn an_alert_that_was_not_delivered_is_raised_again_after_a_kill() {
    let (folder, receiver) = (folder_with_log(), Receiver::start());
    folder.write("rules.yml", burst_rules());
    let url = receiver.url();
    let options =
        ["--detect", "rules.yml", "--state-dir", "state", "-o", &url, "--protocol", "falco"];
    receiver.fail_with(503);
    let running = tail(&folder, &options);
    append(&folder, &gets(1..4));
    wait_until("it has tried twice", || receiver.request_count() >= 2);
    running.kill();

    receiver.accept();
    let running = tail(&folder, &options);
    wait_until("the alert arrives", || !receiver.accepted().is_empty());
    running.terminate().exits(0);
    assert_eq!(receiver.accepted().len(), 1);
    assert_eq!(receiver.accepted()[0].body, receiver.requests()[0].body);
}

#[test]
fn one_output_archives_while_another_detects() {
    let folder = folder_with_log();
    let alerts = "alerts: {output: '-', detect: [builtin], min-severity: medium, format: falco, redact: true}";
    write_config(&folder, &["archive: {output: out}", alerts]);
    let running = tail(&folder, &WITH_CONFIG);
    append(&folder, &[gets(1..2).remove(0), exec(2)]);
    assert_eq!(texts(&wait_for_alerts(&running, 1), "priority"), ["Warning"]);
    wait_until("both are read", || running.output_metric("archive", "events_total") == 2.0);
    running.terminate().exits(0);
    assert_eq!(dataset::numbers(&folder.path("out")), [1, 2]);

    let check =
        |options: &[&str]| folder.run(&[&["tail", "audit.log", "--check"], options].concat());
    check(&["--detect", "--output", "out"]).exits(2).says("a dataset holds events");
    check(&["--first-match"]).exits(2).says("--first-match needs --detect");
    check(&["--detect", "--config", "outputs.yaml"]).exits(2).says("--detect belongs to an output");
    write_config(&folder, &["alerts: {output: '-', detect: absent.yml}"]);
    check(&WITH_CONFIG).exits(2).says("outputs.yaml:2: detect: cannot read absent.yml");
}

/// Appends `events`, and waits until the output has read `count` in this run.
fn feed(folder: &Folder, running: &Running, events: &[Value], count: usize) {
    append(folder, events);
    wait_until("they are read", || {
        running.output_metric("default", "events_total") == count as f64
    });
}

#[test]
fn the_baseline_lasts_through_restarts_and_gives_the_alerts_of_a_batch_run() {
    let (folder, all) = (folder_with_log(), random_days(3));
    let options = ["--detect", "builtin", "--min-severity", "info", "--state-dir", "state"];
    let mut alerts = Vec::new();
    for part in all.chunks(1000) {
        let running = tail(&folder, &options);
        feed(&folder, &running, part, part.len());
        alerts.extend(running.terminate().exits(0).events());
    }
    assert!(texts(&alerts, "rule").contains(&"New client program".to_owned()));
    assert_eq!(alerts, folder.run(&["detect", "audit.log", "--min-severity", "info"]).events());
}

#[test]
fn a_saved_baseline_is_taken_up() {
    let folder = Folder::new();
    folder.copy_fixture("state-3-baseline");
    let running = tail(&folder, &["--detect", "builtin", "--state-dir", "state"]);
    let lines = "
        3 09:00 bob,192.0.2.1,kubectl/v1 create pods/exec shop/web
        3 09:01 bob,192.0.2.1,kubectl/v1 get secrets shop/db
        3 09:02 %shop:web,10.1.0.9,web/1,JTI=a get configmaps shop/web
    ";
    append(&folder, &events_of(lines));
    let expected = ["First sensitive action", "Credential used from a second address"];
    assert_eq!(texts(&wait_for_alerts(&running, 2), "rule"), expected);
}

#[test]
fn a_restart_keeps_the_window_of_a_log_that_lags() {
    let folder = folder_with_log();
    folder.write("rules.yml", burst_rules());
    folder.write("ahead.log", "");
    let options = ["ahead.log", "--detect", "rules.yml", "--state-dir", "state"];
    let running = tail(&folder, &options);
    feed(&folder, &running, &gets(1..3), 2);
    folder.write("ahead.log", log(&gets(9000..9001)));
    feed(&folder, &running, &[], 3);
    assert_eq!(running.terminate().exits(0).text(), "");

    let running = tail(&folder, &options);
    append(&folder, &gets(3..4));
    assert_eq!(wait_for_alerts(&running, 1)[0]["audit_ids"], json!(["1", "2", "3"]));
}

#[test]
fn events_that_come_late_complete_the_windows_that_they_would_have_in_order() {
    let (folder, mut random) = (folder_with_log(), fastrand::Rng::with_seed(1));
    let keys = "type: value_count, rules: [get], group-by: [user], timespan: 20s, condition: {field: name, gte: 5}";
    folder.write(
        "rules.yml",
        sigma("get", "s: {verb: get}, condition: s") + &correlation("many", keys),
    );
    let request = |number: u64| {
        let (user, name) = ((number % 100).to_string(), random.u8(..6).to_string());
        event_at(
            number,
            random.i64(0..100),
            json!({"user": {"username": user}, "objectRef": {"name": name}}),
        )
    };
    let running = tail(&folder, &["--detect", "rules.yml"]);
    feed(&folder, &running, &Vec::from_iter((0..1500).map(request)), 1500);
    let users = |alerts: Vec<Value>| BTreeSet::from_iter(texts(&alerts, "user"));
    let in_order = users(folder.run(&["detect", "audit.log", "--rules", "rules.yml"]).events());
    assert!((10..90).contains(&in_order.len()), "{}", in_order.len());
    assert_eq!(users(running.terminate().exits(0).events()), in_order);
}
