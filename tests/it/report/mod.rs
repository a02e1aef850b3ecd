//! `audit-proc report`. `tests/real/test_report.py` checks its figures against SQL.

mod alerts;

use serde_json::{Value, json};

use crate::detect::requests::request;
use crate::support::logs::with_dataset;
use crate::support::{Folder, event, lines, probes, run, sample};

const LISTS: [&str; 4] = ["users", "agents", "resources", "namespaces"];

fn log(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("{event}\n")).collect()
}

fn report_with(options: &[&str], log: impl AsRef<[u8]>) -> Value {
    let output = run(&[&["report", "--format", "json"], options].concat(), log).exits(0);
    serde_json::from_slice(&output.stdout).unwrap()
}

fn report(log: impl AsRef<[u8]>) -> Value {
    report_with(&[], log)
}

fn sum(rows: &Value, figure: &str) -> u64 {
    rows.as_array().unwrap().iter().map(|row| row[figure].as_u64().unwrap()).sum()
}

/// The values of these keys in each row.
fn columns(rows: &Value, keys: &[&str]) -> Value {
    let row = |row: &Value| keys.iter().map(|&key| row[key].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(row).collect()
}

fn session(number: u64, stage: &str, verb: &str, subresource: &str, query: &str) -> Value {
    let changes = json!({
        "stage": stage, "verb": verb,
        "requestURI": format!("/api/v1/namespaces/shop/pods/web/{subresource}?{query}"),
        "objectRef": {"resource": "pods", "namespace": "shop", "name": "web", "subresource": subresource},
        "responseStatus": {"metadata": {}, "code": 101},
        "stageTimestamp": format!("2026-03-01T12:00:0{number}.000000Z"),
    });
    event(number, changes)
}

#[test]
fn every_ranking_and_the_timeline_add_up_to_the_log() {
    let log = probes();
    let report = report_with(&["--no-redact"], &log);
    assert_eq!((&report["events"], &report["requests"]), (&json!(774), &json!(390)));
    assert_eq!(report["approximate"], json!({}));
    for list in LISTS.into_iter().chain(["timeline"]) {
        assert_eq!(sum(&report[list], "requests"), 390, "{list}");
        assert_eq!(sum(&report[list], "bytes"), log.len() as u64, "{list}");
    }
}

#[test]
fn a_request_counts_once_whichever_stages_are_logged_and_in_any_order() {
    let log = sample();
    let users = |report: &Value| columns(&report["users"], &["name", "requests"]);
    let sorted = |mut users: Value| {
        users.as_array_mut().unwrap().sort_by_key(Value::to_string);
        users
    };
    let expected = sorted(users(&report(&log)));
    assert_eq!(sum(&report(&log)["users"], "requests"), 181);
    for omitted in ["RequestReceived", "ResponseStarted", "ResponseComplete", "none"] {
        let is_kept = |line: &&[u8]| {
            !String::from_utf8_lossy(line).contains(&format!(r#""stage":"{omitted}""#))
        };
        let mut kept: Vec<_> = lines(&log).filter(is_kept).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut kept);
        assert_eq!(sorted(users(&report(kept.join(&b'\n')))), expected, "without {omitted}");
    }
}

#[test]
fn reusing_an_audit_id_hides_no_request() {
    let at = |stage, micros| {
        let time = format!("2026-03-01T12:00:00.00000{micros}Z");
        event(7, json!({"stage": stage, "requestReceivedTimestamp": time}))
    };
    let events = [at("RequestReceived", 1), at("ResponseComplete", 2), at("ResponseComplete", 2)];
    assert_eq!(report(log(events))["requests"], 3);
}

#[test]
fn events_without_an_audit_id_are_requests_of_their_own_here_and_in_count() {
    let without_id = |stage| event(1, json!({"auditID": "", "stage": stage}));
    let log = log(["RequestReceived", "ResponseComplete"].map(without_id));
    assert_eq!(report(&log)["requests"], 2);
    let counted = run(&["count", "--by", "verb", "--format", "json"], &log).exits(0);
    assert_eq!(serde_json::from_slice::<Value>(&counted.stdout).unwrap()["requests"], 2);
}

#[test]
fn sessions_show_their_commands_and_whether_they_are_open() {
    let shell = "command=sh&comm%61nd=-c&command=echo+it%27s%20me&container=app&stdin=true";
    let report = report(log([
        session(1, "RequestReceived", "create", "exec", shell),
        session(1, "ResponseStarted", "create", "exec", shell),
        session(2, "ResponseStarted", "get", "attach", "stdout=true"),
        session(2, "ResponseComplete", "get", "attach", "stdout=true"),
        session(3, "ResponseComplete", "get", "portforward", "ports=5432"),
        session(4, "ResponseComplete", "get", "log", ""),
    ]));
    assert_eq!(
        columns(&report["sessions"], &["type", "container", "command", "requests", "open"]),
        json!([
            ["portforward", "", "5432", 1, 0],
            ["attach", "", "", 1, 0],
            ["exec", "app", r"sh -c 'echo it'\''s me'", 1, 1],
        ])
    );
    assert_eq!(report["latency"], json!([]));
}

#[test]
fn an_rbac_change_gets_the_name_from_its_answer_and_counts_without_one() {
    let change = |number, stage, name, namespace| {
        let target = json!({"resource": "clusterroles", "apiGroup": "rbac.authorization.k8s.io",
                            "name": name, "namespace": namespace});
        let uri = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
        event(
            number,
            json!({"stage": stage, "verb": "create", "requestURI": uri, "objectRef": target}),
        )
    };
    let report = report(log([
        change(1, "RequestReceived", "", ""),
        change(2, "RequestReceived", "", ""),
        change(1, "ResponseComplete", "root", "decoy"),
    ]));
    let changes = columns(&report["rbac_changes"], &["namespace", "name", "requests"]);
    assert_eq!(changes, json!([["", "", 1], ["", "root", 1]]));
    assert_eq!(report["totals"]["rbac_changes"], 2);
}

#[test]
fn errors_and_deprecated_calls_name_their_callers() {
    let answer = |number, code| event(number, json!({"responseStatus": {"code": code}}));
    let failed_login = json!({"stage": "ResponseStarted", "user": {}, "responseStatus": {"code": 401},
                              "sourceIPs": ["192.0.2.1", "203.0.113.7"]});
    let deprecated = json!({
        "objectRef": {"resource": "cronjobs", "apiGroup": "batch", "apiVersion": "v1beta1"},
        "annotations": {"k8s.io/deprecated": "true", "k8s.io/removed-release": "1.25"},
    });
    let answers = [answer(1, 403), answer(2, 404), answer(3, 429), answer(4, 500), answer(5, 503)];
    let report =
        report(log(answers.into_iter().chain([event(6, failed_login), event(7, deprecated)])));
    assert_eq!(
        columns(&report["errors"], &["user", "address", "401", "403", "429", "5xx"]),
        json!([["alice", "", 0, 1, 1, 2], ["", "203.0.113.7", 1, 0, 0, 0]])
    );
    assert_eq!(
        columns(&report["deprecated_apis"], &["api", "resource", "removed_in", "user", "requests"]),
        json!([["batch/v1beta1", "cronjobs", "1.25", "alice", 1]])
    );
}

#[test]
fn too_many_users_make_the_list_approximate_but_the_same_on_any_threads() {
    let (folder, template) = (Folder::new(), format!("{}\n", event(0, json!({}))));
    let user = |number| if number % 20 == 0 { "busy".into() } else { format!("user-{number}") };
    folder.write(
        "audit.log",
        (0..16_000).map(|n| template.replace("alice", &user(n))).collect::<String>(),
    );
    let [one, four] = ["1", "4"].map(|threads| {
        folder
            .run(&["report", "audit.log", "--format", "json", "--threads", threads])
            .exits(0)
            .text()
    });
    assert!(one == four);
    let report: Value = serde_json::from_str(&one).unwrap();
    assert_eq!(report["requests"], 16_000);
    assert_eq!(columns(&report["users"], &["name", "requests"])[0], json!(["busy", 800]));
    assert_eq!(report["approximate"]["users"]["requests"], 1);
    assert!(
        folder.run(&["report", "audit.log"]).text().contains("Approximate: too many different")
    );
}

#[test]
fn times_centuries_apart_or_missing_still_make_a_report() {
    let at =
        |time| json!({"requestReceivedTimestamp": "0001-01-01T00:00:00Z", "stageTimestamp": time});
    let log = log([
        event(1, at(json!("0001-01-01T00:00:00Z"))),
        event(2, at(json!("9999-12-30T00:00:00Z"))),
        event(3, json!({"requestReceivedTimestamp": null, "stageTimestamp": 5})),
    ]);
    let report = report(&log);
    assert_eq!((&report["requests"], sum(&report["timeline"], "requests")), (&json!(3), 2));
    assert!(report["timeline"].as_array().unwrap().len() <= 160);
    for format in ["text", "html"] {
        assert!(run(&["report", "--format", format], &log).exits(0).text().contains("9999-12-30"));
    }
}

#[test]
fn event_text_stays_text_on_a_page_and_in_a_terminal() {
    let hostile = "\"'><script>alert(1)</script>\u{1b}[2J\u{202e}\n";
    let mut attack = session(1, "ResponseComplete", "get", "exec", "command=%3Cscript%3E%1B%0A");
    attack["user"]["username"] = hostile.into();
    attack["userAgent"] = hostile.into();
    attack["impersonatedUser"] = json!({"username": hostile, "groups": [hostile]});
    attack["objectRef"]["namespace"] = hostile.into();
    attack["responseStatus"]["code"] = 403.into();
    let [text, html] = ["text", "html"]
        .map(|format| run(&["report", "--format", format], attack.to_string()).exits(0).text());
    assert!(text.contains(r"</script>\u{1b}[2J\u{202e}\n"));
    assert!(html.contains("&quot;&#39;&gt;&lt;script&gt;") && !html.contains("<script"));
    assert!(!(text + &html).contains(['\u{1b}', '\u{202e}']));
    assert!(["src=", "url(", "http:", "https:"].iter().all(|link| !html.contains(link)));
}

#[test]
fn the_report_is_of_what_filter_would_write() {
    let options = ["--policy", "builtin:default", "--redact"];
    let written = run(&[&["filter"], &options[..]].concat(), sample()).exits(0).stdout;
    let mut of_options = report_with(&options, sample());
    assert_eq!(of_options["selectors"], json!(["--policy builtin:default", "--redact"]));
    of_options["selectors"] = json!([]);
    assert_eq!(of_options, report(&written));
    assert!(written.len() < sample().len());
}

#[test]
fn top_limits_the_lists_and_says_what_it_left_out() {
    assert_eq!(report_with(&["--top", "2"], sample())["users"].as_array().unwrap().len(), 2);
    let output = run(&["report", "--top", "2"], probes()).exits(0);
    assert!(output.text().contains("more (--top shows them)"));
}

#[test]
fn an_empty_or_damaged_log_gets_its_report() {
    assert!(run(&["report"], "").exits(0).text().starts_with("0 events, 0 requests, 0 B\n"));
    assert!(run(&["report", "--format", "html"], "").exits(0).text().ends_with("</html>\n"));
    assert_eq!(report("")["users"], json!([]));
    let damaged = log([event(1, json!({}))]) + "{\"kind\":\"Event\",\"auditID\":\n";
    assert!(run(&["report"], damaged).exits(1).text().starts_with("1 event, 1 request"));
}

#[test]
fn every_format_names_the_inputs_the_period_and_the_selectors() {
    let folder = Folder::new();
    folder.write("logs/a.log", log([event(1, json!({}))]));
    folder.write("logs/b.log", log([event(2, json!({}))]));
    let options =
        ["--user", "!<b> hunter2", "--since", "2026-03-01", "--redact-pattern", r"hunter\d"];
    let [text, html, json] = ["text", "html", "json"].map(|format| {
        folder
            .run(&[&["report", "logs", "--format", format], &options[..]].concat())
            .exits(0)
            .text()
    });
    let selectors = ["--user '!<b> [REDACTED]'", "--since 2026-03-01T00:00:00Z", "--redact"];
    assert!(text.contains(&format!("Selectors: {}\n", selectors.join(" "))), "{text}");
    assert!(html.contains("--user &#39;!&lt;b&gt; [REDACTED]&#39;"));
    for shown in [&text, &html] {
        assert!(shown.contains("logs (2 files)") && shown.contains("2026-03-01 12:00:00 to "));
    }
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        columns(&json!([json]), &["inputs", "files", "selectors"]),
        json!([[["logs"], 2, selectors]])
    );
}

#[test]
fn an_rbac_change_has_its_role_subjects_and_rules() {
    let change = |number, resource, query: &str, body| {
        let target =
            json!({"resource": resource, "apiGroup": "rbac.authorization.k8s.io", "name": "n"});
        let uri = format!("/apis/rbac.authorization.k8s.io/v1/{resource}?{query}");
        event(
            number,
            json!({"verb": "create", "requestURI": uri, "objectRef": target, "requestObject": body}),
        )
    };
    let subjects = json!([{"kind": "User", "name": "<ann>"}, {"kind": "ServiceAccount", "namespace": "ci", "name": "bot"}]);
    let binding =
        json!({"roleRef": {"kind": "ClusterRole", "name": "admin"}, "subjects": subjects});
    let rules = json!([{"verbs": ["get", "list"], "resources": ["secrets"], "apiGroups": [""], "resourceNames": ["db"]},
                       {"verbs": ["*"], "resources": ["*"], "apiGroups": ["", "apps"]}]);
    let log = log([
        change(1, "clusterrolebindings", "", binding),
        change(2, "clusterroles", "dryRun=All", json!({"rules": rules})),
    ]);
    assert_eq!(
        columns(&report(&log)["rbac_changes"], &["role", "subjects", "rules", "dry_run"]),
        json!([
            ["ClusterRole/n", "", "get,list secrets named db; * * in core,apps", "yes"],
            ["ClusterRole/admin", "User/<ann>, ServiceAccount/ci/bot", "", ""],
        ])
    );
    assert!(
        run(&["report"], &log).text().contains("role: ClusterRole/admin  subjects: User/<ann>,")
    );
    assert!(run(&["report", "--format=html"], &log).text().contains("User/&lt;ann&gt;,"));
}

#[test]
fn a_minted_token_has_its_lifetime_and_its_uses_in_any_order_of_the_log() {
    let mint = |number, user, id: Option<&str>, bodies: &[&str]| {
        let target = json!({"resource": "serviceaccounts", "subresource": "token", "namespace": "ci", "name": "bot"});
        let mut mint = event(
            number,
            json!({"verb": "create", "objectRef": target, "user": {"username": user},
            "annotations": {"authentication.kubernetes.io/issued-credential-id": id}}),
        );
        for (body, seconds) in bodies.iter().zip([9000, 7200]) {
            mint[body] =
                json!({"spec": {"expirationSeconds": seconds}, "status": {"token": "hunter2"}});
        }
        mint
    };
    let used = |number, stage, key: &str| {
        let extra = json!({key: ["x"], "authentication.kubernetes.io/credential-id": ["JTI=a"]});
        event(number, json!({"stage": stage, "user": {"username": "bot", "extra": extra}}))
    };
    let mut refused = mint(7, "eve", None, &[]);
    refused["responseStatus"]["code"] = 403.into();
    // The padding puts each event into a block of its own.
    let mut events = [
        mint(1, "system:node:a", Some("JTI=b"), &["requestObject"]),
        mint(2, "ann", Some("JTI=a"), &["requestObject", "responseObject"]),
        mint(3, "system:node:b", None, &[]),
        used(4, "RequestReceived", "z"),
        used(4, "ResponseComplete", "z"),
        used(5, "ResponseComplete", "a"),
        refused,
    ];
    events.iter_mut().for_each(|event| event["userAgent"] = " ".repeat(300_000).into());
    for _ in 0..2 {
        events.reverse();
        let report = report(log(events.clone()));
        assert_eq!(
            columns(
                &report["tokens"],
                &["user", "account", "lifetime_seconds", "lifetime_is_requested", "uses"]
            ),
            json!([
                ["ann", "ci/bot", 7200, false, 2],
                ["system:node:b", "ci/bot", null, false, null],
                ["system:node:a", "ci/bot", 9000, true, 0],
            ])
        );
        assert!(!report.to_string().contains("hunter2"));
    }
}

#[test]
fn people_come_before_workloads_and_those_before_controllers() {
    let users = [
        "system:node:a",
        "system:node:a",
        "system:node:a",
        "system:serviceaccount:ci:bot",
        "system:serviceaccount:ci:bot",
        "zoe",
    ];
    let log = log((0..).zip(users).map(|(number, user)| {
        event(number, json!({"user": {"username": user}, "objectRef": {"resource": "secrets"}}))
    }));
    for format in ["text", "html"] {
        let shown = run(&["report", "--format", format], &log).exits(0).text();
        let reads = shown.rsplit_once("Secret reads").unwrap().1;
        let places = ["zoe", "ci:bot", "system:node:a"].map(|user| reads.find(user).unwrap());
        assert!(places.is_sorted(), "{format}");
    }
    let report = report(&log);
    assert_eq!(columns(&report["people"], &["user", "requests"]), json!([["zoe", 1]]));
    assert_eq!(
        columns(&report["secret_reads"], &["caller"]),
        json!([["controller"], ["workload"], ["person"]])
    );
}

#[test]
fn latency_is_shown_over_time_by_resource_and_by_webhook() {
    let timed = |number, text: &str, minute: u8, end: &str| {
        let mut event = request(number, text, "");
        event["requestReceivedTimestamp"] = json!(format!("2026-03-01T12:0{minute}:00.000000Z"));
        event["stageTimestamp"] = json!(format!("2026-03-01T12:0{minute}:{end}Z"));
        event
    };
    let annotations = json!({"annotations": {
        "apiserver.latency.k8s.io/mutating-webhook": "1.5s",
        "apiserver.latency.k8s.io/validating-webhook": "750µs",
        "mutation.webhook.admission.k8s.io/round_0_index_0": r#"{"configuration":"c","webhook":"inject.example.com","mutated":true}"#,
    }});
    let slow = format!("bob create pods s/p | {annotations}");
    let denied = r#"bob create services s/p | {"responseStatus":{"code":400,"message":"admission webhook \"policy.example.com\" denied the request"}}"#;
    let missing = r#"bob get things s/t | {"responseStatus":{"code":404}}"#;
    let events = [
        timed(0, "bob get nodes n", 0, "00.000100"),
        timed(1, missing, 0, "00.000200"),
        timed(2, &slow, 2, "02.000000"),
        timed(3, &slow, 2, "02.000000"),
        timed(4, denied, 2, "01.000000"),
    ];
    let folder = with_dataset(log(events));
    for input in ["in.log", "archive"] {
        let report: Value =
            serde_json::from_slice(&folder.run(&["report", input, "--format", "json"]).stdout)
                .unwrap();
        let over_time = json!([
            ["2026-03-01T12:00:00.000000Z", 2, 0.2],
            ["2026-03-01T12:02:00.000000Z", 3, 2000.0]
        ]);
        assert_eq!(
            columns(&report["latency_timeline"], &["start", "requests", "max_ms"]),
            over_time
        );
        let resources = columns(&report["slowest_resources"], &["resource", "max_ms"]);
        assert_eq!(resources, json!([["pods", 2000.0], ["nodes", 0.1]]));
        let webhooks = columns(
            &report["slowest_webhooks"],
            &["kind", "webhooks", "resource", "requests", "total_ms"],
        );
        assert_eq!(
            webhooks,
            json!([
                ["mutating", "inject.example.com", "pods", 2, 3000.0],
                ["validating", "policy.example.com", "services", 1, 1000.0],
                ["validating", "", "pods", 2, 1.5]
            ])
        );
    }
}
