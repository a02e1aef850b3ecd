//! All commands have one idea of a request: of its object, its outcome, and its stages.

use serde_json::{Value, json};

use crate::support::logs::log_of;
use crate::support::{event, run};

fn rows(log: &str, by: &str) -> Vec<(String, u64)> {
    let rows = run(&["count", "--by", by, "--format", "json"], log).exits(0).events();
    let row = |row: &Value| (row[by].as_str().unwrap().into(), row["requests"].as_u64().unwrap());
    rows.iter().map(row).collect()
}

fn alerts(log: &str) -> Vec<Value> {
    run(&["detect", "--format", "json", "--min-severity", "info"], log).exits(0).events()
}

fn report(log: &str) -> Value {
    serde_json::from_str(&run(&["report", "--format", "json"], log).exits(0).text()).unwrap()
}

fn history(log: &str, object: &str) -> Vec<Value> {
    run(&["history", object, "--format", "json"], log).exits(0).events()
}

#[test]
fn a_namespace_in_the_body_does_not_make_a_grant_look_local() {
    let log = log_of([json!({
        "level": "Request", "verb": "create",
        "requestURI": "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        "objectRef": {"resource": "clusterrolebindings", "namespace": "sandbox", "name": "viewer",
            "apiGroup": "rbac.authorization.k8s.io"},
        "requestObject": {"subjects": [{"name": "ann"}], "roleRef": {"name": "cluster-admin"}},
    })]);
    assert_eq!(alerts(&log)[0]["message"], "alice bound cluster-admin to ann (viewer)");
    assert_eq!(rows(&log, "k8s.name"), [("viewer".into(), 1)]);
    for field in ["namespace", "ka.target.namespace"] {
        assert_eq!(rows(&log, field), [("".into(), 1)]);
        let local = run(&["filter", "--where", &format!("{field} = sandbox")], &log);
        assert_eq!(local.exits(0).text(), "");
    }
    assert_eq!(report(&log)["rbac_changes"][0]["namespace"], "");
    assert_eq!(history(&log, "clusterrolebinding/viewer")[0]["namespace"], "");
}

#[test]
fn the_outcome_is_unknown_everywhere_when_the_server_gives_up() {
    let timeout = json!({"code": 500, "message": "etcdserver: request timed out"});
    let webhook = json!({"code": 500, "message": "failed calling webhook: deadline exceeded"});
    for (status, outcome) in
        [(json!({"code": 504}), "unknown"), (timeout, "unknown"), (webhook, "failed")]
    {
        let log = log_of([json!({
            "verb": "delete", "responseStatus": status,
            "requestURI": "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/p",
            "objectRef": {"resource": "validatingadmissionpolicies", "name": "p",
                "apiGroup": "admissionregistration.k8s.io"},
        })]);
        let alert = &alerts(&log)[0];
        assert_eq!(alert["outcome"], outcome);
        assert_eq!(alert["message"].as_str().unwrap().contains("tried"), outcome == "failed");
        assert_eq!(rows(&log, "k8s.outcome"), [(outcome.into(), 1)]);
        assert_eq!(history(&log, "validatingadmissionpolicy/p")[0]["outcome"], outcome);

        let log = log.replace("admissionregistration", "rbac.authorization");
        let change =
            &report(&log.replace("validatingadmissionpolicies", "roles"))["rbac_changes"][0];
        assert_eq!(change["failed"], u64::from(outcome == "failed"));
    }
}

#[test]
fn a_deletecollection_of_secrets_is_reported_and_detected() {
    let log = log_of([json!({
        "verb": "deletecollection", "requestURI": "/api/v1/namespaces/shop/secrets",
        "objectRef": {"resource": "secrets", "namespace": "shop"},
    })]);
    let read = &report(&log)["secret_reads"][0];
    assert_eq!([&read["verb"], &read["namespace"]], ["deletecollection", "shop"]);
    assert_eq!(alerts(&log)[0]["rule"], "Secrets deleted in bulk");
}

#[test]
fn each_event_without_an_id_is_a_request_of_its_own() {
    let without_id = |minute, verb, subresource| {
        let mut event = event(
            0,
            json!({
                "verb": verb, "stageTimestamp": format!("2026-03-01T12:0{minute}:00.000000Z"),
                "objectRef": {"resource": "pods", "namespace": "shop", "name": "web",
                    "subresource": subresource},
            }),
        );
        event
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key != "auditID" && !key.contains("Received"));
        format!("{event}\n")
    };
    let execs = String::from_iter((0..3).map(|minute| without_id(minute, "create", "exec")));
    assert_eq!(rows(&execs, "verb"), [("create".into(), 3)]);
    assert_eq!(alerts(&execs).len(), 3);
    assert_eq!(report(&execs)["sessions"][0]["requests"], 3);
    assert!(run(&["rbac", "--user", "alice"], &execs).exits(1).text().contains("# 3 uses"));
    let patches = String::from_iter((0..3).map(|minute| without_id(minute, "patch", "")));
    assert_eq!(history(&patches, "pod/web").len(), 3);
}

#[test]
fn an_open_watch_and_one_whose_start_is_missing_are_two_requests_everywhere() {
    let watch = |id, stage| json!({"auditID": id, "stage": stage, "verb": "watch", "objectRef": {"resource": "pods"}});
    let log = log_of([
        watch("open", "ResponseStarted"),
        watch("whole", "ResponseComplete"),
        watch("ending", "ResponseComplete"),
        watch("whole", "ResponseStarted"),
    ]);
    assert_eq!(rows(&log, "verb"), [("watch".into(), 3)]);
    assert_eq!(report(&log)["requests"], 3);
    assert!(run(&["rbac", "--user", "alice"], &log).exits(0).text().contains("# 3 uses"));
    assert_eq!(run(&["filter", "--per-request"], &log).exits(0).events().len(), 3);
    assert!(run(&["policy", "suggest"], &log).exits(0).text().contains("3 requests"));
}

#[test]
fn a_report_is_exact_however_far_apart_the_stages_lie() {
    const REQUESTS: u64 = 30_000;
    let stages = ["RequestReceived", "ResponseComplete"].map(|stage| {
        let line = event(0, json!({"stage": stage, "auditID": "ID"})).to_string() + "\n";
        String::from_iter((0..REQUESTS).map(|id| line.replace("\"ID\"", &format!("\"{id}\""))))
    });
    let report = report(&stages.concat());
    assert_eq!([&report["requests"], &report["users"][0]["requests"]], [REQUESTS; 2]);
}
