//! Which object is meant, which entries are listed, and in which order.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{column, entries, history, replicas_at, request, time, web, write};
use crate::support::Folder;

#[test]
fn the_text_says_who_changed_what_and_leaves_out_noise() {
    let mut with_status = web(2, json!({"replicas": 2}));
    with_status["status"] = json!({"ready": 2});
    let scale = |replicas| {
        json!({"responseObject": {"kind": "Scale", "spec": {"replicas": replicas},
                                  "metadata": {"uid": "web-1", "resourceVersion": "3"}}})
    };
    let refused = json!({"responseStatus": {"code": 403, "message": "no"}, "requestObject": {"spec": {"paused": true}}});
    let events = [
        write(1, 1, "ann"),
        write(2, 2, "bob"),
        request(3, "update", "deployments/web/status", json!({"responseObject": with_status})),
        request(4, "patch", "deployments/web/scale", scale(5)),
        request(5, "patch", "deployments/web/scale?dryRun=All", scale(0)),
        request(6, "patch", "deployments/web", refused),
        request(7, "patch", "deployments/web-2", json!({})),
    ];
    assert_eq!(
        history(&["deploy/web", "-n", "shop"], &events)
            .exits(0)
            .says("1 update of its status")
            .text(),
        "2026-03-01T12:00:01.000000Z  created by ann
    + spec.replicas 1
2026-03-01T12:00:02.000000Z  patch by bob
    spec.replicas 1 → 2
2026-03-01T12:00:04.000000Z  scale by alice
    spec.replicas 2 → 5
2026-03-01T12:00:05.000000Z  DRY RUN: scale by alice
    spec.replicas 5 → 0
2026-03-01T12:00:06.000000Z  FAILED 403: patch by alice
    (no)
    asked: spec.paused → true
"
    );
    assert!(history(&["deploy/web", "--all"], &events).text().contains("+ status.ready 2"));
    assert_eq!(replicas_at(9, &events), 5);
}

#[test]
fn selectors_choose_entries_and_change_no_difference() {
    let events = [write(1, 1, "ann"), write(2, 2, "bob"), write(3, 3, "ann")];
    for selector in [["--user", "ann"], ["--since", &time(3)], ["--grep", r#""replicas":3"#]] {
        let listed = entries(&[&["deploy/web"], &selector[..]].concat(), &events);
        let last = &listed.last().unwrap()["changes"];
        assert_eq!(*last, json!([{"path": "spec.replicas", "from": 2, "to": 3}]));
        assert!(listed.iter().all(|entry| entry["user"] == "ann"));
    }
    let output = history(&["deploy/web", "--user=ann", "--at", &time(2)], &events);
    assert!(output.exits(0).says("no effect").text().contains("replicas: 2"));
}

#[test]
fn the_stored_order_counts_whatever_the_clocks_and_copies() {
    let mut received = write(10, 3, "cy");
    received["stage"] = "RequestReceived".into();
    for key in ["responseStatus", "responseObject"] {
        received.as_object_mut().unwrap().remove(key);
    }
    let mut events = vec![write(1, 1, "ann"), write(11, 2, "bob"), write(10, 3, "cy"), received];
    events.extend(events.clone());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5 {
        random.shuffle(&mut events);
        assert_eq!(column(&entries(&["deploy/web"], &events), "user"), json!(["ann", "bob", "cy"]));
    }
    assert_eq!(replicas_at(11, &events), 3);
}

#[test]
fn a_restored_etcd_does_not_turn_time_back() {
    let events = [write(1, 1, "ann"), write(2, 2, "bob"), write(3, 3, "cy"), write(4000, 2, "di")];
    assert_eq!(
        column(&entries(&["deploy/web"], &events), "user"),
        json!(["ann", "bob", "cy", "di"])
    );
}

#[test]
fn a_name_in_two_namespaces_needs_one_of_them() {
    let mut elsewhere = write(2, 2, "bob");
    elsewhere["objectRef"]["namespace"] = "bank".into();
    let events = [write(1, 1, "ann"), elsewhere];
    history(&["deploy/web"], &events).exits(2).says("bank and shop; choose one with -n");
    assert_eq!(
        column(&entries(&["Deployment/web", "-n", "bank"], &events), "user"),
        json!(["bob"])
    );
    history(&["deploy/web", "-n", "sh*"], &events).exits(2).says("one namespace");
    history(&["deploy/web", "-n", "other"], &events).exits(1).says("no write to deployment/web");
    history(&["audit.log"], &events).exits(2).says("RESOURCE/NAME");
}

#[test]
fn a_custom_resource_is_found_by_plural_or_kind() {
    let events = [request(1, "patch", "widgets/w", json!({"requestObject": {"size": 2}}))];
    for name in ["widgets/w", "Widget/w", "widget.example.com/w", "widgets.v1.example.com/w"] {
        assert_eq!(entries(&[name], &events)[0]["requested"], json!([{"path": "size", "to": 2}]));
    }
    history(&["widgets.example.org/w"], &events).exits(1).says("no built-in resource");
}

#[test]
fn a_dataset_gives_the_same_unless_it_mixes_clusters() {
    let folder = Folder::new();
    folder.write("a.log", format!("{}\n{}\n", write(1, 1, "ann"), write(2, 2, "bob")));
    let read = |input| folder.run(&["history", "deploy/web", "-n", "shop", input]);
    folder.run(&["convert", "a.log", "--output", "all/one/", "--cluster", "one"]).exits(0);
    assert_eq!(read("all").exits(0).text(), read("a.log").exits(0).text());
    folder.run(&["convert", "a.log", "--output", "all/two/", "--cluster", "two"]).exits(0);
    read("all").exits(2).says("several clusters, among them one and two");
}

#[test]
fn a_changed_file_is_shown_by_its_changed_lines() {
    let map = |second: u64, text| {
        let object = json!({"apiVersion": "v1", "metadata": {"resourceVersion": second.to_string()}, "data": {"f": text}});
        request(second, "update", "configmaps/c", json!({"responseObject": object}))
    };
    let text = history(&["cm/c"], &[map(1, "a\nb\nc\n"), map(2, "a\nB\nc\n")]).exits(0).text();
    assert!(text.ends_with("    data.f from line 2:\n      - b\n      + B\n"), "{text}");
}

#[test]
fn two_insertions_in_a_file_are_two_added_lines() {
    let map = |second: u64, lines: &[String]| {
        let object = json!({"apiVersion": "v1", "metadata": {"resourceVersion": second.to_string()}, "data": {"f": lines.join("\n")}});
        request(second, "update", "configmaps/c", json!({"responseObject": object}))
    };
    for length in [12, 5000] {
        let old = Vec::from_iter((1..=length).map(|number| format!("option{number} on")));
        let mut new = old.clone();
        new.insert(length - 1, "upstream other".into());
        new.insert(1, "debug on".into());
        let text = history(&["cm/c"], &[map(1, &old), map(2, &new)]).exits(0).text();
        let expected = format!(
            "by alice\n    data.f from line 2:\n      + debug on\n    data.f from line {}:\n      + upstream other\n",
            length + 1
        );
        assert!(text.ends_with(&expected), "{text}");
    }
}

#[test]
fn a_signing_request_says_whom_it_is_for_and_which_certificate_it_got() {
    let in_base64 = |pem: String| BASE64_STANDARD.encode(pem);
    let key = rcgen::KeyPair::generate().unwrap();
    let asking = |user: &str| {
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, user);
        params.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
        params
    };
    let spec = |user| json!({"request": in_base64(asking(user).serialize_request(&key).unwrap().pem().unwrap())});
    let certificate = asking("eve").self_signed(&key).unwrap();
    let step = |second, verb, subresource: &str, body: Value| {
        let target = json!({"resource": "certificatesigningrequests", "apiGroup": "certificates.k8s.io",
                            "name": "c", "subresource": subresource});
        let uri = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
        let changes = json!({"level": "Request", "objectRef": target, "requestURI": uri, "requestObject": body});
        request(second, verb, "x", changes)
    };
    let events = [
        step(1, "create", "", json!({"spec": spec("eve")})),
        // The server ignores the `spec` of an approval.
        step(2, "update", "approval", json!({"spec": spec("decoy")})),
        step(
            3,
            "patch",
            "status",
            json!({"status": {"certificate": in_base64(certificate.pem())}}),
        ),
    ];
    let asks = r#"it asks for a certificate for the user "eve" in the group "system:masters""#;
    let hash = ring::digest::digest(&ring::digest::SHA256, certificate.der());
    let digits = String::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02x}")));
    let issued = format!("the certificate that was issued is X509SHA256={digits}");
    for subject in ["csr/c", "all"] {
        let listed = entries(&[subject], &events);
        assert_eq!(listed.len(), 3);
        assert!(
            listed.iter().all(|entry| entry["notes"].as_array().unwrap().contains(&asks.into()))
        );
        assert_eq!(listed[2]["notes"][1], issued);
    }
}
