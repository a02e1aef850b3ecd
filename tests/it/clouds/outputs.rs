//! What all clouds share: the outputs behind the spool, and the state folder.

use std::net::TcpListener;

use serde_json::json;

use super::pubsub::SOURCE;
use super::{Cloud, TO_DATASET, gke_entry};
use crate::support::{event, events, numbered, wait_until};

#[test]
fn one_fetch_serves_every_output_of_a_config_and_the_spool_holds_no_credential() {
    let cloud = Cloud::new();
    let outputs = json!({"outputs": {
        "archive": {"output": "out", "flush-interval": "20ms"},
        "found": {"output": "found", "grep": "aHVudGVyMg"},
        "alerts": {"output": "-", "detect": "builtin"},
    }});
    cloud.folder.write("outputs.yaml", outputs.to_string());
    let secret = event(
        1,
        json!({
            "level": "Request", "verb": "create", "requestURI": "/api/v1/namespaces/shop/secrets",
            "objectRef": {"resource": "secrets", "namespace": "shop", "apiVersion": "v1"},
            "requestObject": {"kind": "Secret", "apiVersion": "v1", "data": {"password": "aHVudGVyMg=="}},
        }),
    );
    let binding = event(
        2,
        json!({
            "level": "Request", "verb": "create",
            "requestURI": "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            "objectRef": {"resource": "clusterrolebindings", "apiGroup": "rbac.authorization.k8s.io", "name": "x"},
            "requestObject": {"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "User", "name": "bob"}]},
        }),
    );
    let left_out = event(3, json!({"verb": "watch"}));
    cloud.bucket.lock().put("raw/a", format!("{}{secret}\n{binding}\n{left_out}\n", numbered([0])));
    let line = "s3://audit/raw --config outputs.yaml --state-dir state --verb get,create";
    let running = cloud.tail(line);
    cloud.wait_until_stored(0..3);
    wait_until("there is an alert", || running.stdout().ends_with(b"\n"));
    let spooled = std::fs::read_dir(cloud.folder.path("state/spool")).unwrap();
    let spooled = Vec::from_iter(spooled.flat_map(|it| std::fs::read(it.unwrap().path()).unwrap()));
    let spooled = String::from_utf8_lossy(&spooled);
    assert!(spooled.contains("password") && !spooled.contains("aHVudGVyMg"));

    let output = running.terminate().exits(0).says("4 read, 3 kept, 1 dropped");
    assert!(events(&output.stdout).iter().any(|alert| alert.to_string().contains("cluster-admin")));
    assert_eq!(crate::support::dataset::numbers(&cloud.folder.path("found")), [1]);
    assert_eq!((cloud.stored(), cloud.bucket.lock().reads), (vec![0, 1, 2], 1));
    cloud.run("dataset verify out").exits(0);
}

#[test]
fn a_receiver_that_is_down_pauses_fetching_once_the_spool_is_full_and_loses_nothing() {
    let cloud = Cloud::new();
    // It takes connections, and never answers.
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", receiver.local_addr().unwrap());
    cloud.topic.lock().most_in_pull = Some(10);
    (0..600).for_each(|number| cloud.publish(&gke_entry(number)));
    let options = "--state-dir state --max-spool 40kB";
    let running = cloud.tail(&format!("{SOURCE} {options} --output {url}"));
    wait_until("pulled messages wait", || cloud.topic.lock().extensions > 0);
    assert!((1..200).contains(&cloud.topic.lock().acknowledged));
    running.kill();

    cloud.topic.lock().end_leases();
    cloud.drain(cloud.tail(&format!("{SOURCE} {options} {TO_DATASET}")));
    assert_eq!((cloud.stored(), cloud.gaps()), (Vec::from_iter(0..600), vec![]));
}

#[test]
fn a_state_folder_belongs_to_one_source() {
    let cloud = Cloud::new();
    cloud.tail("s3://audit//raw/ --state-dir state").terminate().exits(0);
    cloud.tail("s3://audit/raw --state-dir state").terminate().exits(0);
    for other in ["s3://audit/other", "eks://prod", "audit.log"] {
        let output = cloud.run(&format!("tail {other} --state-dir state"));
        output.exits(2).says("is the state of `tail s3://audit/raw`");
    }
    cloud.run("tail eks://prod audit.log").exits(2).says("must be the only source");
    cloud.run("tail kafka://a/b").exits(2).says("the URLs that can be followed are");
    cloud.run("tail audit.log --max-lateness 1h").exits(2).says("not for files");
    cloud.run("tail eks://prod --check").exits(0);
    assert_eq!(cloud.logs.lock().calls, 0);
}

#[test]
fn a_damaged_or_missing_journal_is_an_error_and_no_new_start() {
    let cloud = Cloud::new();
    cloud.publish(&gke_entry(0));
    cloud.drain(cloud.tail(&format!("{SOURCE} {TO_DATASET}")));
    let mut journal = cloud.folder.read("out/_state/journal");
    journal[40] ^= 1;
    cloud.folder.write("out/_state/journal", journal);
    cloud.run(&format!("tail {SOURCE} {TO_DATASET}")).exits(2).says("journal is damaged");
    std::fs::remove_file(cloud.folder.path("out/_state/journal")).unwrap();
    cloud.run(&format!("tail {SOURCE} {TO_DATASET}")).exits(2).says("it is missing");
}
