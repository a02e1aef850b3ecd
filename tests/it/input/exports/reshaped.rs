//! Events whose keys or values an exporter has changed.

use serde_json::{Value, json};

use crate::support::{event, run};

fn filtered(options: &[&str], record: &Value) -> Value {
    run(&[&["filter"], options].concat(), format!("{record}\n")).exits(0).events().remove(0)
}

#[test]
fn each_kind_of_reshaping_is_undone() {
    let whole = event(1, json!({"sourceIPs": ["192.0.2.1"], "responseStatus": {"code": 200}}));
    let changes = [
        json!({"responseStatus": {"code": "200"}}),
        json!({"stageTimestamp": "2026-03-01T13:00:00.002+0100", "requestReceivedTimestamp": 1_772_366_400_000_u64}),
        json!({"user": {"username": "alice", "groups": "[\"dev\"]"}, "host": "cp0"}),
        json!({"user": null, "user_username": "alice", "user.groups{}": "dev"}),
        json!({"sourceIPs": null, "sourceIPs.0": "192.0.2.1"}),
        json!({"verb": ["get"], "sourceIPs": "192.0.2.1"}),
    ];
    for change in changes {
        let mut reshaped = whole.clone();
        reshaped.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        assert_eq!(filtered(&[], &reshaped), whole, "{change}");
    }
}

#[test]
fn a_patch_that_is_a_string_and_a_standard_time_keep_their_bytes() {
    let changes = json!({"verb": "patch", "requestObject": "{\"a\":1}", "stageTimestamp": "2026-03-01T13:00:00+01:00"});
    let line = format!("{}\n", event(1, changes));
    assert_eq!(run(&["filter"], &line).exits(0).text(), line);
}

#[test]
fn what_cannot_be_read_is_kept_and_gets_one_warning_with_its_count_and_place() {
    let odd = json!({"user": "alice", "objectRef": "pods/web", "responseStatus": {"code": "OK"},
                     "stageTimestamp": "01/02/2026, 1:00:00 PM", "requestReceivedTimestamp": null});
    let log = format!("{}\n{}", event(1, json!({})), format!("{}\n", event(2, odd)).repeat(3));
    let output = run(&["filter"], &log).exits(0);
    for part in ["a user", "an objectRef", "a status code", "a time"] {
        assert_eq!(
            output.stderr.matches(&format!("3 events, the first at stdin:2, with {part}")).count(),
            1
        );
    }
    assert_eq!(output.text(), log);
}

#[test]
fn redaction_and_a_lower_level_remove_what_they_cannot_vouch_for() {
    let (patch, secrets) =
        (json!({"data": {"password": "CANARY"}}), json!({"resource": "secrets"}));
    let changes = [
        json!({"objectRef": "map[resource:secrets]", "requestObject": patch}),
        json!({"objectRef": null, "requestURI": "/api/v1/namespaces/a/secrets/db", "requestObject": patch}),
        json!({"objectRef": secrets, "requestObject": "{\"data\":{\"password\":\"CANARY"}),
        json!({"requestObject": "{\"env\":[{\"name\":\"TOKEN\",\"value\":\"CANARY"}),
        json!({"objectRef": secrets, "requestObject": {}, "requestObject.data.password": "CANARY"}),
        json!({"objectRef": secrets, "copy": {"requestObject": patch}}),
        json!({"requestObject.spec.containers{}.env{}.name": ["A", "TOKEN"], "requestObject.spec.containers{}.env{}.value": ["1", "CANARY"]}),
    ];
    for change in changes {
        let record = event(1, change);
        assert!(filtered(&["--no-redact"], &record).to_string().contains("CANARY"), "{record}");
        for option in [&[][..], &["--no-redact", "--policy=builtin:metadata"]] {
            assert!(
                !filtered(option, &record).to_string().contains("CANARY"),
                "{option:?}: {record}"
            );
        }
    }
}

#[test]
fn keys_that_were_parsed_from_a_cut_line_do_not_pass_for_a_whole_event() {
    let whole = event(1, json!({}));
    let cut =
        json!({"auditID": "1", "stage": "ResponseComplete", "_raw": &whole.to_string()[..200]});
    run(&["filter"], format!("{whole}\n{}\n", json!({"result": cut}))).exits(1).says("kept 1");
}

#[test]
fn an_event_without_an_audit_id_keeps_its_fields_beside_a_key_that_ends_like_one() {
    for key in ["labels.auditID", "trace.audit_id"] {
        let event = json!({"kind": "Event", "apiVersion": "audit.k8s.io/v1", "verb": "delete",
                           "user": {"username": "ann"}, key: "7"});
        for record in [event.clone(), json!({"message": event.to_string()})] {
            let kept = run(&["filter"], format!("{record}\n")).exits(0).events();
            assert_eq!(kept, std::slice::from_ref(&event), "{record}");
        }
    }
}

#[test]
fn a_copy_of_a_body_goes_with_it_under_any_spelling_of_its_name() {
    for key in ["request-object", "Request_Obj_ect", r"request\u005fobject"] {
        let line = json!({"kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": "1",
                          "level": "Request", "verb": "create", "objectRef": {"resource": "secrets"},
                          "requestObject": {"data": {"key": "hunter2"}}, "KEY": "hunter2"});
        let line = format!("{line}\n").replace("KEY", key);
        assert!(run(&["filter", "--no-redact"], &line).exits(0).text().contains(key));
        for option in [&[][..], &["--no-redact", "--policy=builtin:metadata"]] {
            let text = run(&[&["filter"], option].concat(), &line).exits(0).says("kept 1").text();
            assert!(!text.contains("hunter2"), "{option:?}: {text}");
        }
    }
}
