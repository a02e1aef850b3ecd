//! `policy replay`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{bench, json_lines, json_of};
use crate::policy::HEADER;
use crate::support::{event, lines, numbered, probes, sample};

#[test]
fn the_totals_of_a_replay_are_what_filter_writes() {
    let folder = bench("- {level: Request, verbs: [patch]}\n", [probes(), sample()].concat());
    for policy in ["builtin:default", "builtin:everything", "policy.yaml"] {
        let written =
            folder.run(&["filter", "--no-redact", "--policy", policy, "audit.log"]).exits(0).stdout;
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
        "lower bound: for 1 event ",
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
