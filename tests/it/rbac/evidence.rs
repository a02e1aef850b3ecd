//! What the times of requests, their bodies and other users' requests add to the rules.

use serde_json::{Value, json};

use super::{answered, generate, log, requests, rules, with};
use crate::support::logs::{run_line, with_dataset};

/// Puts the events a minute apart, and gives each an ID of its own.
fn in_turn(events: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let timed = |(minute, mut event): (u32, Value)| {
        let time = format!("2026-03-01T{:02}:{:02}:00.000000Z", minute / 60, minute % 60);
        (event["requestReceivedTimestamp"], event["stageTimestamp"]) =
            (time.clone().into(), time.into());
        event["auditID"] = minute.to_string().into();
        event
    };
    (0..).zip(events).map(timed).collect()
}

#[test]
fn a_sensitive_right_that_rests_on_a_few_late_requests_is_marked_in_a_rule_of_its_own() {
    let mut all = vec!["get own secrets at-start"];
    all.extend(["get own secrets usual"; 40]);
    all.extend(["get bank secrets db", "get own secrets other", "get bank configmaps plain"]);
    all.extend(["get own secrets new-habit"; 9]);
    let output = generate(&in_turn(requests(&all)), &[]).exits(1);
    let expected = [
        "get bank configmaps plain",
        "get bank secrets db",
        "get own secrets at-start,new-habit,usual",
        "get own secrets other",
    ];
    assert_eq!(rules(&output), expected);
    assert_eq!(
        output.text().matches("# WARNING: this rule is sensitive, and rests on a few late").count(),
        2
    );
    output.says("get secrets db in namespace bank").says("get secrets other in namespace own");
    generate(&in_turn(requests(&all[..41])), &[]).exits(0);

    let mut all = vec!["patch own deployments.apps web"; 40];
    all.extend(["patch bank deployments.apps api", "create bank pods/exec db"]);
    let stderr = generate(&in_turn(requests(&all)), &[]).stderr;
    let marked = Vec::from_iter(stderr.lines().filter(|line| line.contains("a few late")));
    assert!(marked.len() == 1 && marked[0].contains("pods/exec db"), "{stderr}");
}

#[test]
fn nodes_and_what_is_listed_and_then_visited_go_without_names() {
    let events = in_turn(requests(&[
        "get - nodes/metrics node-0",
        "get a configmaps before",
        "list a configmaps",
        "list - services",
        "get a services/proxy web",
        "list b endpoints",
        "update b endpoints lock",
        "patch b endpoints one",
        "patch b endpoints two",
        "get c endpoints elsewhere",
        "list - namespaces",
        "get d namespaces d",
    ]));
    let expected = [
        "get,list - namespaces",
        "get - nodes/metrics",
        "list - services",
        "list a configmaps",
        "get a configmaps before",
        "get a services/proxy",
        "list,patch b endpoints",
        "update b endpoints lock",
        "get c endpoints elsewhere",
    ];
    assert_eq!(rules(&generate(&events, &[])), expected);
    assert!(
        rules(&generate(&events, &["--names=always"]))
            .contains(&"get - nodes/metrics node-0".into())
    );
}

#[test]
fn an_owner_that_blocks_deletion_needs_its_finalizers() {
    let owner = |version: &str, kind: &str, blocks: bool| json!({"apiVersion": version, "kind": kind, "name": "web", "blockOwnerDeletion": blocks});
    let owned_by =
        |owner: Value| json!({"requestObject": {"metadata": {"ownerReferences": [owner]}}});
    let mut refused = with("create f configmaps", owned_by(owner("batch/v1", "Job", true)));
    refused["responseStatus"]["code"] = 403.into();
    let added = json!([{"op": "add", "path": "/metadata/ownerReferences/-", "value": owner("a.io/v1", "Policy", true)}]);
    let events = in_turn([
        with("create a configmaps", owned_by(owner("apps/v1", "Deployment", true))),
        with("create b configmaps", owned_by(owner("apps/v1", "Deployment", false))),
        with("create c configmaps", owned_by(owner("v1", "PersistentVolume", true))),
        with("patch d configmaps x", json!({"requestObject": added})),
        with("create e configmaps", owned_by(owner("a.io/v1", "Redis", true))),
        answered("get - redis.a.io web", 200),
        refused,
    ]);
    let expected = [
        "update - persistentvolumes/finalizers web",
        "get - redis.a.io web",
        "update - redis/finalizers.a.io web",
        "create a configmaps",
        "update a deployments/finalizers.apps web",
        "create b configmaps",
        "create c configmaps",
        "delete,patch d configmaps x",
        "update d policies/finalizers.a.io web",
        "create e configmaps",
        "create f configmaps",
    ];
    let folder = with_dataset(log(&events));
    for input in ["in.log", "archive"] {
        assert_eq!(
            rules(&run_line(&folder, &format!("rbac {input} --user alice")).exits(0)),
            expected
        );
    }
}

#[test]
fn the_status_of_a_claim_needs_binding_of_a_scheduler_and_driver_of_a_driver() {
    let on_node = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]});
    let allocation =
        json!({"nodeSelector": on_node, "devices": {"results": [{"driver": "gpu.example.com"}]}});
    let devices = json!([{"driver": "gpu.example.com"}]);
    let extra_rules = |verb: &str, node: &str, status: Value| {
        let user = json!({"username": "system:serviceaccount:a:b", "extra": {"authentication.kubernetes.io/node-name": [node]}});
        let words = format!("{verb} shop resourceclaims.resource.k8s.io/status claim");
        let event = with(&words, json!({"user": user, "requestObject": {"status": status}}));
        let all = rules(&generate(&[event], &["--user", "*:a:b"]).exits(0));
        let others = all.into_iter().filter(|rule| !rule.contains("/status"));
        Vec::from_iter(others.map(|rule| rule.replace(".resource.k8s.io", "")))
    };
    let reserved = json!({"allocation": allocation, "reservedFor": [{"name": "web"}]});
    assert_eq!(extra_rules("update", "cp0", reserved.clone()), ["update - resourceclaims/binding"]);
    assert_eq!(
        extra_rules("patch", "cp0", json!({"reservedFor": null})),
        ["patch - resourceclaims/binding"]
    );
    let local = ["associated-node:update shop resourceclaims/driver gpu.example.com"];
    assert_eq!(
        extra_rules("update", "n1", json!({"allocation": allocation, "devices": devices})),
        local
    );
    assert_eq!(extra_rules("update", "n1", reserved), local);
    assert_eq!(
        extra_rules("patch", "n2", json!({"devices": devices})),
        ["arbitrary-node:patch shop resourceclaims/driver gpu.example.com"]
    );
    let without_body = requests(&["update shop resourceclaims.resource.k8s.io/status claim"]);
    generate(&without_body, &[]).exits(1).says("resourceclaims/binding or resourceclaims/driver");
}

#[test]
fn a_namespace_that_the_log_shows_deleted_gets_no_role() {
    let by_bob = |words: &str, code: u16, body: Value| {
        with(
            words,
            json!({"user": {"username": "bob"}, "responseStatus": {"code": code}, "requestObject": body}),
        )
    };
    let delete =
        |name: &str, code, body| by_bob(&format!("delete {name} namespaces {name}"), code, body);
    let mut events = Vec::from_iter(
        ["gone", "again", "refused", "tried", "unseen"]
            .map(|name| answered(&format!("list {name} pods"), 200)),
    );
    events.extend([
        delete("unseen", 200, json!({})),
        delete("gone", 200, json!({})),
        delete("again", 200, json!({})),
        by_bob("create - namespaces again", 201, json!({})),
        delete("refused", 403, json!({})),
        delete("tried", 200, json!({"dryRun": ["All"]})),
        answered("create unseen configmaps", 201),
        answered("list gone pods", 200),
    ]);
    let folder = with_dataset(log(&in_turn(events)));
    for input in ["in.log", "archive"] {
        let output = run_line(&folder, &format!("rbac {input} --user alice")).exits(1);
        let output = output.says(r#"no Role in 1 namespace that the log shows deleted: "gone""#);
        let expected = [
            "list again pods",
            "list refused pods",
            "list tried pods",
            "create unseen configmaps",
            "list unseen pods",
        ];
        assert_eq!(rules(&output), expected);
    }
}
