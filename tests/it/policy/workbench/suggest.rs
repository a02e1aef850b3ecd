//! `policy suggest`.

use std::collections::{BTreeMap, BTreeSet};

use audit_proc::{Event, Level, Policy};
use serde_json::{Value, json};

use super::{bench, json_lines};
use crate::policy::members;
use crate::support::{
    Folder, Output, event, lines, numbered, probes, repository_file, run, sample,
};

/// Suggests a policy from `log`, checks it, and leaves it as `suggested.yaml`.
fn suggest(log: impl AsRef<[u8]>) -> (Folder, String) {
    let folder = Folder::new();
    folder.write("audit.log", log);
    let policy = folder.run(&["policy", "suggest", "audit.log"]).exits(0).text();
    folder.write("suggested.yaml", &policy);
    folder.run(&["policy", "check", "--kubernetes", "1.30", "suggested.yaml"]).exits(0);
    (folder, policy)
}

fn filter_suggested(folder: &Folder, log: &str) -> Output {
    folder.run(&["filter", "--policy", "suggested.yaml", log]).exits(0)
}

/// `None` if the request may be dropped; otherwise whether its request body must stay.
fn protection(event: &BTreeMap<String, String>) -> Option<bool> {
    let parsed =
        |key| event.get(key).map_or(Value::Null, |text| serde_json::from_str(text).unwrap());
    let (user, object) = (parsed("user"), parsed("objectRef"));
    let part = |key| object[key].as_str().unwrap_or_default();
    let is_write =
        ["create", "update", "patch", "delete"].iter().any(|verb| event["verb"].contains(verb));
    let is_bookkeeping = ["leases", "events"].contains(&part("resource"))
        || part("resource").ends_with("accessreviews")
        || part("subresource") == "status";
    let is_machine = user["username"].as_str().is_some_and(|name| name.starts_with("system:"));
    if ["secrets", "tokenreviews"].contains(&part("resource")) || part("subresource") == "token" {
        Some(false)
    } else {
        let is_exec = ["exec", "attach", "portforward"].contains(&part("subresource"));
        (!is_machine || is_exec || (is_write && !is_bookkeeping))
            .then_some(part("resource") != "configmaps")
    }
}

#[test]
fn a_suggested_policy_saves_what_it_says_and_loses_nothing_protected() {
    let (folder, policy) = suggest(sample().repeat(4));
    let (kept, read) = (filter_suggested(&folder, "audit.log").stdout.len(), sample().len() * 4);
    assert!(policy.contains(&format!("keeps {kept} of that log's {read} bytes")), "{policy}");
    assert!(kept * 10 < read * 3 && policy.contains("level: None"), "{policy}");

    let log = [sample(), probes()].concat();
    folder.write("other.log", &log);
    let key = |event: &BTreeMap<String, String>| (event["auditID"].clone(), event["stage"].clone());
    let output = filter_suggested(&folder, "other.log");
    let kept: BTreeMap<_, _> = lines(&output.stdout).map(members).map(|e| (key(&e), e)).collect();
    for event in lines(&log).map(members).filter(|event| event["stage"] != "\"RequestReceived\"") {
        let Some(keeps_body) = protection(&event) else { continue };
        let written = kept.get(&key(&event)).unwrap_or_else(|| panic!("lost {event:?}"));
        let had_body = event.contains_key("requestObject");
        assert_eq!(written.contains_key("requestObject"), keeps_body && had_body, "{event:?}");
        assert!(!written.contains_key("responseObject"));
    }
}

#[test]
fn frequent_requests_are_dropped_only_if_they_are_routine() {
    let by = |name: &str, mut changes: Value| {
        changes["user"] = json!({"username": name, "groups": ["system:authenticated"]});
        event(0, changes)
    };
    let on = |verb: &str, resource: &str, subresource: &str| json!({"verb": verb, "objectRef": {"resource": resource, "subresource": subresource}});
    let node =
        |name: &str| event(0, json!({"user": {"username": name, "groups": ["system:nodes"]}}));
    let routine = [
        by("system:a\"]\n  - level: None # “\u{1b}\u{2028}\\/😀", json!({})),
        by("system:b", on("update", "pods", "status")),
    ];
    let protected = [
        by("alice", json!({})),
        by("system:admin", json!({})),
        by("system:anonymous", json!({})),
        by("system:b", on("update", "pods", "")),
        by("system:b", on("delete", "events", "")),
        by("system:b", on("get", "secrets", "")),
        by("system:b", on("get", "pods", "exec")),
        by("system:b", on("get", "*", "")),
        by("system:b", on("get", "deployments", "")),
        by("system:refused", json!({"responseStatus": {"code": 403}})),
        by("system:proxy", json!({"impersonatedUser": {"username": "alice"}})),
        node("system:node:a"),
        node("mallory"),
        event(0, json!({"user": {}, "stage": "ResponseStarted"})),
    ];
    let (folder, policy) = suggest((json_lines(&routine) + &json_lines(&protected)).repeat(12));
    assert!(policy.is_ascii() && !policy.contains('\u{1b}'));
    let kept = filter_suggested(&folder, "audit.log").text();
    assert!(kept == json_lines(&protected).repeat(12), "{policy}");
}

#[test]
fn a_none_rule_covers_only_the_verbs_and_namespaces_that_are_routine() {
    let read = |verb: &str, resource: &str, namespace: &str| {
        let object = json!({"resource": resource, "namespace": namespace, "name": "a"});
        event(0, json!({"user": {"username": "system:app"}, "verb": verb, "objectRef": object}))
    };
    let routine = [read("get", "configmaps", "shop"), read("list", "pods", "batch")];
    let rare = read("get", "configmaps", "kube-system");
    let (folder, policy) = suggest(json_lines(&routine).repeat(12) + &format!("{rare}\n"));
    let others = [
        rare,
        read("get", "configmaps", "batch"),
        read("list", "configmaps", "shop"),
        read("list", "pods", ""),
    ];
    folder.write("other.log", json_lines(&routine) + &json_lines(&others));
    assert_eq!(filter_suggested(&folder, "other.log").events(), others, "{policy}");
}

#[test]
fn a_suggestion_without_a_base_states_its_period_and_what_it_cannot_see() {
    let late = event(1, json!({"stageTimestamp": "2026-03-01T15:00:00.000000Z"}));
    let output = run(&["policy", "suggest"], format!("{late}\n{}", numbered(2..3)));
    let policy = output.exits(0).says("--base").text();
    assert!(policy.contains("2026-03-01T12:00:00Z to 2026-03-01T15:00:00Z (3 hours)"), "{policy}");
    assert!(policy.contains("cannot show the requests\n# that its own policy dropped"), "{policy}");
}

#[test]
fn a_suggestion_on_a_base_saves_on_the_real_traffic_what_it_says() {
    let (folder, _) = suggest(sample().repeat(4));
    let recorded = folder.run(&["filter", "--policy", "builtin:default", "audit.log"]).stdout;
    let output = run(&["policy", "suggest", "--base", "builtin:default"], &recorded).exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    let policy = output.text();
    folder.write("suggested.yaml", &policy);
    folder.run(&["policy", "check", "--kubernetes", "1.30", "suggested.yaml"]).exits(0);
    // The whole traffic includes what the recording lacks.
    let (kept, before) = (filter_suggested(&folder, "audit.log").stdout.len(), recorded.len());
    let claim = format!("keeps {kept} of that log's {before} bytes, where the base keeps {before}");
    assert!(kept < before && policy.contains(&claim), "no {claim:?} in {policy}");
}

fn random_base(random: &mut fastrand::Rng) -> Value {
    fn some(random: &mut fastrand::Rng, values: &str) -> Vec<String> {
        let values = Vec::from_iter(values.split(' '));
        let count = random.usize(..6).saturating_sub(2);
        (0..count).map(|_| values[random.usize(..values.len())].to_owned()).collect()
    }
    let stages = "RequestReceived ResponseStarted ResponseComplete";
    let rule = |random: &mut fastrand::Rng| {
        let mut rule = json!({
            "level": random.choice(["None", "Metadata", "Request", "RequestResponse"]),
            "verbs": some(random, "get list watch create update patch delete *"),
        });
        let (key, values) = [
            (
                "users",
                "admin alice@example.com system:apiserver system:serviceaccount:shop:deployer",
            ),
            ("userGroups", "system:nodes system:serviceaccounts system:authenticated"),
            ("omitStages", stages),
        ][random.usize(..3)];
        rule[key] = json!(some(random, values));
        if random.u8(..6) == 0 {
            rule["nonResourceURLs"] = json!(some(random, "* /api* /healthz /version"));
            return rule;
        }
        rule["namespaces"] = json!(some(random, " shop kube-system"));
        let groups = some(random, "  * apps rbac.authorization.k8s.io authentication.k8s.io");
        rule["resources"] = Value::from_iter(groups.into_iter().map(|group| {
            let patterns = "* pods pods/* */status */proxy */token secrets secrets/* configmaps serviceaccounts/*";
            let resources = some(random, patterns);
            let is_named = !resources.is_empty() && random.u8(..4) == 0;
            let names = if is_named { some(random, "web settings *") } else { Vec::new() };
            json!({"group": group, "resources": resources, "resourceNames": names})
        }));
        rule
    };
    let rules = Vec::from_iter((0..random.usize(1..12)).map(|_| rule(random)));
    let omitted = Vec::from_iter(some(random, stages).into_iter().take(1));
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": omitted, "rules": rules})
}

#[test]
fn a_suggestion_on_a_base_records_the_lower_of_the_base_and_the_standard_level() {
    let log = [probes(), sample()].concat();
    let events = Vec::from_iter(lines(&log).map(|line| Event::parse(line).unwrap()));
    let levels = |policy: &[u8]| {
        let policy = Policy::parse(policy).unwrap();
        Vec::from_iter(events.iter().map(|event| match policy.apply(event) {
            Some(logged) => Event::parse(&logged).unwrap().level().unwrap(),
            None => Level::None,
        }))
    };
    let standard = levels(&run(&["policy", "suggest"], numbered(0..1)).stdout);
    // Nothing is learned about these, and a request for a URL has no body at any level.
    let is_exact = Vec::from_iter(lines(&log).map(members).map(|event| {
        !event["user"].contains("\"username\":\"system:")
            && event.contains_key("objectRef")
            && event["stage"] != "\"RequestReceived\""
    }));

    let folder = bench("", sample().repeat(2));
    let mut random = fastrand::Rng::with_seed(19);
    let recorded = (0..20)
        .map(|number| repository_file(&format!("tests/data/decisions/random-{number:02}.yaml")));
    let generated = (0..30).map(|_| random_base(&mut random).to_string().into_bytes());
    let mut seen = BTreeSet::new();
    for base in recorded.chain(generated) {
        folder.write("base.yaml", &base);
        let output =
            folder.run(&["policy", "suggest", "--base", "base.yaml", "audit.log"]).exits(0);
        let (before, after) = (levels(&base), levels(&output.stdout));
        for index in 0..events.len() {
            let holds = match is_exact[index] {
                true => after[index] == before[index].min(standard[index]),
                false => after[index] <= before[index],
            };
            let event = events[index].as_bytes().escape_ascii();
            assert!(
                holds,
                "{event} is at {} under\n{}\nfrom\n{}",
                after[index],
                output.text(),
                base.escape_ascii()
            );
            seen.insert((before[index], after[index]));
        }
    }
    // Each level was lowered to each lower one, and each but the highest was also kept.
    assert_eq!(seen.len(), 9, "{seen:?}");
}

#[test]
fn nothing_is_suggested_from_an_empty_log() {
    assert_eq!(run(&["policy", "suggest"], "").exits(2).says("no events").text(), "");
}
