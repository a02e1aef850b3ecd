//! What is left out, flagged or refused, and what holds for any log.

use serde_json::json;

use super::{generate, log, objects, request, requests, rules, with};
use crate::support::{Folder, probes, run, sample};

#[test]
fn no_request_brings_a_wildcard_escalate_or_bind_into_a_rule() {
    for words in [
        "list shop *",
        "list shop pods.*",
        "get shop */status a",
        "get shop pods/* a",
        "get shop pods *",
        "list * pods",
        "get /*",
        "get /logs/%2A",
        "* /metrics",
        "escalate - clusterroles.rbac.authorization.k8s.io",
        "bind - clusterroles.rbac.authorization.k8s.io",
    ] {
        let output =
            generate(&requests(&[words, "list shop pods"]), &[]).exits(1).says("gets no rule");
        assert_eq!(rules(&output), ["list shop pods"], "{words}");
        assert!(output.text().contains("# WARNING: \"alice\" gets no rule"));
    }
}

#[test]
fn what_every_user_may_do_is_left_out() {
    let everyones = [
        "get /api",
        "get /apis/apps/v1",
        "get /openapi/v3",
        "get /healthz",
        "create - selfsubjectaccessreviews.authorization.k8s.io",
    ];
    let output = generate(&requests(&everyones), &[]).exits(0).says("no objects");
    assert!(objects(&output).is_empty());
    let others =
        requests(&["get /healthz/etcd", "head /healthz", "get /apiary", "get /openid/v1/jwks"]);
    assert_eq!(rules(&generate(&others, &[])).len(), 4);
    let anonymous = with("get /api", json!({"user": {"username": "system:anonymous"}}));
    assert_eq!(rules(&run(&["rbac", "--user", "system:*"], log(&[anonymous]))), ["get - /api"]);
}

#[test]
fn rules_that_lead_to_more_rights_are_flagged_in_both_outputs() {
    for (words, warning) in [
        ("list - secrets", "all Secrets"),
        ("create shop pods", "runs pods"),
        ("patch shop deployments.apps web", "runs pods"),
        ("create shop pods/exec web", "enters pods"),
        ("get - nodes/proxy worker", "kubelet"),
        ("create shop serviceaccounts/token web", "issues tokens"),
        ("create - clusterrolebindings.rbac.authorization.k8s.io", "changes RBAC"),
    ] {
        let text = generate(&[request(words)], &[]).exits(1).says(warning).text();
        assert!(
            text.lines().any(|line| line.starts_with("  # WARNING") && line.contains(warning)),
            "{text}"
        );
    }
    let harmless = requests(&[
        "get shop secrets one",
        "list - pods",
        "list - roles.rbac.authorization.k8s.io",
    ]);
    assert!(!generate(&harmless, &[]).exits(0).text().contains("# WARNING"));
    let master =
        with("list - pods", json!({"user": {"username": "alice", "groups": ["system:masters"]}}));
    generate(&[master], &[]).exits(1).says("no Role can limit");
}

#[test]
fn each_identity_gets_its_own_objects_and_its_text_stays_text() {
    let hostile = "a\"\n---\nkind: ClusterRole # \u{1b}[2J\u{2028}\u{85}é😀";
    let users =
        ["a/b", "a%b", "a-b", hostile, &"long".repeat(70), "system:serviceaccount:ci:builder"];
    let events = users.map(|name| {
        let object = json!({"resource": "pods", "subresource": "exec", "namespace": "shop", "name": hostile});
        with("get shop pods", json!({"user": {"username": name}, "objectRef": object}))
    });
    let output = run(&["rbac", "--user", "*"], log(&events)).exits(1);
    assert!(output.stdout.is_ascii() && output.stderr.is_ascii());
    assert!(!output.text().contains('\u{1b}') && !output.stderr.contains('\u{1b}'));
    let objects = objects(&output);
    let (mut names, mut subjects) = (Vec::new(), Vec::new());
    for [role, binding] in objects.as_chunks().0 {
        let name = role["metadata"]["name"].as_str().unwrap();
        assert!(
            name.len() <= 253 && !name.contains(['/', '%']) && !names.contains(&name),
            "{name}"
        );
        assert_eq!(binding["roleRef"]["name"], name);
        assert_eq!(role["rules"][0]["resourceNames"], json!([hostile]));
        names.push(name);
        subjects.push(&binding["subjects"][0]);
    }
    assert_eq!(subjects.len(), users.len());
    assert!(subjects.iter().any(|subject| subject["name"] == hostile));
    assert_eq!(
        subjects[5],
        &json!({"kind": "ServiceAccount", "namespace": "ci", "name": "builder"})
    );
}

#[test]
fn a_limit_or_an_unknown_user_fails_without_output() {
    let long = with(&format!("get /{}", "x".repeat(600)), json!({"auditID": "the-long-one"}));
    assert_eq!(generate(&[long], &[]).exits(2).says("the-long-one").text(), "");
    assert_eq!(generate(&[], &[]).exits(2).says("no allowed request").text(), "");
    run(&["rbac"], "").exits(2).says("--user");

    let line = |name| {
        let object = format!(r#""objectRef":{{"resource":"pods","name":"{name}"}}"#);
        let rest = r#""verb":"get","user":{"username":"a"},"responseStatus":{"code":200}"#;
        format!("{{\"auditID\":\"\",{object},{rest}}}\n")
    };
    let many = String::from_iter((0..100_001).map(line));
    let output = run(&["rbac", "--user", "a", "--names", "always"], &many);
    assert_eq!(output.exits(2).says("more than 100000").text(), "");
    assert_eq!(rules(&run(&["rbac", "--user", "a"], &many).exits(0)), ["get - pods"]);
}

#[test]
fn the_result_is_the_same_from_a_dataset_and_on_any_threads_and_all_of_it_is_used() {
    let folder = Folder::new();
    folder.write("audit.log", [probes(), sample()].concat());
    folder.run(&["convert", "audit.log", "--output", "dataset"]).exits(0);
    let from =
        |input, threads| folder.run(&["rbac", input, "--user", "*", "--threads", threads]).exits(1);
    let generated = from("audit.log", "1");
    assert!(rules(&generated).len() > 100);
    assert_eq!(from("audit.log", "4").text(), generated.text());
    assert_eq!(from("dataset", "2").text(), generated.text());

    folder.write("granted.yaml", generated.text());
    let compared = folder.run(&["rbac", "audit.log", "--user", "*", "--against", "granted.yaml"]);
    assert!(compared.text().contains(": used"));
    assert_eq!(compared.code, Some(0), "{}", compared.text());
}
