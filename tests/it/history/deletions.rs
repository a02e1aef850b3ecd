//! A deletion is followed back to the caller who started it.

use serde_json::{Value, json};

use super::{
    COLLECTOR, NAMESPACE_CONTROLLER, assert_nothing_at, column, entries, history, request, write,
};

fn removal(second: u64, path: &str, user: &str, uid: &str) -> Value {
    let status = json!({"status": "Success", "code": 200, "details": {"uid": uid}});
    request(second, "delete", path, json!({"responseStatus": status, "user": {"username": user}}))
}

/// At level Request, where the name that a creation got is not logged.
fn creation(second: u64, path: &str, mut metadata: Value, owner: [&str; 3]) -> Value {
    metadata["ownerReferences"] = json!([{"kind": owner[0], "name": owner[1], "uid": owner[2]}]);
    request(
        second,
        "create",
        path,
        json!({"level": "Request", "requestObject": {"metadata": metadata}}),
    )
}

fn family() -> Vec<Value> {
    vec![
        creation(
            2,
            "replicasets/web-5d",
            json!({"name": "web-5d"}),
            ["Deployment", "web", "web-1"],
        ),
        creation(3, "pods", json!({"generateName": "web-5d-"}), ["ReplicaSet", "web-5d", "set-1"]),
        removal(1, "deployments/web", "mallory", "web-0"),
        removal(10, "deployments/web", "ann", "web-1"),
    ]
}

#[test]
fn a_pod_leads_back_through_its_owners_in_any_order_of_the_log() {
    let mut events = family();
    events.push(removal(11, "replicasets/web-5d", COLLECTOR, "set-1"));
    events.push(request(
        12,
        "delete",
        "pods/web-5d-abcde",
        json!({"user": {"username": COLLECTOR}}),
    ));
    events.push(request(
        13,
        "delete",
        "pods/web-5d-abcde",
        json!({"user": {"username": "system:node:a"}}),
    ));
    for _ in 0..2 {
        events.reverse();
        let listed = entries(&["po/web-5d-abcde", "--user", "!system:*"], &events);
        assert_eq!(column(&listed, "started_by"), json!(["ann", "ann"]));
        assert_eq!(
            column(listed[0]["causes"].as_array().unwrap(), "name"),
            json!(["web-5d", "web"])
        );
    }
}

#[test]
fn a_person_who_deletes_an_owned_object_has_started_that() {
    let mut events = family();
    events.push(removal(11, "replicasets/web-5d", "bob", "set-1"));
    let end = entries(&["rs/web-5d"], &events).pop().unwrap();
    assert_eq!((&end["started_by"], &end["causes"]), (&json!("bob"), &json!([])));
}

#[test]
fn without_owners_in_the_log_nobody_is_blamed() {
    let events = [
        removal(10, "deployments/web", "ann", "web-1"),
        removal(11, "replicasets/web-5d", COLLECTOR, ""),
    ];
    let end = &entries(&["rs/web-5d"], &events)[0];
    assert_eq!(end["started_by"], "");
    assert_eq!(end["notes"], json!(["the log does not show what led to this"]));
}

#[test]
fn the_first_deletion_of_this_namespace_is_the_cause() {
    let by = |user| json!({"level": "Metadata", "user": {"username": user}});
    let mut events = vec![
        request(1, "delete", "namespaces/shop", by("earlier")),
        write(5, 1, "ann"),
        request(6, "delete", "namespaces/shop?dryRun=All", json!({})),
        request(7, "delete", "namespaces/shop", by("bob")),
        request(8, "delete", "namespaces/shop", by("impatient")),
    ];
    // A policy may leave out what the controller does.
    let end = entries(&["deploy/web", "-n", "shop"], &events).pop().unwrap();
    assert_eq!((&end["effect"], &end["started_by"]), (&json!("unknown"), &json!("bob")));
    assert_nothing_at(9, &events, "goes with its namespace");

    events.push(request(12, "deletecollection", "deployments", by(NAMESPACE_CONTROLLER)));
    let end = entries(&["deploy/web", "-n", "shop"], &events).pop().unwrap();
    assert_eq!((&end["verb"], &end["started_by"]), (&json!("deletecollection"), &json!("bob")));
    events.remove(1);
    events.remove(0);
    history(&["deploy/web", "-n", "shop"], &events).exits(1).says("namespaces/shop by bob");
}

#[test]
fn an_owner_that_is_deleted_with_orphans_takes_nothing_along() {
    let mut events = family();
    assert_eq!(column(&entries(&["rs/web-5d"], &events), "started_by"), json!(["alice", "ann"]));
    events[3]["requestObject"] = json!({"propagationPolicy": "Orphan"});
    assert_eq!(column(&entries(&["rs/web-5d"], &events), "effect"), json!(["created"]));
}

#[test]
fn a_new_object_of_the_same_name_starts_afresh() {
    let mut again = write(9, 1, "cy");
    again["responseObject"]["metadata"]["uid"] = "web-2".into();
    again["responseObject"]["metadata"]["resourceVersion"] = "9".into();
    let events = [write(1, 1, "ann"), removal(5, "deployments/web", "bob", "web-1"), again];
    let listed = entries(&["deploy/web"], &events);
    assert_eq!(column(&listed, "effect"), json!(["created", "deleted", "created"]));
    assert_eq!(column(&listed, "uid"), json!(["web-1", "web-1", "web-2"]));
    assert_nothing_at(
        6,
        &events,
        "did not exist then: it was removed by delete deployments/web by bob",
    );
}

#[test]
fn whoever_deleted_an_earlier_namespace_of_that_name_is_not_blamed() {
    let by = |user, code| json!({"level": "Metadata", "user": {"username": user}, "responseStatus": {"code": code}});
    let mut events = vec![
        request(1, "delete", "namespaces/shop", by("earlier", 200)),
        request(3, "create", "namespaces/shop", by("ann", 201)),
        request(5, "patch", "deployments/web", by("ann", 200)),
    ];
    assert_eq!(column(&entries(&["deploy/web"], &events), "effect"), json!(["changed"]));
    // The objects of a namespace go with it whatever the policy for dependents.
    events.push(request(7, "delete", "namespaces/shop?propagationPolicy=Orphan", by("bob", 200)));
    events.push(request(12, "deletecollection", "deployments", by(NAMESPACE_CONTROLLER, 200)));
    assert_eq!(column(&entries(&["deploy/web"], &events), "started_by"), json!(["ann", "bob"]));
}
