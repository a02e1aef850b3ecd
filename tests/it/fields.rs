//! Every field works in every place, with one meaning.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::logs::{log_of, with_dataset};
use crate::support::{Folder, probes, repository_file, run, sample};

const PATHS: [&str; 12] = [
    "sourceIPs",
    "sourceIPs[0]",
    "user.groups",
    "objectRef.name",
    "objectRef.namespace",
    "responseStatus.code",
    "annotations[authorization.k8s.io/decision]",
    "requestObject.spec.containers.image",
    "requestObject.spec.containers[1].image",
    "k8s.container.image",
    "k8s.object.metadata",
    "[hostname]",
];

/// The names that the manual lists, which a unit test holds against the table, and some paths.
fn all_fields() -> Vec<String> {
    let manual = String::from_utf8(repository_file("docs/fields.md")).unwrap();
    let rows = |title: &str| {
        let section = manual.split("\n#").find(|it| it.starts_with(title)).unwrap();
        let rows = section.lines().filter(|line| line.starts_with("| `"));
        Vec::from_iter(rows.map(|row| Vec::from_iter(row.split('`').skip(1).step_by(2))))
    };
    let mut fields = Vec::from_iter(rows("# Named fields").iter().map(|row| row[0].to_owned()));
    for row in rows("# Falco's fields") {
        fields.extend(row[1..].iter().map(|rest| {
            let name = format!("{}{rest}", row[0]).replace("KIND", "containers");
            name.replace("KEY", "command").replace("PATH", "/").replace("POINTER", "verb")
        }));
    }
    fields.extend(PATHS.map(String::from));
    fields
}

/// Real requests, one stage of each, and made-up ones whose values are easily confused.
fn varied_log(random: &mut fastrand::Rng) -> String {
    let real = run(&["filter", "--per-request"], [sample(), probes()].concat()).exits(0).text();
    let mut real = Vec::from_iter(real.split_inclusive('\n').filter(|line| line.len() < 4000));
    random.shuffle(&mut real);
    let words = ["7", "007", "7.0", "a b", "A", "a", "é\"'\\", "=", "(x)"];
    let made = (0..40).map(|_| {
        let [a, b, c] = [0; 3].map(|_| words[random.usize(..words.len())]);
        let containers = [a, b].map(|word| json!({"name": c, "image": format!("i:{word}")}));
        json!({
            "verb": "create", "hostname": format!("h{c}"), "userAgent": b, "sourceIPs": [b, c],
            "requestURI": "/api/v1/namespaces/shop/pods?command=id",
            "user": {"username": a, "groups": [b, c]},
            "objectRef": {"resource": "pods", "namespace": c, "name": a},
            "responseStatus": {"code": ([200, 403, 504][random.usize(..3)])},
            "requestObject": {"metadata": {"name": a}, "spec": {"containers": containers}},
        })
    });
    real[..60].concat() + &log_of(made)
}

fn groups(folder: &Folder, input: &str, by: &str, conditions: &[&str]) -> BTreeMap<String, u64> {
    let arguments = [&["count", input, "--format", "json", "--by", by], conditions].concat();
    let rows = folder.run(&arguments).exits(0).events();
    let row = |row: &Value| (row[by].as_str().unwrap().into(), row["requests"].as_u64().unwrap());
    rows.iter().map(row).collect()
}

/// The condition that selects one row of `count --by`.
fn selecting(field: &str, cell: &str) -> String {
    let quoted = cell.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let is_falcos = ["ka.", "jevt.", "json.", "evt."].iter().any(|start| field.starts_with(start));
    match (is_falcos, cell) {
        (true, "") => format!("not {field} exists or join(\",\", {field}) = \"\""),
        // A list of Falco's takes no `=`.
        (true, _) => format!("join(\",\", {field}) = \"{quoted}\""),
        (false, "") => format!("not {field} exists or {field} = \"\""),
        (false, _) => format!("{field} = \"{quoted}\""),
    }
}

#[test]
fn grouping_by_a_field_and_selecting_each_of_its_values_agree_on_json_and_on_parquet() {
    let folder = with_dataset(varied_log(&mut fastrand::Rng::with_seed(1)));
    let mut fields_with_values = 0;
    for field in all_fields() {
        let rows = groups(&folder, "in.log", &field, &[]);
        // A dataset gives an event back with its keys in the server's order.
        if !field.ends_with(".obj") {
            assert_eq!(groups(&folder, "archive", &field, &[]), rows, "{field}");
        }
        fields_with_values += usize::from(rows.keys().any(|cell| !cell.is_empty()));

        // Each value becomes a rule, so that one run selects them all.
        let rules = rows.keys().enumerate().map(|(index, cell)| {
            let condition = format!("stage exists and ({})", selecting(&field, cell));
            json!({"rule": index.to_string(), "desc": "", "condition": condition, "output": "x",
                "priority": "notice", "source": "k8s_audit"})
        });
        folder.write("rules.yaml", Value::from_iter(rules).to_string());
        for input in
            ["in.log", "archive"].into_iter().take(2 - usize::from(field.ends_with(".obj")))
        {
            let detect = ["detect", input, "--rules", "rules.yaml", "--format", "json"];
            let alerts = folder.run(&detect).exits(0).events();
            for (index, (cell, &requests)) in rows.iter().enumerate() {
                let rule = index.to_string();
                let selected = alerts.iter().filter(|it| it["rule"] == rule).count();
                // One value also selects the lists that have it among others.
                let has_it = |(other, _): &(&String, _)| {
                    *other == cell || !cell.is_empty() && other.split(',').any(|it| it == cell)
                };
                let most: u64 = rows.iter().filter(has_it).map(|(_, requests)| requests).sum();
                assert!((requests..=most).contains(&(selected as u64)), "{field} {cell:?} {input}");
            }
        }
        let (cell, requests) = rows.last_key_value().unwrap();
        let selected = groups(&folder, "in.log", &field, &["--where", &selecting(&field, cell)]);
        assert_eq!(selected[cell], *requests, "{field}");
    }
    assert!(fields_with_values > 70, "{fields_with_values}");
}

fn sigma_rule(message: &str) -> String {
    json!({"title": "t", "alert-message": message, "detection": {"a": {"verb": "get"}, "condition": "a"}})
        .to_string()
}

fn falco_rule(output: &str) -> String {
    json!([{"rule": "t", "desc": "", "condition": "verb = get", "output": output, "priority": "notice",
        "source": "k8s_audit"}])
    .to_string()
}

#[test]
fn columns_and_messages_show_what_count_shows() {
    let folder = Folder::new();
    folder.write(
        "in.log",
        log_of([json!({"hostname": "cp0", "sourceIPs": ["10.0.0.1", "10.0.0.2"]})]),
    );
    folder.run(&["convert", "in.log", "-o", "archive", "--cluster", "prod"]).exits(0);
    let expected = [
        ("code", "200"),
        ("duration", "0.002000"),
        ("hour", "2026-03-01T12:00Z"),
        ("audit-id", "0"),
        ("cluster", "prod"),
        ("k8s.outcome", "succeeded"),
        ("ka.verb", "get"),
        ("sourceIPs[0]", "10.0.0.1"),
        ("[hostname]", "cp0"),
    ];
    for (field, value) in expected {
        let condition = format!("{field} = {value}");
        let csv = folder.run(&["filter", "archive", "--columns", field, "--where", &condition]);
        assert_eq!(csv.exits(0).text(), format!("{field}\n{value}\n"));
        assert_eq!(groups(&folder, "archive", field, &[]), [(value.to_owned(), 1)].into());
        for rule in [sigma_rule(&format!("is {{{field}}}.")), falco_rule(&format!("is %{field}."))]
        {
            folder.write("rule.yaml", rule);
            let alerts =
                folder.run(&["detect", "archive", "--rules", "rule.yaml", "--format", "json"]);
            assert_eq!(alerts.exits(0).events()[0]["message"], format!("is {value}."));
        }
    }
}

#[test]
fn a_name_that_no_event_has_is_an_error_everywhere() {
    let folder = with_dataset(log_of([json!({})]));
    let slips = [
        ("user.usernme", "user.username"),
        ("k8s.outcom", "k8s.outcome"),
        ("ka.verbs", "ka.verb"),
        ("durration", "duration"),
        ("requestObjet.spec.replicas", "requestObject.spec.replicas"),
        ("objectRef.name.x", "objectRef.name"),
    ];
    for (slip, meant) in slips {
        let (condition, message) = (format!("{slip} exists"), format!("{{{slip}}}"));
        folder.write("rule.yaml", sigma_rule(&message));
        let uses = [
            ["count", "--by", slip],
            ["filter", "--columns", slip],
            ["filter", "--where", &condition],
            ["detect", "--rules", "rule.yaml"],
        ];
        for arguments in uses {
            let output = folder.run(&[&arguments[..], &["in.log"]].concat());
            output.exits(2).says(&format!("did you mean {meant}?"));
        }
    }
}

#[test]
fn numbers_compare_as_numbers_and_with_nothing_else() {
    let log = log_of([
        json!({"responseStatus": {"code": 504}, "stageTimestamp": "2026-03-01T12:00:10.000000Z"}),
        json!({"responseStatus": {"code": 99}}),
    ]);
    for condition in ["code >= 500", "duration > 9", "duration = 10", "time > 2026-03-01T12:00:01"]
    {
        let events = run(&["filter", "--where", condition], &log).exits(0).events();
        assert_eq!(Vec::from_iter(events.iter().map(|it| &it["auditID"])), ["0"], "{condition}");
    }
    run(&["filter", "--where", "duration > 1s"], &log).exits(2).says("duration is a number");
}
