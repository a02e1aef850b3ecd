//! What an alert holds, in each format and protocol.

use serde_json::{Value, json};

use super::requests::events_of;
use super::{detect, falco, fired, log, sigma, texts};
use crate::forward::receiver::Receiver;
use crate::support::{Folder, event, events, probes, run};

const RULE: &str = "title: Read\nauthor: A. Writer\nlevel: high\ntags: [attack.t1]\n\
                    detection: {s: {verb: get}, condition: s}";

#[test]
fn an_alert_has_three_formats() {
    let one = [event(7, json!({}))];
    let mut alert = detect(RULE, &one, &[]).exits(0).events().remove(0);
    assert_eq!(alert.as_object_mut().unwrap().remove("id").unwrap().as_str().unwrap().len(), 32);
    let expected = json!({
        "time": "2026-03-01T12:00:00.002000Z", "rule": "Read", "severity": "high",
        "message": "alice get pods shop/web", "user": "alice", "audit_ids": ["7"],
        "outcome": "succeeded", "tags": ["attack.t1"], "author": "A. Writer",
        "ip": null, "agent": null, "credential": null, "context": [],
    });
    assert_eq!(alert, expected);

    let text = detect(RULE, &one, &["--format", "text"]).text();
    assert_eq!(text, "2026-03-01 12:00:00 high  alice get pods shop/web  [Read, by A. Writer]\n");

    let mut alert =
        detect(&falco("R", "ka.verb=get"), &one, &["--format", "falco"]).events().remove(0);
    assert!(alert.as_object_mut().unwrap().remove("hostname").unwrap().is_string());
    let expected = json!({
        "time": "2026-03-01T12:00:00.002000000Z", "rule": "R", "priority": "Warning",
        "source": "k8s_audit", "tags": [], "output": "12:00:00.002000000: Warning by alice",
        "output_fields": {"evt.time": 1_772_366_400_002_000_000_i64, "ka.user.name": "alice"},
    });
    assert_eq!(alert, expected);
    assert!(detect(RULE, &one, &["--format", "falco"]).text().contains("A. Writer"));
}

#[test]
fn event_text_stays_text() {
    let user = "a\u{1b}[2J\n12:00:00 high {verb} %ka.verb \u{202e}\"";
    let one = [event(1, json!({"user": {"username": user}}))];
    for rules in [RULE, &falco("R", "ka.verb=get")] {
        let text = detect(rules, &one, &["--format", "text"]).exits(0).text();
        assert!(text.contains(r#"a\u{1b}[2J\n12:00:00 high {verb} %ka.verb \u{202e}""#), "{text}");
        assert!(texts(&detect(rules, &one, &[]).events(), "message")[0].contains(user));
    }
}

#[test]
fn rules_see_a_credential_and_their_alerts_do_not_show_it() {
    let rules =
        falco("R", "jevt.obj contains aHVudGVyMg").replace("by %ka.user.name", "obj=%jevt.obj");
    let secret = json!({
        "verb": "create", "objectRef": {"resource": "secrets"}, "user": {"username": "ticket-1234"},
        "level": "Request", "requestObject": {"kind": "Secret", "data": {"password": "aHVudGVyMg=="}},
    });
    for options in [&[][..], &["--redact"], &["--redact-pattern", "[0-9]{4}$"]] {
        let output = detect(&rules, &[event(1, secret.clone())], options).exits(0);
        assert!(output.text().contains("password") && !output.text().contains("aHVudGVyMg"));
        assert_eq!(output.text().contains("ticket-1234"), options.len() < 2);
        assert!(!output.stderr.contains("credentials"), "{}", output.stderr);
    }
}

#[test]
fn severities_choose_the_rules_and_the_exit_status() {
    let rules = format!("{RULE}\n---\n{}", sigma("Other", "s: {verb: get}, condition: s"));
    let one = [event(1, json!({}))];
    assert_eq!(fired(detect(&rules, &one, &["--min-severity", "HIGH"])), ["Read:1"]);
    detect(&rules, &one, &["--fail-on", "high"]).exits(1).says("2 alerts: 1 high, 1 medium");
    detect(&rules, &one, &["--fail-on", "critical"]).exits(0);
    assert_eq!(fired(detect(&rules, &one, &["--user", "bob"])), [""; 0]);
    assert_eq!(
        fired(detect(&rules, &one, &["--where", "auditID = 1", "--disable-rule", "o*"])),
        ["Read:1"]
    );
}

#[test]
fn alerts_are_the_same_for_any_threads_and_from_a_dataset() {
    let folder = Folder::new();
    folder.write("audit.log", probes());
    folder.write("all.yaml", falco("All", "ka.verb exists").replace("%ka.user.name", "%jevt.obj"));
    folder.run(&["convert", "audit.log", "--output", "archive"]).exits(0);
    let alerts = |input, threads| {
        let rules = ["--rules", "builtin", "--rules", "all.yaml"];
        folder
            .run(&[&["detect", input, "--threads", threads], &rules[..]].concat())
            .exits(0)
            .events()
    };
    let expected = alerts("audit.log", "1");
    assert!(expected.len() > 774);
    assert_eq!(alerts("audit.log", "4"), expected);
    assert_eq!(alerts("archive", "2"), expected);
}

#[test]
fn a_receiver_gets_alerts_in_its_protocol() {
    let send = |protocol| {
        let receiver = Receiver::start();
        let arguments = ["detect", "--output", &receiver.url(), "--protocol", protocol];
        run(
            &arguments,
            log(&events_of("1 09:00 bob get pods/exec s/a\n1 09:00 bob get pods/exec s/b")),
        )
        .exits(0)
        .says("accepted 2 alerts");
        receiver.requests()
    };
    let requests = send("falco");
    assert_eq!(requests.len(), 2);
    for request in requests {
        let headers = ["content-type", "content-encoding"].map(|name| request.header(name));
        assert_eq!(headers, [Some("application/json"), None]);
        assert_eq!(
            serde_json::from_slice::<Value>(&request.body).unwrap()["rule"],
            "Exec into a pod"
        );
    }
    let record = events(&send("splunk")[0].body).remove(0);
    assert_eq!((&record["time"], &record["event"]["user"]), (&json!(1772355600.0), &json!("bob")));

    let url = "http://127.0.0.1:1";
    run(&["detect", "-o", url, "--protocol", "webhook"], "").exits(2).says("not for alerts");
    run(&["filter", "-o", url, "--protocol", "falco"], "").exits(2).says("is for alerts");
    run(&["filter", "--format", "falco"], "").exits(2).says("is for alerts");
}
