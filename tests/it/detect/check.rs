//! Rules that do not load, and rules that can never fire.

use serde_json::json;

use super::{correlation, detect, falco, fired, sigma};
use crate::support::{Folder, event};

#[track_caller]
fn assert_reported(rules: &str, code: i32, expected: &[&str]) {
    let report = detect(rules, &[], &["--check"]).exits(code).text();
    assert_eq!(report.lines().count(), expected.len(), "{report}");
    for (line, expected) in report.lines().zip(expected) {
        let (place, cause) = expected.split_once(' ').unwrap();
        assert!(
            line.starts_with(&format!("rules.yaml:{place} ")) && line.contains(cause),
            "{expected}\n{report}"
        );
    }
}

#[test]
fn every_error_of_falco_rules_has_its_line() {
    let rules = falco("A", "ka.verb=get and")
        + &falco("B", "nowhere")
        + &falco("C", "ka.verbs=get")
        + &falco("D", "ka.verb=get").replace("WARNING", "LOUD")
        + &falco("E", "ka.verb=get").replace("%ka.user.name", "100%")
        + &falco("F", "proc.name=sh").replace("  source: k8s_audit\n", "")
        + &falco("G", "ka.newer=1")
        + "  skip-if-unknown-filter: true
- {macro: first, condition: second}
- {macro: second, condition: ka.verb=get, sorce: x}
- {list: l, items: [a], append: true}
- {rule: A, priority: INFO, override: {priority: append}}
- {rule: A, output: x, tags: [], override: {output: append}}
- {rule: B, source: syscall, enabled: true}
- {rule: H, condition: ka.verb=get}
- {rul: I}";
    let expected = [
        "3: error: rule \"A\": expected a field at the end",
        "9: there is no macro nowhere",
        "15: did you mean ka.verb?",
        "23: priority must be",
        "28: must be followed by a field",
        "31: warning: rule \"F\": skipped, since its source is syscall",
        "38: warning: rule \"G\": skipped, since no audit event has the field ka.newer",
        "43: no macro second is defined before this one",
        "44: warning: unknown key \"sorce\"; did you mean source?",
        "45: no list \"l\" is defined before",
        "46: priority can only be replaced",
        "47: must say append or replace for tags",
        "48: may not change its source",
        "49: the key desc is missing",
        "50: warning: skipped",
    ];
    assert_reported(&rules, 2, &expected);
    let run =
        detect(&rules, &[event(1, json!({}))], &[]).exits(2).says("rules.yaml:49: the key desc");
    assert_eq!(run.text(), "");
}

#[test]
fn every_error_of_sigma_rules_has_its_line() {
    let count = |rules, more| format!("type: event_count, rules: [{rules}], {more}");
    let rules =
        sigma("a", "s: {verb|contain: x, userAgent|re: '(?=x)', sourceIPs|cidr: x}, condition: s")
            + &sigma("b", "selection: {verb: get}, condition: selecton")
            + &sigma("c", "s: {verb: get}, condition: s | count() > 3")
            + &sigma("d", "s: {objectRef: {resource: pods}}, condition: s")
            + &correlation("e", &count("nothing", "timespan: 1m, condition: {gte: 1}"))
            + &correlation("f", &count("a", "timespan: soon, condition: {gte: 1}"))
            + &correlation("g", &count("g", "timespan: 1m, condition: {gte: 1}"))
            + "title: h\nlogsource: {product: windows}\n---\ntitle: i\n---\nsomething: else";
    let expected = [
        "3: is no network",
        "3: look-around",
        "3: did you mean contains?",
        "7: did you mean selection?",
        "11: write a correlation instead",
        "15: write a nested field as a.b",
        "19: there is no rule \"nothing\"",
        "23: timespan must be",
        "25: form a circle",
        "29: warning: rule \"h\": skipped, since it is for the log source windows",
        "32: the key detection is missing",
        "34: expected a list of Falco's rules, or a Sigma rule",
    ];
    assert_reported(&rules, 2, &expected);
    assert_reported("title: a\n  b: c", 2, &["2: invalid YAML"]);
}

#[test]
fn what_would_expand_without_bounds_is_refused() {
    let doubling = |first: &str, next: fn(usize) -> String| {
        first.to_owned() + &String::from_iter((1..40).map(next))
    };
    let macros = doubling("- {macro: m0, condition: ka.verb=get}\n", |n| {
        format!("- {{macro: m{n}, condition: m{0} or m{0}}}\n", n - 1)
    });
    assert_reported(&(falco("R", "m39") + &macros), 2, &["3: past the limit of 200000 parts"]);
    let many = String::from_iter((0..40).map(|n| falco(&format!("R{n}"), "m15")));
    let report = detect(&(many + &macros), &[], &["--check"]).exits(2).text();
    assert!(
        report.contains("all conditions expand past the limit") && !report.contains("R0"),
        "{report}"
    );
    let lists = doubling("", |n| format!("- {{list: l{n}, items: [l{0}, l{0}]}}\n", n + 1));
    assert_reported(&(falco("R", "ka.verb in (l1)") + &lists), 2, &["3: past the limit"]);
    let circle = "- {macro: a, condition: ka.verb=get}\n- {macro: b, condition: a}\n- {macro: a, condition: b}";
    assert_reported(&(falco("R", "a") + circle), 2, &["3: nested deeper than the limit of 100"]);
    let deep = format!("s: {{verb: get}}, condition: {}s", "not ".repeat(100_000));
    assert_reported(&sigma("R", &deep), 2, &["3: nested deeper than the limit of 100"]);
}

#[test]
fn a_rule_that_no_event_can_meet_gets_a_warning() {
    let rule = |selection| sigma("R", &format!("s: {{{selection}}}, condition: s"));
    assert_reported(
        &rule("apiGroup: apps"),
        1,
        &["3: can never fire: no audit event has the field apiGroup"],
    );
    assert_reported(
        &rule("responseStatus.code: ALLOW"),
        1,
        &["1: can never fire: responseStatus.code is a number"],
    );
    assert_reported(&rule("verb: replace"), 1, &["1: can never fire"]);
    assert_reported(&rule("verb: get, requestObject.kind: Pod"), 1, &["1: can never fire"]);
    assert_reported(&rule("verb: [replace, get]"), 0, &[]);
    assert_reported(&rule("host|neq: x"), 1, &["3: warning: no audit event has the field host"]);
    // A shipper may have added the field, so the rule runs all the same.
    assert_eq!(fired(detect(&rule("host: x"), &[event(1, json!({"host": "x"}))], &[])), ["R:1"]);
}

#[test]
fn a_rule_that_the_policy_starves_gets_a_warning() {
    let folder = Folder::new();
    let policy = r#"{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
        {"level": "None", "resources": [{"resources": ["events"]}]},
        {"level": "None", "users": ["robot"]},
        {"level": "Request", "namespaces": ["shop"], "resources": [{"resources": ["configmaps"]}]},
        {"level": "Metadata"}]}"#;
    folder.write("policy.json", policy);
    let cases = [
        ("objectRef.resource: events, objectRef.apiGroup: null", "the requests"),
        ("user.username: robot", "the requests"),
        ("stage: RequestReceived", "the requests"),
        ("objectRef.resource: pods, requestObject.spec.hostPID: true", "the body"),
        ("objectRef.namespace: other, requestObject.kind: X", "the body"),
        ("responseObject.kind: X", "the body"),
        ("objectRef.resource: events", ""),
        ("user.username|startswith: robot", ""),
        ("objectRef.resource: configmaps, requestObject.kind: X", ""),
    ];
    for (selection, lacking) in cases {
        folder.write("rule.yml", sigma("R", &format!("s: {{{selection}}}, condition: s")));
        let output =
            folder.run(&["detect", "--check", "--rules", "rule.yml", "--policy", "policy.json"]);
        assert_eq!(output.code, Some(i32::from(!lacking.is_empty())), "{selection}");
        let report = output.text();
        assert_eq!(
            report.contains(&format!("does not record {lacking}")),
            !lacking.is_empty(),
            "{selection}"
        );
    }
    folder.run(&["detect", "--check", "--policy", "builtin:everything"]).exits(0);
}

#[test]
fn no_source_of_rules_is_passed_over_in_silence() {
    let folder = Folder::new();
    let rule = sigma("R", "s: {verb: get}, condition: s");
    folder.write(
        "rules/sub/a.YML",
        format!("\u{feff}description: “quoted” – prose\n{}", rule.replace('\n', "\r\n")),
    );
    folder.write("rules/..data/a.yml", "broken: [");
    folder.write("rules/b.yml.txt", &rule);
    folder.write("rules/c.yaml", "# nothing\n");
    folder.write("rules/d.yaml", rule.replace("get", "“get”"));
    let report = folder.run(&["detect", "--check", "rules"]).exits(1).says("2 rules loaded").text();
    for expected in [
        "b.yml.txt: note: not read",
        "c.yaml: warning: this file has no rules",
        "d.yaml:3: warning: a smart quote",
    ] {
        assert!(report.contains(expected), "{report}");
    }
    assert!(!report.contains("a.YML"), "{report}");
    folder.run(&["detect", "--rules", "absent.yaml"]).exits(2).says("absent.yaml: cannot read");
    folder.run(&["detect", "--rules", "rules/c.yaml"]).exits(2).says("no rule is left");
    folder.run(&["detect", "--disable-rule", "pod-exce"]).exits(2).says("did you mean pod-exec?");
}

#[test]
fn a_rule_that_needs_create_for_a_stream_misses_websockets() {
    let rule = |detection: &str| sigma("R", &format!("s: {{{detection}}}, condition: s"));
    let warning = ["1: misses exec by current clients"];
    assert_reported(
        &rule("verb: create, objectRef.resource: pods, objectRef.subresource: exec"),
        1,
        &warning,
    );
    assert_reported(
        &falco("R", "ka.verb=create and ka.target.subresource in (exec, attach)"),
        1,
        &warning,
    );
    assert_reported(&rule("verb: [create, get], objectRef.subresource: exec"), 0, &[]);
    assert_reported(&rule("verb: create, objectRef.resource: pods"), 0, &[]);
}

#[test]
fn all_regexes_together_have_a_limit() {
    let rules = |count| {
        String::from_iter(
            (0..count)
                .map(|it| falco(&format!("R{it}"), &format!("ka.uri regex '\\\\w{{20}}{it}'"))),
        )
    };
    assert_reported(&rules(3), 0, &[]);
    let report = detect(&rules(70), &[], &["--check"]).exits(2).text();
    assert!(report.contains("all regexes together are over the limit of 64 MiB"), "{report}");
}

#[test]
fn the_keys_for_the_baseline_and_for_levels_are_checked() {
    let rule =
        |keys: &str| format!("title: R\ndetection: {{s: {{verb: get}}, condition: s}}\n{keys}");
    assert_reported(
        &rule("alert-baseline: {only-if: new-netwrok}"),
        2,
        &["3: did you mean new-network?"],
    );
    assert_reported(&rule("alert-baseline: true"), 2, &["3: must be a map"]);
    assert_reported(&rule("alert-levels: {s: loud}"), 2, &["3: level must be"]);
    assert_reported(
        &rule("alert-levels: {not s: low}\nalert-baseline: {routine-by: [name]}"),
        0,
        &[],
    );
}
