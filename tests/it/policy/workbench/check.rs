//! `policy check` and `show`.

use super::{bench, json_of};
use crate::policy::HEADER;
use crate::support::{repository_file, run};

/// Records all that matters and no credential, so that it adds no finding of its own.
const LAST_RULE: &str = "- level: Metadata\n";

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
