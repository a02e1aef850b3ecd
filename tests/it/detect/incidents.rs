//! `detect --incidents`, and the certificates that join one caller to another.

use serde_json::{Value, json};

use super::requests::{events_of, pem};
use super::{log, texts};
use crate::support::logs::{run_line, with_dataset};
use crate::support::{Folder, repository_file, run};

fn incidents(lines: &str) -> Vec<Value> {
    run(&["detect", "--incidents"], log(&events_of(lines))).exits(0).events()
}

/// Each incident as its users and the numbers of its requests, as in `bob,eve:0,2`.
fn stories(lines: &str) -> Vec<String> {
    let describe = |incident: &Value| {
        let users = incident["users"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_str().unwrap().rsplit(':').next().unwrap());
        let ids = incident["alerts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["audit_ids"][0].as_str().unwrap());
        format!("{}:{}", Vec::from_iter(users).join(","), Vec::from_iter(ids).join(","))
    };
    incidents(lines).iter().map(describe).collect()
}

#[test]
fn alerts_join_by_caller_within_a_gap_and_the_most_varied_story_is_first() {
    let lines = "
        1 09:00 bob,192.0.2.1 create pods/exec s/a
        1 10:30 bob,192.0.2.1 create pods/exec s/b
        1 12:00 bob,192.0.2.1 create pods/exec s/c
        1 15:00 bob,192.0.2.1 create pods/exec s/d
        1 09:00 eve,192.0.2.1 create pods/exec s/a
        1 09:01 eve,192.0.2.1 delete namespaces s
        1 09:02 eve,192.0.2.1 delete namespaces s
        1 08:00 system:anonymous,192.0.2.7 list pods s/
        1 08:01 system:anonymous,192.0.2.8 list pods s/
    ";
    assert_eq!(stories(lines), ["anonymous:8", "anonymous:7", "eve:4,5", "bob:3", "bob:0,1,2"]);
}

#[test]
fn a_token_a_certificate_a_grant_or_an_impersonation_joins_two_callers() {
    let mint = r#"create serviceaccounts/token ci/job | {"annotations":{"authentication.kubernetes.io/issued-credential-id":"JTI=a"}}"#;
    let grant = r#"create rolebindings.rbac s/b {"subjects":[{"kind":"ServiceAccount","namespace":"ci","name":"job"}]}"#;
    let request = r#"create certificatesigningrequests.certificates.k8s.io c {"spec":{"request":"<plain.csr>"}}"#;
    let impersonate = r#"get pods s/p | {"impersonatedUser":{"username":"dan"}}"#;
    let refused = format!(r#"{grant} | {{"responseStatus":{{"code":403}}}}"#);
    for (handover, recipient, expected) in [
        (mint, "%ci:job,10.0.0.1,k,JTI=a", &["bob,job:0,2"][..]),
        (mint, "%ci:job,10.0.0.1,k,JTI=b", &["job:2", "bob:0"]),
        (grant, "%ci:job", &["bob,job:0,2"]),
        (&refused, "%ci:job", &["job:2", "bob:0"]),
        (request, "dan", &["bob,dan:0,2"]),
        (impersonate, "dan", &["bob,dan:0,2"]),
    ] {
        let lines = format!(
            "1 09:00 bob create pods/exec s/a\n1 09:30 bob {handover}\n1 18:00 {recipient} create pods/exec s/b"
        );
        assert_eq!(stories(&lines), expected, "{handover}");
    }
    // The maker is in the story even without an alert of its own.
    let alone = incidents(&format!(
        "1 09:30 bob {mint}\n1 18:00 %ci:job,10.0.0.1,k,JTI=a create pods/exec s/b"
    ));
    assert_eq!(alone[0]["links"], json!(["bob minted the token of system:serviceaccount:ci:job"]));
    assert!(alone[0]["command"].as_str().unwrap().contains("--since 2026-03-01T09:25:00Z"));
}

#[test]
fn the_command_of_the_first_story_of_the_sample_shows_all_its_requests() {
    let folder = Folder::new();
    folder.write("a day.log.zst", repository_file("samples/incident.log.zst"));
    let first = folder.run(&["detect", "a day.log.zst", "--incidents"]).exits(0).events().remove(0);
    assert_eq!(first["users"], json!(["alice@example.com", "system:serviceaccount:ci:builder"]));
    assert_eq!(
        [&first["severity"], &first["first"]],
        [&json!("high"), &first["alerts"][0]["time"]]
    );

    let options = first["command"]
        .as_str()
        .unwrap()
        .strip_prefix("audit-proc filter 'a day.log.zst' ")
        .unwrap();
    let shown =
        folder.run(&[vec!["filter", "a day.log.zst"], options.split(' ').collect()].concat());
    let shown = texts(&shown.exits(0).events(), "auditID");
    for alert in first["alerts"].as_array().unwrap() {
        assert!(shown.iter().any(|id| alert["audit_ids"][0] == **id), "{alert}");
    }
}

#[test]
fn a_name_stays_text_in_the_story_and_in_its_command() {
    let mut events = events_of("1 09:00 bob create pods/exec s/a");
    events[0]["user"]["username"] = json!("!*\u{1b}[2J'; rm -rf");
    let text = run(&["detect", "--incidents", "--format", "text"], log(&events)).exits(0).text();
    assert!(
        !text.contains('\u{1b}') && text.contains("Its requests: audit-proc filter --since "),
        "{text}"
    );
}

#[test]
fn a_long_story_keeps_the_only_alert_of_a_late_rule() {
    let execs = String::from_iter(
        (0..250).map(|number| format!("1 09:00 bob create pods/exec s/p{number}\n")),
    );
    let story = incidents(&(execs + "1 09:01 bob delete namespaces s")).remove(0);
    assert_eq!(
        [&story["alerts"][200]["rule"], &story["alerts_left_out"]],
        [&json!("Namespace deleted"), &json!(50)]
    );
}

#[test]
fn a_certificate_shows_its_subject_and_leads_to_its_uses() {
    // This is `openssl x509 -in admin.crt -outform der | sha256sum`.
    let id = "X509SHA256=2e762cc40e220eb401a2e015a70654d796bc97460fb73de756ad4f89352a5e34";
    let spec =
        r#""spec":{"request":"<admin.csr>","signerName":"kubernetes.io/kube-apiserver-client"}"#;
    let (resource, issued) = ("certificatesigningrequests.certificates.k8s.io", pem("admin.crt"));
    let lines = format!(
        r#"1 09:00 bob create {resource} c {{{spec}}}
        1 09:01 bob update {resource}/approval c {{"spec":{{"request":"<plain.csr>"}}}} | {{"responseObject":{{{spec}}}}}
        1 09:02 ~certificate-controller update {resource}/status c {{{spec},"status":{{"certificate":"{issued}"}}}}
        1 09:03 ~certificate-controller update {resource}/status d {{{spec}}}
        1 09:04 eve,192.0.2.1,k,{id} get pods s/p
        1 09:05 eve,192.0.2.1,k,X509SHA256=other get pods s/p"#
    );
    let folder = with_dataset(log(&events_of(&lines)));
    for input in ["in.log", "archive"] {
        let alerts = folder.run(&["detect", input]).exits(0).events();
        assert_eq!(texts(&alerts, "severity"), ["high", "high"]);
        let expected = [
            "requested a certificate for eve in system:masters, dev (c)",
            "approved the certificate request c for eve in system:masters, dev",
        ];
        assert_eq!(texts(&alerts, "message"), expected.map(|it| format!("bob {it}")));
        assert_eq!(
            texts(&folder.run(&["filter", input, "--credential", id]).events(), "auditID"),
            ["2", "4"]
        );
        let counted = folder.run(&[
            "count",
            input,
            "--by",
            "stage",
            "--credential",
            "2e762cc4*",
            "--format",
            "json",
        ]);
        assert_eq!(counted.exits(0).events()[0]["requests"], 2);
        for command in ["detect", "history csr/c", "count --by k8s.certificate.groups"] {
            let shows_group = |more| {
                run_line(&folder, &format!("{command} {input} {more}")).text().contains("masters")
            };
            assert!(
                shows_group("--redact") && !shows_group("--redact-pattern=master"),
                "{command}"
            );
        }
    }
}
