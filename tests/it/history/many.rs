//! `history all` and `history RESOURCE`.

use serde_json::{Value, json};

use super::{COLLECTOR, column, entries, history, request, time, write};
use crate::support::logs::{run_line, with_dataset};
use crate::support::{lines, repository_file};

fn controller(name: &str) -> Value {
    json!({"username": format!("system:serviceaccount:kube-system:{name}-controller")})
}

/// A request by `user` whose answer is the object at `path`, owned by `owner` as in `Deployment/web`.
fn on_owned(second: u64, verb: &str, path: &str, owner: &str, user: Value) -> Value {
    let ((kind, owner), name) = (owner.split_once('/').unwrap(), path.split('/').nth(1).unwrap());
    let owners = json!([{"kind": kind, "name": owner, "uid": format!("{owner}-1")}]);
    let metadata = json!({"name": name, "uid": format!("{name}-1"), "ownerReferences": owners,
                          "resourceVersion": second.to_string()});
    let version = if path.starts_with("replicasets") { "apps/v1" } else { "v1" };
    let answer = json!({"apiVersion": version, "metadata": metadata});
    request(second, verb, path, json!({"user": user, "responseObject": answer}))
}

/// Each change as its second and its object's name, with its follow-ups in brackets.
fn outline(arguments: &[&str], events: &[Value]) -> String {
    fn of_entry(entry: &Value) -> String {
        let second = (0..9000).find(|&second| entry["time"] == time(second)).unwrap();
        let follow_ups =
            Vec::from_iter(entry["follow_ups"].as_array().into_iter().flatten().map(of_entry));
        let own = format!("{second}:{}", entry["name"].as_str().unwrap());
        if follow_ups.is_empty() { own } else { format!("{own}[{}]", follow_ups.join(" ")) }
    }
    Vec::from_iter(entries(arguments, events).iter().map(of_entry)).join(" ")
}

fn rollout() -> Vec<Value> {
    let scheduler = json!({"user": {"username": "system:kube-scheduler"}});
    vec![
        write(1, 1, "ann"),
        write(1000, 2, "bob"),
        on_owned(1001, "create", "replicasets/set", "Deployment/web", controller("deployment")),
        request(1002, "patch", "configmaps/other", json!({})),
        on_owned(1003, "create", "pods/a", "ReplicaSet/set", controller("replicaset")),
        request(1004, "create", "pods/a/binding", scheduler),
    ]
}

#[test]
fn changes_are_in_order_with_their_differences_and_follow_ups_under_their_cause() {
    let mut events = rollout();
    assert_eq!(outline(&["all"], &events), "1:web 1000:web[1001:set 1003:a 1004:a] 1002:other");
    let listed = entries(&["all", "-n", "shop", "--since", &time(500)], &events);
    assert_eq!(
        column(&listed, "object"),
        json!(["deployments.apps shop/web", "configmaps shop/other"])
    );
    assert_eq!(listed[0]["changes"], json!([{"path": "spec.replicas", "from": 1, "to": 2}]));
    assert_eq!(listed[0]["follow_ups"][1]["started_by"], "bob");

    let text = history(&["all", "--user", "bob"], &events).exits(0).text();
    let expected = [
        "2026-03-01T12:16:40.000000Z  patch deployments.apps shop/web by bob",
        "    spec.replicas 1 → 2",
        "    then deployment-controller: created replicasets.apps set",
        "    then replicaset-controller: created pods a",
        "    then system:kube-scheduler: binding pods a",
    ];
    assert_eq!(Vec::from_iter(text.lines()), expected);
    let yaml = history(&["all", "--format=yaml"], &events).exits(0).text();
    assert_eq!(serde_saphyr::from_multiple::<Value>(&yaml).unwrap(), entries(&["all"], &events));

    // The order of the input and copies in it make no difference.
    let clean = entries(&["all"], &events);
    events.extend(events.clone());
    fastrand::Rng::with_seed(1).shuffle(&mut events);
    assert_eq!(entries(&["all"], &events), clean);
}

#[test]
fn a_follow_up_whose_cause_is_not_listed_names_it() {
    let events = rollout();
    assert_eq!(outline(&["deploy"], &events), "1:web 1000:web");
    assert_eq!(
        outline(&["all", "--since", &time(1001)], &events),
        "1001:set[1003:a 1004:a] 1002:other"
    );
    let pods = entries(&["pods", "--user", "bob"], &events);
    assert_eq!((pods.len(), &pods[0]["causes"][0]["user"]), (1, &json!("bob")));
}

#[test]
fn nothing_is_folded_that_the_log_does_not_show_to_follow() {
    let on_pod = |second, verb, name: &str, user| {
        on_owned(second, verb, &format!("pods/{name}"), "ReplicaSet/set", user)
    };
    let mut events = rollout();
    events.extend([
        // These callers are not the owner's controller.
        on_pod(1010, "create", "b", json!({"username": "system:serviceaccount:ci:thief"})),
        on_pod(1011, "delete", "a", controller("taint-eviction")),
        // This replaces the evicted pod, and is no part of the rollout.
        on_pod(1012, "create", "c", controller("replicaset")),
        request(1013, "patch", "deployments/web/scale", json!({"user": controller("autoscaler")})),
        on_pod(2000, "create", "late", controller("replicaset")),
        on_pod(2001, "delete", "late", json!({"username": COLLECTOR})),
    ]);
    assert_eq!(
        outline(&["all", "--since", &time(1005), "--user", "system:*"], &events),
        "1010:b 1011:a[1012:c] 1013:web 2000:late 2001:late"
    );
}

#[test]
fn without_bodies_the_names_that_controllers_give_show_the_owners() {
    let by = |name| json!({"level": "Metadata", "user": controller(name)});
    let events = [
        request(1, "patch", "deployments/web/scale", json!({"level": "Metadata"})),
        request(2, "update", "replicasets/web-6d65", by("deployment")),
        request(3, "delete", "pods/web-6d65-x2x9z", by("replicaset")),
        request(4, "delete", "pods/web-7777-x2x9z", by("replicaset")),
        request(5, "delete", "namespaces/shop", json!({"level": "Metadata"})),
        request(6, "deletecollection", "pods", by("namespace")),
        request(7, "deletecollection", "secrets", by("namespace")),
    ];
    assert_eq!(
        outline(&["all"], &events),
        "1:web[2:web-6d65 3:web-6d65-x2x9z] 4:web-7777-x2x9z 5:shop[6: 7:]"
    );
    let text = history(&["all"], &events).exits(0).text();
    assert!(text.ends_with("    then namespace-controller: deletecollection ×2\n"), "{text}");
}

#[test]
fn an_operator_is_known_by_the_status_that_it_writes() {
    let operator = json!({"username": "system:serviceaccount:shop:operator"});
    let mut events = vec![
        request(1, "patch", "widgets/w", json!({})),
        on_owned(2, "create", "configmaps/made", "Widget/w", operator.clone()),
    ];
    assert_eq!(outline(&["all"], &events), "1:w 2:made");
    events.push(request(3, "update", "widgets/w/status", json!({"user": operator})));
    assert_eq!(outline(&["all"], &events), "1:w[2:made]");
    assert_eq!(outline(&["all", "--all"], &events), "1:w[2:made 3:w]");
}

#[test]
fn bookkeeping_is_left_out_unless_a_person_does_it_or_all_is_given() {
    let by = |user: Value, code: u16| json!({"user": user, "responseStatus": {"code": code}});
    let workload = || json!({"username": "system:serviceaccount:shop:app"});
    let events = [
        request(1, "create", "events/a", by(controller("job"), 201)),
        request(2, "update", "endpoints/b", by(controller("endpoint"), 200)),
        request(3, "update", "configmaps/c", by(controller("job"), 409)),
        request(4, "patch", "configmaps/d?dryRun=All", by(workload(), 200)),
        request(5, "create", "pods/refused", by(controller("job"), 403)),
        request(6, "delete", "events/a", by(workload(), 200)),
        request(7, "update", "endpoints/b", json!({})),
        request(8, "create", "pods/e/exec", json!({})),
        request(
            9,
            "get",
            "configmaps/f",
            json!({"responseObject": {"apiVersion": "v1", "data": {}}}),
        ),
    ];
    assert_eq!(outline(&["all"], &events), "5:refused 6:a 7:b");
    assert_eq!(outline(&["all", "--all"], &events), "1:a 2:b 3:c 4:d 5:refused 6:a 7:b");
    assert_eq!(outline(&["events"], &events), "1:a 6:a");
}

#[test]
fn each_request_is_listed_once_even_if_its_first_stage_has_no_name() {
    let first_stage = |mut event: Value| {
        (event["stage"], event["objectRef"]["name"]) = ("RequestReceived".into(), "".into());
        event.as_object_mut().unwrap().retain(|key, _| !key.starts_with("response"));
        event
    };
    let item = |name| json!({"metadata": {"name": name, "namespace": "shop"}});
    let list =
        json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [item("x"), item("y")]});
    let swept = request(3, "deletecollection", "configmaps", json!({"responseObject": list}));
    let events = [
        first_stage(write(1, 1, "ann")),
        first_stage(write(1, 1, "ann")),
        write(1, 1, "ann"),
        first_stage(request(2, "create", "pods", json!({}))),
        first_stage(swept.clone()),
        swept,
        request(4, "deletecollection", "secrets?labelSelector=a", json!({})),
    ];
    let mut listed = entries(&["all"], &events);
    listed.sort_by_key(|entry| entry["time"].to_string() + &entry["name"].to_string());
    assert_eq!(column(&listed, "name"), json!(["web", "", "x", "y", ""]));
    assert_eq!(
        column(&listed, "effect"),
        json!(["created", "unknown", "deleted", "deleted", "deleting"])
    );
    assert!(listed[4]["notes"].to_string().contains("does not show which"));
}

#[test]
fn an_object_with_more_events_than_wait_in_memory_loses_no_difference() {
    let padding = "x".repeat(60_000);
    let padded = |generation| {
        // Each pair of writes is logged in the wrong order.
        let mut event = write(if generation == 1 { 0 } else { generation ^ 1 }, generation, "ann");
        event["responseObject"]["padding"] = padding.as_str().into();
        event
    };
    let listed = entries(&["deploy", "--since", &time(1)], &Vec::from_iter((1..=151).map(padded)));
    assert_eq!(listed.len(), 150);
    for entry in listed {
        let [change] = &entry["changes"].as_array().unwrap()[..] else { panic!("{entry}") };
        assert_eq!(change["from"].as_u64().unwrap() + 1, change["to"].as_u64().unwrap());
    }
}

#[test]
fn the_incident_is_told_alike_from_a_dataset_and_agrees_with_the_history_of_one_object() {
    let folder = with_dataset(repository_file("samples/incident.log.zst"));
    let listing = |line: &str| run_line(&folder, &format!("history {line} --format json")).exits(0);
    // A dataset does not have the credentials, so it cannot tell whether they have changed.
    let without_notes = |line: &str| {
        let text = run_line(&folder, line).exits(0).stdout;
        let rest = lines(&text).map(String::from_utf8_lossy).filter(|it| !it.starts_with("    ("));
        Vec::from_iter(rest.map(String::from))
    };
    assert_eq!(
        without_notes("history all -n shop in.log"),
        without_notes("history all -n shop archive")
    );
    let (of_all, of_one) =
        (listing("deploy -n shop in.log").events(), listing("deploy/web -n shop in.log").events());
    for key in ["time", "effect", "changes", "started_by"] {
        assert_eq!(column(&of_all, key), column(&of_one, key), "{key}");
    }
    let text = listing("all in.log").text();
    assert!(
        text.contains("DB_PASSWORD].value\",\"to\":\"[REDACTED]\"")
            && !text.contains("\"resource\":\"leases\"")
    );
}

#[test]
fn clusters_are_kept_apart_and_a_wrong_question_is_named() {
    let folder = with_dataset(format!("{}\n", write(1, 1, "ann")));
    folder.write("b.log", format!("{}\n", write(2, 5, "bob")));
    run_line(&folder, "convert b.log -o archive --cluster two").exits(0);
    let listed = run_line(&folder, "history all archive --format json").exits(0).events();
    assert_eq!(
        (column(&listed, "cluster"), &listed[1]["changes"]),
        (json!(["", "two"]), &json!([]))
    );

    run_line(&folder, "history archive").exits(2).says("before the inputs");
    run_line(&folder, "history all in.log --at 1h").exits(2).says("needs RESOURCE/NAME");
    run_line(&folder, "history deplyo in.log").exits(1).says("deplyo is no built-in resource");
    run_line(&folder, "history all in.log --user anne").exits(0).says("seen: ann");
}
