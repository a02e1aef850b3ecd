//! Credentials stay hidden, and odd bodies do no harm.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{entries, history, request, time, web, write};
use crate::support::{events, repository_file, run};

fn secret(second: u64, value: &str) -> Value {
    let applied = json!({"kind": "Secret", "stringData": {"key": value}}).to_string();
    let metadata = json!({"name": "db", "resourceVersion": second.to_string(),
                          "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}});
    let object = json!({"kind": "Secret", "apiVersion": "v1", "metadata": metadata, "data": {"key": value, "same": "hunter0"}});
    request(
        second,
        "update",
        "secrets/db",
        json!({"requestObject": object, "responseObject": object}),
    )
}

#[test]
fn a_changed_secret_is_noticed_and_shown_only_when_asked() {
    let patch =
        |second, body| request(second, "patch", "secrets/db", json!({"requestObject": body}));
    let events = [
        secret(1, "hunter1"),
        secret(2, "hunter2"),
        patch(3, json!({"stringdata": {"key": "hunter3"}})),
        patch(4, json!([{"op": "add", "path": "/data/key", "value": "hunter4"}])),
    ];
    let hidden = json!([{"path": "data.key", "from": "[REDACTED]", "to": "[REDACTED]"}]);
    assert_eq!(entries(&["secret/db"], &events)[1]["changes"], hidden);
    let at = format!("--at={}", time(2));
    for options in [&["--format=text"][..], &["--format=json"], &["--format=yaml"], &[&at]] {
        let arguments = [&["secret/db", "--all"], options].concat();
        let output = history(&arguments, &events).exits(0);
        assert!(!(output.text() + &output.stderr).contains("hunter"), "{options:?}");
        assert!(
            history(&[&arguments[..], &["--show-secrets"]].concat(), &events)
                .text()
                .contains("hunter2")
        );
    }
}

#[test]
fn no_history_shows_more_of_a_real_log_than_redaction_leaves() {
    let log = repository_file("tests/data/redact/leaks.log.zst");
    let redacted = run(&["filter", "--redact"], &log).exits(0);
    let words = |text: &str| -> BTreeSet<String> {
        let words = text.split(|it: char| !it.is_ascii_alphanumeric());
        words.filter(|word| word.len() > 5).map(str::to_owned).collect()
    };
    let removed = &words(&String::from_utf8_lossy(&log)) - &words(&redacted.text());
    let objects = BTreeSet::from_iter(events(&redacted.stdout).iter().filter_map(|event| {
        let target = &event["objectRef"];
        event["annotations"].get("audit-proc/redacted")?;
        let namespace = target["namespace"].as_str().unwrap_or_default().to_owned();
        Some((format!("{}/{}", target["resource"].as_str()?, target["name"].as_str()?), namespace))
    }));
    let mut shown_when_asked = 0;
    for (object, namespace) in &objects {
        let shown = |options: &[&str]| {
            let arguments =
                [&["history", object, "-n", namespace, "--all", "--format=json"], options];
            &words(&run(&arguments.concat(), &log).text()) & &removed
        };
        assert_eq!(shown(&[]), BTreeSet::new(), "{object}");
        if shown_when_asked < 3 {
            shown_when_asked += usize::from(!shown(&["--show-secrets"]).is_empty());
        }
    }
    assert_eq!(shown_when_asked, 3);
}

#[test]
fn a_pattern_is_removed_from_values_and_callers() {
    let changed = json!({"responseObject": web(2, json!({"note": "ghp_abc"})), "user": {"username": "ghp_bot"}});
    let events = [write(1, 1, "ann"), request(2, "patch", "deployments/web", changed)];
    let text = history(&["deploy/web", "--redact-pattern", r"ghp_\w+"], &events).exits(0).text();
    assert!(text.contains("+ spec.note [REDACTED]") && !text.contains("ghp_"), "{text}");
}

#[test]
fn event_text_cannot_leave_its_line_or_widen_it() {
    let hostile =
        format!("\u{1b}[2J\n2026-03-01T12:00:09.000000Z  deleted\u{202e}{}", "東".repeat(90));
    let changes = json!({"user": {"username": hostile}, "requestObject": {&hostile: hostile},
                         "responseStatus": {"code": 400, "message": hostile}});
    let events = [request(1, "patch", "deployments/web", changes)];
    let text = history(&["deploy/web"], &events).exits(0).text();
    assert!(!text.contains(['\u{1b}', '\u{202e}']) && text.lines().all(|line| line.width() <= 100));
    assert!(text.lines().skip(1).all(|line| line.starts_with("    ")), "{text}");
    assert_eq!(text.matches('東').count(), 4 * 90);
}

#[test]
fn any_body_that_the_server_can_log_is_taken() {
    let deep = ["{\"a\":".repeat(9000), "1".into(), "}".repeat(9000)].concat();
    let odd: [&[u8]; 5] = [
        deep.as_bytes(),
        br#"{"a":1,"a":2e999}"#,
        b"{\"a\xff\":\"\\ud800\xfe\"}",
        b"[7,{\"op\":[]}]",
        b"null",
    ];
    for body in odd {
        let bodies = json!({"requestObject": "BODY", "responseObject": web(2, "BODY".into())});
        let template =
            format!("{}\n{}\n", write(1, 1, "ann"), request(2, "patch", "deployments/web", bodies));
        let unanswered = request(3, "patch", "deployments/web", json!({"requestObject": "BODY"}));
        let template = format!("{template}{unanswered}\n");
        let log = Vec::from_iter(template.split("\"BODY\"").map(str::as_bytes)).join(body);
        for option in
            ["--format=text", "--format=json", "--format=yaml", &format!("--at={}", time(2))]
        {
            let output = run(&["history", "deploy/web", option], &log).exits(0);
            assert!(str::from_utf8(&output.stdout).unwrap().contains("spec"), "{option}");
        }
    }
}

#[test]
fn a_damaged_record_or_a_missing_time_is_owned_up_to() {
    let damaged = format!("{}\n{{\"kind\":\"Event\",\"auditID\":\n", write(1, 1, "ann"));
    assert!(run(&["history", "deploy/web"], damaged).exits(1).text().contains("created by ann"));
    let undated = json!({"stageTimestamp": null, "requestReceivedTimestamp": null});
    let events = [write(1, 1, "ann"), request(2, "patch", "deployments/web", undated)];
    history(&["deploy/web"], &events).exits(1).says("had no time");
}
