//! Which rules the requests of a log become.

use serde_json::{Value, json};

use super::{answered, generate, log, request, requests, rules, with};
use crate::support::run;

#[test]
fn rules_allow_no_pair_of_verb_name_and_namespace_that_was_not_used() {
    let used = requests(&[
        "get shop configmaps a",
        "get shop configmaps b",
        "get shop configmaps c",
        "update shop configmaps c",
        "get batch configmaps a",
        "list - nodes",
        "get /metrics?x=1",
        "get shop deployments.apps/scale web",
    ]);
    let output = generate(&used, &[]).exits(0);
    let expected = [
        "get - /metrics",
        "list - nodes",
        "get batch configmaps a",
        "get shop configmaps a,b",
        "get,update shop configmaps c",
        "get shop deployments/scale.apps web",
    ];
    assert_eq!(rules(&output), expected);
}

#[test]
fn a_wider_right_takes_in_the_narrower_and_their_uses() {
    let late = json!({"stageTimestamp": "2026-03-02T08:00:00.500000Z"});
    let events = [
        with("watch - pods", json!({"stage": "RequestReceived"})),
        with("watch - pods", json!({"stage": "ResponseStarted"})),
        request("watch - pods"),
        // This one is still open.
        with("watch batch pods", json!({"auditID": "open", "stage": "ResponseStarted"})),
        with("watch shop pods web", late),
        with("get /version", json!({"user": {}, "stageTimestamp": "2026-03-04T12:00:00.000000Z"})),
    ];
    let output = generate(&events, &[]).exits(0);
    assert_eq!(rules(&output), ["watch - pods"]);
    let text = output.text();
    assert!(text.contains("# 3 uses, last at 2026-03-02T08:00:00Z.\n"), "{text}");
    assert!(text.contains("2026-03-01T12:00:00Z to 2026-03-04T12:00:00Z (3 days)"), "{text}");
    assert!(text.contains("A log cannot show") && text.contains("No list was seen"));
    let restarted = generate(&requests(&["watch shop pods", "list - pods"]), &[]);
    assert!(!restarted.exits(0).text().contains("No list was seen"));
}

#[test]
fn only_what_was_authorised_counts() {
    let undecided = |words, code: u16| {
        with(words, json!({"annotations": {}, "responseStatus": {"code": code}}))
    };
    let events = [
        with("list a pods", json!({"annotations": {"authorization.k8s.io/decision": "forbid"}})),
        undecided("list b pods", 403),
        undecided("list c pods", 429),
        undecided("list d pods", 200),
        answered("list e pods", 404),
        // Admission refused it, after RBAC had allowed it.
        answered("create f configmaps", 403),
        with("list g pods", json!({"impersonatedUser": {"username": "bob"}})),
        with(
            "list h pods",
            json!({"user": {"username": "bob"}, "impersonatedUser": {"username": "alice"}}),
        ),
    ];
    let expected = [
        "impersonate - users bob",
        "list d pods",
        "list e pods",
        "create f configmaps",
        "list h pods",
    ];
    assert_eq!(rules(&generate(&events, &[])), expected);
    let others = run(&["rbac", "--user", "*", "--user", "!alice"], log(&events));
    assert_eq!(rules(&others), ["impersonate - users alice", "list g pods"]);
}

#[test]
fn a_name_or_namespace_from_a_body_is_not_believed() {
    let forged =
        json!({"objectRef": {"resource": "configmaps", "namespace": "kube-system", "name": "a"}});
    let events =
        [with("create shop configmaps", forged), request("deletecollection shop services a")];
    assert_eq!(
        rules(&generate(&events, &[])),
        ["create shop configmaps", "deletecollection shop services"]
    );
}

#[test]
fn names_are_kept_where_they_are_few_and_stable() {
    let mut events = requests(&[
        "get a pods web-7d9c6b5f4d-x2x9z",
        "get b pods db-0",
        "create c pods/binding db-0",
        "watch d jobs.batch",
        "update d jobs.batch/status nightly",
        "get e namespaces e",
    ]);
    events.extend((0..9).map(|number| request(&format!("get f configmaps {number}"))));
    events.extend((0..8).map(|number| request(&format!("get g configmaps {number}"))));
    let automatic = [
        "get - namespaces e",
        "get a pods",
        "get b pods db-0",
        "create c pods/binding",
        "watch d jobs.batch",
        "update d jobs/status.batch",
        "get f configmaps",
        "get g configmaps 0,1,2,3,4,5,6,7",
    ];
    let output = generate(&events, &[]);
    assert_eq!(rules(&output), automatic);
    assert_eq!(output.text().matches("For any name").count(), 4);

    let always = rules(&generate(&events, &["--names", "always"]));
    let unnamed = Vec::from_iter(always.iter().filter(|rule| rule.split(' ').count() == 3));
    assert_eq!((always.len(), unnamed), (8, vec![&"watch d jobs.batch".to_owned()]));
    let never = generate(&events, &["--names", "never"]);
    assert!(!never.text().contains("resourceNames"));
    assert!(rules(&never).contains(&"get e namespaces".to_owned()));
}

#[test]
fn second_checks_are_added_where_the_identity_passed_them() {
    let events = [
        answered("patch a services web", 201),
        answered("patch b services web", 200),
        answered("update c leases.coordination.k8s.io lock", 201),
        answered("get d pods/exec web", 101),
        answered("create e pods/portforward web", 101),
        answered("get f pods/exec web", 403),
    ];
    let output = generate(&events, &[]);
    let expected = [
        "create,patch a services web",
        "patch b services web",
        "create,update c leases.coordination.k8s.io lock",
        "create,get d pods/exec web",
        "create,get e pods/portforward web",
        "get f pods/exec web",
    ];
    assert_eq!(rules(&output), expected);
    assert_eq!(output.text().matches("# 1 use,").count(), 6);
}

#[test]
fn an_impersonator_gets_the_groups_that_it_sent_and_always_with_names() {
    let as_user = |user: Value| with("list shop pods", json!({"impersonatedUser": user}));
    let account_groups =
        ["system:serviceaccounts", "system:serviceaccounts:ci", "system:authenticated"];
    let events = [
        as_user(json!({"username": "system:serviceaccount:ci:x-x2x9z", "groups": account_groups})),
        as_user(
            json!({"username": "bob", "groups": ["dev", "system:authenticated"], "extra": {"a/b": ["c"]}}),
        ),
    ];
    let expected = [
        "impersonate - groups dev",
        "impersonate - users bob",
        "impersonate - userextras/a/b.authentication.k8s.io c",
        "impersonate ci serviceaccounts x-x2x9z",
    ];
    assert_eq!(rules(&generate(&events, &[]).exits(1)), expected);

    let mut constrained = as_user(json!({"username": "bob"}));
    constrained["authenticationMetadata"] =
        json!({"impersonationConstraint": "impersonate:user-info"});
    let expected = [
        "impersonate:user-info - users.authentication.k8s.io bob",
        "impersonate-on:user-info:list shop pods",
    ];
    assert_eq!(rules(&generate(&[constrained], &[])), expected);
}

#[test]
fn a_request_that_shares_its_id_and_time_with_another_still_gets_its_right() {
    let started = with("watch batch pods", json!({"stage": "ResponseStarted"}));
    let output = generate(&[started, request("watch shop services")], &[]).exits(0);
    assert_eq!(rules(&output), ["watch batch pods", "watch shop services"]);
}
