//! Where the log does not have the result of a change, nothing is guessed.

use serde_json::{Value, json};

use super::{assert_nothing_at, column, entries, replicas_at, request, web, write};

fn read(second: u64, query: &str, generation: u64) -> Value {
    let answer = json!({"responseObject": web(generation, json!({"replicas": generation}))});
    request(second, "get", &format!("deployments/web?{query}"), answer)
}

#[test]
fn a_patch_without_its_result_is_shown_and_hides_the_state_until_the_next() {
    let patch = json!({"level": "Request", "requestObject": {"spec": {"replicas": 2}}});
    let events =
        [write(1, 1, "ann"), request(5, "patch", "deployments/web", patch), read(9, "", 2)];
    let listed = entries(&["deploy/web"], &events);
    assert_eq!(column(&listed, "effect"), json!(["created", "changed"]));
    assert_eq!(listed[1]["requested"], json!([{"path": "spec.replicas", "to": 2}]));
    assert_nothing_at(0, &events, "first has it later");
    assert_eq!((replicas_at(4, &events), replicas_at(9, &events)), (json!(1), json!(2)));
    assert_nothing_at(6, &events, "does not have the result of patch deployments/web by alice");
}

#[test]
fn a_read_from_a_cache_or_during_a_change_settles_nothing() {
    let bodiless = request(5, "patch", "deployments/web", json!({"level": "Metadata"}));
    let mut overlapping = read(6, "", 1);
    overlapping["requestReceivedTimestamp"] = super::time(4).into();
    for read in [read(6, "resourceVersion=0", 1), overlapping] {
        assert_nothing_at(7, &[write(1, 1, "ann"), bodiless.clone(), read], "the result of patch");
    }
}

#[test]
fn a_change_that_the_log_lacks_is_not_laid_at_anybodys_door() {
    let events = [write(1, 1, "ann"), read(9, "", 2)];
    let seen = &entries(&["deploy/web"], &events)[1];
    assert_eq!((&seen["effect"], &seen["started_by"]), (&json!("seen"), &json!("")));
    assert_nothing_at(5, &events, "by a request that is not in the log");
    assert_eq!(replicas_at(1, &events), 1);

    let events = [write(1, 1, "ann"), write(9, 4, "bob")];
    let note = &entries(&["deploy/web"], &events)[1]["notes"][0];
    assert!(note.as_str().unwrap().contains("includes changes that are not in the log"));
    assert_nothing_at(5, &events, "by a request that is not in the log");
}

#[test]
fn a_scale_is_not_applied_to_a_state_that_turns_out_to_be_stale() {
    let scale = json!({"kind": "Scale", "metadata": {"uid": "web-1", "resourceVersion": "3"}, "spec": {"replicas": 3}});
    let scaled = request(5, "patch", "deployments/web/scale", json!({"responseObject": scale}));
    let events = [write(1, 1, "ann"), scaled, read(90, "", 3)];
    for second in [3, 6] {
        assert_nothing_at(second, &events, "by a request that is not in the log");
    }
}

#[test]
fn a_request_that_may_have_been_stored_is_neither_a_change_nor_a_failure() {
    let doubtful = [
        ("patch", "deployments/web", json!({"stage": "RequestReceived", "responseStatus": null})),
        ("patch", "deployments/web", json!({"responseStatus": {"code": 504}})),
        (
            "patch",
            "deployments/web",
            json!({"responseStatus": {"code": 500, "message": "etcdserver: request timed out"}}),
        ),
        ("delete", "deployments/web?dryRun=All", json!({"level": "Metadata"})),
        ("deletecollection", "deployments?labelSelector=a", json!({"level": "Metadata"})),
    ];
    for (verb, path, changes) in doubtful {
        let events = [write(1, 1, "ann"), request(5, verb, path, changes)];
        assert_eq!(entries(&["deploy/web"], &events)[1]["effect"], "unknown", "{path}");
        assert_nothing_at(6, &events, "may have changed it");
    }
    let refused =
        json!({"responseStatus": {"code": 500, "message": "failed calling webhook: timeout"}});
    assert_eq!(
        replicas_at(6, &[write(1, 1, "ann"), request(5, "patch", "deployments/web", refused)]),
        1
    );
}

#[test]
fn an_object_that_went_unseen_is_not_shown_for_the_time_between() {
    let missing =
        json!({"responseStatus": {"code": 404, "details": {"name": "web", "kind": "deployments"}}});
    let mut another = write(50, 7, "bob");
    another["responseObject"]["metadata"]["uid"] = "web-2".into();
    for later in [request(50, "get", "deployments/web", missing), another] {
        let events = [write(1, 1, "ann"), later];
        assert_eq!(entries(&["deploy/web"], &events)[1]["effect"], "seen");
        assert_nothing_at(20, &events, "does not show when it went");
    }
}

#[test]
fn a_list_gives_the_state_of_an_object_that_nobody_has_changed() {
    let item = json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": {"replicas": 8}});
    let list = json!({"kind": "DeploymentList", "apiVersion": "apps/v1", "items": [{"metadata": {"name": "x"}}, item]});
    let events = [request(1, "list", "deployments", json!({"responseObject": list}))];
    let object = &super::web_at(2, &events).exits(0).events()[0];
    assert_eq!((&object["kind"], &object["spec"]["replicas"]), (&json!("Deployment"), &json!(8)));
}
