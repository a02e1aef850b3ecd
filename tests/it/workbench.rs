//! `policy check`, `replay`, `explain`, `suggest` and `show`.

use std::collections::{BTreeMap, BTreeSet};

use audit_proc::{Event, Level, Policy};
use serde_json::{Value, json};

use crate::policy::{HEADER, members};
use crate::support::{
    Folder, Output, event, lines, numbered, probes, repository_file, run, sample,
};

/// Records all that matters and no credential, so that it adds no finding of its own.
const LAST_RULE: &str = "- level: Metadata\n";

fn json_of(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The line and code of each finding. The rules start on line 4.
fn findings(rules: &str) -> Vec<String> {
    let output =
        run(&["policy", "check", "--format", "json", "-"], format!("{HEADER}rules:\n{rules}"));
    let report = json_of(&output);
    let findings = report["findings"].as_array().unwrap();
    output.exits(i32::from(!findings.is_empty()));
    findings
        .iter()
        .map(|each| format!("{} {}", each["line"], each["code"].as_str().unwrap()))
        .collect()
}

fn json_lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// A folder with `audit.log`, and `policy.yaml` with these rules.
fn bench(rules: &str, log: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("policy.yaml", format!("{HEADER}rules:\n{rules}"));
    folder.write("audit.log", log);
    folder
}

#[test]
fn the_production_policies_are_shown_as_written_and_have_no_findings() {
    for name in ["default", "security", "metadata"] {
        let shown = run(&["policy", "show", name], "").exits(0).stdout;
        assert_eq!(shown, repository_file(&format!("rules/{name}.yaml")));
        let checked = run(&["policy", "check", "--kubernetes", "1.30", "-"], shown).exits(0);
        assert_eq!(checked.text(), "");
    }
    run(&["policy", "show", "loud"], "").exits(2).says("default, security");
}

#[test]
fn check_finds_each_dead_rule_among_literal_stars() {
    let policy = repository_file("tests/data/decisions/literal-stars.yaml");
    let text = run(&["policy", "check", "-"], policy).exits(1).text();
    let dead = text.lines().filter(|line| line.contains(" matches no"));
    let lines: Vec<_> = dead.map(|line| line.split(':').nth(1).unwrap()).collect();
    assert_eq!(lines, ["5", "6", "7", "8", "9", "9"]);
}

#[test]
fn check_finds_values_that_no_request_has_and_no_others() {
    for (selectors, expected) in [
        ("verbs: [get], verbs: [list]", "duplicate-key"),
        ("resources: [{group: apps, resource: [deployments]}]", "unknown-key"),
        ("verbs: [Get]", "unknown-verb"),
        ("verbs: [post], namespaces: [a]", "unknown-verb"),
        ("verbs: [list], nonResourceURLs: [/a]", "unknown-verb"),
        ("verbs: [post, list]", ""),
        ("resources: [{resources: [secret]}]", "unknown-resource"),
        ("resources: [{resources: [confgimaps]}]", "unknown-resource"),
        ("resources: [{group: '*', resources: [networkpolicy]}]", "unknown-resource"),
        ("resources: [{group: example.com, resources: [Widgets]}]", "unknown-resource"),
        ("resources: [{resources: [replicacontrollers]}]", "unknown-resource"),
        ("resources: [{group: apps, resources: [rollouts]}]", "unknown-resource"),
        ("resources: [{resources: [pods/logs]}]", "unknown-resource"),
        ("resources: [{resources: [pods/resize, nodes/*, '*/scale', '*']}]", ""),
        (
            "resources: [{group: '*', resources: [rollouts]}, {group: node.k8s.io, resources: [next]}]",
            "",
        ),
        ("nonResourceURLs: ['/api/v1/nodes*']", "resource-url"),
        ("nonResourceURLs: [/apis/apps/v1/deployments]", "resource-url"),
        ("nonResourceURLs: ['/api/v1/*']", "resource-url"),
        ("nonResourceURLs: [/api/v1, '/api/*', '/apis/apps/*', '/apis/apps/v1*', /a/b/c/d]", ""),
        ("resources: [{resources: [deployments/scale]}]", "wrong-group"),
        ("resources: [{group: core}]", "wrong-group"),
        ("resources: [{group: rbac}]", "wrong-group"),
        ("resources: [{group: serving.knative.dev, resources: [services, pod]}]", ""),
        ("resources: [{group: networking.x-k8s.io}, {group: apps.openshift.io}]", ""),
        ("resources: [{group: metrics.k8s.io, resources: [pods]}, {resources: [endpoints]}]", ""),
        ("verbs: [create], resources: [{resources: [pods], resourceNames: [a]}]", "named-create"),
        ("verbs: [create], resources: [{resources: [pods/exec], resourceNames: [a]}]", ""),
        ("resources: [{resources: [configmaps], resourceNames: [a]}]", ""),
    ] {
        let found = findings(&format!("- {{level: Metadata, {selectors}}}\n{LAST_RULE}"));
        assert_eq!(found.concat().trim_start_matches("4 "), expected, "{selectors}");
    }
}

#[test]
fn a_rule_is_shadowed_only_if_earlier_ones_take_all_that_it_matches() {
    let resources = |list: &str| format!("resources: [{{resources: [{list}]}}]");
    let urls = |list: &str| format!("nonResourceURLs: [{list}]");
    let own = |text: &str| text.to_owned();
    for (earlier, last, is_shadowed) in [
        (
            vec![own("verbs: [get]"), own("verbs: [list]")],
            own("verbs: [get, list], users: [a]"),
            true,
        ),
        (vec![own("verbs: [get]")], own("verbs: [get, list]"), false),
        (vec![resources("pods/*")], resources("pods, pods/log"), true),
        (vec![resources("pods, pods/log")], resources("pods/*"), false),
        (vec![resources("'*/status'")], resources("pods/status"), true),
        (vec![resources("'*'")], own("resources: [{group: '*', resources: [pods]}]"), false),
        (vec![urls("/api*")], urls("/apis/*, /api"), true),
        (vec![urls("/api, /api/*")], urls("/api*"), false),
        (vec![own("userGroups: ['system:authenticated']")], own("users: [a]"), true),
        (vec![own("userGroups: ['system:authenticated']")], own("verbs: [get]"), false),
        (vec![own("users: [example]")], own("userGroups: [dev]"), false),
    ] {
        let rules =
            earlier.iter().chain([&last]).map(|rule| format!("- {{level: Metadata, {rule}}}\n"));
        let found = findings(&(rules.collect::<String>() + LAST_RULE));
        let expected = is_shadowed.then(|| format!("{} shadowed-rule", 4 + earlier.len()));
        assert_eq!(found, Vec::from_iter(expected), "{earlier:?}, then {last}");
    }
}

#[test]
fn logged_credentials_are_worked_out_through_the_rule_order() {
    let guard = |selectors: &str| {
        format!(
            "- {{level: Metadata, resources: [{{group: authentication.k8s.io}}]}}\n\
             - {{level: Metadata, {selectors}}}\n"
        )
    };
    let both = "resources: [{resources: [secrets, serviceaccounts/token]}]";
    let secrets = "resources: [{resources: [secrets]}]";
    for (rules, leaks) in [
        (guard(both) + "- level: RequestResponse", 0),
        (guard(secrets) + "- level: Request", 0),
        (guard(secrets) + "- level: RequestResponse", 1),
        (guard(&format!("namespaces: [kube-system], {both}")) + "- level: RequestResponse", 2),
        (guard(&format!("verbs: [get, list], {both}")) + "- level: Request", 1),
        (format!("- {{level: Request, verbs: [get, list]}}\n{LAST_RULE}"), 0),
    ] {
        assert_eq!(findings(&rules), vec!["6 credentials-logged"; leaks], "{rules}");
    }
    let policy = format!("{HEADER}rules:\n{}- level: RequestResponse", guard(secrets));
    let text = run(&["policy", "check", "-"], policy).text();
    assert!(text.contains("as for: create serviceaccounts/token \"example\""), "{text}");
}

#[test]
fn check_finds_what_no_rule_records() {
    assert_eq!(findings("- {level: Metadata, resources: [{resources: [pods]}]}").len(), 3);
    assert_eq!(
        findings(&format!("- {{level: None, verbs: [get, list, watch]}}\n{LAST_RULE}")),
        ["4 not-recorded", "4 not-recorded"]
    );
}

#[test]
fn check_finds_a_stream_that_is_recorded_for_only_one_of_its_verbs() {
    let essentials = "- {level: Metadata, resources: [{resources: [secrets]}, {group: rbac.authorization.k8s.io}]}\n";
    let exec = |verbs: &str| {
        format!(
            "- {{level: Metadata, verbs: [{verbs}], resources: [{{resources: [pods/exec]}}]}}\n"
        )
    };
    let drop_reads = |selectors: &str| format!("- {{level: None, verbs: [get]{selectors}}}\n");
    for (rules, expected) in [
        (exec("create"), "5 not-recorded"),
        (exec("get"), "5 not-recorded"),
        (exec("create, get"), ""),
        (exec("create") + LAST_RULE, ""),
        (drop_reads("") + LAST_RULE, "5 not-recorded"),
        (drop_reads(", resources: [{resources: [pods]}]") + LAST_RULE, ""),
        // Exec is safe here, but attach and port-forward are not.
        (exec("create, get") + &drop_reads("") + LAST_RULE, "6 not-recorded"),
    ] {
        assert_eq!(findings(&format!("{essentials}{rules}")).join(", "), expected, "{rules}");
    }
}

#[test]
fn check_exits_2_for_what_that_version_refuses_and_still_reads_every_file() {
    let folder = bench("- {level: Metadata, resources: [{group: '*'}]}\n", "");
    folder.write("old.yaml", format!("apiVersion: audit.k8s.io/v1beta1\nrules:\n{LAST_RULE}"));
    folder.run(&["policy", "check", "policy.yaml"]).exits(0);
    folder.run(&["policy", "check", "--kubernetes", "v1.23.4", "old.yaml"]).exits(0);
    let files = ["absent.yaml", "policy.yaml", "old.yaml"];
    let output = folder.run(&[&["policy", "check", "--kubernetes", "1.35"], &files[..]].concat());
    let text = output.exits(2).text();
    let places: Vec<_> = text.lines().map(|line| line.split(": error: ").next().unwrap()).collect();
    assert_eq!(places, ["absent.yaml:1", "policy.yaml:4", "old.yaml:1"]);
}

#[test]
fn the_totals_of_a_replay_are_what_filter_writes() {
    let folder = bench("- {level: Request, verbs: [patch]}\n", [probes(), sample()].concat());
    for policy in ["builtin:default", "builtin:everything", "policy.yaml"] {
        let written = folder.run(&["filter", "--policy", policy, "audit.log"]).exits(0).stdout;
        let arguments = ["policy", "replay", "--policy", policy, "audit.log", "--format", "json"];
        let report = json_of(&folder.run(&arguments).exits(0));
        assert_eq!(report["kept_events"], lines(&written).count(), "{policy}");
        assert_eq!(report["kept_bytes"], written.len(), "{policy}");
        let rules = report["rules"].as_array().unwrap().iter();
        let by_rule: u64 = rules.map(|rule| rule["kept_bytes"].as_u64().unwrap()).sum();
        assert_eq!(by_rule, written.len() as u64);
    }
}

#[test]
fn a_replay_names_unused_rules_the_rate_a_lower_bound_and_what_changes() {
    let log = [
        event(1, json!({"user": {"username": "eve\u{1b}[2J"}})),
        event(2, json!({"verb": "delete", "stageTimestamp": "2026-03-01T13:00:00.002000Z"})),
        event(3, json!({"verb": "list"})),
    ];
    let rules =
        "- {level: Metadata, verbs: [watch, patch]}\n- {level: Request, verbs: [delete, list]}\n";
    let folder = bench(rules, json_lines(&log));
    folder.write("old.yaml", format!("{HEADER}rules: [{{level: Metadata, verbs: [get, list]}}]"));
    let arguments =
        ["policy", "replay", "--policy", "policy.yaml", "--against", "old.yaml", "audit.log"];

    let text = folder.run(&arguments).exits(0).text();
    for expected in [
        "Never hit: rule 1 (line 4)\n",
        "48 events and",
        "lower bound: for 1 events",
        r"eve\u{1b}[2J",
    ] {
        assert!(text.contains(expected), "no {expected:?} in {text}");
    }
    let report = json_of(&folder.run(&[&arguments[..], &["--format", "json"]].concat()));
    let row = |event: &Value| {
        json!([{
            "user": event["user"]["username"], "verb": event["verb"], "resource": "pods",
            "requests": 1, "events": 1, "bytes": event.to_string().len() + 1,
        }])
    };
    assert_eq!(report["against"]["stops"]["rows"], row(&log[0]));
    assert_eq!(report["against"]["starts"]["rows"], row(&log[1]));
    assert_eq!(report["against"]["raises"]["rows"][0]["verb"], "list");
}

#[test]
fn a_replay_describes_rules_in_one_unit_and_counts_nodes_as_one() {
    let by_node =
        |number| event(number, json!({"user": {"username": format!("system:node:n{number}")}}));
    let rules = "\
- {level: None, verbs: [get, list, watch], namespaces: [shop], resources: [{resources: [pods]}]}
- {level: Metadata, users: [a, b, \"c\\e\", d], resources: [{group: apps}]}
- {level: Metadata, userGroups: [\"dev\\e[2J\"]}
";
    let folder = bench(rules, json_lines(&Vec::from_iter((0..30).map(by_node))));
    let arguments = [
        "policy",
        "replay",
        "--policy",
        "policy.yaml",
        "--against",
        "builtin:metadata",
        "audit.log",
    ];
    let text = folder.run(&arguments).exits(0).text();
    for expected in ["reads of pods in shop\n", "*.apps by a, b +2\n", r"by group dev\u{1b}[2J"] {
        assert!(text.contains(expected), "no {expected:?} in {text}");
    }
    let sizes = regex::Regex::new(r"\d ([kMGT]?B|bytes)\b").unwrap();
    let units =
        BTreeSet::from_iter(sizes.captures_iter(&text).map(|size| size.extract::<1>().1[0]));
    assert_eq!(units, BTreeSet::from(["kB"]), "{text}");

    let report = json_of(&folder.run(&[&arguments[..], &["--format", "json"]].concat()));
    assert_eq!(report["rules"][0]["description"], "reads of pods in shop");
    let [row] = &report["against"]["stops"]["rows"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    assert_eq!((&row["user"], &row["requests"]), (&json!("system:node:*"), &json!(30)));
}

#[test]
fn a_replay_names_the_old_rules_whose_requests_the_log_cannot_show() {
    let folder = bench("- {level: None, users: [quiet]}\n- {level: Metadata}\n", numbered(0..1));
    let old_rules = "\
- {level: None, users: [quiet]}
- {level: None, users: [alice]}
- {level: None, users: [bob]}
- {level: Metadata, verbs: [get]}
";
    folder.write("old.yaml", format!("{HEADER}rules:\n{old_rules}"));
    let arguments =
        ["policy", "replay", "--policy", "policy.yaml", "--against", "old.yaml", "audit.log"];
    let report = json_of(&folder.run(&[&arguments[..], &["--format", "json"]].concat()));
    // Both policies drop the first rule's requests, and the log shows the second's.
    let expected = json!([
        {"rule": null, "line": null, "description": "requests that match no rule"},
        {"rule": 3, "line": 6, "description": "everything by bob"},
    ]);
    assert_eq!(report["against"]["blind_spots"], expected);
    let text = folder.run(&arguments).exits(0).text();
    assert!(text.contains("this log cannot show") && text.contains("everything by bob"), "{text}");
}

const EXPLAINED_RULES: &str = "\
- {level: None, users: [bob]}
- {level: None, nonResourceURLs: [/healthz]}
- {level: None, resources: [{resources: [pods], resourceNames: [web]}]}
- {level: Request, userGroups: ['system:authenticated'], omitStages: [RequestReceived]}
";

#[test]
fn explain_says_why_each_earlier_rule_did_not_match() {
    let folder = bench(EXPLAINED_RULES, "");
    let explain = |request: &[&str]| {
        folder.run(&[&["policy", "explain", "--policy", "policy.yaml"], request].concat())
    };
    let create = ["--user", "alice", "--verb", "POST", "--uri", "/api/v1/namespaces/shop/pods"];
    assert_eq!(
        explain(&create).exits(0).text(),
        r#"create pods in namespace "shop" by "alice" (groups: system:authenticated)
  rule 1 (line 4): users does not list "alice"
  rule 2 (line 5): nonResourceURLs never matches a resource request
  rule 3 (line 6): it has resourceNames, and the URL names no object
  rule 4 (line 7) matches
  result: recorded, level Request, omitting RequestReceived

"#
    );
    let selected =
        explain(&["--uri", "/api/v1/pods?watch=1&fieldSelector=metadata.name%3Dweb"]).text();
    assert!(
        selected.starts_with("watch pods \"web\"") && selected.contains("rule 3 (line 6) matches")
    );
    assert!(explain(&["--uri", "/livez"]).text().contains("no rule matches"));
    explain(&["--verb", "read", "--uri", "/api/v1/pods"]).exits(2).says("unknown verb");
}

#[test]
fn explain_agrees_with_filter_on_every_event() {
    let folder = bench(EXPLAINED_RULES, probes());
    let written = folder.run(&["filter", "--policy", "policy.yaml", "audit.log"]).stdout;
    let written = lines(&written).map(members).map(|e| format!("{} {}", e["auditID"], e["stage"]));
    let policy = folder.path("policy.yaml");
    let arguments = ["policy", "explain", "--format", "json", "--policy", policy.to_str().unwrap()];
    let explained = run(&arguments, probes()).exits(0).events();
    let recorded = explained.iter().filter(|each| {
        let omits = each["omitted_stages"].as_array().unwrap().contains(&each["stage"]);
        assert_eq!(each["recorded"], each["level"] != "None" && !omits, "{each}");
        each["recorded"] == true
    });
    let recorded: Vec<_> = recorded.map(|e| format!("{} {}", e["audit_id"], e["stage"])).collect();
    assert!(recorded.len() > 100 && recorded.len() < explained.len());
    assert_eq!(recorded, Vec::from_iter(written));
}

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
