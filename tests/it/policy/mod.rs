//! `filter --policy`, against what a real kube-apiserver logged and refused.

mod workbench;

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::{Folder, Output, event, lines, probes, repository_file, run, sample};

pub const HEADER: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\n";

/// The top-level members of an event. The bodies stay text, as a strict reader refuses some.
pub fn members(line: &[u8]) -> BTreeMap<String, String> {
    let raw: BTreeMap<String, Box<RawValue>> =
        serde_json::from_str(&String::from_utf8_lossy(line)).unwrap();
    raw.into_iter().map(|(key, value)| (key, value.get().to_owned())).collect()
}

/// A row of `logged.tsv`, without the policy's name.
fn row(line: &[u8]) -> String {
    let event = members(line);
    let count = |key: &str, text: &str| event.get(key).map(|value| value.matches(text).count());
    let bodies = ["requestObject", "responseObject"]
        .map(|body| count(body, "\"managedFields\":").map_or("-".into(), |n| n.to_string()));
    let patches = count("annotations", "\"patch.webhook.admission.k8s.io/").unwrap_or(0);
    let names = ["auditID", "stage", "level"].map(|key| event[key].trim_matches('"'));
    format!("{}\t{}\t{patches}", names.join("\t"), bodies.join("\t"))
}

fn filter_sample(policy: impl AsRef<[u8]>) -> Output {
    let folder = Folder::new();
    folder.write("policy.yaml", policy);
    folder.write("audit.log", sample());
    folder.run(&["filter", "--no-redact", "--policy", "policy.yaml", "audit.log"])
}

#[test]
fn every_recorded_policy_gives_what_the_server_logged() {
    let table = String::from_utf8(repository_file("tests/data/decisions/logged.tsv.zst")).unwrap();
    let mut logged = BTreeMap::<_, Vec<_>>::new();
    for (name, row) in table.lines().filter_map(|line| line.split_once('\t')) {
        logged.entry(name).or_default().push(row);
    }
    assert_eq!(logged.len(), 29);
    let probes = probes();
    for (name, expected) in logged {
        let policy = format!("{}/tests/data/decisions/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
        let output = run(&["filter", "--policy", &policy], &probes).exits(0);
        let mut rows: Vec<_> = lines(&output.stdout).map(row).collect();
        rows.sort();
        assert_eq!(rows, expected, "{name}");
    }
}

#[test]
fn a_refused_policy_is_reported_with_every_error_and_its_line() {
    let rules = r#"omitStages: [RequestRecieved]
rules:
- level: metadata
- users: [no]
- level: None
  namespaces: [2024]
  nonResourceURLs: [healthz, "/a*/b"]
- level: None
  resources:
  - group: apps/v1
    resourceNames: [web]
"#;
    let output = filter_sample(format!("{HEADER}{rules}"))
        .exits(2)
        .says(r#"policy.yaml:3: unknown stage "RequestRecieved"; did you mean "RequestReceived"?"#)
        .says(r#"policy.yaml:5: unknown level "metadata"; did you mean "Metadata"?"#)
        .says("policy.yaml:6: an entry of users must be a string, not the boolean no")
        .says("policy.yaml:8: an entry of namespaces must be a string, not the number 2024")
        .says(r#"policy.yaml:9: the non-resource URL "healthz" does not start with /"#)
        .says(r#"policy.yaml:9: the non-resource URL "/a*/b" has a * before its end"#)
        .says("policy.yaml:9: a rule cannot have nonResourceURLs together with")
        .says(r#"policy.yaml:12: "apps/v1" is no API group"#)
        .says("policy.yaml:13: resourceNames needs at least one resource");
    assert!(output.stdout.is_empty());
}

#[test]
fn an_unknown_key_widens_the_rule_and_is_warned_of() {
    let output = filter_sample(format!("{HEADER}rules:\n- level: RequestResponse\n  verb: [x]\n"))
        .exits(0)
        .says(r#"policy.yaml:5: unknown key "verb" is ignored; did you mean "verbs"?"#);
    assert!(output.stdout == sample());
}

#[test]
fn every_form_of_a_policy_gives_the_same_events() {
    let plain = format!("{HEADER}rules:\n- level: Metadata\n  verbs: [get]\n");
    let expected = filter_sample(&plain).exits(0).stdout;
    assert!(!expected.is_empty() && expected.len() < sample().len());
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let as_json = json!({"apiVersion": "audit.k8s.io/v1", "rules": [{"level": "Metadata", "verbs": ["get"]}]});
    let forms: [(Vec<u8>, &str); 6] = [
        (windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), ""),
        (windows.into(), ""),
        (format!("{as_json:#}").into(), ""),
        (plain.replace("/v1", "/v1beta1").into(), "note: policy.yaml:1: Kubernetes refuses"),
        (format!("{plain}---\n{HEADER}").into(), "policy.yaml:7: only the first YAML document"),
        (json!({"kind": "ConfigMap", "data": {"p": plain}}).to_string().into(), "this ConfigMap"),
    ];
    for (form, message) in forms {
        assert!(filter_sample(&form).exits(0).says(message).stdout == expected, "{message}");
    }
}

#[test]
fn lines_inside_a_config_map_are_those_of_the_file() {
    let inner = format!("\n# Reads.\n{HEADER}rules:\n- level: Loud\n").replace('\n', "\n    ");
    filter_sample(format!("kind: ConfigMap\ndata:\n  policy.yaml: |\n{inner}"))
        .exits(2)
        .says("policy.yaml:9: unknown level");
}

#[test]
fn characters_that_editors_slip_in_are_named() {
    for (line, code, message) in [
        ("\tusers: [a]", 2, "policy.yaml:5: YAML cannot be indented with a tab"),
        ("  users: [“a”]", 0, "policy.yaml:5: a smart quote"),
        ("\u{a0}\u{a0}users: [a]", 0, "policy.yaml:5: a no-break space"),
        ("  users:\u{a0}[a]", 2, "policy.yaml:5: a no-break space"),
    ] {
        filter_sample(format!("{HEADER}rules:\n- level: None\n{line}\n")).exits(code).says(message);
    }
    filter_sample(b"kind: Policy\n# caf\xe9\n")
        .exits(2)
        .says("policy.yaml:2: the file is not UTF-8");
}

#[test]
fn a_policy_that_cannot_be_found_is_named() {
    run(&["filter", "--policy", "builtin:loud"], "").exits(2).says("default, security");
    run(&["filter", "--policy", "default"], "").exits(2).says("builtin:default");
}

#[test]
fn the_production_policies_keep_failed_logins_and_secret_access_but_no_secret() {
    let failed_login = event(1, json!({"user": {}, "stage": "ResponseStarted"}));
    let secret = event(
        2,
        json!({
            "level": "RequestResponse", "objectRef": {"resource": "secrets"}, "responseObject": {},
            "user": {"username": "system:node:a", "groups": ["system:nodes", "system:authenticated"]},
        }),
    );
    let mut lease = secret.clone();
    lease["objectRef"] = json!({"resource": "leases", "apiGroup": "coordination.k8s.io"});
    for name in ["builtin:default", "builtin:security"] {
        let output =
            run(&["filter", "--policy", name], format!("{failed_login}\n{secret}\n{lease}"));
        let kept = output.exits(0).events();
        assert_eq!((kept.len(), &kept[0]), (2, &failed_login), "{name}");
        assert_eq!(
            (&kept[1]["level"], &kept[1]["responseObject"]),
            (&json!("Metadata"), &Value::Null)
        );
    }
}

#[test]
fn lowering_to_metadata_removes_the_mark_of_truncated_bodies() {
    let line = |level: &str, annotations: Value| {
        let mut event = event(1, json!({"level": level, "annotations": annotations}));
        event.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        format!("{event}\n")
    };
    let lowered =
        |line: &str| run(&["filter", "--policy", "builtin:metadata"], line).exits(0).text();
    let marked = json!({"audit.k8s.io/truncated": "true"});
    for level in ["Request", "RequestResponse"] {
        assert_eq!(lowered(&line(level, marked.clone())), line("Metadata", Value::Null));
        let with_others = json!({"a": "1", "audit.k8s.io/truncated": "true", "z": "2"});
        assert_eq!(
            lowered(&line(level, with_others)),
            line("Metadata", json!({"a": "1", "z": "2"}))
        );
    }
    let untouched = line("Metadata", marked);
    assert_eq!(lowered(&untouched), untouched);
}
