//! Each answer equals that of the command which it names.

use std::process::Command;

use serde_json::{Value, json};

use super::{INCIDENT, Ui};
use crate::support::{Folder, Output, event, numbered, run_command};

/// Runs the command of `answer` in a shell, as someone would who has copied it.
fn run_shown(folder: &Folder, answer: &Value, more: &str) -> Output {
    let arguments = answer["command"].as_str().unwrap().strip_prefix("audit-proc ").unwrap();
    let script = format!("\"$0\" {arguments} {more}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_audit-proc")]).current_dir(folder.path(""));
    run_command(&mut shell, b"")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn column(rows: &[Value], key: &str) -> Vec<Value> {
    rows.iter().map(|row| row[key].clone()).collect()
}

#[test]
fn tables_counted_in_one_pass_equal_those_counted_alone() {
    let folder = Folder::new();
    // Two files part the stages of the requests that were open at the cut.
    for (name, half) in [("early", "--until"), ("late", "--since")] {
        let output = format!("--output=halves/{name}.parquet");
        folder.run(&["convert", INCIDENT, half, "2026-12-25T20:45:00Z", &output]).exits(0);
    }
    let tables = [
        "user|||5",
        "second|errors,p50,p99|second|10000",
        "verb,code|distinct:name|bytes|7",
        "|first,last||1",
        "k8s.action|first,last|last|20",
        "resource|errors||100",
    ];
    for (input, condition) in [(INCIDENT, "verb exists"), ("halves", "not user = \"it's\"")] {
        let ui = Ui::open(&folder, &[input, "--verb=!list"]);
        let mut parameters = Vec::from(tables.map(|table| ("table", table)));
        parameters.extend([("where", condition), ("since", "2026-12-25T20:44:40Z")]);
        let answer = ui.ask("counts", &parameters);
        assert_eq!(list(&answer["tables"]).len(), tables.len());
        for table in list(&answer["tables"]) {
            assert!(table["rows"][0].is_object());
            assert_eq!(list(&table["rows"]), run_shown(&folder, table, "--format json").events());
        }
    }
}

#[test]
fn answers_from_kept_columns_equal_the_commands() {
    let folder = Folder::new();
    let odd = |number, extra: Value, end: &str| {
        let user = json!({"username": "odd", "extra": {"authentication.kubernetes.io/credential-id": extra}});
        let received = "2026-12-25T18:00:00.000000Z";
        let changes =
            json!({"user": user, "requestReceivedTimestamp": received, "stageTimestamp": end});
        format!("{}\n", event(number, changes))
    };
    // A credential may be a list or have a comma, and a duration may not fit into 32 bits.
    let log = odd(0, json!(["a", "b"]), "2026-12-25T20:00:00.000000Z")
        + &odd(1, json!(["a,b"]), "2026-12-25T17:00:00.000000Z");
    folder.write("odd.log", log);
    for (input, output) in
        [(INCIDENT, "--output=files/a.parquet"), ("odd.log", "--output=files/b.parquet")]
    {
        folder.run(&["convert", input, output]).exits(0);
    }
    let ui = Ui::open(&folder, &["files"]);
    let extent = json!(["2026-12-25T17:00:00.000000Z", "2026-12-25T20:45:57.241360Z"]);
    assert_eq!(ui.ask("extent", &[]), extent);
    let tables = ["user,credential|||99", "hour,namespace|errors,p50,max||99", "code,ip,verb|||99"];
    for condition in [
        "verb exists",
        "not user = alice@example.com",
        "namespace = shop or not namespace exists",
        "code != 200 and ip startswith 127.",
        "credential = a or credential = null and code >= 400",
        "user = val(impersonated) or namespace in (payments, kube-system)",
    ] {
        let mut parameters = Vec::from(tables.map(|table| ("table", table)));
        parameters.push(("where", condition));
        for table in list(&ui.ask("counts", &parameters)["tables"]) {
            let printed = run_shown(&folder, table, "--format json").events();
            assert!(!printed.is_empty() && list(&table["rows"]) == printed, "{condition}: {table}");
        }
    }
}

#[test]
fn the_pages_have_every_request_and_the_download_is_what_filter_prints() {
    let folder = Folder::new();
    let (ui, only) = (Ui::open(&folder, &[INCIDENT]), ("where", "verb in (watch, patch)"));
    let (mut page, mut rows) = (ui.ask("requests", &[only]), Vec::new());
    loop {
        rows.extend_from_slice(list(&page["rows"]));
        let Some(next) = page["next"].as_str() else { break };
        page = ui.ask("requests", &[only, ("after", next)]);
    }
    assert!(rows.is_sorted_by(|one, next| one["time"].as_str() >= next["time"].as_str()));
    let requests = run_shown(&folder, &page, "").events();
    assert!(requests.len() > 150);
    for request in &requests {
        let first = rows.iter().find(|row| row["audit-id"] == request["auditID"]).unwrap();
        assert_eq!(first["stage"], request["stage"]);
    }
    let filtered = folder.run(&["filter", INCIDENT, "--where", only.1]);
    assert!(rows.len() < filtered.events().len());
    assert_eq!(ui.get("download", &[only, ("format", "json")]).body, filtered.text());
    let csv = ui.get("download", &[only, ("format", "csv")]).body;
    let columns = ["--columns", csv.lines().next().unwrap()];
    assert_eq!(
        csv,
        folder.run(&["filter", INCIDENT, "--where", only.1, columns[0], columns[1]]).text()
    );
}

#[test]
fn incidents_changes_and_roles_equal_the_commands_also_with_a_period() {
    let folder = Folder::new();
    let ui =
        Ui::open(&folder, &[INCIDENT, "--since=2026-12-25T20:44:55Z", "--disable-rule=host-*"]);
    let mut found = ui.incidents();
    let printed = run_shown(&folder, &found, "").events();
    for incident in found["incidents"].as_array_mut().unwrap() {
        incident.as_object_mut().unwrap().retain(|key, _| key != "period" && key != "headline");
    }
    assert_eq!((list(&found["incidents"]), printed.len()), (&printed[..], 2));

    for namespace in ["shop", ""] {
        let listing = ui.ask("changes", &[("namespace", namespace)]);
        let printed = run_shown(&folder, &listing, "--format json").events();
        let all = printed.iter().flat_map(|it| [it].into_iter().chain(list(&it["follow_ups"])));
        let ids = Vec::from_iter(all.map(|change| change["audit_id"].clone()));
        assert_eq!((column(list(&listing["changes"]), "audit_id"), ids.is_empty()), (ids, false));
    }

    let web = [("namespace", "shop"), ("object", "deployments.apps/web")];
    let history = ui.ask("object", &web);
    let printed = run_shown(&folder, &history, "--format json").events();
    assert_eq!(column(list(&history["entries"]), "time"), column(&printed, "time"));
    // The state before this change is from before --since.
    let change = &history["entries"][0]["changes"][0];
    assert_eq!(change["from"], printed[0]["changes"][0]["from"].to_string());
    assert_eq!(change["from"], r#""registry.example/web:1.1""#);
    let state = ui.ask("object", &[web[0], web[1], ("at", "2026-12-25T20:45:31Z")]);
    assert_eq!(state["yaml"], run_shown(&folder, &state, "").text());

    let roles = ui.ask("roles", &[("user", "system:serviceaccount:ci:builder")]);
    assert_eq!(roles["yaml"], run_shown(&folder, &roles, "").text());
}

#[test]
fn credentials_are_hidden_in_every_answer_unless_that_is_turned_off() {
    let folder = Folder::new();
    let write = |number: u64, pin: &str| {
        let secret = json!({"kind": "Secret", "apiVersion": "v1", "data": {"pin": pin},
            "metadata": {"name": "db", "namespace": "shop", "uid": "1", "resourceVersion": number.to_string()}});
        let time = format!("2026-03-01T12:00:0{number}.000000Z");
        let changes = json!({"level": "RequestResponse", "verb": "update", "userAgent": "tool-4711",
            "requestURI": "/api/v1/namespaces/shop/secrets/db", "requestObject": secret,
            "objectRef": {"resource": "secrets", "namespace": "shop", "name": "db"},
            "responseObject": secret, "requestReceivedTimestamp": time, "stageTimestamp": time});
        format!("{}\n", event(number, changes))
    };
    folder.write("audit.log", write(1, "c2VjcmV0MQ==") + &write(2, "c2VjcmV0Mg=="));
    let db = [("namespace", "shop"), ("object", "secrets/db"), ("at", "2026-03-02T00:00:00Z")];
    let questions = [
        ("stages", &[][..]),
        ("download", &[("format", "json")]),
        ("counts", &[("table", "requestObject.data.pin|||5")]),
        ("object", &db[..2]),
        ("object", &db),
    ];
    for (flag, is_shown) in [("--threads=2", false), ("--no-redact", true)] {
        let ui = Ui::open(&folder, &["audit.log", flag]);
        for (route, parameters) in questions {
            let body = ui.get(route, parameters).body;
            assert_eq!(body.contains("c2VjcmV0"), is_shown, "{route}: {body}");
            assert_eq!(body.contains("[REDACTED]"), !is_shown, "{route}: {body}");
        }
    }
    let ui = Ui::open(&folder, &["audit.log", "--redact-pattern=4711|shop"]);
    assert_eq!(ui.ask("requests", &[])["rows"][0]["agent"], "tool-[REDACTED]");
    let roles = ui.ask("roles", &[("user", "alice")])["yaml"].to_string();
    assert!(roles.contains("secrets") && !roles.contains("shop"), "{roles}");
}

#[test]
fn what_could_not_be_read_marks_every_answer_as_partial() {
    let folder = Folder::new();
    folder.write("audit.log", numbered(0..2) + "{\"auditID\":\"torn\n" + &numbered(2..3));
    folder.write("whole.log", numbered(3..5));
    folder.run(&["convert", "whole.log", "--output=files/whole.parquet"]).exits(0);
    folder.write("files/cut.parquet", &folder.read("files/whole.parquet")[..500]);
    for (input, place, rows, code) in
        [("audit.log", "audit.log:3", 3, 1), ("files", "cut.parquet", 2, 0)]
    {
        let ui = Ui::open(&folder, &[input]);
        assert_eq!(list(&ui.ask("requests", &[])["rows"]).len(), rows);
        let asked = [
            ("table", "user|||1"),
            ("namespace", "shop"),
            ("object", "pods/web"),
            ("user", "alice"),
        ];
        let answers = ["requests", "stages", "counts", "changes", "object", "roles"];
        for answer in answers.map(|route| ui.ask(route, &asked)).into_iter().chain([ui.incidents()])
        {
            assert!(answer["partial"][0].as_str().unwrap().contains(place), "{answer}");
        }
        assert!(ui.get("download", &[("format", "csv")]).head.contains("x-partial: 1%20record"));
        ui.running.terminate().exits(code);
    }
}

#[test]
fn a_dataset_that_grows_shows_its_new_events_and_incidents() {
    let folder = Folder::new();
    folder.write("calm.log", numbered(0..3));
    folder.run(&["convert", "calm.log", "--output=archive"]).exits(0);
    let ui = Ui::open(&folder, &["archive"]);
    let requests =
        || ui.ask("counts", &[("table", "|first||1")])["tables"][0]["rows"][0]["requests"].clone();
    assert_eq!((requests(), list(&ui.incidents()["incidents"]).len()), (json!(3), 0));
    folder.run(&["convert", INCIDENT, "--output=archive"]).exits(0);
    assert_eq!(requests(), 1381);
    let printed = folder.run(&["detect", "archive", "--incidents"]).events();
    assert!(!printed.is_empty());
    assert_eq!(column(list(&ui.incidents()["incidents"]), "id"), column(&printed, "id"));
}
