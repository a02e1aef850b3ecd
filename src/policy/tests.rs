use serde_json::{Value, json};

use super::*;

const HEADER: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\n";

fn policy(body: &str) -> Policy {
    Policy::parse(format!("{HEADER}{body}")).unwrap()
}

/// `rest` is the event's members after its level.
fn applied(policy: &Policy, level: &str, rest: &str) -> String {
    let text = format!(r#"{{"auditID":"1","stage":"Panic","level":"{level}",{rest}}}"#);
    let logged = policy.apply(&Event::parse(text.as_bytes()).unwrap()).unwrap();
    let logged = str::from_utf8(&logged).unwrap();
    logged[r#"{"auditID":"1","stage":"Panic","#.len()..logged.len() - 1].to_owned()
}

#[test]
fn odd_files_load_exactly_when_the_server_loads_them() {
    let mut disagreements = Vec::new();
    for line in include_str!("../../tests/data/decisions/loading.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let error = Policy::parse(case["policy"].as_str().unwrap()).err();
        if error.is_none() != case["loads"] {
            disagreements.push(format!("{line}: {error:?}"));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
fn a_merge_overrides_the_keys_before_it_and_its_first_map_counts_most() {
    let policy = policy(
        "rules:
- {level: None, <<: {level: Request}}
- {<<: {level: None}, level: Metadata}
- <<: [{level: Request}, {level: None}]",
    );
    let levels: Vec<_> = policy.rules().iter().map(|rule| rule.level).collect();
    assert_eq!(levels, [Level::Request, Level::Metadata, Level::Request]);
    assert_eq!(Vec::from_iter(policy.diagnostics().iter().map(|each| each.line)), [4]);
}

#[test]
fn odd_scalars_keep_the_value_that_the_server_sees() {
    let policy = policy("rules: [{level: None, users: [~, a:, 2001-01-01, !!binary YQ==, b:]}]");
    let users: Vec<_> = policy.rules()[0].users.iter().map(|user| user.value.as_str()).collect();
    assert_eq!(users, ["", "a:", "2001-01-01", "a", "b:"]);
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (0..30).map(level).collect::<String>());
    assert!(Policy::parse(bomb).unwrap_err().to_string().contains("aliases expand too far"));
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    assert!(Policy::parse(format!("a: {deep}")).is_err());
    assert!(Policy::parse(format!("{{\"a\": {deep}}}")).is_err());
}

#[test]
fn lowering_removes_every_repeat_of_a_body_and_a_map_left_empty() {
    let rest = r#""requestObject":1,"verb":"get","requestObject":2,"responseObject":3,"annotations":{"patch.webhook.admission.k8s.io/a":"x","patch.webhook.admission.k8s.io/b":"y"}"#;
    let lowered = applied(&policy("rules: [{level: Metadata}]"), "RequestResponse", rest);
    assert_eq!(lowered, r#""level":"Metadata","verb":"get""#);
}

#[test]
fn a_level_is_never_raised() {
    let kept = applied(&policy("rules: [{level: Request}]"), "Metadata", r#""verb":"get""#);
    assert_eq!(kept, r#""level":"Metadata","verb":"get""#);
}

#[test]
fn managed_fields_go_only_where_the_server_removes_them() {
    let policy = policy("omitManagedFields: true\nrules: [{level: RequestResponse}]");
    for (before, after) in [
        (r#"{FULL, "spec":{FULL}}"#, r#"{BARE, "spec":{FULL}}"#),
        (r#"{"items":[ {FULL} , {FULL} ],FULL}"#, r#"{"items":[ {BARE} , {BARE} ],BARE}"#),
        (r#"{FULL,"items":[{FULL},"text"]}"#, r#"{FULL,"items":[{FULL},"text"]}"#),
        (r#"{FULL,"items":{"a":{FULL}}}"#, r#"{BARE,"items":{"a":{FULL}}}"#),
        (
            r#"{"rows":[{"object":{FULL}},{"object":null}],"kind":"Table","apiVersion":"meta.k8s.io/v1"}"#,
            r#"{"rows":[{"object":{BARE}},{"object":null}],"kind":"Table","apiVersion":"meta.k8s.io/v1"}"#,
        ),
        (
            r#"{"kind":"Table","apiVersion":"example.com/v1","rows":[{"object":{FULL}}]}"#,
            r#"{"kind":"Table","apiVersion":"example.com/v1","rows":[{"object":{FULL}}]}"#,
        ),
    ] {
        let [before, after] = [before, after].map(|body| {
            format!(r#""responseObject":{body}"#)
                .replace("FULL", r#""metadata":{"managedFields":[{}],"name":"a"}"#)
                .replace("BARE", r#""metadata":{"name":"a"}"#)
        });
        let logged = applied(&policy, "RequestResponse", &before);
        assert_eq!(logged, format!(r#""level":"RequestResponse",{after}"#));
    }
}

#[test]
fn the_fingerprint_follows_the_meaning_and_never_changes() {
    let one = policy("omitStages: [Panic]\nrules: [{level: Request, verbs: [get, list]}]");
    let same =
        policy("rules:\n- verbs: [list, get] # reads\n  omitStages: [Panic]\n  level: Request");
    let other = policy("omitStages: [Panic]\nrules: [{level: Request, users: [get, list]}]");
    assert_eq!(one.fingerprint(), same.fingerprint());
    assert_ne!(one.fingerprint(), other.fingerprint());
    assert_eq!(one.fingerprint(), "9cb742a484dc995187327f839adf1c20");
}

fn some<'a>(random: &mut fastrand::Rng, least: usize, values: &[&'a str]) -> Vec<&'a str> {
    (0..random.usize(least..3)).map(|_| values[random.usize(..values.len())]).collect()
}

fn random_rule(random: &mut fastrand::Rng, least: usize) -> Value {
    let mut rule = json!({
        "level": "Metadata",
        "users": some(random, least, &["a", "b", "c", "d", "", "*"]),
        "userGroups": some(random, least, &["a", "b", "c", "d", "*"]),
        "verbs": some(random, least, &["get", "list", "create", "*"]),
    });
    if random.u8(..8) == 0 {
        rule["nonResourceURLs"] = json!(some(random, least, &["*", "/a", "/a*", "/a/*", "/b/"]));
        return rule;
    }
    let patterns = ["a", "b", "a/s", "a/*", "*/s", "*", "*/*", "a/", "*/", "a/s/*", ""];
    let entry = |random: &mut fastrand::Rng| {
        json!({
            "group": some(random, 1, &["", "g", "*"])[0],
            "resources": some(random, 1, &patterns),
            "resourceNames": some(random, 0, &["a", "b", ""]),
        })
    };
    rule["namespaces"] = json!(some(random, least, &["a", "b", ""]));
    rule["resources"] = (0..random.usize(least..4)).map(|_| entry(random)).collect();
    rule
}

fn random_event(random: &mut fastrand::Rng) -> String {
    let groups = some(random, 0, &["a", "b", "c", "d"]);
    let mut one = |values: &[&'static str]| some(random, 1, values)[0];
    let mut event = json!({
        "auditID": "1",
        "verb": one(&["get", "list", "create"]),
        "requestURI": one(&["/a", "/a/b?c", "/ab", "/b", "/api/v1/namespaces/a/b"]),
        "user": {"username": one(&["a", "b", "c", "d"]), "groups": groups},
        "objectRef": {
            "apiGroup": one(&["", "g", "h"]), "resource": one(&["a", "b", "*"]),
            "subresource": one(&["", "s", "*"]), "namespace": one(&["", "a", "b"]),
            "name": one(&["", "a", "b"]),
        },
    });
    match random.u8(..8) {
        0 => event["user"] = json!({}),
        1 | 2 => event["objectRef"] = Value::Null,
        _ => {}
    }
    event.to_string()
}

#[test]
fn the_index_finds_the_rule_that_a_plain_search_finds() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut latest = 0;
    for (count, least) in [(8, 0); 30].into_iter().chain([(900, 1)]) {
        let rules: Value = (0..count).map(|_| random_rule(&mut random, least)).collect();
        let text = json!({"apiVersion": "audit.k8s.io/v1", "rules": rules}).to_string();
        let policy = Policy::parse(&text).unwrap();
        for _ in 0..300 {
            let line = random_event(&mut random);
            let event = Event::parse(line.as_bytes()).unwrap();
            let request = PolicyRequest::of(&event);
            let plain = policy.rules().iter().position(|rule| rule.matches(&request));
            assert_eq!(policy.rule_for(&event), plain, "{line} under {text}");
            latest = latest.max(plain.unwrap_or(0));
        }
    }
    assert!(latest > 512, "no match was beyond the first page");
}
